import { AsyncResource } from "node:async_hooks";
import { Annotation, Command, END, emptyCheckpoint, interrupt, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import type { HandoffSaver } from "../../src/index.js";
import { servicesOf } from "../../src/threads/services.js";
import { deltaList, long, on } from "../care/graphs.js";
import { rowsOf } from "../care/stored.js";
import { countingSaver } from "../saver/helpers.js";
import { describeOnServer, type TestDatabase, testDatabase } from "../support/database.js";

const LOST = { code: "SAVES_LOST" };
const META = { source: "loop" as const, step: 0, parents: {} };
const State = Annotation.Root({ list: deltaList(1000), turn: Annotation<number> });

/** Takes the place of a replica that stops here. The function that it gives fails over to it. */
async function replicate(db: TestDatabase): Promise<() => Promise<void>> {
  const tables = await db.query<{ name: string; columns: string }>(
    `select table_name::text as name, string_agg(quote_ident(column_name), ',') as columns
     from information_schema.columns join information_schema.tables using (table_schema, table_name)
     where table_schema = $1 and table_type = 'BASE TABLE' and table_name like 'handoff%' and is_generated = 'NEVER'
     group by 1`,
    [db.schema],
  );
  const inOneCommit = async (each: (name: string, columns: string) => string) =>
    void (await db.query(`do $$ begin ${tables.map(({ name, columns }) => each(name, columns)).join(";")}; end $$`));
  await inOneCommit((name, columns) => `create table $schema.old_${name} as select ${columns} from $schema.${name}`);
  return () =>
    inOneCommit(
      (name, columns) => `delete from $schema.${name};
        insert into $schema.${name} (${columns}) overriding system value table $schema.old_${name}`,
    );
}

/** Counts to 8, and calls `during` in each turn. */
function counter(during: (turn: number) => unknown = () => {}, word = "turn") {
  return new StateGraph(State)
    .addNode("count", async ({ turn = 0 }) => {
      await during(turn);
      return { turn: turn + 1, list: [long(`${word} ${turn}`)] };
    })
    .addEdge(START, "count")
    .addConditionalEdges("count", ({ turn }) => (turn < 8 ? "count" : END));
}

const COUNTED = Array.from({ length: 8 }, (_, turn) => long(`turn ${turn}`));

/** Waits for the saves that a run under "async" has yet to make. */
async function saved(saver: HandoffSaver): Promise<void> {
  await servicesOf(saver)?.checkpoints.end();
}

/** Replicates in turn 2, and fails over in turn 5. */
function lagging(db: TestDatabase, saver: HandoffSaver, afterwards: () => unknown = () => {}) {
  let failOver: () => Promise<void>;
  const seen: { rows?: unknown } = {};
  const during = async (turn: number) => {
    if (seen.rows || (turn !== 2 && turn !== 5)) return;
    await saved(saver);
    if (turn === 2) failOver = await replicate(db);
    else {
      await failOver();
      await afterwards();
      seen.rows = await rowsOf(db);
    }
  };
  return { during, seen };
}

describe("after a failover to a replica that was behind", () => {
  describe.each(["sync", "async"] as const)("a %s run", (durability) => {
    it.each(["the root", "a subgraph"])("in %s is refused, saves nothing more, and can be resumed", async (where) => {
      const db = await testDatabase();
      const saver = db.saver();
      const { during, seen } = lagging(db, saver);
      const outer = new StateGraph(State).addNode("inner", counter(during).compile()).addEdge(START, "inner");
      const graph = (where === "the root" ? counter(during) : outer).compile({ checkpointer: saver });
      await expect(graph.invoke({}, { ...on("t"), durability })).rejects.toMatchObject(LOST);
      expect(await rowsOf(db)).toEqual(seen.rows);
      expect((await graph.invoke(null, on("t"))).list).toEqual(COUNTED);
      expect((await graph.getState(on("t"))).values.list).toEqual(COUNTED);
    });

    it.each(["this process", "another"])("is refused though %s has since gone further", async (who) => {
      const db = await testDatabase();
      const saver = db.saver();
      const other = counter(undefined, "other").compile({ checkpointer: who === "another" ? db.saver() : saver });
      // Bound here, so that it does not run as a subgraph of the node that calls it.
      const { during, seen } = lagging(
        db,
        saver,
        AsyncResource.bind(() => other.invoke(null, on("t"))),
      );
      const graph = counter(during).compile({ checkpointer: saver });
      await expect(graph.invoke({}, { ...on("t"), durability })).rejects.toMatchObject(LOST);
      expect(await rowsOf(db)).toEqual(seen.rows);
    });
  });

  it.each(["sync", "async", "exit"] as const)(
    "a %s run that read writes that are gone is refused",
    async (durability) => {
      const db = await testDatabase();
      const saver = db.saver();
      let during = async () => {};
      const graph = new StateGraph(State)
        .addNode("ask", async () => ({ list: [interrupt("Go on?"), await during()].slice(0, 1) }))
        .addEdge(START, "ask")
        .compile({ checkpointer: saver });
      await graph.invoke({}, on("t"));
      const failOver = await replicate(db);
      await db.saver().putWrites((await graph.getState(on("t"))).config, [["list", ["lost"]]], "task");
      during = async () => {
        await saved(saver);
        await failOver();
      };
      const resume = new Command({ resume: "yes" });
      await expect(graph.invoke(resume, { ...on("t"), durability })).rejects.toMatchObject(LOST);
    },
  );

  it("a save is refused if another worker's writes have taken the place of its own", async () => {
    const db = await testDatabase();
    const [ours, theirs, control] = [db.saver(), db.saver(), {}];
    const parent = await ours.put({ ...on("t"), control } as never, emptyCheckpoint(), META, {});
    const failOver = await replicate(db);
    await ours.putWrites({ ...parent, control } as never, [["list", long("ours")]], "task");
    await failOver();
    await theirs.putWrites(parent, [["list", long("them")]], "task");
    await expect(ours.put({ ...parent, control } as never, emptyCheckpoint(), META, {})).rejects.toMatchObject(LOST);
  });

  it.each(["is gone", "was started again", "was started again under the same key"])(
    "a run whose thread %s is not told that it was deleted",
    async (fate) => {
      const db = await testDatabase();
      const failOver = await replicate(db);
      const graph = counter(async (turn) => {
        if (turn !== 3) return;
        await failOver();
        const keys = `pg_get_serial_sequence('${db.schema}.handoff_threads', 'key')`;
        if (fate.endsWith("key")) await db.query(`select setval(${keys}, 1, false)`);
        if (fate !== "is gone") await db.saver().put(on("t"), emptyCheckpoint(), META, {});
      }).compile({ checkpointer: db.saver() });
      await expect(graph.invoke({}, { ...on("t"), durability: "sync" })).rejects.toMatchObject(LOST);
      expect(await db.query("select from $schema.handoff_snapshots")).toHaveLength(fate === "is gone" ? 0 : 1);
    },
  );

  it.each([0, 2 ** 20])("updateState of a snapshot that is gone is refused, with a cache of %i", async (cacheBytes) => {
    const db = await testDatabase();
    const saver = db.saver({ cacheBytes });
    const graph = counter().compile({ checkpointer: saver });
    await graph.invoke({}, on("t"));
    const failOver = await replicate(db);
    const lost = await graph.updateState(on("t"), { list: ["lost"] }, "count");
    const getTuple = saver.getTuple;
    saver.getTuple = (config) => getTuple.call(saver, config).finally(failOver);
    await expect(graph.updateState(on("t"), { list: ["late"] }, "count")).rejects.toMatchObject(LOST);
    saver.getTuple = getTuple;
    await expect(graph.updateState(lost, { list: ["late"] }, "count")).rejects.toMatchObject(LOST);
    await expect(graph.invoke({}, lost)).rejects.toMatchObject(LOST);
    await graph.updateState(on("t"), { list: ["kept"] }, "count");
    expect((await graph.getState(on("t"))).values.list).toEqual([...COUNTED, "kept"]);
  });
});

describe("no save is taken for lost", () => {
  it("when the replica had everything, or the thread is pruned or edited beside the run", async () => {
    const db = await testDatabase();
    const other = db.saver();
    const graph = counter(async (turn) => {
      if (turn === 2) await (await replicate(db))();
      await other.handoffs.update("t", { focus: `Turn ${turn}` });
      await other.threads.prune({ keepLast: 1 });
    }).compile({ checkpointer: db.saver() });
    expect((await graph.invoke({}, { ...on("t"), durability: "sync" })).list).toEqual(COUNTED);
  });

  it("when its parent was never here", async () => {
    const saver = (await testDatabase()).saver();
    const parent = { configurable: { thread_id: "t", checkpoint_id: emptyCheckpoint().id } };
    await saver.putWrites(parent, [["list", 1]], "task");
    await saver.put(parent, emptyCheckpoint(), META, {});
    expect(await saver.getTuple(on("t"))).toMatchObject({ parentConfig: parent });
  });
});

describeOnServer("on a server", () => {
  it("a save whose first attempt went to the old primary is refused when it is tried again", async () => {
    const db = await testDatabase();
    const { saver, pool } = await countingSaver(db);
    let failOver: (() => Promise<void>) | undefined;
    let loseReply = false;
    const spoil = (client: { query: (...args: never[]) => unknown }) => {
      const query = client.query;
      client.query = async (...args) => {
        const result = await query.apply(client, args);
        if (!loseReply || !JSON.stringify(args[0]).includes("handoff_save")) return result;
        loseReply = false;
        await failOver?.();
        throw Object.assign(new Error("terminating connection"), { code: "57P01" });
      };
    };
    const spoiled = new WeakSet<object>();
    pool.on("acquire", (client) => spoiled.has(client) || (spoiled.add(client) && spoil(client)));
    const graph = counter(async (turn) => {
      if (turn === 2) failOver = await replicate(db);
      if (turn === 5) loseReply = true;
    }).compile({ checkpointer: saver });
    await expect(graph.invoke({}, { ...on("t"), durability: "sync" })).rejects.toMatchObject(LOST);
    expect((await graph.getState(on("t"))).values.list).toEqual(COUNTED.slice(0, 2));
  });

  it("checking for lost saves and rows costs a run and a read no query", async () => {
    const { saver, queriesOf } = await countingSaver(await testDatabase());
    const graph = counter().compile({ checkpointer: saver });
    // One read, two commits to start, and two a turn: LangGraph waits for a DeltaChannel's writes before it saves.
    expect(await queriesOf(() => graph.invoke({}, { ...on("t"), durability: "sync" }))).toBeLessThanOrEqual(19);
    // The head, its ancestors' ids, and their writes.
    expect(await queriesOf(() => graph.getState(on("t")))).toBe(3);
  });
});
