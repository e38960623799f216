// The shortcut for an ordinary step must come to what the general way does: the same plan, and the same rows.
import { Annotation, Command, DeltaChannel, interrupt, Send, START, StateGraph } from "@langchain/langgraph";
import { emptyCheckpoint } from "@langchain/langgraph-checkpoint";
import fc from "fast-check";
import { beforeEach, expect, it, vi } from "vitest";
import { Committer } from "../../src/checkpoints/save/committer.js";
import { planSave } from "../../src/checkpoints/save/plan.js";
import { saveStatement, stepStatement } from "../../src/checkpoints/statements.js";
import { type HandoffSaver, handoffChannel } from "../../src/index.js";
import { collect } from "../care/graphs.js";
import { chain, gate, on, pass } from "../claims/support.js";
import { noise } from "../saver/helpers.js";
import { describeOnServer, serverUrl, testDatabase } from "../support/database.js";

const seen = vi.hoisted(() => ({ rowVersion: undefined, generalOf: new Map(), states: [] }));

vi.mock("../../src/checkpoints/thread-row.js", async (original) => {
  const real = await original();
  return { ...real, newRowVersion: () => seen.rowVersion ?? real.newRowVersion() };
});

vi.mock("../../src/checkpoints/save/plan-step.js", async (original) => {
  const { planStep } = await original();
  return {
    planStep(...given) {
      const first = planStep(...given);
      if (!first) return undefined;
      seen.rowVersion = first.row.rowVersion;
      const general = planSave(...given);
      // Again, since the items of a plan are a draft that the next plan takes back.
      const short = planStep(...given);
      seen.rowVersion = undefined;
      seen.generalOf.set(short.change, general.change);
      seen.states.push([short, general]);
      return short;
    },
  };
});

beforeEach(() => {
  seen.generalOf.clear();
  seen.states.length = 0;
  vi.restoreAllMocks();
});

const TABLES = ["threads", "snapshots", "writes", "items", "progress", "thread_states", "revisions", "journal"];

/** The thread's rows after a statement, which is then rolled back. A seal's nonce is random, so then its length stands in. */
async function rowsAfter(db, statement, key: number, isSealed: boolean) {
  const rollBack = new Error("rolled back");
  const rows = [];
  const work = async (executor) => {
    await executor.query(statement);
    for (const table of TABLES) {
      const sql = `select to_jsonb(r) - '{created_at,updated_at}'::text[] as row from "${db.schema}".handoff_${table} r
        where ${table === "threads" ? "key" : "thread"} = $1`;
      for (const { row } of await executor.query({ sql, params: [key] })) {
        rows.push(JSON.stringify([table, isSealed && row.body ? { ...row, body: row.body.length } : row]));
      }
    }
    throw rollBack;
  };
  await expect(db.transaction(work)).rejects.toBe(rollBack);
  return rows.sort();
}

let currentSaver: HandoffSaver;

const NODES = {
  quiet: () => ({}),
  log: ({ log }) => ({ log: [noise(log.length, 200)], deltas: [log.length] }),
  patch: ({ log }) => ({ handoff: { completed: [`step ${log.length}`], blockers: [{ key: "k", description: "d" }] } }),
  edit: async (_, { configurable }) => {
    await currentSaver.handoffs.update(configurable.thread_id, { decisions: ["from outside"] });
  },
  ask: () => ({ log: [String(interrupt("why?"))] }),
  send: () => new Command({ goto: [new Send("sent\0'\\\"", {})] }),
  inner: new StateGraph(Annotation.Root({ note: Annotation() })).addNode("in", pass).addEdge(START, "in").compile(),
};

function graphOf(kinds: string[], hasHandoff: boolean, checkpointer) {
  const builder = new StateGraph(
    Annotation.Root({
      log: Annotation({ reducer: (all, more) => all.concat(more), default: () => [] }),
      deltas: new DeltaChannel((all, writes) => [...all, ...writes.flat()], { snapshotFrequency: 3 }),
      ...(hasHandoff && { handoff: handoffChannel() }),
    }),
  ).addNode("sent\0'\\\"", pass);
  kinds.forEach((kind, at) => {
    builder.addNode(`n${at}`, NODES[kind], { ends: ["sent\0'\\\""] }).addEdge(at ? `n${at - 1}` : START, `n${at}`);
  });
  return builder.compile({ checkpointer });
}

const scenario = fc.record({
  kinds: fc.array(fc.constantFrom("log", "log", ...Object.keys(NODES)), { minLength: 2, maxLength: 5 }),
  hasHandoff: fc.boolean(),
  isSealed: fc.boolean(),
  durability: fc.constantFrom("sync", "async"),
  between: fc.array(fc.constantFrom("nothing", "nothing", "edit", "update", "metadata", "claim"), {
    minLength: 3,
    maxLength: 3,
  }),
});

const PLACES = serverUrl ? ["the server", "PGlite"] : ["PGlite"];

