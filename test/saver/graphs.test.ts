import { setMaxListeners } from "node:events";
import { AIMessage, HumanMessage } from "@langchain/core/messages";
import {
  Annotation,
  type BaseCheckpointSaver,
  Command,
  DeltaChannel,
  END,
  entrypoint,
  getPreviousState,
  interrupt,
  MemorySaver,
  Overwrite,
  Send,
  START,
  StateGraph,
  StateSchema,
  task,
  UntrackedValue,
} from "@langchain/langgraph";
import {
  createAgent,
  FakeToolCallingModel,
  humanInTheLoopMiddleware,
  modelCallLimitMiddleware,
  piiMiddleware,
  summarizationMiddleware,
  todoListMiddleware,
  tool,
  toolCallLimitMiddleware,
  toolRetryMiddleware,
} from "langchain";
import { beforeAll, describe, expect, it } from "vitest";
import { z } from "zod";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { collect, thread } from "./helpers.js";

const State = Annotation.Root({
  log: Annotation<string[]>({ reducer: (log, more) => [...log, ...more], default: () => [] }),
});
const logs = (name: string) => () => ({ log: [name] });

// Each step of a test builds its graph on a new saver, as a new process would.
let db: TestDatabase;
beforeAll(async () => {
  db = await testDatabase();
});

let threads = 0;

function pipeline() {
  return new StateGraph(State)
    .addSequence({ a: logs("a"), b: logs("b"), c: logs("c") })
    .addEdge(START, "a")
    .compile({ checkpointer: db.saver() });
}

