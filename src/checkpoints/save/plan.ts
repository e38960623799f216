import type { HandoffError } from "../../base/errors.js";
import { DataKey } from "../../codec/keys.js";
import { newThreadState } from "../../thread-state/thread-state.js";
import { ThreadStateBuilder } from "../../thread-state/thread-state-builder.js";
import { snapshotKey } from "../address.js";
import type { Backend } from "../backend.js";
import type { WritesCall } from "../body.js";
import { conflictError, findRefusal, forkWarning, wasPruned } from "../refusals.js";
import { RowCountsDraft } from "../row-counts/open-counts.js";
import type { Change } from "../statements.js";
import type { PlannedThread, Snapshot, ThreadCache } from "../thread-cache.js";
import { commitTag, newRowVersion, newThreadRow, type ThreadRow } from "../thread-row.js";
import { HandoffAttacher } from "./attach-handoff.js";
import { buildChange } from "./build-change.js";
import { RowPacker } from "./pack-rows.js";
import { type PutSave, type Save, type WritesSave, withoutUnsent } from "./save.js";
import type { AssumedSnapshot } from "./save-request.js";

/** What was just read for a batch of saves, by `snapshotKey`. Null: there is no such snapshot. */
export type SnapshotsRead = ReadonlyMap<string, Snapshot | null>;

const NOTHING_READ: SnapshotsRead = new Map();
export const NO_REFUSALS: SavePlan["refusals"] = new Map();

export interface SavePlan extends PlannedThread {
  refusals: ReadonlyMap<Save, HandoffError>;
  /** Undefined if every save was refused. */
  change: Change | undefined;
}

/** Turns one thread's saves into one change, against what `cache` knows. Once that is committed, call `cache.apply`. */
export function planSave(backend: Backend, cache: ThreadCache, saves: Save[], read = NOTHING_READ): SavePlan {
  return new Planner(backend, cache, saves, read).plan();
}

/** Notes that a save was committed, for the saves that will build on it. */
export function noteCommitted({ seenRows }: Backend, save: Save, row: ThreadRow, hasAddedRow: boolean): void {
  if (hasAddedRow) seenRows.noteSaved(save, row, commitTag(row.rowVersion));
  if (!save.run) return;
  save.run.threadKey = row.key;
  if (save.kind === "put" && save.ns === "" && save.source !== "fork") save.run.reopens = false;
}

class Planner {
  readonly #refusals = new Map<Save, HandoffError>();
  readonly #draft: ThreadStateBuilder;
  readonly #rowCounts: RowCountsDraft;
  readonly #row: ThreadRow;
  readonly #packer: RowPacker;
  readonly #assumed: AssumedSnapshot[] = [];
  readonly #dataKey: DataKey | undefined;
  readonly #added = new Map<string, Snapshot>();
  readonly #writes = new Map<string, { save: WritesSave; calls: WritesCall[] }>();
  readonly #handoffs: HandoffAttacher;
  readonly #forked: PutSave[] = [];
  /** Those that replace a snapshot, and add no row. */
  readonly #repeated = new Set<Save>();

  constructor(
    private readonly backend: Backend,
    private readonly cache: ThreadCache,
    private readonly saves: Save[],
    private readonly read: SnapshotsRead,
  ) {
    const { defaultTier, keyring } = backend.settings;
    const before = cache.stored?.row;
    this.#draft = new ThreadStateBuilder(
      cache.threadId,
      cache.stored?.threadState ?? newThreadState(defaultTier),
      backend.settings,
    );
    this.#rowCounts = new RowCountsDraft(this.#draft.threadState);
    if (!before) this.#draft.screenNewThread();
    this.#row = { ...(before ?? newThreadRow()), rowVersion: newRowVersion(), hasContent: true };
    this.#handoffs = new HandoffAttacher(this.#draft, cache.early);
    // A thread that has unsealed content stays unsealed until it is resealed whole.
    this.#dataKey = cache.dataKey ?? (keyring && !before?.hasContent ? new DataKey() : undefined);
    if (this.#dataKey) this.#row.wrappedKey ??= keyring?.wrap(this.#dataKey, cache.threadId) ?? null;
    this.#packer = new RowPacker(this.#row, cache.items, this.#dataKey);
  }

