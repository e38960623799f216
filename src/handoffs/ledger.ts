import { compareWritesSortKeys, writesSortKey } from "@langchain/langgraph-checkpoint";
import { mergeSheets } from "./merge.js";
import type { Blocker, Handoff, Json, PrivacyTier, ThreadStatus } from "./model.js";
import { type Progress, type TaskUpdates, waitsOf } from "./progress.js";
import { applyUpdate, readSheet } from "./reducer.js";
import { noEntries, type Revision } from "./revision.js";
import { blockersOf, EMPTY_SHEET, type Sheet, stateOf } from "./sheet.js";

/** All that a thread knows of its handoff. Immutable; a `LedgerDraft` makes the next one. */
export interface Ledger {
  status: ThreadStatus;
  /** Why it was abandoned. */
  statusReason: string | null;
  /** The tier that gates every read of the thread. */
  tier: PrivacyTier;
  /** False while `tier` is only the default, which a save may still replace by a lower one. */
  isTierSet: boolean;
  metadata: Record<string, Json>;
  headId: string | null;
  /** The head's own handoff. Null stands for the empty one. */
  head: Revision | null;
  /** The head's, with all that has happened under the head. */
  current: Revision | null;
  progress: Progress;
  /** The revisions that `progress` names. */
  revisions: ReadonlyMap<number, Revision>;
  lastRevision: number;
  entryCounts: readonly number[];
}

export function newLedger(tier: PrivacyTier): Ledger {
  return {
    status: "open",
    statusReason: null,
    tier,
    isTierSet: false,
    metadata: {},
    headId: null,
    head: null,
    current: null,
    progress: {},
    revisions: new Map(),
    lastRevision: 0,
    entryCounts: noEntries(),
  };
}

export function sheetIn(revision: Revision | null | undefined): Sheet {
  return revision?.sheet ?? EMPTY_SHEET;
}

/** Applies tasks' updates in the order in which LangGraph will, whatever order they finished in. */
function withTasks(sheet: Sheet, tasks: TaskUpdates[]): Sheet {
  return tasks
    .toSorted((a, b) => compareWritesSortKeys(writesSortKey(a.path, a.taskId), writesSortKey(b.path, b.taskId)))
    .flatMap((task) => task.updates)
    .reduce((sum, { state, patch }) => applyUpdate(sum, state ? { sheet: readSheet(state), patch } : { patch }), sheet);
}

/** The head's handoff with the updates of its finished tasks. */
export function rootSheetOf({ head, progress, revisions }: Ledger): Sheet {
  const applied = progress.folded ?? progress.settled;
  return withTasks(
    mergeSheets(sheetIn(applied && revisions.get(applied.revision)), sheetIn(head)),
    progress.tasks ?? [],
  );
}

export function currentSheetOf(ledger: Ledger): Sheet {
  let sheet = rootSheetOf(ledger);
  for (const { revision, checkpointId, tasks } of ledger.progress.subgraphs ?? []) {
    const saved = sheetIn(revision === null ? null : ledger.revisions.get(revision));
    const finished = tasks.filter((task) => task.checkpointId === checkpointId);
    sheet = mergeSheets(sheet, withTasks(saved, finished));
  }
  return sheet;
}

/** The declared blockers, then the interrupts and errors. A public reader does not get their text. */
export function currentBlockersOf(ledger: Ledger, clearance: PrivacyTier = "private"): Blocker[] {
  const derived = waitsOf(ledger.progress).map(({ key, description, redacted }): Blocker => {
    return { key, description: clearance === "public-safe" ? redacted : description, locality: "thread-local" };
  });
  return [...blockersOf(sheetIn(ledger.current)), ...derived];
}

export function handoffOf(sheet: Sheet, threadId: string, privacyTier: PrivacyTier): Handoff {
  const { _rev, ...state } = stateOf(sheet);
  return { ...state, privacyTier, dedupeKey: state.dedupeKey ?? threadId };
}

export function currentHandoffOf(ledger: Ledger, threadId: string, clearance?: PrivacyTier): Handoff {
  return {
    ...handoffOf(sheetIn(ledger.current), threadId, ledger.tier),
    blockers: currentBlockersOf(ledger, clearance),
  };
}