describe.each(["sync", "async", "exit"] as const)("with durability %s", (durability) => {
  const newRun = () => ({ ...thread(++threads), durability });

  it("a node's interrupts are answered one by one", async () => {
    const graph = () =>
      new StateGraph(State)
        .addSequence({ a: logs("a"), ask: () => ({ log: [interrupt("first?"), interrupt("second?")] }) })
        .addEdge(START, "a")
        .compile({ checkpointer: db.saver() });
    const run = newRun();
    await graph().invoke({}, run);
    await graph().invoke(new Command({ resume: "yes" }), run);
    expect((await graph().getState(run)).tasks).toMatchObject([{ name: "ask", interrupts: [{ value: "second?" }] }]);
    expect(await graph().invoke(new Command({ resume: "no" }), run)).toEqual({ log: ["a", "yes", "no"] });
  });

  it("of several Sends, only the one that failed runs again", async () => {
    const ran: bigint[] = [];
    const graph = () =>
      new StateGraph(State)
        .addNode("work", async ({ part }: { part: bigint }) => {
          if (ran.push(part) === 3) {
            await new Promise(setImmediate);
            throw new Error("flaky");
          }
          return { log: [`part ${part}`] };
        })
        .addConditionalEdges(START, () => [1n, 2n, 3n].map((part) => new Send("work", { part })))
        .compile({ checkpointer: db.saver() });
    const run = newRun();
    await expect(graph().invoke({}, run)).rejects.toThrow("flaky");
    expect(await graph().invoke(null, run)).toEqual({ log: ["part 1", "part 2", "part 3"] });
    expect(ran).toEqual([1n, 2n, 3n, 3n]);
  });

  it("a subgraph inside a subgraph resumes where it paused", async () => {
    const ran: string[] = [];
    const Answer = Annotation.Root({ answer: Annotation<string>() });
    const note = (name: string) => () => {
      ran.push(name);
      return {};
    };
    const inner = new StateGraph(Answer)
      .addSequence({ first: note("inner"), ask: () => ({ answer: interrupt("ok?") }) })
      .addEdge(START, "first");
    const middle = new StateGraph(Answer).addNode("first", note("middle")).addNode("inner", inner.compile());
    middle.addEdge(START, "first").addEdge("first", "inner");
    const graph = () =>
      new StateGraph(Answer)
        .addNode("middle", middle.compile())
        .addEdge(START, "middle")
        .compile({ checkpointer: db.saver() });
    const run = newRun();
    await graph().invoke({}, run);
    expect(await graph().getState(run, { subgraphs: true })).toMatchObject({
      tasks: [{ state: { tasks: [{ state: { next: ["ask"] } }] } }],
    });
    expect(await graph().invoke(new Command({ resume: "yes" }), run)).toEqual({ answer: "yes" });
    expect(ran).toEqual(["middle", "inner"]);
  });

  it("an entrypoint reuses its finished tasks, and sees its previous state", async () => {
    let calls = 0;
    const fetchDate = task("fetchDate", async () => new Date(++calls));
    const workflow = () =>
      entrypoint({ name: "workflow", checkpointer: db.saver() }, async (_: object) => {
        const value = [getPreviousState(), await fetchDate(), interrupt("go on?")];
        return entrypoint.final({ value, save: calls });
      });
    const run = newRun();
    await workflow().invoke({}, run);
    expect(await workflow().invoke(new Command({ resume: "a" }), run)).toEqual([undefined, new Date(1), "a"]);
    await workflow().invoke({}, run);
    expect(await workflow().invoke(new Command({ resume: "b" }), run)).toEqual([1, new Date(2), "b"]);
  });

  it("a DeltaChannel is rebuilt across its snapshots and an overwrite", async () => {
    const items = new DeltaChannel<number[], number[]>((all, writes) => [...all, ...writes.flat()], {
      snapshotFrequency: 5,
    });
    const graph = () =>
      new StateGraph(Annotation.Root({ items }))
        .addNode("count", (state) => ({ items: state.items.length === 9 ? new Overwrite([-1]) : [state.items.length] }))
        .addEdge(START, "count")
        .compile({ checkpointer: db.saver() });
    const run = newRun();
    for (let turn = 0; turn < 4; turn++) await graph().invoke({ items: [100] }, run);
    expect((await graph().getState(run)).values).toEqual({ items: [100, 1, 100, 3, 100, 5, 100, 7] });
    for (let turn = 0; turn < 2; turn++) await graph().invoke({ items: [100] }, run);
    expect((await graph().getState(run)).values).toEqual({ items: [-1, 100, 2] });
  });

  it("an agent with LangChain's middleware pauses for approval, and ends as it does on MemorySaver", async () => {
    async function converse(saverOf: () => BaseCheckpointSaver) {
      const pay = tool(async ({ amount }) => `paid ${amount}`, {
        name: "pay",
        schema: z.object({ amount: z.number() }),
      });
      const broken = tool(async () => Promise.reject(new Error("down")), { name: "broken", schema: z.object({}) });
      const model = new FakeToolCallingModel({
        toolCalls: [
          [
            { id: "1", name: "write_todos", args: { todos: [{ content: "Pay", status: "pending" }] } },
            { id: "2", name: "broken", args: {} },
          ],
          [{ id: "3", name: "pay", args: { amount: 5 } }],
          [],
        ],
      });
      const middleware = [
        todoListMiddleware(),
        piiMiddleware("email", { strategy: "redact" }),
        modelCallLimitMiddleware({ threadLimit: 9 }),
        toolCallLimitMiddleware({ threadLimit: 9 }),
        toolRetryMiddleware({ maxRetries: 0 }),
        summarizationMiddleware({ model: new FakeToolCallingModel(), trigger: { messages: 6 }, keep: { messages: 2 } }),
        humanInTheLoopMiddleware({
          interruptOn: { pay: { allowedDecisions: ["approve"], description: () => "Pay?" } },
        }),
      ] as const;
      const agent = () => createAgent({ model, tools: [pay, broken], middleware, checkpointer: saverOf() });
      const run = { durability, configurable: { thread_id: `agent-${durability}` }, recursionLimit: 100 };
      const paused = await agent().invoke({ messages: [new HumanMessage("Pay ann@example.com")] }, run);
      const done = await agent().invoke(new Command({ resume: { decisions: [{ type: "approve" }] } }), run);
      const types = done.messages.map(({ type }) => type);
      return { asked: paused.__interrupt__?.[0]?.value, todos: done.todos, types, paid: done.messages.at(-2)?.text };
    }
    const memory = new MemorySaver();
    const result = await converse(() => db.saver());
    expect(result).toMatchObject({ paid: "paid 5", todos: [{ content: "Pay" }] });
    expect(result).toEqual(await converse(() => memory));
  });
});

