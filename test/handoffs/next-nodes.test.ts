import { Annotation, Command, interrupt, Send, START, StateGraph } from "@langchain/langgraph";
import fc from "fast-check";
import type { HandoffSaver } from "../../src/index.js";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { current, DURABILITIES, newThread, snapshots } from "./support.js";

let db: TestDatabase;
let saver: HandoffSaver;

beforeAll(async () => {
  db = await testDatabase();
  saver = db.saver();
});

const Count = Annotation.Root({ n: Annotation<number>({ reducer: (a, b) => a + b, default: () => 0 }) });
const NAMES = ["z", "a+b", "a", "b", 'c, "d" \\'];

const nodes = fc.record({
  does: fc.constantFrom("write", "nothing", "ask", "ask twice", "fail"),
  isDeferred: fc.constantFrom(false, false, true),
  reachedBy: fc.constantFrom("edge", "join", "join", "sends"),
  /** Among the nodes before it. None means the start. */
  sources: fc.uniqueArray(fc.nat(3), { maxLength: 3 }),
});
type Shape = typeof nodes extends fc.Arbitrary<infer Node> ? Node[] : never;

function graphOf(shape: Shape) {
  const builder = new StateGraph(Count) as unknown as StateGraph<
    typeof Count,
    typeof Count.State,
    typeof Count.Update,
    string
  >;
  const sent = new Map<string, string[]>();
  for (const [index, { does, isDeferred, reachedBy, sources }] of shape.entries()) {
    const name = NAMES[index] as string;
    let attempts = 0;
    const run = () => {
      if (does.startsWith("ask")) interrupt("First?");
      if (does === "ask twice") interrupt("Second?");
      if (does === "fail" && attempts++ === 0) throw new Error("failed");
      return does === "nothing" ? {} : { n: 1 };
    };
    builder.addNode(name, run, { defer: isDeferred });
    const from = sources.filter((source) => source < index).map((source) => NAMES[source] as string);
    if (reachedBy === "join" && from.length > 1) builder.addEdge(from, name);
    else if (reachedBy !== "sends") builder.addEdge(from[0] ?? START, name);
    else sent.set(from[0] ?? START, [...(sent.get(from[0] ?? START) ?? []), name, name]);
  }
  for (const [source, names] of sent)
    builder.addConditionalEdges(source, () => names.map((name) => new Send(name, {})));
  return builder.compile({ checkpointer: saver });
}

it.each(DURABILITIES)("next_nodes names what getState().next does, in random graphs (%s)", async (durability) => {
  const property = fc.asyncProperty(fc.array(nodes, { minLength: 3, maxLength: NAMES.length }), async (shape) => {
    const graph = graphOf(shape);
    const { id, config } = newThread(durability);
    let input: Parameters<typeof graph.invoke>[0] = { n: 1 };
    for (let turn = 0; turn < 8; turn++) {
      await graph.invoke(input, config).catch((error) => expect(error.message).toMatch(/failed|Multiple errors/));
      const { next, tasks } = await graph.getState(config);
      const { nextNodes, runState } = await current(db, saver, id);
      expect(nextNodes.toSorted()).toEqual(next.toSorted());
      expect(runState === "idle").toBe(tasks.length === 0);
      if (tasks.length === 0) break;
      const waiting = tasks.findLast(
        ({ name, interrupts }) => interrupts.length > 0 && (turn % 2 || next.includes(name)),
      );
      input = waiting ? new Command({ resume: { [waiting.interrupts[0]?.id as string]: true } }) : null;
    }
    for (const row of await snapshots(db, saver, id)) {
      const { next } = await graph.getState({ configurable: { thread_id: id, checkpoint_id: row.checkpoint_id } });
      expect(row.next_nodes.toSorted()).toEqual(next.toSorted());
    }
  });
  await fc.assert(property, {
    seed: 5 + durability.length,
    numRuns: 10,
    endOnFailure: true,
  });
});

it("keeps LangGraph's order: Sends, then the nodes as they were added", async () => {
  const { id, config } = newThread();
  const graph = new StateGraph(Count)
    .addNode({ z: () => ({}), a: () => ({}), m: () => ({}) })
    .addEdge(START, "a")
    .addEdge(START, "z")
    .addConditionalEdges(START, () => [new Send("m", {}), new Send("a", {})])
    .compile({ checkpointer: saver, interruptBefore: "*" });
  await graph.invoke({ n: 1 }, config);
  await graph.updateState(config, {}, START);
  const { next } = await graph.getState(config);
  expect(next).toEqual(["m", "a", "z", "a"]);
  expect(await current(db, saver, id)).toMatchObject({ nextNodes: next, runState: "pending", blockers: [] });
});

it("an error that a node's handler takes over blocks nothing", async () => {
  const { id, config } = newThread();
  const fail = () => Promise.reject(new Error("handled"));
  const graph = new StateGraph(Count)
    .addNode("fail", fail, { errorHandler: () => ({ n: 1 }) })
    .addNode("ask", () => interrupt("Go?") && {})
    .addEdge(START, "fail")
    .addEdge(START, "ask")
    .compile({ checkpointer: saver });
  await graph.invoke({ n: 1 }, config);
  const { next } = await graph.getState(config);
  expect(await current(db, saver, id)).toMatchObject({ nextNodes: next, blockers: [{ description: "Go?" }] });
});
