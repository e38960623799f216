import { generateKeyPairSync, verify } from "node:crypto";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { preAuthEncoding } from "../../src/receipts/attest.js";
import { git, project, scratchDirectory } from "./helpers.js";

const node = (script: string, ...args: string[]) => ["--", process.execPath, "-e", script, "--", ...args];

async function repository() {
  const cli = await project();
  git(cli.cwd, "init");
  cli.write("src/cart.ts", "one");
  return cli;
}

describe("check and gate", () => {
  it("let work ship only while the files are those that passed", async () => {
    const cli = await repository();
    const inSrc = { cwd: join(cli.cwd, "src") };
    await cli.runWith(inSrc, "check", "t", "tests", ...node("0"));
    expect(await cli.ok("gate", "t", "tests")).toContain("tests is current");
    expect(await cli.json("gate", "t", "tests", "lint")).toMatchObject({
      passed: false,
      checks: [{ status: "current" }, { status: "missing" }],
    });
    cli.write("src/cart.ts", "two");
    expect(await cli.run("gate", "t", "tests")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("has changed"),
    });
    expect((await cli.run("done", "t", "--require", "tests")).code).toBe(1);
    cli.write("src/cart.ts", "one");
    expect((await cli.runWith(inSrc, "gate", "t", "tests")).code).toBe(0);
    await cli.ok("done", "t", "--require", "tests");
  });

  it("judge the checkout that they run in", async () => {
    const cli = await repository();
    await cli.ok("check", "t", "tests", ...node("0"));
    const other = scratchDirectory();
    git(other, "init");
    expect((await cli.runWith({ cwd: other }, "gate", "t", "tests")).code).toBe(1);
  });

  it("do not take a receipt for a graph's state as one for files", async () => {
    const cli = await repository();
    await cli.ok("set", "t", "--focus", "x");
    await cli.saver().receipts.check("t", "tests", () => true);
    expect(await cli.run("gate", "t", "tests")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("not about files"),
    });
  });

  it("give no receipt to a command that fails, does not start or changes the files", async () => {
    const cli = await repository();
    expect(await cli.json("check", "t", "a", ...node("process.exit(7)"))).toMatchObject({ passed: false, exitCode: 7 });
    expect(await cli.run("check", "t", "a", "--", "./absent")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("no such program"),
    });
    expect(await cli.json("check", "t", "a", ...node("fs.writeFileSync('new', '')"))).toMatchObject({
      reason: "changed",
    });
    expect(await cli.saver().receipts.list("t")).toEqual([]);
  });

  it("pass arguments on untouched, keep JSON clean, and store no password", async () => {
    const cli = await repository();
    const args = ["--json", "--help", "$(id); *", "postgres://app:hunter2@db/app"];
    const { stdout, stderr } = await cli.run(
      "check",
      "t",
      "a",
      "--json",
      ...node("console.log(process.argv.slice(1).join('|'))", ...args),
    );
    expect(stderr).toBe(`${args.join("|")}\n`);
    expect(JSON.parse(stdout).receipt.result).toContain("postgres://app:***@db/app exited with 0");
  });

  it("do not mistake the command for a name that was left out", async () => {
    const cli = await repository();
    expect((await cli.run("check", "t", "--", "npm", "test")).code).toBe(2);
    expect((await cli.run("check", "t", "tests", "true")).code).toBe(2);
  });

  it("work on named files outside a repository", async () => {
    const cli = await project();
    cli.write("a.sql", "1");
    expect((await cli.run("check", "t", "lint", ...node("0"))).stderr).toContain("--file");
    await cli.ok("check", "t", "lint", "--file", "a.sql", ...node("0"));
    cli.write("b.sql", "2");
    await cli.ok("gate", "t", "lint");
    cli.write("a.sql", "2");
    expect((await cli.run("gate", "t", "lint")).code).toBe(1);
  });
});

it("attests a receipt, with a signature that its public key verifies", async () => {
  const cli = await repository();
  await cli.ok("check", "t", "tests", ...node("0"));
  const { privateKey, publicKey } = generateKeyPairSync("ed25519");
  cli.write("key.pem", privateKey.export({ type: "pkcs8", format: "pem" }));
  const statement = JSON.parse(await cli.ok("attest", "t", "tests"));
  const { payload, payloadType, signatures } = JSON.parse(await cli.ok("attest", "t", "tests", "--key", "key.pem"));
  const bytes = Buffer.from(payload, "base64");
  expect(statement.predicate.passedTests).toEqual(["tests"]);
  expect(JSON.parse(bytes.toString())).toEqual(statement);
  expect(verify(null, preAuthEncoding(payloadType, bytes), publicKey, Buffer.from(signatures[0].sig, "base64"))).toBe(
    true,
  );
});
