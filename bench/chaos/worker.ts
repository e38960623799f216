import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { RunnableConfig } from "@langchain/core/runnables";
import { ERROR } from "@langchain/langgraph-checkpoint";
import { HandoffError, HandoffSaver } from "../../src/index.js";
import { CLAIM_KEY } from "../../src/snapshots/address.js";
import { appendEvent } from "./events.js";
import { chaosGraph, did } from "./graph.js";
import { seededRandom } from "./random.js";

// Runs each thread that is named on its standard input, and recovers any that crash. It ends when that input does.

const MAX_NODE_MS = 120;
const [url = "", eventFile = "", leaseMs = "", seed = ""] = process.argv.slice(2);
const random = seededRandom(seed);
const saver = HandoffSaver.fromConnString(url, { onWarning: ({ code }) => console.log(`warning ${code}`) });

function whose({ configurable }: RunnableConfig) {
  return { thread: configurable?.thread_id, claim: configurable?.[CLAIM_KEY] ?? "" };
}

const [getTuple, put, putWrites] = [saver.getTuple.bind(saver), saver.put.bind(saver), saver.putWrites.bind(saver)];
saver.getTuple = (config) => {
  appendEvent(eventFile, { type: "load", ...whose(config) });
  return getTuple(config);
};
saver.put = async (config, checkpoint, ...rest) => {
  const saved = await put(config, checkpoint, ...rest);
  appendEvent(eventFile, { type: "snapshot", ...whose(config), checkpoint: checkpoint.id });
  return saved;
};
saver.putWrites = async (config, writes, task, path) => {
  await putWrites(config, writes, task, path);
  if (writes.some(([channel]) => channel === ERROR)) return;
  appendEvent(eventFile, { type: "writes", ...whose(config), checkpoint: config.configurable?.checkpoint_id, task });
};

const graph = chaosGraph(saver, (config) => {
  appendEvent(eventFile, { type: "node", ...whose(config), task: config.configurable?.__pregel_task_id });
  return sleep(random() * MAX_NODE_MS);
});
// Crashes here are nobody's fault, so they must not end in a blocker.
const runner = saver.runner(graph, { name: "chaos", leaseMs: Number(leaseMs), maxRecoveries: 100 });
const watching = runner.watch();
console.log("ready");

for await (const thread of createInterface({ input: process.stdin })) {
  runner.invoke(did(thread), { configurable: { thread_id: thread } }).catch((error: unknown) => {
    if (!(error instanceof HandoffError && error.code === "CLAIM_LOST")) throw error;
  });
}
await Promise.all([saver.end(), watching]);
