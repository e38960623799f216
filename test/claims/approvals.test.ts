import { AIMessage } from "@langchain/core/messages";
import { Command, entrypoint, interrupt, START, StateGraph, task } from "@langchain/langgraph";
import { createAgent, createMiddleware, FakeToolCallingModel, humanInTheLoopMiddleware, tool } from "langchain";
import { z } from "zod";
import type { HandoffSaver, Recovery } from "../../src/index.js";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { chain, crashAt, gate, on, pass, State, stallAfterSaves, threadRow } from "./support.js";

interface Graph {
  invoke(input: unknown, config: object): Promise<unknown>;
  stream(input: unknown, config: object): Promise<AsyncIterable<unknown>>;
}

/** Builds the graph under test. `did` records something that a node has done. */
type Build = (checkpointer: HandoffSaver, did: (what: string) => void) => object;

interface Trial {
  did: Set<string>;
  outcome: Recovery["outcome"] | undefined;
}

/**
 * Crashes one run after each of its saves in turn, and recovers it. `inputOf` is given the result of the run before
 * it, if it asks for that run.
 */
async function crashEverywhere(build: Build, inputOf: (start: () => Promise<unknown>) => unknown, options = {}) {
  const db = await testDatabase();
  const trials: Trial[] = [];
  for (let saves = 0; ; saves++) {
    const did = new Set<string>();
    const runnerOn = (saver: HandoffSaver) =>
      saver.runner(build(saver, (what) => did.add(what)) as Graph, { name: "w" });
    const [saver, config] = [db.saver(), { ...options, ...on(`t${saves}`) }];
    const input = await inputOf(() => runnerOn(saver).invoke({}, config));
    if (!(await crashAt(saver, stallAfterSaves(saver, saves), runnerOn(saver).invoke(input, config)))) break;
    const [recovery] = await runnerOn(db.saver()).recover();
    trials.push({ did, outcome: recovery?.outcome });
  }
  expect(trials.length).toBeGreaterThan(2);
  return trials;
}

function expectAll(trials: Trial[], outcome: Recovery["outcome"], did: string[]): void {
  expect(trials).toEqual(trials.map(() => ({ outcome, did: new Set(did) })));
}

function around(inner: Parameters<typeof StateGraph.prototype.addNode>[1], checkpointer: HandoffSaver) {
  return new StateGraph(State)
    .addNode("inner", inner as never)
    .addEdge(START, "inner")
    .compile({ checkpointer });
}

const fresh = () => ({});
const steps = (did: (what: string) => void) => chain({ plan: () => did("plan"), deploy: () => did("deploy") });

describe("a static breakpoint", () => {
  it.each<[string, Build, object?]>([
    ["before a node", (checkpointer, did) => steps(did).compile({ checkpointer, interruptBefore: ["deploy"] })],
    ["after a node", (checkpointer, did) => steps(did).compile({ checkpointer, interruptAfter: ["plan"] })],
    ["of the run's own", (checkpointer, did) => steps(did).compile({ checkpointer }), { interruptBefore: ["deploy"] }],
    ["in a subgraph", (saver, did) => around(steps(did).compile({ interruptBefore: ["deploy"] }), saver)],
    ["after a subgraph's node", (saver, did) => around(steps(did).compile({ interruptAfter: ["plan"] }), saver)],
  ])("%s is reached and never passed, wherever the crash falls", async (_, build, options) => {
    expectAll(await crashEverywhere(build, fresh, options), "pending", ["plan"]);
  });

  it("in a graph that a node calls is never passed", async () => {
    const trials = await crashEverywhere((saver, did) => {
      const inner = steps(did).compile({ interruptBefore: ["deploy"] });
      return around(() => inner.invoke({}), saver);
    }, fresh);
    expect(trials.filter(({ did, outcome }) => did.has("deploy") || outcome !== "pending")).toEqual([]);
  });

  it("that an agent got from withConfig is never passed", async () => {
    const db = await testDatabase();
    const pay = vi.fn(() => "paid");
    const runnerOn = (checkpointer: HandoffSaver) => {
      const model = new FakeToolCallingModel({ toolCalls: [[{ id: "1", name: "pay", args: {} }], []] });
      const agent = createAgent({ model, tools: [tool(pay, { name: "pay", schema: z.object({}) })], checkpointer });
      return checkpointer.runner(agent.withConfig({ interruptBefore: ["tools"] } as object), { name: "w" });
    };
    const saver = db.saver();
    // The fifth save is the snapshot at the breakpoint.
    await crashAt(saver, stallAfterSaves(saver, 5), runnerOn(saver).invoke({ messages: ["Pay"] }, on("t")));
    expect((await db.saver().threads.list()).threads).toMatchObject([{ runState: "crashed", nextNodes: ["tools"] }]);
    expect(await runnerOn(db.saver()).recover()).toEqual([{ threadId: "t", outcome: "pending" }]);
    expect(pay).not.toHaveBeenCalled();
  });

  it.each([
    [3, "before"],
    [6, "after"],
  ])("where a subgraph's own memory was left is not passed by new input (%i saves: %s it starts)", async (saves) => {
    const db = await testDatabase();
    const did: string[] = [];
    const runnerOn = (saver: HandoffSaver) => {
      const inner = steps((what) => void did.push(what)).compile({ checkpointer: true, interruptBefore: ["deploy"] });
      return saver.runner(around(inner, saver), { name: "w" });
    };
    const saver = db.saver();
    await runnerOn(saver).invoke({}, on("t"));
    await crashAt(saver, stallAfterSaves(saver, saves), runnerOn(saver).invoke({}, on("t")));
    expect(await runnerOn(db.saver()).recover()).toEqual([{ threadId: "t", outcome: "pending" }]);
    expect(did).toEqual(["plan", "plan"]);
  });

  it("that the crashed run was sent past does not stop its recovery, while the next one does", async () => {
    const build: Build = (checkpointer, did) =>
      steps(did)
        .addNode("announce", () => ({ log: [did("announce")] }))
        .addEdge("deploy", "announce")
        .compile({ checkpointer, interruptBefore: ["deploy", "announce"] });
    expectAll(await crashEverywhere(build, (start) => start().then(() => null)), "pending", ["plan", "deploy"]);
  });

  it("does not stop a recovery in subgraphs that have none", async () => {
    const build: Build = (saver, did) => around(steps(did).compile(), saver);
    expectAll(await crashEverywhere(build, fresh), "finished", ["plan", "deploy"]);
  });

  it.each(["inside", "after"])("does not stop a recovery %s a graph that a node calls", async (where) => {
    const db = await testDatabase();
    const runnerOn = (saver: HandoffSaver, stall: () => unknown) => {
      const inner = chain({ a: pass, b: where === "inside" ? stall : pass }).compile();
      const outer = chain({ call: () => inner.invoke({}).then(stall) });
      return saver.runner(outer.compile({ checkpointer: saver }), { name: "w" });
    };
    const [saver, slow] = [db.saver(), gate()];
    await crashAt(saver, slow.reached, runnerOn(saver, slow.step).invoke({}, on("t")));
    expect(await runnerOn(db.saver(), pass).recover()).toEqual([{ threadId: "t", outcome: "finished" }]);
  });
});

