import { uuid6 } from "@langchain/langgraph-checkpoint";
import { toSqlJson } from "../base/text.js";
import type { Executor } from "../db/executor.js";
import { EMPTY_DOC } from "../handoff/doc.js";
import type { ThreadStateBuilder } from "../thread-state/thread-state-builder.js";
import { emptySnapshotBody, toStateDigest } from "./body.js";
import { buildChange } from "./save/build-change.js";
import { NewRows } from "./save/pack-rows.js";
import { saveLocked } from "./statements.js";
import { newRowVersion, newThreadRow, noteCheckpointId, type ThreadRow } from "./thread-row.js";

interface EditedRow {
  /** The thread's row as it was read under the lock. Without one, the thread is created. */
  before?: ThreadRow;
  /** By default, the same with a new row version. */
  after?: ThreadRow;
  /** The temporary id of a thread that is built out of sight. */
  stagedAs?: string;
  /** What `startWithPlaceholder` gave. */
  placeholderId?: string | undefined;
}

/** Makes an empty snapshot the head of a thread that has none. Pass the id that it returns to `saveEdit`. */
export function startWithPlaceholder(draft: ThreadStateBuilder, row: ThreadRow): string {
  const id = uuid6(-2);
  draft.moveHead(id, EMPTY_DOC, null, {}, []);
  noteCheckpointId(row, id);
  return id;
}

/** What `handoff_save` takes to create a thread, for a statement that does more in the same commit. */
export function planNewThread(draft: ThreadStateBuilder, row: ThreadRow): string {
  return toSqlJson([buildChange(draft, { before: undefined, after: row }).request]);
}

/** Saves a draft in a transaction that holds the thread's lock (see `lockThread`). Claims do not apply. */
export async function saveEdit(executor: Executor, draft: ThreadStateBuilder, edited: EditedRow = {}): Promise<void> {
  const { before, after = { ...(before ?? newThreadRow()), rowVersion: newRowVersion() }, stagedAs } = edited;
  const rows = new NewRows();
  if (edited.placeholderId !== undefined) {
    const row = {
      ns_key: 0,
      ns: "",
      // This is outside the thread's count, which tells a runner whether its run has saved anything.
      seq: 0,
      checkpoint_id: edited.placeholderId,
      step: -2,
      source: "update",
      size: 0,
      revision_id: draft.threadState.head?.id,
      rebuilt: ["handoff"],
      digest: `\\x${toStateDigest(emptySnapshotBody(new Date().toISOString()))}` as const,
      start: 0,
      length: 0,
    };
    rows.add(rows.snapshots, row, Buffer.alloc(0));
  }
  await saveLocked(executor, buildChange(draft, { rows, before, after, stagedAs }));
}
