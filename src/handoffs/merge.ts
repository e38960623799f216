import { overflowOf, trimRemoved } from "./apply.js";
import { FIELDS, type HandoffField, type PrivacyTier, tierRank } from "./model.js";
import { EMPTY_SHEET, type Entry, findEntry, isKeyed, mapFields, type Sheet, sameEntries } from "./sheet.js";

/** What one sheet says about an id: where the entry is, or that it was removed. */
interface Stance {
  count: number;
  field?: HandoffField;
  entry?: Entry;
}

function stanceOf(sheet: Sheet, field: HandoffField, id: string): Stance {
  const found = findEntry(sheet, field, id);
  return found ? { count: found[1].count, field: found[0], entry: found[1] } : { count: sheet.removed.get(id) ?? 0 };
}

/** An unset tier means the default, which is private unless the app chose otherwise. */
function privacyOf({ entry }: Stance): number {
  return entry ? tierRank(JSON.parse(entry.json) as PrivacyTier) : tierRank("private") - 0.5;
}

function winnerOf(field: HandoffField, earlier: Stance, later: Stance): Stance {
  if (earlier.count !== later.count) return earlier.count > later.count ? earlier : later;
  if (isKeyed(field) && !later.entry) return earlier;
  if (field === "privacyTier" && privacyOf(earlier) > privacyOf(later)) return earlier;
  return later;
}

/** The later order, with each id that only the earlier has placed after the one that it followed there. */
function interleave(earlier: ReadonlyMap<string, unknown>, later: ReadonlyMap<string, unknown>): string[] {
  const followers = new Map<string | undefined, string[]>();
  let anchor: string | undefined;
  for (const id of earlier.keys()) {
    if (later.has(id)) anchor = id;
    else followers.get(anchor)?.push(id) ?? followers.set(anchor, [id]);
  }
  if (followers.size === 0) return [...later.keys()];
  return [
    ...(followers.get(undefined) ?? []),
    ...[...later.keys()].flatMap((id) => [id, ...(followers.get(id) ?? [])]),
  ];
}

/** Entry by entry, the higher counter wins. On a tie a blocker beats its removal, then privacy, then `later`. */
export function mergeSheets(earlier: Sheet, later: Sheet): Sheet {
  if (earlier === later || earlier === EMPTY_SHEET) return later;
  if (later === EMPTY_SHEET) return earlier;
  const removed = new Map(earlier.removed);
  for (const [id, count] of later.removed) removed.set(id, Math.max(count, removed.get(id) ?? 0));
  const gone = new Set<string>();
  const fields = mapFields((field) => {
    if (sameEntries(earlier.fields[field], later.fields[field])) return earlier.fields[field];
    const entries = new Map<string, Entry>();
    for (const id of interleave(earlier.fields[field], later.fields[field])) {
      const winner = winnerOf(field, stanceOf(earlier, field, id), stanceOf(later, field, id));
      if (winner.entry) removed.delete(id);
      else gone.add(id);
      if (winner.entry && winner.field === field) entries.set(id, winner.entry);
    }
    for (const id of overflowOf(field, entries)) {
      removed.set(id, (entries.get(id) as Entry).count + 1);
      gone.add(id);
      entries.delete(id);
    }
    return entries;
  });
  return { fields, removed: trimRemoved(removed, gone) };
}

/** Only what `after` says that `before` does not. Merged into `before`, it gives `after`'s entries. */
export function changesBetween(before: Sheet, after: Sheet): Sheet {
  const fields = mapFields(() => new Map<string, Entry>());
  for (const field of FIELDS) {
    for (const [id, entry] of after.fields[field]) {
      const known = before.fields[field].get(id);
      if (known?.count !== entry.count || known.json !== entry.json) fields[field].set(id, entry);
    }
  }
  return { fields, removed: new Map([...after.removed].filter(([id, count]) => before.removed.get(id) !== count)) };
}
