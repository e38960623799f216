import { spawnScript } from "../support/process.js";

test("the incident example goes from blocked to closed to reopened, with no server", async () => {
  const file = new URL("../../examples/incident/incident.ts", import.meta.url);
  const script = spawnScript(file, { env: { DATABASE_URL: "" } });
  expect([await script.exited, script.stderr()]).toEqual([{ code: 0, signal: null }, ""]);
  expect(script.lines.slice(0, 9)).toEqual([
    "Mitigated: the thread is blocked",
    expect.stringContaining("is thread-local"),
    "Transferred: the thread is blocked",
    expect.stringContaining('"dba" has not accepted'),
    "Accepted: the thread is open",
    "Closed: the thread is closed",
    "Signalled: reopened 1",
    "Signalled with the same id: reopened 0",
    "Reopened: the thread is blocked",
  ]);
  expect(script.lines).toContainEqual(expect.stringContaining('The trigger "Checkout is slow again" fired'));
});
