import { type BaseCheckpointSaver, type CheckpointTuple, uuid6 } from "@langchain/langgraph-checkpoint";
import { FloorSaver } from "../floor-saver.js";
import { Prose } from "../prose.js";
import { loop } from "../workloads/loop.js";
import { threadConfig } from "../workloads/workload.js";

const CONCURRENCY = 64;
const THREADS_PER_BLOCKED = 10;

export const threadIdOf = (index: number) => `thread-${index}`;

/** Reads and then saves each of the threads `from` up to `to`, with 2 KB of state. Every tenth is blocked. */
export async function seedThreads(saver: BaseCheckpointSaver, from: number, to: number): Promise<void> {
  const prose = new Prose(from);
  const blocked = await lastSnapshotOf({ completed: [prose.sentence()], blockers: [prose.sentence()] });
  const open = await lastSnapshotOf({ completed: [prose.sentence()], nextSteps: [prose.sentence()] });

  let next = from;
  const work = async () => {
    for (let index = next++; index < to; index = next++) {
      const { checkpoint } = index % THREADS_PER_BLOCKED === 0 ? blocked : open;
      const config = { configurable: { thread_id: threadIdOf(index), checkpoint_ns: "" } };
      const channel_values = { ...structuredClone(checkpoint.channel_values), notes: prose.text(2000) };
      const channel_versions = { ...checkpoint.channel_versions, notes: 1 };
      await saver.getTuple(config);
      await saver.put(
        config,
        { ...checkpoint, id: uuid6(0), ts: new Date().toISOString(), channel_values, channel_versions },
        { source: "loop", step: 1, parents: {} },
        channel_versions,
      );
    }
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, work));
}

// A real graph's snapshot, so that the handoff has the form that its channel gives it.
async function lastSnapshotOf(handoff: object): Promise<CheckpointTuple> {
  const floor = new FloorSaver();
  await loop({ steps: 1, update: () => ({ handoff }) })
    .compile(floor)
    .invoke({ count: 0 }, threadConfig());
  return (await floor.getTuple(threadConfig())) as CheckpointTuple;
}
