import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { RunnableConfig } from "@langchain/core/runnables";
import { RunControl } from "@langchain/langgraph";
import { ERROR } from "@langchain/langgraph-checkpoint";
import type { SaverServices } from "../../src/api/wire.js";
import { CLAIM_KEY } from "../../src/checkpoints/address.js";
import { EVENT_TYPES } from "../../src/events/model.js";
import { HandoffError, HandoffSaver } from "../../src/index.js";
import { errorsIn } from "../../src/runner/ending.js";
import { servicesOf } from "../../src/threads/services.js";
import { appendEvent, now, THREAD_PREFIX } from "./events.js";
import { chaosGraph, did } from "./graph.js";
import { seededRandom } from "./random.js";
import { SERVICE, serviceGraph } from "./service-graph.js";
import type { WorkerSettings } from "./workers.js";

// The first line of its standard input has its settings. Each later one is "drain", or names a thread to run. It also
// recovers any thread that crashes, runs the service's queue, handles its events, and ends when that input does.

const MAX_NODE_MS = 60;
const MAX_HANDLER_MS = 20;
const HANDLER_FAILS = 0.05;
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
console.log("loaded");
const { url, eventFile, leaseMs, retryForMs, seed }: WorkerSettings = JSON.parse((await lines.next()).value);
const random = seededRandom(seed);
const saver = HandoffSaver.fromConnString(url, {
  retryForMs,
  onWarning: ({ code, message, threadId = "" }) => {
    appendEvent(eventFile, { type: "warning", thread: threadId, code, message });
  },
});

function whose({ configurable }: RunnableConfig) {
  return { thread: configurable?.thread_id, claim: configurable?.[CLAIM_KEY] ?? "" };
}

const [getTuple, put, putWrites] = [saver.getTuple.bind(saver), saver.put.bind(saver), saver.putWrites.bind(saver)];
saver.getTuple = (config) => {
  appendEvent(eventFile, { type: "load", ...whose(config) });
  return getTuple(config);
};
saver.put = async (config, checkpoint, ...rest) => {
  const sentAt = now();
  const saved = await put(config, checkpoint, ...rest);
  appendEvent(eventFile, { type: "save", ...whose(config), id: checkpoint.id, sentAt, at: now() });
  return saved;
};
saver.putWrites = async (config, writes, task, path) => {
  const sentAt = now();
  await putWrites(config, writes, task, path);
  if (writes.some(([channel]) => channel === ERROR)) return;
  const id = `${config.configurable?.checkpoint_id} ${task}`;
  appendEvent(eventFile, { type: "save", ...whose(config), id, task, sentAt, at: now() });
};

function answerOf(error: unknown): string {
  const ours = errorsIn(error).find((each) => each instanceof HandoffError);
  if (!ours) return error instanceof Error && error.name === "GraphDrained" ? "drained" : String(error);
  // No fault should end a call so. The servers are gone after the run, so this is all that tells its cause.
  if (ours.code === "DATABASE_ERROR") return `${ours.code}: ${ours.message}`;
  return "sendAgain" in ours.details && ours.details.sendAgain ? "send again" : ours.code;
}

const graph = chaosGraph(saver, (config) => {
  appendEvent(eventFile, { type: "node", ...whose(config), task: config.configurable?.__pregel_task_id });
  return sleep(random() * MAX_NODE_MS);
});
let control = new RunControl();
// Crashes here are nobody's fault, so they must not end in a blocker.
const runner = saver.runner(graph, { name: "chaos", leaseMs, maxRecoveries: 100, config: () => ({ control }) });
const service = saver.runner(
  serviceGraph(saver, () => sleep(random() * MAX_NODE_MS)),
  {
    name: SERVICE,
    leaseMs,
    maxRecoveries: 100,
    config: () => ({ control }),
  },
);
const watching = Promise.all([runner.watch(), service.watch()]);

// As `saver.events.subscribe` would, but on a lease that is as short as the runs'.
const services = servicesOf(saver) as SaverServices;
await services.subscriptions.start(services, {
  name: SERVICE,
  types: EVENT_TYPES,
  leaseMs,
  async handler({ threadId: thread, id, data }) {
    if (thread.startsWith(THREAD_PREFIX)) return;
    await sleep(random() * MAX_HANDLER_MS);
    if (random() < HANDLER_FAILS) throw new Error("The handler fails now and then.");
    appendEvent(eventFile, { type: "delivery", thread, id, ...data });
  },
});

for await (const line of lines) {
  if (line === "drain") {
    control.requestDrain();
    control = new RunControl();
    continue;
  }
  void runner
    .invoke(did(line), { configurable: { thread_id: line }, control })
    .then(() => "finished", answerOf)
    .then((answer) => appendEvent(eventFile, { type: "answer", thread: line, answer, at: now() }));
}
await Promise.all([saver.end(), watching]);
