import { describe, expect, it } from "vitest";
import { afterTest } from "../support/cleanup.js";
import { describeOnServer, testDatabase } from "../support/database.js";
import { spawnScript } from "../support/process.js";
import { temporaryDirectory } from "./spawn-worker.js";

async function expectDemoToRun(cwd: string, url?: string): Promise<void> {
  const demo = spawnScript(new URL("../../examples/crash-and-resume/demo.ts", import.meta.url), {
    cwd,
    env: { DATABASE_URL: url },
  });
  expect({ ...(await demo.exited), stderr: demo.stderr() }).toEqual({ code: 0, signal: null, stderr: "" });
  const output = demo.lines.join("\n");
  const events = [...output.matchAll(/process (\d+) (.*)/g)];
  expect(events.map((event) => event[2]).join(", ")).toBe(
    "runs plan, runs copy, runs index, was killed with SIGKILL, runs index, runs switch, finished",
  );
  expect(new Set(events.map((event) => event[1])).size).toBe(2);
  expect(output).toMatch(/blockers +The new table has no indexes yet/);
  expect(output.match(/^ +\d+ +\|/gm)).toHaveLength(4);
  expect(output).toMatch(/2 +\| index +\| Copied 48210 rows +\| Build the indexes/);
}

describe("the demo on the embedded database", () => {
  it("survives its crash, and can be run again", async () => {
    const directory = temporaryDirectory();
    await expectDemoToRun(directory);
    await expectDemoToRun(directory);
  }, 300_000);
});

describeOnServer("the demo on DATABASE_URL", () => {
  it("survives its crash, and can be run again", async () => {
    const server = await testDatabase({ setup: false });
    await server.query("create database $schema");
    afterTest(() => server.query("drop database $schema with (force)"));
    const url = Object.assign(new URL(server.url as string), { pathname: server.schema }).href;
    await expectDemoToRun(temporaryDirectory(), url);
    await expectDemoToRun(temporaryDirectory(), url);
  });
});
