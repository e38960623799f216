import { START, StateGraph } from "@langchain/langgraph";
import { onTestFinished } from "vitest";
import type { HandoffSaverOptions } from "../../src/index.js";
import { chain, eventually, gate, on, pass, State, threadRow } from "../claims/support.js";
import { type TestDatabase, testDatabase } from "../support/database.js";

function graphOn(db: TestDatabase, reply: () => unknown = pass, options?: HandoffSaverOptions) {
  return chain({ reply }).compile({ checkpointer: db.saver(options) });
}

/** One run is in its node while another starts and finishes. */
async function overlap(options?: HandoffSaverOptions) {
  const db = await testDatabase();
  const slow = gate();
  const first = graphOn(db, slow.step, options).invoke({ log: ["one"] }, { ...on("t"), durability: "sync" });
  await slow.reached;
  const graph = graphOn(db, pass, options);
  await graph.invoke({ log: ["two"] }, on("t"));
  const { config } = await graph.getState(on("t"));
  slow.open();
  return { db, graph, first, secondHead: config };
}

describe("two plain runs on one thread", () => {
  it("keep both branches, and one warning names them", async () => {
    const { db, graph, first, secondHead } = await overlap();
    await first;
    const head = await graph.getState(on("t"));
    expect(head.values.log).toEqual(["one", "reply"]);
    expect((await graph.getState(secondHead)).values.log).toEqual(["one", "two", "reply"]);
    expect(db.warnings).toMatchObject([{ code: "THREAD_FORKED", threadId: "t" }]);
    for (const config of [head.config, secondHead]) {
      expect(db.warnings[0]?.message).toContain(config.configurable?.checkpoint_id);
    }
  });

  it("refuse the later save with onConflict: reject", async () => {
    const { graph, first, secondHead } = await overlap({ onConflict: "reject" });
    await expect(first).rejects.toMatchObject({ code: "THREAD_CONFLICT" });
    expect((await graph.getState(on("t"))).config).toEqual(secondHead);
  });

  it("that both found the thread new do not both win with onConflict: reject", async () => {
    const db = await testDatabase();
    const [saver, read] = [db.saver({ onConflict: "reject" }), gate()];
    const getTuple = saver.getTuple.bind(saver);
    saver.getTuple = (config) => getTuple(config).finally(read.step);
    const late = chain({ reply: pass })
      .compile({ checkpointer: saver })
      .invoke({ log: ["late"] }, on("t"));
    await read.reached;
    const graph = graphOn(db);
    await graph.invoke({ log: ["early"] }, on("t"));
    read.open();
    await expect(late).rejects.toMatchObject({ code: "THREAD_CONFLICT" });
    expect((await graph.getState(on("t"))).values.log).toEqual(["early", "reply"]);
  });
});

it.each(["sync", "async", "exit"] as const)("never takes time travel for a conflict, under %s", async (durability) => {
  const db = await testDatabase();
  const graph = graphOn(db, pass, { onConflict: "reject" });
  await graph.invoke({ log: ["one"] }, on("t"));
  const afterOne = await graph.getState(on("t"));
  await graph.invoke({ log: ["two"] }, on("t"));
  expect((await graph.invoke(null, { ...afterOne.parentConfig, durability })).log).toEqual(["one", "reply"]);
  expect((await graph.invoke({ log: ["again"] }, { ...afterOne.config, durability })).log).toHaveLength(4);
  const edited = await graph.updateState(afterOne.parentConfig ?? {}, { log: ["edit"] }, START);
  expect((await graph.invoke(null, { ...edited, durability })).log).toEqual(["one", "edit", "reply"]);
  expect(db.warnings).toEqual([]);
});

it("makes a turn the head though its worker's clock is a minute behind, and keeps leases by the database's", async () => {
  const db = await testDatabase();
  const graph = graphOn(db);
  const now = Date.now.bind(Date);
  const clock = vi.spyOn(Date, "now").mockImplementation(() => now() + 60_000);
  onTestFinished(() => clock.mockRestore());
  await graph.invoke({ log: ["ahead"] }, on("t"));
  const ahead = await graph.getState(on("t"));

  // LangGraph's ids never go back within one process, so the slow worker's turn is saved by hand.
  const saver = db.saver();
  const { checkpoint, metadata } = (await saver.getTuple(on("t"))) ?? expect.unreachable();
  const id = `1${"0".repeat(7)}${checkpoint.id.slice(8)}`;
  const behind = { ...checkpoint, id, channel_values: { ...checkpoint.channel_values, log: ["behind"] } };
  await saver.put(ahead.config, behind, { ...(metadata ?? expect.unreachable()), step: 2 }, {});
  expect((await graph.invoke({}, on("t"))).log).toEqual(["behind", "reply"]);
  const steps = [];
  for await (const state of graph.getStateHistory(on("t"))) steps.push(state.metadata?.step);
  expect(steps).toEqual([5, 4, 3, 2, 1, 0, -1]);

  clock.mockImplementation(() => now() + 3_600_000);
  await saver.claims.acquire("t", { agent: "ada", leaseMs: 600_000 });
  await expect(saver.claims.acquire("t", { agent: "bob" })).rejects.toMatchObject({ code: "THREAD_BUSY" });
});

describe("deleteThread during a run", () => {
  async function rowsLeft(db: TestDatabase): Promise<string[]> {
    const tables = await db.query<{ name: string }>(
      `select table_name as name from information_schema.columns join information_schema.tables using (table_schema, table_name)
       where table_schema = $1 and table_type = 'BASE TABLE' and column_name in ('thread', 'thread_id')`,
      [db.schema],
    );
    expect(tables.length).toBeGreaterThan(5);
    const left = [];
    for (const { name } of tables) if ((await db.query(`select from $schema.${name}`)).length > 0) left.push(name);
    return left;
  }

  it.each(["sync", "async"] as const)("gives a %s run THREAD_DELETED, and leaves no content", async (durability) => {
    const db = await testDatabase();
    const slow = gate();
    const graph = new StateGraph(State)
      .addNode("inner", chain({ slow: slow.step, late: pass }).compile())
      .addEdge(START, "inner")
      .compile({ checkpointer: db.saver() });
    const run = graph.invoke({ log: ["private"] }, { ...on("t"), durability });
    await slow.reached;
    await eventually(async () => expect(await threadRow(db, "t")).toBeDefined());
    await db.saver().deleteThread("t");
    slow.open();
    await expect(run).rejects.toMatchObject({ code: "THREAD_DELETED" });
    expect(await rowsLeft(db)).toEqual([]);
  });

  it("keeps the old run out of a new thread of the same id", async () => {
    const db = await testDatabase();
    const slow = gate();
    const old = graphOn(db, slow.step).invoke({ log: ["old"] }, { ...on("t"), durability: "sync" });
    await slow.reached;
    await db.saver().deleteThread("t");
    const graph = graphOn(db);
    await graph.invoke({ log: ["new"] }, on("t"));
    slow.open();
    await expect(old).rejects.toMatchObject({ code: "THREAD_DELETED" });
    expect((await graph.getState(on("t"))).values.log).toEqual(["new", "reply"]);
  });
});
