import { Command, MemorySaver } from "@langchain/langgraph";
import { describe, expect, it, vi } from "vitest";
import { type HandoffSaver, type MigrateProgress, migrateThreads } from "../../src/index.js";
import { approvalGraph, chatGraph, collect, forkChat, on, textsOf } from "../care/graphs.js";
import { fillThread } from "../care/rich-thread.js";
import { officialSaver, SEALED } from "../care/stored.js";
import { describeOnServer, testDatabase } from "../support/database.js";

const DAY = 86_400_000;
const day = (number: number) => new Date(Date.UTC(2020, 0, number));

/** LangGraph dates each checkpoint by this process's clock. */
async function onDay(number: number, work: () => Promise<unknown>) {
  vi.useFakeTimers({ toFake: ["Date"], now: day(number) });
  await work().finally(() => vi.useRealTimers());
}

const say = (saver: Parameters<typeof chatGraph>[0], id: string, text = "hi") =>
  chatGraph(saver).invoke({ messages: [text] }, on(id));
const said = async (saver: Parameters<typeof chatGraph>[0], id: string) =>
  textsOf((await chatGraph(saver).getState(on(id))).values)[0];
const idsIn = async (saver: HandoffSaver, options = {}) =>
  (await saver.threads.list(options)).threads.map(({ threadId }) => threadId);

describe("an imported thread's dates", () => {
  it("order lists, and hold when it is fetched, catches up, gets an owner or moves to a tenant", async () => {
    const [from, database] = [new MemorySaver(), await testDatabase()];
    const to = database.saver({ importFrom: from });
    for (const [index, id] of ["b", "c", "a", "b"].entries()) await onDay(index + 1, () => say(from, id));
    await to.getTuple(on("c"));
    await migrateThreads({ from, to });
    expect(await idsIn(to, { orderBy: "started" })).toEqual(["a", "c", "b"]);
    expect(await idsIn(to, { orderBy: "updated" })).toEqual(["b", "a", "c"]);

    await onDay(9, () => say(from, "c"));
    expect(await migrateThreads({ from, to, metadata: () => ({ user: "ann" }) })).toMatchObject({ copied: 1 });
    await migrateThreads({ from: to, to: to.forTenant("acme") });
    for (const saver of [to, to.forTenant("acme")]) {
      expect((await saver.threads.list({ orderBy: "updated" })).threads).toMatchObject([
        { threadId: "c", createdAt: day(2), updatedAt: day(9) },
        { threadId: "b", createdAt: day(1), updatedAt: day(4) },
        { threadId: "a", createdAt: day(3), updatedAt: day(3) },
      ]);
    }
    expect(await database.query("select max(created_at) from $schema.snapshot_handoffs")).toEqual([{ max: day(9) }]);
    await to.threads.copy("a", "twin");
    expect(Date.now() - Number((await to.threads.get("twin"))?.createdAt)).toBeLessThan(DAY);
    expect(await idsIn(to, { orderBy: "updated", limit: 1 })).toEqual(["twin"]);
  });

  it("say since when it is blocked, and which thread is the latest with its dedupe key", async () => {
    const [from, database] = [new MemorySaver(), await testDatabase()];
    const edit = (id: string, handoff: object) => chatGraph(from).invoke({ messages: ["hi"], handoff }, on(id));
    await onDay(1, () => edit("older", { dedupeKey: "job" }));
    await onDay(2, () => edit("newer", { dedupeKey: "job" }));
    await onDay(3, () => edit("older", { blockers: [{ key: "legal", description: "Waits for legal" }] }));
    await onDay(4, () => say(from, "older"));
    await onDay(5, () => approvalGraph(from).invoke({ topic: "it" }, on("paused")));
    for (const id of ["paused", "newer", "older"])
      await migrateThreads({ from, to: database.saver(), threadIds: [id] });
    expect(await database.query("select thread_id, since from $schema.current_blockers order by 1")).toEqual([
      { thread_id: "older", since: day(3) },
      { thread_id: "paused", since: day(5) },
    ]);
    const latest = "select thread_id from $schema.latest_by_dedupe_key where dedupe_key = 'job'";
    expect(await database.query(latest)).toEqual([{ thread_id: "newer" }]);
  });

  it("make it idle, but not just after it was fetched for a run", async () => {
    const [from, database] = [new MemorySaver(), await testDatabase()];
    const to = database.saver({ importFrom: from });
    const prune = async () => (await database.saver().threads.prune({ deleteIdleForMs: 30 * DAY })).threadsDeleted;
    for (const id of ["bulk", "used", "read"]) await onDay(1, () => say(from, id));
    const getTuple = to.getTuple.bind(to);
    to.getTuple = (config) => getTuple(config).finally(prune);
    await migrateThreads({ from, to, threadIds: ["bulk"] });
    expect(textsOf(await say(to, "used"))).toHaveLength(4);
    await to.getTuple(on("read"));
    expect(await idsIn(to, { orderBy: "updated" })).toEqual(["used", "read"]);
    await database.query(
      "update $schema.handoff_threads set fetched_at = now() - interval '1 hour' where fetched_at is not null",
    );
    expect(await prune()).toBe(1);
    expect(await idsIn(to)).toEqual(["used"]);
  });
});

