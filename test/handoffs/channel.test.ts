import { ToolMessage } from "@langchain/core/messages";
import { Annotation, Command, interrupt, MemorySaver, START, StateGraph, StateSchema } from "@langchain/langgraph";
import { createAgent, createMiddleware, FakeToolCallingModel, tool } from "langchain";
import { z } from "zod";
import { type HandoffSaver, type HandoffState, HandoffValue, handoffChannel } from "../../src/index.js";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { current, DURABILITIES, descriptions, newThread, sends, snapshots, stages } from "./support.js";

let db: TestDatabase;
let saver: HandoffSaver;

beforeAll(async () => {
  db = await testDatabase();
  saver = db.saver();
});

const Schema = new StateSchema({ handoff: HandoffValue });

describe("the channel", () => {
  it("types the state as a handoff and the update as a patch", () => {
    const State = Annotation.Root({ handoff: handoffChannel() });
    expectTypeOf<(typeof State.State)["handoff"]>().toEqualTypeOf<HandoffState>();
    expectTypeOf<(typeof Schema.State)["handoff"]>().toEqualTypeOf<HandoffState>();
    expectTypeOf({ handoff: { completed: ["a"], resolve: ["k"] } }).toExtend<typeof State.Update>();
    expectTypeOf({ handoff: { completed: ["a"], resolve: ["k"] } }).toExtend<typeof Schema.Update>();
    expectTypeOf({ handoff: { completed: [1] } }).not.toExtend<typeof State.Update>();
    expectTypeOf({ handoff: { completed: [1] } }).not.toExtend<typeof Schema.Update>();
    const transfer = () => ({
      handoff: { blockers: [{ description: "d", locality: "transferred" as const, owner: "o" }] },
    });
    new StateGraph(State).addNode("a", transfer).addNode("b", (state) => state);
    new StateGraph(State).addNode("a", () => ({
      handoff: { privacyTier: "private", blockers: ["k", { description: "d", locality: "transferred", owner: "o" }] },
    }));
    new StateGraph(Schema).addNode("a", () => ({
      handoff: { privacyTier: "private", blockers: ["k", { description: "d", locality: "transferred", owner: "o" }] },
    }));
    new StateGraph(Schema).addNode("a", transfer).addNode("b", (state) => state);
  });

  it("works under any other checkpointer, and under none", async () => {
    for (const checkpointer of [new MemorySaver(), undefined]) {
      const graph = stages(
        [{ a: sends({ blockers: ["k"] }) }, { sub: stages([{ b: sends({ resolve: ["k"] }) }]) }],
        checkpointer,
      );
      const { handoff } = await graph.invoke({ handoff: { focus: "input" } }, newThread().config);
      expect(handoff).toMatchObject({ focus: "input", blockers: [], privacyTier: null, dedupeKey: null });
    }
  });

  it("takes a value that a node spread and changed", async () => {
    const { id, config } = newThread();
    const spread = ({ handoff }: { handoff: HandoffState }) => ({
      handoff: { ...handoff, focus: "new", completed: [...handoff.completed, "b"], resolve: ["k"] },
    });
    await stages([{ a: sends({ focus: "old", completed: ["a"], blockers: ["k"] }) }, { spread }], saver).invoke(
      {},
      config,
    );
    expect(await current(db, saver, id)).toMatchObject({ focus: "new", completed: ["a", "b"], blockers: [] });
  });

  it("may have another name", async () => {
    const { id, config } = newThread();
    const graph = new StateGraph(Annotation.Root({ progress: handoffChannel(), handoff: Annotation<string> }))
      .addNode("a", () => ({ progress: { blockers: ["k"] }, handoff: "billing" }))
      .addNode("ask", () => interrupt("Go?") && {})
      .addEdge(START, "a")
      .addEdge(START, "ask")
      .compile({ checkpointer: saver });
    await graph.invoke({}, config);
    expect(descriptions(await current(db, saver, id))).toEqual(["k", "Go?"]);
  });
});

describe("HandoffValue", () => {
  const graphOf = (node: (state: typeof Schema.State) => typeof Schema.Update) =>
    new StateGraph(Schema).addNode("a", node).addEdge(START, "a").compile({ checkpointer: saver });

  it("takes patches from the input and from nodes, and starts from an edit", async () => {
    const { id, config } = newThread();
    await saver.handoffs.update(id, { focus: "edit" });
    const graph = graphOf(({ handoff }) => ({ handoff: { completed: [`${handoff.focus} ${handoff.summary}`] } }));
    await graph.invoke({ handoff: { summary: "input" } }, config);
    expect((await current(db, saver, id)).completed).toEqual(["edit input"]);
  });

  it("never lets one thread's change in place reach another thread", async () => {
    const graph = graphOf(({ handoff }) => {
      Reflect.set(handoff.completed, handoff.completed.length, "mine");
      return { handoff: { focus: "f" } };
    });
    await graph.invoke({}, newThread().config);
    expect((await graph.invoke({}, newThread().config)).handoff.completed.length).toBeLessThan(2);
  });

  it("leaves a graph's JSON schema available", () => {
    expect(Schema.getJsonSchema()).toMatchObject({ properties: { handoff: {} }, required: undefined });
  });
});