  plan(): SavePlan {
    const { cache, saves } = this;
    for (const save of saves) {
      const parent = save.checkpointId === null ? undefined : this.#find(save.nsKey, save.checkpointId);
      const refusal =
        findRefusal(save, cache, parent, save.kind === "put" && Boolean(this.#find(save.nsKey, save.id))) ??
        (save.kind === "put" ? this.#put(save) : this.#putWrites(save));
      if (refusal) this.#refusals.set(save, refusal);
    }
    return {
      refusals: this.#refusals,
      change: this.#refusals.size < saves.length ? this.#buildChange() : undefined,
      row: this.#row,
      threadState: this.#draft.threadState,
      dataKey: this.#dataKey,
      earlyChanges: this.#handoffs.earlyChanges,
      snapshots: [...this.#added.values()],
      onApplied: (row) => this.#tellRuns(row),
    };
  }

  #buildChange(): Change {
    this.#draft.settle();
    this.#draft.threadState = this.#rowCounts.addedTo(this.#draft.threadState);
    for (const { save, calls } of this.#writes.values()) {
      this.#packer.addWrites({ nsKey: save.nsKey, id: save.checkpointId }, calls);
    }
    this.#packer.addItems();
    return buildChange(this.#draft, {
      rows: this.#packer.rows,
      assumed: this.#assumed,
      stagedAs: this.backend.stagedAs,
      before: this.cache.stored?.row,
      after: this.#row,
      graph: { token: this.saves[0]?.token ?? null, deletion: this.cache.deletion },
    });
  }

  #tellRuns(row: ThreadRow): void {
    this.#rowCounts.commit();
    this.#handoffs.commit();
    for (const save of this.saves) {
      if (!this.#refusals.has(save)) noteCommitted(this.backend, save, row, !this.#repeated.has(save));
    }
    for (const { run } of this.#forked) if (run) run.hasForked = true;
    for (const warning of this.#draft.warnings) this.backend.settings.warn(warning);
  }

  #find(nsKey: number, id: string): Snapshot | null | undefined {
    const key = snapshotKey(nsKey, id);
    return this.#added.get(key) ?? (this.read.has(key) ? this.read.get(key) : this.cache.recent.get(key));
  }

  #putWrites(save: WritesSave): undefined {
    const key = snapshotKey(save.nsKey, save.checkpointId);
    const row = this.#writes.get(key) ?? { save, calls: [] };
    if (row.calls.push(save.call) === 1) this.#rowCounts.addRow(save);
    this.#writes.set(key, row);
    this.#handoffs.addWrites(save, row.calls.length === 1);
  }

  #put(given: PutSave): HandoffError | undefined {
    const { nsKey, ns, id } = given;
    const { headId } = this.#draft.threadState;
    const existing = this.#find(nsKey, id);
    if (existing) this.#repeated.add(given);
    const save = existing ? given : withoutUnsent(given);
    const parentId = save.checkpointId ?? (existing?.parentId || null);
    const headSnapshot = ns === "" && headId !== null ? this.#find(0, headId) : undefined;
    // A run that found the thread empty goes on from the empty snapshot that an edit has given it since.
    const parent =
      (parentId === null ? headSnapshot?.isPlaceholder && headSnapshot : this.#find(nsKey, parentId)) || save.copyOf;
    if (ns === "" && !existing && headId !== null && save.expectsHead && (parent?.id ?? parentId) !== headId) {
      if (this.backend.settings.onConflict === "reject") return conflictError(save, headId);
      if (!save.run?.hasForked) this.#draft.warnings.push(forkWarning(save, headId));
      this.#forked.push(save);
    }

    const revision = this.#handoffs.addSnapshot(save, parent, existing ?? undefined);
    const closed = existing?.closed ?? this.#rowCounts.addSnapshot(save, wasPruned(this.#row, id));
    const lineage = { parentId, parent, revision, closed, existing: existing ?? undefined };
    this.#added.set(snapshotKey(nsKey, id), this.#packer.addSnapshot(save, lineage));
    const greatestBefore = this.cache.stored ? this.cache.stored.row.greatestId : "";
    if (existing === undefined && (greatestBefore === null || id <= greatestBefore)) {
      this.#assumed.push({ ns_key: nsKey, id, writes: this.cache.early.get(id)?.rows ?? 0 });
    }
    return undefined;
  }
}
