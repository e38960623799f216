import type { RunnableConfig } from "@langchain/core/runnables";
import {
  Annotation,
  Command,
  DeltaChannel,
  END,
  interrupt,
  MemorySaver,
  Send,
  START,
  StateGraph,
  type StateSnapshot,
} from "@langchain/langgraph";
import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import fc from "fast-check";
import { expect, it } from "vitest";
import { testDatabase } from "../support/database.js";
import { collect, noise, thread } from "./helpers.js";

const node = fc.constantFrom("plain", "plain", "quiet", "ask", "flaky", "send", "subgraph");
/** Layers run in turn, and the nodes of one layer in parallel. */
const shape = fc.record({
  layers: fc.array(fc.array(node, { minLength: 1, maxLength: 2 }), { minLength: 1, maxLength: 3 }),
  snapshotFrequency: fc.constantFrom(2, 5, 1000),
  hasBreakpoint: fc.boolean(),
});
const operation = fc.record({
  kind: fc.constantFrom("input", "input", "continue", "resume", "resume", "update", "copy", "end", "delete"),
  /** Which snapshot of the history to start from. Null is the head. */
  from: fc.option(fc.nat(), { freq: 2 }),
  durability: fc.constantFrom("sync" as const, "async" as const, "exit" as const),
  saver: fc.nat(1),
});
type Shape = typeof shape extends fc.Arbitrary<infer T> ? T : never;
type Operation = typeof operation extends fc.Arbitrary<infer T> ? T : never;

/** `attempts` outlives a graph, so that a flaky node fails on the same attempts whichever saver runs it. */
function graphOf(
  { layers, snapshotFrequency, hasBreakpoint }: Shape,
  checkpointer: BaseCheckpointSaver,
  attempts: string[],
) {
  const State = Annotation.Root({
    log: Annotation<string[]>({ reducer: (log, more) => [...log, ...more].slice(-30), default: () => [] }),
    files: Annotation<Record<string, string>>({
      reducer: (files, more) => ({ ...files, ...more }),
      default: () => ({}),
    }),
    deltas: new DeltaChannel<string[], string[]>((all, writes) => [...all, ...writes.flat()], { snapshotFrequency }),
  });
  const Inner = Annotation.Root({ log: State.spec.log });
  const write = (name: string, { log }: typeof Inner.State) => ({
    log: [`${name} ${noise(log.length, 60)}`],
    files: { [`${name}/${log.length % 3}`]: noise(log.length, 300) },
    deltas: [`${name} ${log.length}`],
  });
  const subgraph = new StateGraph(Inner)
    .addNode("before", () => ({ log: ["before"] }))
    .addNode("ask", () => ({ log: [`inner ${interrupt("inner?")}`] }))
    .addEdge(START, "before")
    .addEdge("before", "ask")
    .compile();

  const graph = new StateGraph<typeof State.spec, typeof State.State, typeof State.Update, string>(State);
  if (layers.flat().includes("send")) graph.addNode("worker", (state) => write("worker", state));
  let previous: string[] = [];
  for (const [depth, layer] of layers.entries()) {
    const names = layer.map((kind, index) => {
      const name = `n${depth}${index}`;
      if (kind === "subgraph") graph.addNode(name, subgraph);
      else {
        graph.addNode(name, async (state) => {
          if (kind === "flaky" && !layer.includes("subgraph") && attempts.push(name) % 2 === 1) {
            // An error aborts the layer's other node. A plain one gets to finish first; a subgraph would race.
            await new Promise(setImmediate);
            throw new Error("flaky");
          }
          return kind === "quiet" ? {} : write(kind === "ask" ? `${name} ${interrupt(name)}` : name, state);
        });
      }
      if (kind === "send")
        graph.addConditionalEdges(name, (state) => [new Send("worker", state), new Send("worker", { log: [] })]);
      graph.addEdge(previous.length > 1 ? previous : (previous[0] ?? START), name);
      return name;
    });
    previous = names;
  }
  return graph.compile({ checkpointer, interruptAfter: hasBreakpoint ? ["n00"] : [] });
}
type Graph = ReturnType<typeof graphOf>;

