import { withTenant } from "../../base/tenant.js";
import type { TaskEvent } from "../../thread-state/events.js";
import { afterOrdinaryStep, isOrdinaryTask } from "../../thread-state/ordinary-step.js";
import { nextNodesOf } from "../../thread-state/progress.js";
import { docIn } from "../../thread-state/thread-state.js";
import { snapshotKey } from "../address.js";
import type { Backend } from "../backend.js";
import type { WritesCall } from "../body.js";
import { findRefusal } from "../refusals.js";
import { onlyHeadRows } from "../row-counts/open-counts.js";
import { toInlineProgress } from "../stored-progress.js";
import type { ThreadCache } from "../thread-cache.js";
import { newRowVersion } from "../thread-row.js";
import { RowPacker } from "./pack-rows.js";
import { NO_REFUSALS, noteCommitted, type SavePlan } from "./plan.js";
import type { PutSave, Save, WritesSave } from "./save.js";
import { type SaveRequest, unlessEmpty } from "./save-request.js";

/** `handoff_save_step` takes a statement for each item, and `handoff_save` one for all. */
const MAX_ITEMS = 8;
const NO_CHANGES: SavePlan["earlyChanges"] = new Map();

/** The saves beside `put`, if they are its run's writes for one root snapshot, and say nothing of the handoff. */
function ordinaryWrites(put: PutSave, saves: Save[], checkpointId: string | null): WritesSave[] | undefined {
  const writes: WritesSave[] = [];
  for (const save of saves) {
    if (save === put) continue;
    if (save.kind !== "writes" || save.ns !== "" || save.checkpointId !== checkpointId) return undefined;
    if (save.run !== put.run || save.isLost || !isOrdinaryTask(save.event)) return undefined;
    writes.push(save);
  }
  return writes;
}

/** The tasks that wrote ahead of this snapshot, if they are ordinary, and no earlier snapshot's writes wait. */
function ordinaryEarlyTasks({ early }: ThreadCache, id: string): TaskEvent[] | undefined {
  if (early.idsThrough(id).some((earlyId) => earlyId < id)) return undefined;
  const tasks: TaskEvent[] = [];
  for (const event of early.get(id)?.events ?? []) {
    if (event.kind !== "task" || event.ns !== "" || !isOrdinaryTask(event)) return undefined;
    tasks.push(event);
  }
  return tasks;
}

/**
 * A shortcut to what `planSave` gives for an ordinary step, which leaves the handoff, the blockers and the journal as
 * they are. That is a root snapshot that follows the head, after the head's last writes or, as a run's input is, before
 * its own first. Its writes may also have been committed ahead of it. Undefined for any other saves.
 */
export function planStep(backend: Backend, cache: ThreadCache, saves: Save[]): SavePlan | undefined {
  const areWritesOwn = saves[0]?.kind === "put";
  const put = saves.at(areWritesOwn ? 0 : -1);
  const { stored, head } = cache;
  if (put?.kind !== "put" || put.ns !== "" || put.derived || !stored || !head || head.isPlaceholder) return undefined;
  const { id, due, run, handoff } = put;
  const { row: before, threadState: earlier } = stored;
  const isNext = put.checkpointId === head.id && cache.newAbove !== null && id > cache.newAbove;
  if (!isNext || run?.unsavedHandoffs?.size || docIn(head.revision) !== docIn(earlier.head)) return undefined;
  const writesId = areWritesOwn ? id : head.id;
  const written = ordinaryWrites(put, saves, writesId);
  const tasks = ordinaryEarlyTasks(cache, id);
  const headRows = onlyHeadRows(earlier.progress);
  if (!written || !tasks || headRows === undefined || findRefusal(put, cache, head, false)) return undefined;
  const calls: WritesCall[] = [];
  for (const { call, event } of written) {
    calls.push(call);
    if (areWritesOwn) tasks.push(event);
  }
  const threadState = afterOrdinaryStep(earlier, {
    id,
    due,
    channel: put.body.handoffChannel,
    doc: handoff === head.handoff ? undefined : handoff?.doc,
    metadata: put.threadMetadata,
    tasks,
    rows: (run?.earlyRows?.get(snapshotKey(0, id)) ?? 0) + (areWritesOwn && calls.length > 0 ? 1 : 0),
  });
  const progress = threadState && toInlineProgress(earlier.progress, threadState.progress);
  if (!threadState || progress === undefined) return undefined;

  const row = { ...before, rowVersion: newRowVersion() };
  const packer = new RowPacker(row, cache.items, cache.dataKey);
  const closed = [{ nsKey: 0, id: head.id, rows: headRows + (areWritesOwn ? 0 : 1) }];
  const snapshot = packer.addSnapshot(put, {
    parentId: head.id,
    parent: head,
    revision: earlier.head,
    closed,
    isLast: true,
  });
  if (calls.length > 0) packer.addWrites({ nsKey: 0, id: writesId }, calls);
  packer.addItems();
  const { snapshots, writes, items, bytes, byteCount } = packer.rows;
  const { tenant } = backend.settings;
  const request: SaveRequest = {
    tenant: tenant || undefined,
    thread_id: backend.stagedAs ?? cache.threadId,
    key: row.key,
    planned_on: before.rowVersion,
    stamp: row.rowVersion,
    claim_token: put.token ?? undefined,
    obeys_claim: true,
    seq: row.seq,
    next_item: row.nextItem,
    head_id: id,
    greatest_id: row.greatestId === id ? "" : row.greatestId,
    run_state: snapshots[0]?.next_nodes ? "pending" : "idle",
    byte_count: byteCount,
    items: unlessEmpty(items),
    writes: unlessEmpty(writes),
    snapshots,
    progress,
    next_nodes: unlessEmpty(nextNodesOf(threadState.progress)),
  };
  return {
    refusals: NO_REFUSALS,
    change: { name: withTenant(tenant, request.thread_id), request, bytes, isStep: items.length <= MAX_ITEMS },
    row,
    threadState,
    dataKey: cache.dataKey,
    earlyChanges: cache.early.has(id) ? new Map([[id, undefined]]) : NO_CHANGES,
    snapshots: [snapshot],
    onApplied(saved) {
      if (run) run.position = { checkpointId: id, handoff: handoff?.doc };
      run?.earlyRows?.delete(snapshotKey(0, id));
      for (const save of saves) noteCommitted(backend, save, saved, true);
    },
  };
}
