import { readFileSync } from "node:fs";
import { HandoffSaver } from "langgraph-checkpoint-handoff";
import { stateDigest } from "../state-digest.js";

const [schema, threadId] = process.argv.slice(2);
const saver = HandoffSaver.fromConnString(String(process.env.DATABASE_URL), { schema });
const checkpoint = await saver.get({ configurable: { thread_id: threadId } });
const peakBytes = peakResidentKibibytes() * 1024;
console.log(JSON.stringify({ peakBytes, digest: stateDigest(checkpoint?.channel_values.document) }));
await saver.end();

function peakResidentKibibytes(): number {
  if (process.platform !== "linux") return process.resourceUsage().maxRSS;
  // On Linux, maxRSS starts from the size of the parent process.
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1]);
}