describe("an answer", () => {
  const asks = (did: (what: string) => void, question: string) => () => did(`${question}: ${interrupt(question)}`);
  const twoNodes = (did: (what: string) => void) => chain({ one: asks(did, "first"), two: asks(did, "second") });
  const builds: [string, Build][] = [
    ["two nodes", (checkpointer, did) => twoNodes(did).compile({ checkpointer })],
    [
      "one node",
      (checkpointer, did) =>
        chain({ both: () => [asks(did, "first")(), asks(did, "second")()] }).compile({ checkpointer }),
    ],
    ["a subgraph", (saver, did) => around(twoNodes(did).compile(), saver)],
    [
      "an entrypoint's tasks",
      (checkpointer, did) =>
        entrypoint({ name: "flow", checkpointer }, async (_: object) => {
          await task("one", asks(did, "first"))();
          await task("two", asks(did, "second"))();
        }),
    ],
  ];

  it.each(builds)("is given to its own question and not the next, in %s", async (_, build) => {
    const trials = await crashEverywhere(build, (start) => start().then(() => new Command({ resume: "yes" })));
    expectAll(trials, "interrupted", ["first: yes"]);
  });

  it.each(builds)("by id is given to its own question and not the next, in %s", async (_, build) => {
    const trials = await crashEverywhere(build, async (start) => {
      const { __interrupt__ } = (await start()) as { __interrupt__: [{ id: string }] };
      return new Command({ resume: { [__interrupt__[0].id]: "yes" } });
    });
    expectAll(trials, "interrupted", ["first: yes"]);
  });

  it.each<[string, Build, object?]>([
    ["the run", (saver, did) => around(twoNodes(did).compile(), saver), { durability: "exit" }],
    [
      "a graph that a node calls",
      (saver, did) => around(() => twoNodes(did).compile().invoke({}, { durability: "exit" }), saver),
    ],
  ])("is not given to the next question where %s has durability exit", async (_, build, options) => {
    const trials = await crashEverywhere(build, (start) => start().then(() => new Command({ resume: "yes" })), options);
    expect(trials.filter(({ did, outcome }) => did.has("second: yes") || outcome === "finished")).toEqual([]);
  });

  it("lets an agent make the tool call that was approved, and not its next one", async () => {
    const build: Build = (checkpointer, did) => {
      const pay = tool(({ to }) => `${did(to)}`, { name: "pay", schema: z.object({ to: z.string() }) });
      const toolCalls = ["ada", "bob"].map((to) => [{ id: to, name: "pay", args: { to } }]);
      const model = new FakeToolCallingModel();
      const scripted = createMiddleware({
        name: "script",
        wrapModelCall: ({ messages }) =>
          new AIMessage({ content: "", tool_calls: toolCalls[messages.length > 0 ? 1 : 0] }),
      });
      const middleware = [humanInTheLoopMiddleware({ interruptOn: { pay: true } }), scripted];
      return createAgent({ model, tools: [pay], middleware, checkpointer });
    };
    const approval = new Command({ resume: { decisions: [{ type: "approve" }] } });
    expectAll(await crashEverywhere(build, (start) => start().then(() => approval)), "interrupted", ["ada"]);
  });

  it("that a client sends again after the crash is refused, rather than given to the next question", async () => {
    const db: TestDatabase = await testDatabase();
    const did: string[] = [];
    const runnerOn = (checkpointer: HandoffSaver) => {
      return checkpointer.runner(twoNodes((what) => void did.push(what)).compile({ checkpointer }), { name: "w" });
    };
    const [saver, answer] = [db.saver(), new Command({ resume: "yes" })];
    await runnerOn(saver).invoke({}, on("t"));
    await crashAt(saver, stallAfterSaves(saver, 0), runnerOn(saver).invoke(answer, on("t")));
    const runner = runnerOn(db.saver());
    await expect(runner.invoke(answer, on("t"))).rejects.toMatchObject({ code: "THREAD_CONFLICT" });
    expect(await threadRow(db, "t")).toMatchObject({ run_state: "interrupted", claimed_by: null });
    await runner.invoke(new Command({ resume: "no" }), on("t"));
    expect(new Set(did)).toEqual(new Set(["first: yes", "second: no"]));
  });
});
