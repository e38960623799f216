import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  type PendingWrite,
} from "@langchain/langgraph-checkpoint";

/**
 * Keeps references in memory and copies nothing, so a run on it takes LangGraph's own time. It knows root graphs only,
 * and is correct only for nodes that do not mutate their state.
 */
export class FloorSaver extends BaseCheckpointSaver {
  readonly #threads = new Map<string, { head?: CheckpointTuple; tuples: Map<string, CheckpointTuple> }>();
  readonly #writes = new Map<string, CheckpointPendingWrite[]>();

  async getTuple({ configurable }: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const thread = this.#threads.get(configurable?.thread_id);
    const tuple = configurable?.checkpoint_id ? thread?.tuples.get(configurable.checkpoint_id) : thread?.head;
    return tuple && { ...tuple, pendingWrites: this.#writes.get(tuple.checkpoint.id) ?? [] };
  }

  async *list({ configurable }: RunnableConfig): AsyncGenerator<CheckpointTuple> {
    yield* [...(this.#threads.get(configurable?.thread_id)?.tuples.values() ?? [])].reverse();
  }

  async put({ configurable }: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata) {
    const { thread_id, checkpoint_id: parentId } = configurable ?? {};
    const configOf = (checkpoint_id: string) => ({ configurable: { thread_id, checkpoint_ns: "", checkpoint_id } });
    const head = {
      config: configOf(checkpoint.id),
      checkpoint,
      metadata,
      parentConfig: parentId && configOf(parentId),
    };
    const tuples = this.#threads.get(thread_id)?.tuples ?? new Map();
    this.#threads.set(thread_id, { head, tuples: tuples.set(checkpoint.id, head) });
    return head.config;
  }

  async putWrites({ configurable }: RunnableConfig, writes: PendingWrite[], taskId: string): Promise<void> {
    const kept = this.#writes.get(configurable?.checkpoint_id) ?? [];
    for (const [channel, value] of writes) kept.push([taskId, channel, value]);
    this.#writes.set(configurable?.checkpoint_id, kept);
  }

  async deleteThread(threadId: string): Promise<void> {
    for (const id of this.#threads.get(threadId)?.tuples.keys() ?? []) this.#writes.delete(id);
    this.#threads.delete(threadId);
  }
}