describe("owners", () => {
  it("reach threads that are new, unchanged or fetched and used, and no stranger with the same id", async () => {
    const from = new MemorySaver();
    const database = await testDatabase();
    const to = database.saver({ importFrom: from });
    const ids = ["new", "unchanged", "used", "stranger", "throws", "bad", "none"];
    for (const id of ids) await say(from, id);
    await migrateThreads({ from, to, threadIds: ["unchanged"] });
    await say(to, "used");
    await say(database.saver(), "stranger");
    const metadata = async (id: string) => {
      if (id === "throws") throw new Error("no such row");
      return id === "none" ? undefined : { user: (id === "bad" ? undefined : `of ${id}`) as string };
    };
    expect(await migrateThreads({ from, to, threadIds: ids, metadata })).toMatchObject({
      copied: 2,
      unchanged: 1,
      skipped: [{ threadId: "used" }, { threadId: "stranger" }],
      failed: [{ threadId: "throws" }, { threadId: "bad", error: { code: "INVALID_INPUT" } }],
    });
    await chatGraph(to).invoke({ messages: ["hi"] }, { ...on("new"), metadata: { user: "eve" } });
    const { threads } = await to.threads.list();
    expect(Object.fromEntries(threads.map(({ threadId, metadata }) => [threadId, metadata.user ?? null]))).toEqual({
      new: "of new",
      unchanged: "of unchanged",
      used: "of used",
      stranger: null,
      none: null,
    });
    await expect(migrateThreads({ from: to, to: from, metadata })).rejects.toMatchObject({ code: "INVALID_INPUT" });
  });

  it("stay when a later copy brings the source's newer records", async () => {
    const from = (await testDatabase()).saver();
    const to = from.forTenant("acme");
    await say(from, "t");
    await migrateThreads({ from, to });
    await migrateThreads({ from, to, metadata: () => ({ user: "ann" }) });
    await from.threads.update("t", { title: "Later" });
    expect(await migrateThreads({ from, to })).toMatchObject({ copied: 1 });
    expect(await to.threads.get("t")).toMatchObject({ title: "Later", metadata: { user: "ann" } });
  });
});

describe.each([{}, SEALED])("copying between tenants (%#)", (options) => {
  it("moves whole threads within one saver and to another, and takes no other tenant's", async () => {
    const [root, other] = [(await testDatabase()).saver(options), (await testDatabase()).saver(options)];
    const [acme, globex] = [root.forTenant("acme"), root.forTenant("globex")];
    await fillThread(acme, "t", "planted");
    await say(root, "t", "root's");
    await say(root.forTenant("third"), "hidden");
    for (const to of [globex, other.forTenant("globex")]) {
      expect(await migrateThreads({ from: acme, to })).toMatchObject({ copied: 1, skipped: [], failed: [] });
      expect(await collect(to.list(on("t")))).toEqual(await collect(acme.list(on("t"))));
      expect(await to.receipts.list("t")).toMatchObject([{ status: "current" }]);
      await approvalGraph(to).invoke(new Command({ resume: "yes" }), on("t"));
    }
    expect(await migrateThreads({ from: root, to: other })).toMatchObject({ copied: 1, skipped: [] });
    expect([await idsIn(other), await said(other, "t")]).toEqual([["t"], "root's"]);
    const same = migrateThreads({ from: acme, to: root.forTenant("acme") });
    await expect(same).rejects.toMatchObject({ code: "INVALID_INPUT" });
  });

  it("keeps each tenant's deletions and imports to itself, and an old thread's build from prune", async () => {
    const from = new MemorySaver();
    const root = (await testDatabase()).saver({ ...options, importFrom: from });
    const [acme, globex] = [root.forTenant("acme"), root.forTenant("globex")];
    for (let turn = 0; turn < 15; turn++) await onDay(1, () => say(from, "t"));
    const [fetched, unseen] = await Promise.all([root.getTuple(on("t")), acme.getTuple(on("t"))]);
    expect([Boolean(fetched), unseen]).toEqual([true, undefined]);
    const getTuple = from.getTuple.bind(from);
    // At every step of the build, of which the later ones have staged rows.
    from.getTuple = async (config) => {
      for (const saver of [root, globex]) await saver.deleteThread("t");
      await root.threads.prune();
      return getTuple(config);
    };
    expect(await migrateThreads({ from, to: acme })).toMatchObject({ copied: 1, checkpoints: 45 });
    expect(await migrateThreads({ from, to: globex })).toMatchObject({ skipped: [{ reason: "deleted" }] });
  });
});

describeOnServer("a tenant and the official saver", () => {
  it("trade threads both ways, with progress that counts up to the total", async () => {
    const database = await testDatabase();
    const [root, official, back] = [
      database.saver(SEALED),
      await officialSaver(database),
      await officialSaver(database),
    ];
    const ids = [..."abcdef"];
    await Promise.all([say(root, "a", "root's"), say(root, "z"), ...ids.map((id) => forkChat(official, id))]);
    const seen: MigrateProgress[] = [];
    await migrateThreads({ from: official, to: root.forTenant("acme"), onProgress: (step) => seen.push(step) });
    const counts = seen.map(({ checkpoints }) => checkpoints);
    expect(counts).toEqual(counts.toSorted((a, b) => a - b));
    expect([seen[0], seen.at(-1)]).toMatchObject([
      { threads: 0, total: 6 },
      { threads: 6, total: 6, checkpoints: 54 },
    ]);
    expect(await migrateThreads({ from: root.forTenant("acme"), to: back })).toMatchObject({ copied: 6, failed: [] });
    expect([await said(back, "a"), await said(root, "a")]).toEqual(["one", "root's"]);
  });
});