describe.each(DURABILITIES)("in createAgent, with durability %s", (durability) => {
  const declare = tool(
    (_, { toolCall }) => {
      const messages = [new ToolMessage({ content: "ok", tool_call_id: toolCall?.id as string })];
      return new Command({ update: { messages, handoff: { blockers: ["Needs a window"], completed: ["Copied"] } } });
    },
    { name: "declare", description: "Declares", schema: z.object({}) },
  );
  const ask = tool(() => interrupt("Go?"), { name: "ask", description: "Asks", schema: z.object({}) });
  const model = () =>
    new FakeToolCallingModel({ toolCalls: [["declare", "ask"].map((name) => ({ name, args: {}, id: name })), [], []] });
  const echo = createMiddleware({
    name: "echo",
    stateSchema: Schema,
    beforeModel: ({ handoff }) => ({ handoff }),
    afterAgent: () => ({ handoff: { summary: "Ended" } }),
  });
  const input = { messages: [{ role: "user", content: "Migrate" }] };

  it.each(["stateSchema", "middleware"])(
    "a tool's patch shows in the pause, and an edit holds (in its %s)",
    async (place) => {
      const { id, config } = newThread(durability);
      const shared = { model: model(), tools: [declare, ask], checkpointer: saver };
      const { graph } =
        place === "stateSchema"
          ? createAgent({ ...shared, stateSchema: Schema })
          : createAgent({ ...shared, middleware: [echo] });
      await graph.invoke(input, config);
      expect(descriptions(await current(db, saver, id))).toEqual(["Needs a window", "Go?"]);
      await db.saver().handoffs.update(id, { resolve: ["Needs a window"] });
      await graph.invoke(new Command({ resume: "yes" }), config);
      await graph.invoke(input, config);
      const summary = place === "middleware" ? "Ended" : null;
      expect(await current(db, saver, id)).toMatchObject({ blockers: [], completed: ["Copied"], summary });
    },
  );

  it("the agent takes a patch as input and returns the typed handoff, turn after turn", async () => {
    const { id, config } = newThread(durability);
    await saver.handoffs.update(id, { project: "orders" });
    const plain = new FakeToolCallingModel({ toolCalls: [[]] });
    const agent = createAgent({ model: plain, stateSchema: Schema, middleware: [echo], checkpointer: saver });
    const first = await agent.invoke({ ...input, handoff: { blockers: ["k"] } }, config);
    expect(first.handoff.blockers[0]?.key).toBe("k");
    await saver.handoffs.update(id, { resolve: ["k"] });
    const second = await agent.invoke(input, config);
    expect(second.handoff).toMatchObject({ project: "orders", blockers: [], summary: "Ended" });
  });
});

describe("deriveHandoff", () => {
  const Count = Annotation.Root({ n: Annotation<number> });
  const counter = (checkpointer?: HandoffSaver) =>
    new StateGraph(Count)
      .addNode("add", ({ n }) => ({ n: n + 1 }))
      .addEdge(START, "add")
      .addConditionalEdges("add", ({ n }) => (n < 3 ? "add" : "__end__"))
      .compile({ checkpointer });

  it.each(DURABILITIES)("patches each root snapshot, on top of edits (%s)", async (durability) => {
    const { id, config } = newThread(durability);
    const derived = db.saver({
      deriveHandoff: ({ n }: typeof Count.State, { nextNodes, threadId }) =>
        n === undefined ? undefined : { focus: `n is ${n}`, nextSteps: nextNodes, dedupeKey: `of ${threadId}` },
    });
    await saver.handoffs.update(id, { blockers: ["edit"] });
    await counter(derived).invoke({ n: 0 }, config);
    const expected = { focus: "n is 3", nextSteps: [], dedupeKey: `of ${id}`, blockers: [{ key: "edit" }] };
    expect(await current(db, saver, id)).toMatchObject(expected);
    const focuses = (await snapshots(db, saver, id)).flatMap(({ handoff }) => handoff.focus ?? []);
    expect(focuses).toEqual(durability === "exit" ? ["n is 3"] : ["n is 0", "n is 1", "n is 2", "n is 3"]);
  });

  it("is not called for a subgraph's snapshots, nor for a graph with the channel", async () => {
    const seen: string[][] = [];
    const derived = db.saver({ deriveHandoff: (_, { nextNodes }) => void seen.push(nextNodes) });
    await stages([{ a: sends({}) }], derived).invoke({}, newThread().config);
    const outer = new StateGraph(Count).addNode("sub", counter()).addEdge(START, "sub");
    await outer.compile({ checkpointer: derived }).invoke({ n: 0 }, newThread().config);
    expect(seen).toEqual([["__start__"], ["sub"], []]);
  });

  it.each([
    ["throws", () => JSON.parse("state text")],
    ["is async", () => Promise.reject(new Error("state text")) as never],
  ])("that %s lets the save through, with a warning that holds no state", async (_, deriveHandoff) => {
    const onWarning = vi.fn();
    const graph = counter(db.saver({ deriveHandoff, onWarning }));
    const { config } = newThread();
    await graph.invoke({ n: 0 }, config);
    expect((await graph.getState(config)).values).toEqual({ n: 3 });
    expect(onWarning).toHaveBeenCalledWith(expect.objectContaining({ code: "DERIVE_FAILED" }));
    expect(JSON.stringify(onWarning.mock.calls)).not.toContain("state text");
  });

  it("that returns an invalid patch gives the blocker", async () => {
    const { id, config } = newThread();
    await counter(db.saver({ deriveHandoff: () => ({ focus: 1 as never }) })).invoke({ n: 0 }, config);
    expect((await current(db, saver, id)).blockers).toMatchObject([{ key: "invalid-handoff" }]);
  });
});
