import type { RunnableConfig } from "@langchain/core/runnables";
import {
  Annotation,
  type BaseCheckpointSaver,
  Command,
  emptyCheckpoint,
  interrupt,
  MemorySaver,
  START,
  StateGraph,
} from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { hasCode } from "../../src/base/errors.js";
import { type HandoffSaver, handoffChannel, migrateThreads } from "../../src/index.js";
import { servicesOf } from "../../src/threads/services.js";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { collect, deltaList, long, on } from "./graphs.js";
import { SEALED } from "./stored.js";

const CORRUPT = { code: "CORRUPT_DATA" };
const META = { source: "loop" as const, step: 0, parents: {} };
const TABLES = ["snapshots", "writes", "items", "revisions", "entries", "thread_states"];

/** A turn has a subgraph with its own memory, three tasks that commit one by one, and a subgraph that may pause. */
function richGraph(saver: BaseCheckpointSaver) {
  const Inner = Annotation.Root({ word: Annotation<string>, notes: deltaList(1000) });
  const inner = (node: (word: string) => string) =>
    new StateGraph(Inner).addNode("note", ({ word }) => ({ notes: [node(word)] })).addEdge(START, "note");
  const review = inner((word) => (word === "pause" ? interrupt("Go on?") : word)).compile();
  const after =
    (commits: number, word: string) =>
    async (_: unknown, { configurable }: RunnableConfig) => {
      for (let count = 0; count < commits; count++) {
        await new Promise(setImmediate);
        await servicesOf(saver)?.checkpoints.flush(configurable?.thread_id);
      }
      return { list: [long(word)], handoff: { completed: [word] } };
    };
  return new StateGraph(Annotation.Root({ word: Annotation<string>, list: deltaList(1000), handoff: handoffChannel() }))
    .addNode("diary", inner(long).compile({ checkpointer: true }))
    .addNode("a", after(0, "a"))
    .addNode("b", after(2, "b"))
    .addNode("c", after(4, "c"))
    .addNode("review", review)
    .addEdge(START, "diary")
    .addConditionalEdges("diary", () => ["a", "b", "c", "review"])
    .compile({ checkpointer: saver });
}

async function rightOrRefused(read: () => Promise<unknown>, right: unknown, what: string): Promise<boolean> {
  try {
    expect(await read(), what).toEqual(right);
    return false;
  } catch (error) {
    if (!hasCode(error, "CORRUPT_DATA")) throw error;
    return true;
  }
}

/** Deletes each row of the thread in turn, and puts it back after `check`. */
async function withoutEachRow(db: TestDatabase, check: (table: string, what: string) => Promise<void>) {
  for (const table of TABLES) {
    const name = `$schema.handoff_${table}`;
    const keys = await db.query<{ name: string }>(
      `select quote_ident(attname) as name from pg_index join pg_attribute on attrelid = indrelid and attnum = any (indkey)
       where indisprimary and indrelid = $1::regclass`,
      [`${db.schema}.handoff_${table}`],
    );
    const key = `row(${keys.map((column) => column.name)})`;
    const rows = await db.query(
      `select r::text as text, array[${keys.map(({ name }) => `${name}::text`)}] as values from ${name} r`,
    );
    for (const [index, { text, values }] of rows.entries()) {
      const isRow = `${key} = row(${keys.map((_, place) => `$${place + 1}`)})`;
      expect(await db.query(`delete from ${name} where ${isRow} returning 1`, values as string[])).toHaveLength(1);
      await check(table, `without row ${index + 1} of ${table}`);
      await db.query(`insert into ${name} select ($1::text::${name}).*`, [text]);
    }
  }
}