it.each(PLACES)("a step gives the plan and the rows that the general way does, on %s", async (where) => {
  const db = await testDatabase({ pglite: where === "PGlite" });
  const { submit } = Committer.prototype;
  let [compared, count, isSealedNow] = [0, 0, false];
  vi.spyOn(Committer.prototype, "submit").mockImplementation(async function (change, waiting) {
    if (change.isStep) {
      const after = (statement) => rowsAfter(this.db, statement, change.request.key, isSealedNow);
      const general = await after(saveStatement(this.db, [seen.generalOf.get(change)], 0));
      expect(await after(stepStatement(this.db, change))).toEqual(general);
      expect(await after(saveStatement(this.db, [change], 0))).toEqual(general);
      compared++;
    }
    return submit.call(this, change, waiting);
  });

  const check = async ({ kinds, hasHandoff, isSealed, durability, between }) => {
    isSealedNow = isSealed;
    const saver = db.saver(isSealed ? { encryption: { keys: { k: Buffer.alloc(32) }, current: "k" } } : {});
    currentSaver = saver;
    // Beside a save in flight, an edit would come between the statements that are compared.
    const graph = graphOf(
      kinds.map((kind) => (kind === "edit" && durability === "async" ? "log" : kind)),
      hasHandoff,
      saver,
    );
    const threadId = `t${count++}`;
    for (const [turn, what] of between.entries()) {
      const config = { ...on(threadId), durability };
      if (what === "edit") await saver.handoffs.update(threadId, { focus: `turn ${turn}` });
      if (what === "update" && turn > 0) await graph.updateState(config, { log: ["updated"] }, "n0");
      if (what === "metadata") config.metadata = { turn };
      const isAsked = (await graph.getState(config)).tasks.some((task) => task.interrupts.length > 0);
      const runs = what === "claim" ? saver.runner(graph, { name: "worker" }) : graph;
      await runs.invoke(isAsked ? new Command({ resume: "so" }) : { log: ["input"] }, config);
    }
  };
  await fc.assert(fc.asyncProperty(scenario, check), { seed: 18, numRuns: 12, endOnFailure: true });

  const essence = ({ row, threadState, snapshots, earlyChanges }) => [
    earlyChanges,
    row,
    threadState,
    snapshots.map(({ body, ...rest }) => ({ ...rest, channels: body.values.keys })),
  ];
  for (const [short, general] of seen.states) expect(essence(short)).toEqual(essence(general));
  expect(compared).toBeGreaterThan(50);
  expect(seen.states.filter(([short]) => short.earlyChanges.size > 0).length).toBeGreaterThan(5);
});

it("every save of a later turn takes the short way", async () => {
  const db = await testDatabase();
  const graph = chain({ a: pass, b: pass }).compile({ checkpointer: db.saver() });
  const config = { ...on("t"), durability: "sync" };
  await graph.invoke({ handoff: { focus: "the first turn" } }, config);
  const submit = vi.spyOn(Committer.prototype, "submit");
  await graph.invoke({ log: ["more"] }, config);
  expect(submit.mock.calls.map(([change]) => change.isStep)).toEqual([true, true, true, true]);
});

it("snapshots whose writes went ahead take the short way, unless another process has saved since", async () => {
  const db = await testDatabase();
  const graph = chain({ a: pass, b: pass, c: pass }).compile({ checkpointer: db.saver() });
  await graph.invoke({}, on("t"));
  const submit = vi.spyOn(Committer.prototype, "submit");
  await graph.invoke({}, on("t"));
  expect(submit.mock.calls.map(([change]) => change.isStep)).toEqual([false, true, true, true, true]);

  const [own, other] = [db.saver(), db.saver()];
  const at = (id?: string) => ({ configurable: { thread_id: "u", checkpoint_id: id } });
  const put = (saver, id: string, parent?: string) =>
    saver.put(at(parent), { ...emptyCheckpoint(), id }, { source: "update", step: 0, parents: {} });
  await put(own, "1");
  await own.putWrites(at("2"), [["log", "own"]], "a");
  await put(other, "2", "1");
  await own.getTuple(at());
  await put(own, "2", "1");
  await put(own, "3", "2");
  expect((await collect(own.list(at()))).map(({ checkpoint }) => checkpoint.id)).toEqual(["3", "2", "1"]);
  expect(await own.threads.verify("u")).toMatchObject({ isSound: true });
});

describeOnServer("a step", () => {
  it("waits for a thread that another transaction has locked", async () => {
    const db = await testDatabase();
    const { reached, open, step } = gate();
    const graph = chain({ a: pass, b: step }).compile({ checkpointer: db.saver() });
    const run = graph.invoke({}, { ...on("t"), durability: "sync" });
    await reached;
    const holder = await db.client.connect();
    await holder.query("begin");
    const [{ key }] = await db.query("select key from $schema.handoff_threads");
    await holder.query(`select from "${db.schema}".handoff_threads where key = ${key} for update`);
    open();
    await holder.query("select pg_sleep(0.3); commit");
    holder.release();
    expect((await run).log).toEqual(["a", "b"]);
    expect((await chain({ a: pass, b: pass }).compile({ checkpointer: db.saver() }).getState(on("t"))).next).toEqual(
      [],
    );
  });
});
