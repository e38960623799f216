import type { RunnableConfig } from "@langchain/core/runnables";
import { RunControl } from "@langchain/langgraph";
import {
  childNamespace,
  graphNamespace,
  isTaskNamespace,
  isUnderNode,
  isUnderTask,
  nodeNames,
  outermostPart,
} from "../../src/langgraph/namespaces.js";
import { parseNodeStart } from "../../src/langgraph/node-start.js";
import {
  ambientConfig,
  asRootConfig,
  enclosingCheckpoints,
  graphLifetime,
  hasBlankCheckpointId,
  isFromRun,
  isOutsideNodes,
  readChannel,
  requestedCheckpointId,
  rootCheckpointId,
  runIdentity,
  runLifetime,
  saverIn,
  splitStartPoint,
  usingSaver,
  withoutAmbientConfig,
  writeChannel,
} from "../../src/langgraph/run-config.js";
import { withMethods } from "../../src/langgraph/saver-proxy.js";
import { chain, logs, RecordingSaver, thread } from "./support.js";

/** Runs root > outer > inner, and gives the config of the innermost node. */
async function runNested(checkpointer?: true) {
  const saver = new RecordingSaver();
  let config: RunnableConfig = {};
  const leaf = (_: unknown, given: RunnableConfig) => {
    config = given;
  };
  const inner = chain({ leaf }).compile({ checkpointer });
  const outer = chain({ inner }).compile({ checkpointer });
  await chain({ outer })
    .compile({ checkpointer: saver })
    .invoke({ log: ["input"] }, thread);
  const namespaces = [...new Set<string>(saver.puts.map(({ configurable }) => configurable?.checkpoint_ns))];
  return { saver, config, namespaces: namespaces.sort() };
}

describe("the config that LangGraph passes to a saver", () => {
  it("has one identity throughout a run, its nodes and its subgraphs, and another in the next run", async () => {
    const { saver, config } = await runNested();
    const all = [config, ...saver.reads, ...saver.puts, ...saver.calls.map((call) => call.config)];
    expect(new Set(all.map(runIdentity)).size).toBe(1);
    expect(new Set(all.map(runLifetime)).size).toBe(1);
    expect(all.every(isFromRun)).toBe(true);
    expect(runIdentity(config)).not.toBe(runIdentity((await runNested()).config));
  });

  it("has no identity for getState and updateState", async () => {
    const saver = new RecordingSaver();
    const graph = chain({ a: logs("a") }).compile({ checkpointer: saver });
    await graph.updateState(thread, { log: ["edit"] }, "a");
    await graph.getState(thread);
    expect(new Set([...saver.reads, ...saver.puts].map(runIdentity))).toEqual(new Set([undefined]));
  });

  it("has an object of each run's own, even if the app gives them all one control and one metadata", async () => {
    const saver = new RecordingSaver();
    const graph = chain({ a: logs("a") }).compile({ checkpointer: saver });
    const shared = { ...thread, control: new RunControl(), metadata: {} };
    await graph.invoke({}, shared);
    await graph.invoke({}, shared);
    expect(new Set(saver.reads.map(runIdentity)).size).toBe(1);
    expect(new Set([shared.metadata, undefined, ...saver.reads.map(graphLifetime)]).size).toBe(4);
    expect(new Set([undefined, ...saver.reads.map(runLifetime)]).size).toBe(3);
  });

  it("names the checkpoint that the caller asked for at every step, and none otherwise", async () => {
    const saver = new RecordingSaver();
    const graph = chain({ a: logs("a"), b: logs("b") }).compile({ checkpointer: saver });
    await graph.invoke({}, thread);
    expect(new Set(saver.puts.splice(0).map(requestedCheckpointId))).toEqual(new Set([undefined]));
    const start = (await saver.tuples())[1];
    await graph.invoke(null, start?.config);
    expect(new Set(saver.puts.map(requestedCheckpointId))).toEqual(new Set([start?.checkpoint.id]));
  });

  it("has a blank checkpoint id only when a run from a named checkpoint asks for the head's", async () => {
    const saver = new RecordingSaver();
    const graph = chain({ a: logs("a") }).compile({ checkpointer: saver });
    await graph.invoke({}, thread);
    expect(saver.reads.splice(0).some(hasBlankCheckpointId)).toBe(false);
    await graph.invoke(null, (await saver.tuples())[1]?.config);
    expect(saver.reads.filter(hasBlankCheckpointId)).toHaveLength(1);
  });

  it("tells the root's read from a subgraph's", async () => {
    expect((await runNested()).saver.reads.map(isOutsideNodes)).toEqual([true, false, false]);
  });
});

