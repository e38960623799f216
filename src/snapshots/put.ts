import type { RunnableConfig } from "@langchain/core/runnables";
import type { ChannelVersions, Checkpoint, CheckpointMetadata, PendingWrite } from "@langchain/langgraph-checkpoint";
import type { Span } from "@opentelemetry/api";
import type { Context } from "../context.js";
import { traced, traceIdOf } from "../tracing.js";
import { addressOf, configOf } from "./address.js";
import { putSaveOf, type Save, writesSaveOf } from "./saves.js";

function enqueue(context: Context, config: RunnableConfig, made: Save | Promise<Save>, span: Span): Promise<void> {
  const traceId = traceIdOf(span);
  const describe = (save: Save): Save => {
    if (save.kind === "put") save.traceId = traceId;
    if (span.isRecording()) {
      const count = save.kind === "put" ? save.body.values.keys.length : save.call.writes.length;
      span.setAttributes({
        "gen_ai.conversation.id": save.threadId,
        "handoff.size": save.size,
        "handoff.channels": count,
      });
    }
    return save;
  };
  if (!(made instanceof Promise)) return context.lanes.save(made.threadId, made.run, describe(made), span);
  const { threadId } = addressOf(config);
  return context.lanes.save(threadId, context.runs.of(config, threadId), made.then(describe), span);
}

export function put(
  context: Context,
  config: RunnableConfig,
  checkpoint: Checkpoint,
  metadata: CheckpointMetadata,
  newVersions?: ChannelVersions,
): Promise<RunnableConfig> {
  return traced("handoff.put", {}, async (span) => {
    const { threadId, ns } = addressOf(config);
    const save = putSaveOf(context, config, checkpoint, metadata, newVersions);
    const saved = configOf(threadId, ns, checkpoint.id);
    await enqueue(context, config, save, span);
    return saved;
  });
}

export function putWrites(
  context: Context,
  config: RunnableConfig,
  writes: PendingWrite[],
  taskId: string,
  taskPath?: string,
): Promise<void> {
  return traced("handoff.put_writes", {}, async (span) => {
    const save = writesSaveOf(context, config, writes, taskId, taskPath ?? "");
    if (writes.length > 0) await enqueue(context, config, save, span);
  });
}

/** Versions from the official saver are fractions, and those from Python are strings of 32 digits and a fraction. */
export function nextVersion(current: number | string | undefined): number | string {
  if (typeof current !== "string") return Math.floor(current ?? 0) + 1;
  const digits = /^\d*/.exec(current)?.[0] ?? "";
  const next = (BigInt(digits) + 1n).toString();
  // Strings are compared as text, so a number that would grow a digit is extended instead.
  return next.length <= digits.length ? `${next.padStart(digits.length, "0")}.0` : `${current}1`;
}
