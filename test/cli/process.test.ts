import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { spawnScript } from "../support/process.js";
import { git, run, scratchDirectory } from "./helpers.js";

const BIN = new URL("../../src/cli/main.ts", import.meta.url);
const env = { DATABASE_URL: "", HANDOFF_SCHEMA: "", HANDOFF_AGENT: "", HANDOFF_KEYS: "", NO_COLOR: "1" };

it("works with no set-up, from any directory of a project, and frees the database while a check runs", async () => {
  const top = scratchDirectory();
  const cwd = join(top, "src");
  mkdirSync(cwd);
  git(top, "init");

  const missing = await run(["show", "t"], { cwd });
  expect(missing).toMatchObject({
    code: 3,
    stderr: expect.stringContaining(`the embedded database in ${join(top, ".handoff")}`),
  });
  expect(JSON.parse((await run(["list", "--json"], { cwd })).stdout)).toEqual({ threads: [], cursor: null });
  expect(existsSync(join(top, ".handoff"))).toBe(false);

  const waitForInput = "console.log('running'); process.stdin.resume()";
  const check = spawnScript(BIN, {
    args: ["check", "t", "tests", "--", process.execPath, "-e", waitForInput],
    cwd,
    env,
  });
  await check.nextLine("running");
  expect((await run(["checkpoint", "t", "-m", "meanwhile"], { cwd: top })).code).toBe(0);
  check.child.stdin.end();
  expect(await check.exited, check.stderr()).toEqual({ code: 0, signal: null });

  const { notes, receipts } = JSON.parse((await run(["show", "t", "--json"], { cwd })).stdout);
  expect([notes[0].text, receipts[0].status, readdirSync(cwd)]).toEqual(["meanwhile", "current", []]);
}, 120_000);

it("exits with its documented code, and loads no library for a usage error", async () => {
  const refuseLibraries = `export function resolve(name, context, next) {
    if (/^(@langchain|@electric-sql|@modelcontextprotocol|drizzle-orm|pg$|yaml$|zod)/.test(name)) throw new Error(name);
    return next(name, context);
  }`;
  const asUrl = (code: string) => `data:text/javascript,${encodeURIComponent(code)}`;
  const register = `import { register } from "node:module"; register(${JSON.stringify(asUrl(refuseLibraries))});`;
  const script = spawnScript(BIN, { args: ["claim"], env, nodeFlags: ["--import", asUrl(register)] });
  expect([(await script.exited).code, script.stderr()]).toEqual([
    2,
    expect.stringContaining("missing required argument"),
  ]);
});
