import { MessagesAnnotation, RunControl, START, StateGraph } from "@langchain/langgraph";
import { createAgent } from "langchain";
import { handoffMiddleware } from "../../src/agent/index.js";
import { type Services, servicesOf } from "../../src/threads/services.js";
import { DURABILITIES } from "../agent/rig.js";
import { ask, ScriptedModel, update } from "../agent/scripted.js";
import { chain, gate, on, pass } from "../claims/support.js";
import { testDatabase } from "../support/database.js";
import { collectGarbage } from "../support/garbage.js";
import { collect } from "./helpers.js";

// A worker gives one RunControl to all of its runs, so that it can drain them.

it("keeps nothing of a run that has ended", async () => {
  const saver = (await testDatabase()).saver();
  const { checkpoints } = servicesOf(saver) as Services;
  const [control, runs] = [new RunControl(), [] as WeakRef<object>[]];
  const note = (_, config) => void runs.push(new WeakRef(checkpoints.runOf(config, config.configurable.thread_id)));
  const graph = chain({ note }).compile({ checkpointer: saver });
  for (let at = 0; at < 20; at++) await graph.invoke({}, { ...on(`t${at}`), control });
  await collectGarbage();
  expect(runs).toHaveLength(20);
  // A connection or a timer keeps the async context of the run that made it.
  expect(runs.filter((run) => run.deref()).length).toBeLessThanOrEqual(3);
  // This keeps the control itself from being collected.
  expect(control.drainRequested).toBe(false);
});

it.each(["node", "subgraph"])("a run on a deleted thread cannot save from a %s to the next one", async (place) => {
  const db = await testDatabase();
  const [saver, stop] = [db.saver(), gate()];
  const config = { ...on("t"), control: new RunControl(), durability: "sync" as const };
  const inner = chain({ inner: pass }).compile();
  const wait = async (state) => {
    if (!state.log.includes("secret")) return;
    await stop.step();
    if (place === "subgraph") await inner.invoke(state);
  };
  const graph = chain({ wait }).compile({ checkpointer: saver });
  const old = graph.invoke({ log: ["secret"] }, config).catch((error) => error);
  await stop.reached;
  await saver.deleteThread("t");
  await graph.invoke({ log: ["new"] }, config);
  await collectGarbage();
  stop.open();
  expect(await old).toMatchObject({ code: "THREAD_DELETED" });
  const tuples = await collect(db.saver().list(on("t")));
  expect(tuples).toHaveLength(3);
  expect(JSON.stringify(tuples)).not.toContain("secret");
});

it("a subgraph that is given a writer of its own still belongs to its run", async () => {
  const saver = (await testDatabase()).saver();
  const inner = chain({ inner: pass }).compile();
  const call = async (state, config) => {
    await saver.deleteThread("t");
    await collectGarbage();
    await inner.invoke(state, { ...config, writer: pass });
  };
  const running = chain({ call })
    .compile({ checkpointer: saver })
    .invoke({}, { ...on("t"), control: new RunControl(), durability: "sync" });
  await expect(running).rejects.toMatchObject({ code: "THREAD_DELETED" });
  expect(await saver.threads.get("t")).toBeUndefined();
});

it.each(DURABILITIES)(
  "what an agent noted on a deleted thread does not reach the next one (%s)",
  async (durability) => {
    const saver = (await testDatabase()).saver();
    const config = { ...on("t"), control: new RunControl(), durability };
    const model = new ScriptedModel([update({ focus: "secret", blockers: ["secret"] })]);
    const agent = createAgent({ model, middleware: [handoffMiddleware()] });
    const graphOf = (node) =>
      new StateGraph(MessagesAnnotation).addNode("work", node).addEdge(START, "work").compile({ checkpointer: saver });
    const failing = graphOf(async (state) => {
      await agent.invoke(state);
      throw new Error("Down");
    });
    await expect(failing.invoke(ask("Go"), config)).rejects.toThrow("Down");
    await saver.deleteThread("t");
    await graphOf(() => ({})).invoke(ask("Again"), config);
    expect(await saver.handoffs.brief("t")).not.toContain("secret");
  },
);
