import { Command, emptyCheckpoint, MemorySaver } from "@langchain/langgraph";
import { sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import type pg from "pg";
import { describe, expect, it } from "vitest";
import { migrateThreads } from "../../src/index.js";
import { describeOnServer, testDatabase } from "../support/database.js";
import { approvalGraph, chatGraph, collect, deltaGraph, diaryGraph, forkChat, long, on, textsOf } from "./graphs.js";
import { fillThread } from "./rich-thread.js";
import { rowsOf, SEALED } from "./stored.js";

const AGE_TOMBSTONES = "update $schema.handoff_tombstones set deleted_at = deleted_at - interval '1 year'";

describe("importFrom", () => {
  it("fetches a thread on first use, and shows nothing of it until it is whole", async () => {
    const database = await testDatabase();
    const seen: unknown[] = [];
    const source = new MemorySaver();
    for (let turn = 0; turn < 15; turn++) await diaryGraph(source).invoke({ word: "a" }, on("t"));
    const getTuple = source.getTuple.bind(source);
    let wasStaged = false;
    source.getTuple = async (config) => {
      seen.push(...(await database.query("select thread_id from $schema.snapshot_handoffs")));
      wasStaged ||= (await database.query("select from $schema.handoff_snapshots limit 1")).length > 0;
      return getTuple(config);
    };
    const { all } = await diaryGraph(database.saver({ importFrom: source })).invoke({ word: "b" }, on("t"));
    expect(all).toBe(`${"a ".repeat(15)}b`);
    expect({ wasStaged, seen }).toEqual({ wasStaged: true, seen: [] });
  });

  it("leaves nothing of an import that fails, and tries again at the next use", async () => {
    const database = await testDatabase();
    const source = new MemorySaver();
    await forkChat(source, "t");
    const getTuple = source.getTuple.bind(source);
    let calls = 0;
    source.getTuple = (config) => (++calls === 6 ? Promise.reject(new Error("source down")) : getTuple(config));
    const saver = database.saver({ importFrom: source });
    await expect(saver.getTuple(on("t"))).rejects.toThrow("source down");
    expect(await rowsOf(database)).toEqual({});
    expect(textsOf((await chatGraph(saver).getState(on("t"))).values)).toHaveLength(4);
  });

  it("never brings a deleted thread back, whoever deletes it and however long ago", async () => {
    const database = await testDatabase();
    const source = new MemorySaver();
    const ids = ["imported", "idle", "never-fetched"];
    for (const id of ids) await chatGraph(source).invoke({ messages: ["hi"] }, on(id));
    const [app, admin] = [database.saver({ importFrom: source }), database.saver()];
    for (const id of ["imported", "idle"]) expect(await app.getTuple(on(id))).toBeDefined();
    await admin.handoffs.update("native", { focus: "Only here" });
    for (const id of ["imported", "never-fetched"]) await admin.deleteThread(id);
    await admin.threads.prune({ deleteIdleForMs: 0 });
    await database.query(AGE_TOMBSTONES);
    expect(await admin.threads.prune()).toMatchObject({ rows: 1 });
    for (const id of ids) expect(await app.getTuple(on(id))).toBeUndefined();
    expect((await migrateThreads({ from: source, to: admin })).skipped).toHaveLength(3);
    expect(await migrateThreads({ from: source, to: admin, restoreDeleted: true })).toMatchObject({ copied: 3 });
  });

  it("lets a deletion win over an import that is under way", async () => {
    const database = await testDatabase();
    const source = new MemorySaver();
    await forkChat(source, "t");
    const getTuple = source.getTuple.bind(source);
    let calls = 0;
    source.getTuple = async (config) => {
      if (++calls === 6) await database.saver().deleteThread("t");
      return getTuple(config);
    };
    expect(await database.saver({ importFrom: source }).getTuple(on("t"))).toBeUndefined();
    expect(Object.keys(await rowsOf(database))).toEqual(["handoff_tombstones"]);
  });
});

describe("migrateThreads", () => {
  it("keeps the order of writes whose task paths cannot be derived", async () => {
    const [source, saver] = [new MemorySaver(), (await testDatabase()).saver()];
    const config = await source.put(on("t"), emptyCheckpoint(), { source: "loop", step: 0, parents: {} });
    for (const [index, task] of ["m", "z", "a", "k"].entries()) {
      await source.putWrites(
        config,
        [["x", task] as const, ["y", index] as const].map((w) => [...w]),
        task,
        `p${index}`,
      );
    }
    await migrateThreads({ from: source, to: saver });
    expect((await saver.getTuple(on("t")))?.pendingWrites).toEqual((await source.getTuple(on("t")))?.pendingWrites);
  });

  it("reports a thread that fails or is unknown, and copies the others", async () => {
    const [source, saver] = [new MemorySaver(), (await testDatabase()).saver()];
    for (const id of ["bad", "good"]) await chatGraph(source).invoke({ messages: ["hi"] }, on(id));
    const getTuple = source.getTuple.bind(source);
    source.getTuple = (c) => (c.configurable?.thread_id === "bad" ? Promise.reject(new Error("torn")) : getTuple(c));
    expect(await migrateThreads({ from: source, to: saver, threadIds: ["bad", "nope", "good"] })).toMatchObject({
      copied: 1,
      checkpoints: 3,
      skipped: [{ threadId: "nope", reason: "not-found" }],
      failed: [{ threadId: "bad", error: { message: "torn" } }],
    });
    await expect(migrateThreads({ from: saver, to: saver })).rejects.toMatchObject({ code: "INVALID_INPUT" });
  });

  it("does not take the head from a run that starts while it is catching up", async () => {
    const [source, saver] = [new MemorySaver(), (await testDatabase()).saver()];
    await chatGraph(source).invoke({ messages: ["one"] }, on("t"));
    await migrateThreads({ from: source, to: saver });
    await chatGraph(source).invoke({ messages: ["there"] }, on("t"));
    const getTuple = source.getTuple.bind(source);
    source.getTuple = async (config) => {
      const tuple = await getTuple(config);
      if (tuple?.metadata?.source === "input") await chatGraph(saver).invoke({ messages: ["here"] }, on("t"));
      return tuple;
    };
    expect(await migrateThreads({ from: source, to: saver })).toMatchObject({ skipped: [{ reason: "moved-on" }] });
    expect(textsOf((await chatGraph(saver).getState(on("t"))).values).at(-1)).toBe("Re: here");
  });

  it("pages through a saver that it knows only by its API", async () => {
    const [inner, saver] = [(await testDatabase()).saver(), (await testDatabase()).saver()];
    for (let turn = 0; turn < 12; turn++) await diaryGraph(inner).invoke({ word: "a" }, on("t"));
    const limits = new Set<number | undefined>();
    const from = {
      getTuple: inner.getTuple.bind(inner),
      list: (...[config, options]: Parameters<typeof inner.list>) => {
        limits.add(options?.limit);
        return inner.list(config, options);
      },
    } as typeof inner;
    expect(await migrateThreads({ from, to: saver })).toMatchObject({ copied: 1, checkpoints: 72 });
    expect([...limits]).toEqual([50]);
    expect(await collect(saver.list(on("t")))).toEqual(await collect(inner.list(on("t"))));
  });

  it("does not put back what the target has pruned", async () => {
    const [source, saver] = [new MemorySaver(), (await testDatabase()).saver()];
    await forkChat(source, "t");
    await migrateThreads({ from: source, to: saver });
    await saver.threads.prune({ keepLast: 1 });
    await chatGraph(source).invoke({ messages: ["more"] }, on("t"));
    expect(await migrateThreads({ from: source, to: saver })).toMatchObject({ copied: 1, checkpoints: 3 });
    expect(textsOf((await chatGraph(saver).getState(on("t"))).values).at(-1)).toBe("Re: more");
  });

  it.each([
    ["plain", "plain"],
    ["plain", "sealed"],
    ["sealed", "sealed"],
    ["sealed", "plain"],
  ])("moves a whole thread between two of our savers, from %s to %s", async (...kinds) => {
    const [here, there] = [await testDatabase(), await testDatabase()];
    const from = here.saver(kinds[0] === "sealed" ? SEALED : {});
    const to = there.saver(kinds[1] === "sealed" ? SEALED : {});
    await fillThread(from, "t", "planted");
    expect(await migrateThreads({ from, to })).toMatchObject({ copied: 1, failed: [] });
    expect(await migrateThreads({ from, to })).toMatchObject({ unchanged: 1 });
    await from.journal.append("t", { type: "deliverable", text: "Later" });
    expect(await migrateThreads({ from, to })).toMatchObject({ copied: 1 });

    expect(await collect(to.list(on("t")))).toEqual(await collect(from.list(on("t"))));
    expect(await to.handoffs.history("t")).toEqual(await from.handoffs.history("t"));
    const journal = "select at, type, text from $schema.journal order by id";
    expect(await there.query(journal)).toEqual(await here.query(journal));
    expect(await to.threads.verify("t")).toMatchObject({ isSound: true });
    // A keyed digest cannot be checked without its key.
    const status = kinds.join() === "sealed,plain" ? "unknown" : "current";
    expect(await to.receipts.list("t")).toMatchObject([{ name: "reviewed", status }]);
    await approvalGraph(to).invoke(new Command({ resume: "yes" }), on("t"));
    await from.handoffs.update("t", { focus: "Too late" });
    expect(await migrateThreads({ from, to })).toMatchObject({ skipped: [{ reason: "moved-on" }] });
  });
});

describe("threads.copy", () => {
  it.each([{}, SEALED])("gives an independent thread that resumes where its source would", async (options) => {
    const database = await testDatabase();
    const saver = database.saver(options);
    await fillThread(saver, "a", "planted");
    await saver.claims.acquire("a", { agent: "owner" });
    await saver.threads.copy("a", "b");
    expect(await saver.handoffs.get("b")).toEqual({ ...(await saver.handoffs.get("a")), dedupeKey: "b" });
    expect(await saver.receipts.list("b")).toEqual([]);
    expect(await saver.threads.verify("b")).toMatchObject({ isSound: true });
    await approvalGraph(saver).invoke(new Command({ resume: "yes" }), on("b"));
    await saver.deleteThread("a");
    const { log } = await approvalGraph(saver).invoke(new Command({ resume: "sure" }), on("b"));
    expect(log.at(-1)).toBe("shipped: read yes sure");
  });

  it("refuses a source that does not exist and a target that does", async () => {
    const saver = (await testDatabase()).saver();
    for (const id of ["a", "b"]) await saver.handoffs.update(id, { focus: id });
    await expect(saver.threads.copy("nope", "c")).rejects.toMatchObject({ code: "NOT_FOUND" });
    await expect(saver.threads.copy("a", "b")).rejects.toMatchObject({ code: "THREAD_CONFLICT" });
    await saver.threads.copy("a", "c");
    expect((await chatGraph(saver).invoke({ messages: ["go"] }, on("c"))).handoff.focus).toBe("a");
  });

  it("copies a thread that is running as it stood at one moment", async () => {
    const saver = (await testDatabase()).saver();
    const graph = deltaGraph(saver);
    await graph.invoke({ word: long("w") }, on("a"));
    const running = (async () => {
      for (let turn = 0; turn < 12; turn++) await graph.invoke({ word: long(`w${turn}`) }, on("a"));
    })();
    for (const id of ["b", "c", "d"]) await saver.threads.copy("a", id);
    await running;
    const { list } = (await graph.getState(on("a"))).values;
    for (const id of ["b", "c", "d"]) {
      expect(await saver.threads.verify(id)).toMatchObject({ isSound: true });
      const copied = (await graph.invoke(null, on(id))).list;
      expect(copied).toEqual(list.slice(0, copied.length));
    }
  });
});

describe("deleteThread", () => {
  it("leaves no content of the thread in any table", async () => {
    const database = await testDatabase();
    const saver = database.saver();
    await fillThread(saver, "planted-id", "planted");
    await saver.deleteThread("planted-id");
    expect(Object.keys(await rowsOf(database))).toEqual(["handoff_tombstones"]);
  });
});

describeOnServer("the app's transaction", () => {
  it("commits a deletion and a handoff update with the app's own work, or none of them", async () => {
    const database = await testDatabase();
    const saver = database.saver();
    await chatGraph(saver).invoke({ messages: ["hi"] }, on("a"));
    const attempt = (last: string) =>
      drizzle(database.client as pg.Pool).transaction(async (tx) => {
        await expect(saver.deleteThread("a", tx as never)).rejects.toMatchObject({ code: "INVALID_INPUT" });
        await saver.deleteThread("a", { tx });
        await saver.handoffs.update("b", { focus: "Took over" }, { tx });
        await tx.execute(sql.raw(last));
      });
    const threads = () => database.query("select thread_id from $schema.current_handoffs");
    await expect(attempt("select 1 / 0")).rejects.toThrow();
    expect(await threads()).toEqual([{ thread_id: "a" }]);
    expect(await saver.getTuple(on("a"))).toBeDefined();
    await attempt("select 1");
    expect(await threads()).toEqual([{ thread_id: "b" }]);
  });
});
