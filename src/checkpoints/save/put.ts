import type { RunnableConfig } from "@langchain/core/runnables";
import type { ChannelVersions, Checkpoint, CheckpointMetadata, PendingWrite } from "@langchain/langgraph-checkpoint";
import { RESUME } from "@langchain/langgraph-checkpoint";
import type { Span } from "@opentelemetry/api";
import { readTraceId, traced } from "../../base/tracing.js";
import { capture } from "../../codec/capture.js";
import { NULL_TASK_ID } from "../../langgraph/due-nodes.js";
import { parseAddress, toConfig } from "../address.js";
import type { Engine } from "../engine.js";
import { capturePut, captureWrites } from "./capture-save.js";
import type { Save } from "./save.js";

function describe(save: Save, span: Span): Save {
  if (save.kind === "put") save.traceId = readTraceId(span);
  if (span.isRecording()) {
    const count = save.kind === "put" ? save.body.values.keys.length : save.call.writes.length;
    span.setAttributes({
      "gen_ai.conversation.id": save.threadId,
      "handoff.size": save.size,
      "handoff.channels": count,
    });
  }
  return save;
}

function enqueue(
  engine: Engine,
  config: RunnableConfig,
  threadId: string,
  made: Save | Promise<Save>,
  span: Span,
): Promise<void> {
  if (!(made instanceof Promise)) return engine.saveQueue.save(threadId, made.run, describe(made, span), span);
  const described = made.then((save) => describe(save, span));
  return engine.saveQueue.save(threadId, engine.runs.of(config, engine.db.tenant, threadId), described, span);
}

export function put(
  engine: Engine,
  config: RunnableConfig,
  checkpoint: Checkpoint,
  metadata: CheckpointMetadata,
  newVersions?: ChannelVersions,
): Promise<RunnableConfig> {
  return traced("handoff.put", {}, async (span) => {
    const address = parseAddress(config);
    const save = capturePut(engine, config, address, checkpoint, metadata, newVersions);
    const saved = toConfig(address.threadId, address.ns, checkpoint.id);
    await enqueue(engine, config, address.threadId, save, span);
    return saved;
  });
}

export function putWrites(
  engine: Engine,
  config: RunnableConfig,
  writes: PendingWrite[],
  taskId: string,
  taskPath?: string,
): Promise<void> {
  return traced("handoff.put_writes", {}, async (span) => {
    const address = parseAddress(config);
    const save = captureWrites(engine, config, address, writes, taskId, taskPath ?? "");
    if (writes.length > 0) await enqueue(engine, config, address.threadId, save, span);
  });
}

/** Replaces a plain answer by `undefined`, which LangGraph takes for none, and which a custom serde may not store. */
export function withdrawAnswer(engine: Engine, config: RunnableConfig): Promise<void> {
  const address = parseAddress(config);
  return traced("handoff.put_writes", { "gen_ai.conversation.id": address.threadId }, async (span) => {
    const save = await captureWrites(engine, config, address, [[RESUME, null]], NULL_TASK_ID, "");
    save.call.writes = [[RESUME, capture(undefined, RESUME)]];
    await engine.saveQueue.save(save.threadId, undefined, save, span);
  });
}