describe("an UntrackedValue may hold what cannot be stored", () => {
  const WithClient = new StateSchema({
    client: new UntrackedValue<{ call(): string }>(),
    reply: z.string().optional(),
  });
  const client = { call: () => "called" };
  const builder = () => new StateGraph(WithClient).addNode("use", (state) => ({ reply: state.client?.call() }));

  it("when a node sets it", async () => {
    const graph = builder()
      .addNode("open", () => ({ client }))
      .addEdge(START, "open")
      .addEdge("open", "use");
    expect(await graph.compile({ checkpointer: db.saver() }).invoke({}, thread(++threads))).toMatchObject({
      reply: "called",
    });
  });

  it("when it comes in the input", async () => {
    const graph = builder().addEdge(START, "use").compile({ checkpointer: db.saver() });
    expect(await graph.invoke({ client }, thread(++threads))).toMatchObject({ reply: "called" });
  });

  it("when a subgraph shares it", async () => {
    const graph = new StateGraph(WithClient)
      .addNode("open", () => ({ client }))
      .addNode("inner", builder().addEdge(START, "use").compile())
      .addEdge(START, "open")
      .addEdge("open", "inner");
    expect(await graph.compile({ checkpointer: db.saver() }).invoke({}, thread(++threads))).toMatchObject({
      reply: "called",
    });
  });

  it("when a Send carries it", async () => {
    const graph = builder()
      .addNode("open", () => ({ client }))
      .addEdge(START, "open")
      .addConditionalEdges("open", (state) => new Send("use", state));
    expect(await graph.compile({ checkpointer: db.saver() }).invoke({}, thread(++threads))).toMatchObject({
      reply: "called",
    });
  });
});

describe("history", () => {
  async function finishedThread() {
    const config = thread(++threads);
    await pipeline().invoke({}, config);
    const history = await collect(pipeline().getStateHistory(config));
    return { config, history, afterA: history.find(({ next }) => next[0] === "b")?.config ?? {} };
  }

  it("replays from an old snapshot, with no warning of a fork", async () => {
    const { config, history, afterA } = await finishedThread();
    expect(await pipeline().invoke(null, afterA)).toEqual({ log: ["a", "b", "c"] });
    expect((await collect(pipeline().getStateHistory(config))).slice(-history.length)).toEqual(history);
    expect(db.warnings.map(({ code }) => code)).not.toContain("THREAD_FORKED");
  });

  it("keeps two forks of one snapshot apart, though their channel versions are equal", async () => {
    const { config, afterA } = await finishedThread();
    const left = await pipeline().updateState(afterA, { log: ["left"] }, "a");
    const right = await pipeline().updateState(afterA, { log: ["right"] }, "a");
    expect((await pipeline().getState(config)).values).toEqual({ log: ["a", "right"] });
    expect(await pipeline().invoke(null, left)).toEqual({ log: ["a", "left", "b", "c"] });
    expect(await pipeline().invoke(null, right)).toEqual({ log: ["a", "right", "b", "c"] });
  });

  it("updateState as __copy__ copies a snapshot, the first one too", async () => {
    const { history, afterA } = await finishedThread();
    for (const original of [afterA, history.at(-1)?.config ?? {}]) {
      const { values, next } = await pipeline().getState(original);
      const copy = await pipeline().updateState(original, null, "__copy__");
      expect(await pipeline().getState(copy)).toMatchObject({ values, next, metadata: { source: "fork" } });
      expect(await pipeline().invoke(null, copy)).toEqual({ log: ["a", "b", "c"] });
    }
  });

  it("updateState as __input__ gives a new thread an input to run later", async () => {
    const config = thread(++threads);
    await pipeline().updateState(config, { log: ["input"] }, "__input__");
    expect(await pipeline().invoke(null, config)).toEqual({ log: ["input", "a", "b", "c"] });
  });

  it("updateState as END clears the tasks that were due", async () => {
    const config = thread(++threads);
    await pipeline().invoke({}, { ...config, interruptBefore: ["b"] });
    await pipeline().updateState(config, null, END);
    expect(await pipeline().getState(config)).toMatchObject({ values: { log: ["a"] }, next: [] });
  });

  it("keeps a message as it was at each step, though a later node changes it in place", async () => {
    const graph = new StateGraph(Annotation.Root({ reply: Annotation<AIMessage>() }))
      .addSequence({
        draft: () => ({ reply: new AIMessage("draft") }),
        edit: ({ reply }: { reply: AIMessage }) => ({ reply: Object.assign(reply, { content: "final" }) }),
      })
      .addEdge(START, "draft")
      .compile({ checkpointer: db.saver() });
    const config = thread(++threads);
    await graph.invoke({}, { ...config, durability: "sync" });
    const history = await collect(graph.getStateHistory(config, { limit: 2 }));
    expect(history.map(({ values }) => values.reply.content)).toEqual(["final", "draft"]);
  });
});

