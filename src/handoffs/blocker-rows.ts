import { type Ledger, sheetIn } from "./ledger.js";
import { type Blocker, isBlocking, type ReopenTrigger } from "./model.js";
import { waitsOf } from "./progress.js";
import { blockersOf, idOfKey, valuesOf } from "./sheet.js";

/** A row of the table behind `current_blockers` and `reopen_triggers`, by column. */
export interface BlockerRow {
  id: string;
  key: string;
  locality: Blocker["locality"];
  blocking: boolean;
  description: string;
  source: "declared" | "interrupt" | "error";
  /** False for a trigger that was not declared as a blocker. */
  is_blocker: boolean;
  redacted?: string;
  owner?: string;
  accepted?: boolean;
  ref?: string;
  condition?: ReopenTrigger["on"];
  event?: string;
  due_at?: string;
}

function declaredRow(blocker: Blocker, isBlocker: boolean): BlockerRow {
  const { on, ...columns } = blocker as Blocker & Pick<ReopenTrigger, "on">;
  return {
    ...columns,
    id: idOfKey(blocker.key),
    blocking: isBlocking(blocker),
    source: "declared",
    is_blocker: isBlocker,
    ...(on && {
      condition: on,
      ...("event" in on ? { event: on.event } : { due_at: new Date(on.after).toISOString() }),
    }),
  };
}

export function blockerRowsOf(ledger: Ledger): Map<string, BlockerRow> {
  const sheet = sheetIn(ledger.current);
  const rows = [
    ...blockersOf(sheet).map((blocker) => declaredRow(blocker, true)),
    ...valuesOf<ReopenTrigger>(sheet.fields.reopenTriggers).map((trigger) =>
      declaredRow({ ...trigger, locality: "reopen-trigger" }, false),
    ),
    ...waitsOf(ledger.progress).map((wait): BlockerRow => {
      return { ...wait, id: `w${idOfKey(wait.key)}`, locality: "thread-local", blocking: true, is_blocker: true };
    }),
  ];
  return new Map(rows.map((row) => [row.id, row]));
}

export function diffBlockerRows(before: Ledger, after: Ledger): { upserted: BlockerRow[]; removed: BlockerRow[] } {
  const [was, is] = [sheetIn(before.current).fields, sheetIn(after.current).fields];
  const isSame =
    was.blockers === is.blockers &&
    was.reopenTriggers === is.reopenTriggers &&
    before.progress.waits === after.progress.waits;
  if (isSame) return { upserted: [], removed: [] };
  const [earlier, later] = [blockerRowsOf(before), blockerRowsOf(after)];
  return {
    upserted: [...later.values()].filter((row) => JSON.stringify(row) !== JSON.stringify(earlier.get(row.id))),
    removed: [...earlier.values()].filter((row) => !later.has(row.id)),
  };
}
