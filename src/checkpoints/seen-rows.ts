import { DEFAULT_TENANT } from "../base/tenant.js";
import type { Place, WritesRow } from "./body.js";
import type { LastSeenRow } from "./last-seen-row.js";
import type { TrackedRun } from "./run-tracker.js";
import type { Save } from "./save/save.js";
import type { ThreadRow } from "./thread-row.js";

/** Saves outside a run, such as those of `updateState`, come soon after the read that they build on. */
const MAX_NOTES = 4096;

interface Note {
  tenant: string;
  threadId: string;
  seen: LastSeenRow;
}

/** Remembers the last seen row of each run, and of the checkpoints that were lately read or saved. */
export class SeenRows {
  constructor(
    private readonly tenant = DEFAULT_TENANT,
    /** A new note takes the place of the oldest. Every save adds one and few look for one, so there is no index. */
    private readonly ring = { notes: [] as Note[], next: 0 },
  ) {}

  forTenant(tenant: string): SeenRows {
    return new SeenRows(tenant, this.ring);
  }

  /** Notes a snapshot that was read with these rows of writes. */
  noteRead(
    threadId: string,
    run: TrackedRun | undefined,
    { key: threadKey, rowVersion }: ThreadRow,
    { nsKey, id }: Place,
    rows: WritesRow[],
  ): void {
    const seen = { threadKey, rowVersion, nsKey, id, hasSnapshot: true, mark: rows.at(-1)?.mark, rows: rows.length };
    this.#remember(threadId, seen);
    if (run) run.lastSeen = [...(run.lastSeen ?? []).filter((known) => known.id !== id), seen];
  }

  /** Notes a save that added a row. If that row is there, so is all that its run had seen before. */
  noteSaved(save: Save, { key: threadKey, rowVersion }: ThreadRow, mark: number): void {
    const { nsKey } = save;
    const seen: LastSeenRow =
      save.kind === "put"
        ? { threadKey, rowVersion, nsKey, id: save.id, hasSnapshot: true, mark: undefined, rows: 0 }
        : { threadKey, rowVersion, nsKey, id: save.checkpointId, hasSnapshot: false, mark, rows: 1 };
    this.#remember(save.threadId, seen);
    if (save.run) save.run.lastSeen = [seen];
  }

  /** What must still be in the database for a save to be accepted. A parent that was never seen here need not be. */
  neededBy({ run, threadId, nsKey, checkpointId }: Save): LastSeenRow[] {
    if (run?.lastSeen?.length) return run.lastSeen;
    const { notes, next } = this.ring;
    for (let age = 1; checkpointId !== null && age <= notes.length; age++) {
      const note = notes.at(next - age) as Note;
      const isSame = note.seen.id === checkpointId && note.seen.nsKey === nsKey;
      if (isSame && note.threadId === threadId && note.tenant === this.tenant) return [note.seen];
    }
    return [];
  }

  #remember(threadId: string, seen: LastSeenRow): void {
    const { ring, tenant } = this;
    ring.notes[ring.next] = { tenant, threadId, seen };
    ring.next = (ring.next + 1) % MAX_NOTES;
  }
}