/** A state with no ids, since those differ from one saver's run to the other's. */
function summaryOf({ values, next, metadata, tasks }: StateSnapshot): unknown {
  const described = tasks.map(({ name, error, interrupts, result, state }) => ({
    name,
    error,
    result,
    interrupts: interrupts.map(({ value }) => value),
    state: state && "values" in state ? summaryOf(state) : undefined,
  }));
  return { values, next, step: metadata?.step, source: metadata?.source, tasks: described };
}

async function observe(graph: Graph, config: RunnableConfig, withHistory: boolean): Promise<unknown> {
  const history = withHistory ? await collect(graph.getStateHistory(config)) : [];
  const ids = history.map((state) => state.config.configurable?.checkpoint_id);
  return {
    state: summaryOf(await graph.getState(config, { subgraphs: true })),
    history: history.map(summaryOf),
    parents: history.map((state) => ids.indexOf(state.parentConfig?.configurable?.checkpoint_id)),
  };
}

async function apply(graph: Graph, config: RunnableConfig, { kind, from, durability }: Operation, turn: number) {
  const saver = graph.checkpointer as BaseCheckpointSaver;
  const history =
    from === null ? [] : await collect(saver.list(thread(config.configurable?.thread_id, { checkpoint_ns: "" })));
  const at = history[(from ?? 0) % history.length]?.config ?? config;
  const update = { log: [`turn ${turn}`], deltas: [`turn ${turn}`] };
  try {
    if (kind === "delete") return await saver.deleteThread(config.configurable?.thread_id);
    if (kind === "update") return void (await graph.updateState(at, update, "n00"));
    if (kind === "copy" || kind === "end")
      return void (await graph.updateState(at, null, kind === "end" ? END : "__copy__"));
    const input = { input: update, continue: null, resume: new Command({ resume: `answer ${turn}` }) }[kind];
    const { log, files, deltas } = (await graph.invoke(input, { ...at, durability })) ?? {};
    return { log, files, deltas };
  } catch (error) {
    return (error as Error).message.replace(/[0-9a-f-]{32,36}/g, "<id>");
  }
}

it.each([
  ["the default cache", undefined, 1],
  ["a tiny cache", 20_000, 2],
  ["no cache", 0, 3],
])(
  "two savers with %s that take turns at random operations on a random graph agree with MemorySaver",
  async (_, cacheBytes, seed) => {
    const db = await testDatabase();
    const savers = [db.saver({ cacheBytes }), db.saver({ cacheBytes })];
    let threads = 0;
    const operations = fc.array(operation, { minLength: 4, maxLength: 8 });
    const property = fc.asyncProperty(shape, operations, async (shape, operations) => {
      const config = thread(`thread-${++threads}`);
      const attempts: string[] = [];
      const model = graphOf(shape, new MemorySaver(), []);
      const graphs = savers.map((saver) => graphOf(shape, saver, attempts)) as [Graph, Graph];
      const first: Operation = { kind: "input", from: null, durability: "async", saver: 0 };
      for (const [turn, operation] of [first, ...operations].entries()) {
        const graph = graphs[operation.saver as 0 | 1];
        const isLast = turn === operations.length;
        expect(await apply(graph, config, operation, turn), `turn ${turn}`).toEqual(
          await apply(model, config, operation, turn),
        );
        expect(await observe(graph, config, isLast), `turn ${turn}`).toEqual(await observe(model, config, isLast));
      }
    });
    await fc.assert(property, { seed, numRuns: Number(process.env.PROPERTY_RUNS ?? 10), endOnFailure: true });
    expect(db.warnings).toEqual([]);
  },
);
