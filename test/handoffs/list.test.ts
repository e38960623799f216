import type { HandoffSaver, ListThreadsOptions } from "../../src/index.js";
import { testDatabase } from "../support/database.js";
import { asks, failsOnce, sends, stages } from "./support.js";

let saver: HandoffSaver;

beforeAll(async () => {
  saver = (await testDatabase()).saver();
  const run = (id: string, node: Parameters<typeof stages>[0][0][string], metadata: Record<string, unknown>) =>
    stages([{ node }], saver).invoke({}, { configurable: { thread_id: id }, metadata });
  await run("done", sends({ project: "orders", privacyTier: "public-safe" }), { user: "ada", plan: "free" });
  await run("done", sends({ focus: "f" }), { plan: "pro", tags: ["a", "b"], run_id: "r", ls_provider: "p" });
  await run("paused", asks("Go?"), { user: "ada", team: { id: 7, name: "nul\0" } });
  await run("failed", failsOnce("disk full"), { user: "bob" }).catch(() => {});
  await saver.handoffs.update("planned", { project: "orders", blockers: ["k"], privacyTier: "internal-operational" });
});

async function ids(options?: ListThreadsOptions): Promise<string[]> {
  return (await saver.threads.list(options)).threads.map(({ threadId }) => threadId);
}

it("lists threads newest first, each with the handoff that `get` gives", async () => {
  const { threads, cursor } = await saver.threads.list();
  expect(cursor).toBeUndefined();
  expect(threads).toMatchObject([
    { threadId: "planned", status: "blocked", runState: "idle", nextNodes: [], claimedBy: null },
    { threadId: "failed", status: "blocked", runState: "failed", nextNodes: ["node"] },
    { threadId: "paused", status: "blocked", runState: "interrupted", nextNodes: ["node"] },
    { threadId: "done", status: "open", runState: "idle", updatedAt: expect.any(Date) },
  ]);
  for (const { threadId, handoff } of threads) expect(handoff).toEqual(await saver.handoffs.get(threadId));
});

it("merges each run's metadata, less LangGraph's and LangSmith's own keys", async () => {
  const { threads } = await saver.threads.list({ status: "open" });
  expect(threads[0]?.metadata).toEqual({ user: "ada", plan: "pro", tags: ["a", "b"] });
});

it.each<[ListThreadsOptions, string[]]>([
  [{ status: "blocked" }, ["planned", "failed", "paused"]],
  [{ status: ["open", "closed"] }, ["done"]],
  [{ status: [] }, []],
  [{ runState: "interrupted" }, ["paused"]],
  [{ runState: ["failed", "crashed", "idle"] }, ["planned", "failed", "done"]],
  [{ runState: "running" }, []],
  [{ project: "orders" }, ["planned", "done"]],
  [{ metadata: { user: "ada" } }, ["paused", "done"]],
  [{ metadata: { user: "ada" }, status: "open", project: "orders" }, ["done"]],
  [{ metadata: { team: { id: 7, name: "nul\0" } } }, ["paused"]],
  [{ metadata: { tags: ["b"] } }, ["done"]],
  [{ metadata: { plan: "free" } }, []],
  [{ metadata: { user: "' or true --" } }, []],
  [{ clearance: "internal-operational" }, ["planned", "done"]],
])("filters by %j", async (options, expected) => {
  expect(await ids(options)).toEqual(expected);
});

it.each<unknown>([
  null,
  { status: "done" },
  { runState: ["idle", 1] },
  { project: "" },
  { limit: 0 },
  { limit: 1001 },
  { cursor: "next" },
  { metadata: "ada" },
  { metadata: { user: undefined } },
  { metadata: { team: { id: Number.NaN } } },
])("refuses %j", async (options) => {
  await expect(ids(options as ListThreadsOptions)).rejects.toMatchObject({ code: "INVALID_INPUT" });
});

it("pages with no gap and no repeat while threads change and new ones start", async () => {
  const own = (await testDatabase()).saver();
  const all = ["6", "5", "4", "3", "2", "1"];
  for (const id of all.toReversed()) await own.handoffs.update(id, { project: "p" });
  const pages: string[][] = [];
  let cursor: string | undefined;
  do {
    const page = await own.threads.list({ project: "p", limit: 2, cursor });
    pages.push(page.threads.map(({ threadId }) => threadId));
    cursor = page.cursor;
    await own.handoffs.update(`new ${pages.length}`, { project: "p" });
    await own.handoffs.update("1", { focus: `page ${pages.length}` });
  } while (cursor);
  expect(pages).toEqual([all.slice(0, 2), all.slice(2, 4), all.slice(4)]);
});