describe("a thread that has lost any one row", () => {
  it.each([
    ["plain", "async"],
    ["pruned and then sealed", "sync"],
  ] as const)(
    "gives the right data or CORRUPT_DATA to every read and copy, when %s",
    async (kind, durability) => {
      const db = await testDatabase();
      const options = kind === "plain" ? {} : SEALED;
      const writer = db.saver();
      for (const word of ["one", "pause"]) await richGraph(writer).invoke({ word }, { ...on("t"), durability });
      const [warm, cold] = [db.saver(options), db.saver({ ...options, cacheBytes: 0 })];
      if (kind !== "plain") {
        expect(await warm.threads.prune({ keepLast: 2 })).toMatchObject({ threadsPruned: 1 });
        await warm.threads.reseal();
      }
      const tuples = await collect(cold.list(on("t")));
      const namespaces = [...new Set(tuples.map(({ config }) => config.configurable?.checkpoint_ns))];
      const inNamespace = (checkpoint_ns: string) => ({ configurable: { thread_id: "t", checkpoint_ns } });
      const reads: (() => Promise<unknown>)[] = [
        () => richGraph(warm).getState(on("t"), { subgraphs: true }),
        () => cold.getDeltaChannelHistory({ config: on("t"), channels: ["list"] }),
        () => collect(cold.list(on("t"))),
        () => collect(cold.list(inNamespace(""))),
        ...namespaces.map((ns) => () => cold.getTuple(inNamespace(ns))),
      ];
      const right = await Promise.all(reads.map((read) => read()));
      expect(await cold.threads.verify("t")).toMatchObject({ isSound: true });

      const target = new MemorySaver();
      let checked = 0;
      await withoutEachRow(db, async (table, what) => {
        await Promise.all(reads.map((read, index) => rightOrRefused(read, right[index], `read ${index} ${what}`)));
        if (table === "snapshots" || table === "writes") {
          const refusals = tuples.map((tuple) => rightOrRefused(() => cold.getTuple(tuple.config), tuple, what));
          expect(await Promise.all(refusals), what).toContain(true);
        }
        // Both copies ask `verify`.
        if (checked++ % 2) await expect(cold.threads.copy("t", "copy"), what).rejects.toMatchObject(CORRUPT);
        else
          expect((await migrateThreads({ from: cold, to: target })).failed, what).toMatchObject([{ error: CORRUPT }]);
      });
      expect(checked).toBeGreaterThan(30);
      expect(await collect(target.list(on("t")))).toEqual([]);
    },
    240_000,
  );
});

describe("a lost row", () => {
  const lastRowUnder = (db: TestDatabase, where: string) =>
    db.query(
      `delete from $schema.handoff_writes where seq = (select max(seq) from $schema.handoff_writes where ${where})`,
    );
  const paused = async (saver: HandoffSaver) => {
    for (const word of ["one", "pause"]) await richGraph(saver).invoke({ word }, { ...on("t"), durability: "sync" });
  };

  it("under a paused subgraph stops a resume, and verify names a snapshot that works", async () => {
    const db = await testDatabase();
    const saver = db.saver();
    await paused(saver);
    await lastRowUnder(db, "ns_key <> 0");
    const report = await saver.threads.verify("t");
    const head = await saver.getTuple(on("t"));
    expect(report).toMatchObject({ isSound: false, missingRows: 1, newestSound: head?.parentConfig });
    await expect(richGraph(saver).invoke(new Command({ resume: "yes" }), on("t"))).rejects.toMatchObject(CORRUPT);
    expect((await richGraph(saver).invoke({ word: "two" }, report.newestSound)).list).toHaveLength(6);
  });

  it("keeps a thread from being pruned, is counted on a pruned one, and stays lost when it is sealed", async () => {
    const db = await testDatabase();
    const saver = db.saver();
    await paused(saver);
    await saver.threads.prune({ keepLast: 4 });
    await lastRowUnder(db, "ns_key = 0 and checkpoint_id < (select head_id from $schema.handoff_threads)");
    expect(await saver.threads.prune({ keepLast: 1 })).toMatchObject({ snapshots: 0 });
    const sealing = db.saver(SEALED);
    await sealing.threads.reseal();
    expect(await sealing.threads.verify("t")).toMatchObject({ isSound: false, missingRows: 1 });
    await expect(richGraph(sealing).getState(on("t"))).rejects.toMatchObject(CORRUPT);
    const to = (await testDatabase()).saver();
    expect((await migrateThreads({ from: sealing, to })).failed).toMatchObject([{ error: CORRUPT }]);
  });

  it("is forgotten once prune has dropped its part of the history", async () => {
    const db = await testDatabase();
    const saver = db.saver();
    let config = on("t");
    for (let step = 0; step < 4; step++) {
      config = (await saver.put(config, emptyCheckpoint(), { ...META, step }, {})) as typeof config;
      await saver.putWrites(config, [["list", step]], "task");
    }
    await db.query("delete from $schema.handoff_snapshots where step = 2");
    await expect(collect(saver.list(on("t")))).rejects.toMatchObject(CORRUPT);
    await saver.threads.prune({ keepLast: 1 });
    expect(await collect(saver.list(on("t")))).toHaveLength(1);
    expect(await saver.threads.verify("t")).toMatchObject({ isSound: true });
  });

  it.each(["before its snapshot", "after its snapshot's child"])(
    "is missed if another process saved it %s",
    async (when) => {
      const db = await testDatabase();
      const [saver, other, first] = [db.saver(), db.saver(), emptyCheckpoint()];
      const config = { configurable: { thread_id: "t", checkpoint_id: first.id } };
      const write = () => other.putWrites(config, [["list", 1]], "task");
      if (when.startsWith("before")) await write();
      await saver.put(await saver.put(on("t"), first, META, {}), emptyCheckpoint(), META, {});
      if (when.startsWith("after")) await write();
      expect((await saver.getTuple(config))?.pendingWrites).toHaveLength(1);
      await lastRowUnder(db, "true");
      await expect(saver.getTuple(config)).rejects.toMatchObject(CORRUPT);
    },
  );
});