describe("names and ids", () => {
  it("a node and a channel with a backslash in their names resume", async () => {
    const graph = () =>
      new StateGraph(Annotation.Root({ "a\\b": Annotation<string>() }))
        .addNode('c\\"d', () => ({ "a\\b": "ran" }))
        .addEdge(START, 'c\\"d')
        .compile({ checkpointer: db.saver(), interruptBefore: ['c\\"d'] });
    const config = thread(++threads);
    await graph().invoke({}, config);
    expect(await graph().invoke(null, config)).toEqual({ "a\\b": "ran" });
  });

  it("subgraphs 60 deep pause and resume", async () => {
    // LangGraph listens to one abort signal once for each level.
    setMaxListeners(200);
    const Answer = Annotation.Root({ answer: Annotation<string>() });
    const around = (node: (state: typeof Answer.State) => Promise<typeof Answer.State>) =>
      new StateGraph(Answer).addNode("nested", node).addEdge(START, "nested");
    let builder = around(async () => ({ answer: interrupt("ok?") }));
    for (let depth = 0; depth < 60; depth++) {
      const inner = builder.compile();
      builder = around((state) => inner.invoke(state));
    }
    const config = thread(++threads);
    await builder.compile({ checkpointer: db.saver() }).invoke({}, config);
    const resumed = await builder.compile({ checkpointer: db.saver() }).invoke(new Command({ resume: "yes" }), config);
    expect(resumed).toEqual({ answer: "yes" });
  });

  it.each(["a\0b", "a\ud83d", "x".repeat(3000), "", null, {}])(
    "bad thread id %# is refused before a node runs",
    async (id) => {
      let hasRun = false;
      const graph = new StateGraph(State)
        .addNode("work", () => {
          hasRun = true;
          return {};
        })
        .addEdge(START, "work")
        .compile({ checkpointer: db.saver() });
      await expect(graph.invoke({}, thread(id))).rejects.toMatchObject({ code: "INVALID_INPUT" });
      expect(hasRun).toBe(false);
    },
  );

  it.each([0, 4200])("thread %d is the same thread as its text, in every method", async (id) => {
    await pipeline().invoke({}, thread(id));
    await pipeline().invoke({}, thread(String(id)));
    const saver = db.saver();
    expect((await pipeline().getState(thread(id))).values.log).toHaveLength(6);
    expect(await collect(saver.list(thread(id)))).toEqual(await collect(saver.list(thread(String(id)))));
    await saver.deleteThread(id);
    expect(await saver.getTuple(thread(String(id)))).toBeUndefined();
  });
});