describe("the config that LangGraph passes to a node", () => {
  it("names the checkpoint of each graph around it", async () => {
    const { saver, config, namespaces } = await runNested();
    const beforeNode = (await saver.tuples()).find(({ metadata }) => metadata?.step === 0);
    expect(rootCheckpointId(config)).toBe(beforeNode?.checkpoint.id);
    expect(Object.keys(enclosingCheckpoints(config) ?? {}).sort()).toEqual(namespaces);
    expect(splitStartPoint(config).start.checkpoint_map).toBe(enclosingCheckpoints(config));
  });

  it("gives the run's saver and its channels, and is ambient until that is lifted", async () => {
    const saver = new RecordingSaver();
    let seen: unknown[] = [];
    const look = async (_: unknown, config: RunnableConfig) => {
      await Promise.resolve();
      const ambient = ambientConfig()?.configurable?.thread_id;
      seen = [saverIn(config) === saver, readChannel(config, "log"), ambient, withoutAmbientConfig(ambientConfig)];
    };
    await chain({ a: logs("a"), look })
      .compile({ checkpointer: saver })
      .invoke({}, thread);
    expect(seen).toEqual([true, ["a"], "t", undefined]);
  });

  it("takes a write whatever its node returns, and reads it back on request", async () => {
    let seen: unknown[] = [];
    const write = (_: unknown, config: RunnableConfig) => {
      writeChannel(config, "log", ["b"]);
      seen = [readChannel(config, "log"), readChannel(config, "log", { withOwnWrites: true })];
    };
    const graph = chain({ a: logs("a"), write }).compile({ checkpointer: new RecordingSaver() });
    expect((await graph.invoke({}, thread)).log).toEqual(["a", "b"]);
    expect(seen).toEqual([["a"], ["a", "b"]]);
  });

  it("starts a root run of its own once LangGraph's keys are taken from it", async () => {
    const saver = new RecordingSaver();
    const other = chain({ a: logs("a") }).compile({ checkpointer: saver });
    const call = (_: unknown, config: RunnableConfig) =>
      withoutAmbientConfig(() => other.invoke({}, asRootConfig(config)));
    const callers = new RecordingSaver();
    await chain({ call }).compile({ checkpointer: callers }).invoke({}, thread);
    expect((await saver.head()).checkpoint.channel_values.log).toEqual(["a"]);
    expect(saver.reads.map(isOutsideNodes)).toEqual([true]);
    expect(runIdentity(saver.reads[0] ?? {})).not.toBe(runIdentity(callers.reads[0] ?? {}));
  });

  it("can replace the saver for one run and its subgraphs", async () => {
    const [own, given] = [new RecordingSaver(), new RecordingSaver()];
    const graph = chain({ sub: chain({ a: logs("a") }).compile() }).compile({ checkpointer: own });
    const saver = withMethods(given, { getTuple: (config) => given.getTuple(config) });
    await graph.invoke({}, { configurable: { thread_id: "t", ...usingSaver(saver) } });
    expect([own.puts.length, given.reads.length, given.puts.length]).toEqual([0, 2, 6]);
  });
});

describe("a subgraph's namespace", () => {
  it("has the name and the task id of each node above it", async () => {
    const { saver, config, namespaces } = await runNested();
    const [, outer = "", inner = ""] = namespaces;
    expect(namespaces.map(nodeNames)).toEqual([[], ["outer"], ["outer", "inner"]]);
    expect(namespaces.map(isTaskNamespace)).toEqual([false, true, true]);
    const taskId = saver.calls.at(-1)?.taskId as string;
    expect(namespaces.map((ns) => isUnderTask(ns, taskId))).toEqual([false, true, true]);
    expect([outermostPart(inner), childNamespace("", `outer:${taskId}`)]).toEqual([outer, outer]);
    expect(graphNamespace(config.configurable?.checkpoint_ns)).toBe(inner);
  });

  it("has only the names if the subgraph has a memory of its own", async () => {
    const { namespaces } = await runNested(true);
    expect(namespaces).toEqual(["", "outer", childNamespace("outer", "inner")]);
    expect(namespaces.some(isTaskNamespace)).toBe(false);
    expect(namespaces.map((ns) => isUnderNode(ns, "outer:1", "inner"))).toEqual([false, false, true]);
  });
});

it("a callback is told of each node's start, with its graph's namespace and step", async () => {
  const starts: unknown[] = [];
  const handleChainStart = (...[, , , , tags, metadata]: unknown[]) => {
    const started = parseNodeStart(tags, metadata);
    if (started) starts.push([nodeNames(started.ns), started.step]);
  };
  const graph = chain({ a: logs("a"), sub: chain({ b: logs("b") }).compile() }).compile({
    checkpointer: new RecordingSaver(),
  });
  await graph.invoke({}, { ...thread, callbacks: [{ handleChainStart, awaitHandlers: true } as never] });
  expect(starts).toEqual([
    [[], 0],
    [[], 1],
    [[], 2],
    [["sub"], 0],
    [["sub"], 1],
  ]);
});
