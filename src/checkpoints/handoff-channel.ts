import type { CheckpointPendingWrite, DeltaChannelHistory } from "@langchain/langgraph-checkpoint";
import { childAt } from "../codec/tree.js";
import { isHandoffState, toChannelValue } from "../handoff/channel-value.js";
import { type HandoffDoc, versionsOf, withWriter } from "../handoff/doc.js";
import { overruledValue, readDoc } from "../handoff/reducer.js";
import { historyForOurChannel } from "../langgraph/channel-marks.js";
import { isRoutingChannel, NULL_TASK_ID } from "../langgraph/due-nodes.js";
import { standInWriter, updatesOf } from "../thread-state/task-updates.js";
import { docIn, type ThreadState } from "../thread-state/thread-state.js";
import type { Snapshot } from "./thread-cache.js";

// The handoff channel as LangGraph meets it: which of a checkpoint's values it is, and what a read gives for it.

function countChanges(value: unknown): number {
  return Array.from(versionsOf(readDoc(value))).reduce((sum, [, { count }]) => sum + count, 0);
}

/**
 * Other keys may hold copies of the channel's value. The channel has a value from a run's first snapshot on, so one
 * that appears a step later, or that the parent held as ordinary state, is a copy. Of several, it is the most changed.
 */
export function findHandoffChannel(values: Record<string, unknown>, parent: Snapshot | undefined, isNextStep: boolean) {
  if (isHandoffState(values.handoff)) return "handoff";
  const names = Object.keys(values).filter((name) => !isRoutingChannel(name) && isHandoffState(values[name]));
  const known = names.find((name) => name === parent?.body.handoffChannel);
  if (known !== undefined || isNextStep) return known ?? null;
  const unknown = names.filter((name) => !parent || childAt(parent.body.values, name) === undefined);
  return unknown.sort((a, b) => countChanges(values[b]) - countChanges(values[a]))[0] ?? null;
}

/** The channel's value. If tasks' patches wait for it, they get the writer under which the thread has shown them. */
export function toChannelDoc(
  { ns, id, revision, body }: Snapshot,
  writes: readonly [string, string, unknown][],
): HandoffDoc {
  const doc = docIn(revision);
  const isAwaited = doc.writer === null && writes.some(([, channel]) => channel === body.handoffChannel);
  return isAwaited ? withWriter(doc, standInWriter(ns, id)) : doc;
}

/** Keeps the head's finished tasks from undoing the edits that they did not see, when a run applies their patches. */
export function overruleWrites(writes: CheckpointPendingWrite[], { progress, revisions }: ThreadState): void {
  const { channel, tasks = [] } = progress;
  // Format 1 kept only the outcome of some tasks' patches, which then takes their place.
  const settled = (progress.edits?.length ? progress.folded : undefined) ?? progress.settled;
  const updates = new Map(
    tasks.flatMap((task) => (task.ns === undefined ? [[task.taskId, updatesOf(task, progress)]] : [])),
  );
  for (const write of writes) {
    if (write[1] !== channel) continue;
    const update = updates.get(write[0])?.shift();
    if (update?.spared && Object.keys(update.patch).length > 0) write[2] = overruledValue(update);
    if (settled?.taskIds.includes(write[0])) write[2] = toChannelValue(docIn(revisions.get(settled.revision)));
  }
}

/** The history of the reducer named `handoff` on a thread that only edits have written to: the edits, if it is ours. */
export function historyOfEdits(doc: HandoffDoc): DeltaChannelHistory {
  return historyForOurChannel(() => [[NULL_TASK_ID, "handoff", toChannelValue(doc)]]);
}
