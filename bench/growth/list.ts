import { formatBytes, formatCount, formatTime } from "../format.js";
import { median, retainedBytes, timeOf } from "../measure.js";
import type { Server } from "../server.js";
import { Stage } from "../stage.js";
import { loop } from "../workloads/loop.js";
import { scaled, threadConfig } from "../workloads/workload.js";
import type { GrowthCheck } from "./check.js";

const MEMORY_SAMPLES = 20;
const MEMORY_NOISE_BYTES = 1e6;

/** Neither the wait for `list`'s first item nor its memory follows the thread's length. */
export const list: GrowthCheck = async function* (server, scale) {
  const steps = scaled(1000, scale);
  const short = await measureList(server, steps);
  const long = await measureList(server, steps * 10);
  const both = (a: string, b: string) => `${a} at ${formatCount(steps)} steps, ${b} at ${formatCount(steps * 10)}`;
  yield {
    met: long.firstItem <= short.firstItem * 2,
    text: `first item: ${both(formatTime(short.firstItem), formatTime(long.firstItem))}; at most 2×`,
  };
  yield {
    met: long.memory <= short.memory * 2 + MEMORY_NOISE_BYTES,
    text:
      `memory held while iterating: ${both(formatBytes(short.memory), formatBytes(long.memory))}; ` +
      `at most 2× and ${formatBytes(MEMORY_NOISE_BYTES)}`,
  };
};

function measureList(server: Server, steps: number) {
  return Stage.use(server, "handoff", async (stage) => {
    // Every snapshot is the same size, so that only the thread's length differs.
    const scenario = loop({ steps, update: (step) => ({ handoff: { focus: `Part ${Math.floor(step / 10)}` } }) });
    await (await scenario.prepare(stage))();

    const times: number[] = [];
    for (let repeat = 0; repeat < 15; repeat++) {
      await stage.disconnect();
      const snapshots = (await stage.saver()).list(threadConfig());
      times.push(await timeOf(() => snapshots.next()));
      await snapshots.return(undefined);
    }

    const saver = await stage.saver();
    const baseline = retainedBytes();
    let memory = 0;
    let listed = 0;
    for await (const _snapshot of saver.list(threadConfig())) {
      if (listed++ % Math.ceil(steps / MEMORY_SAMPLES) === 0) memory = Math.max(memory, retainedBytes() - baseline);
    }
    if (listed < steps) throw new Error(`list gave ${listed} snapshots of a thread of ${steps} steps.`);
    return { firstItem: median(times), memory };
  });
}
