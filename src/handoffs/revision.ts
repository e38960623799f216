import { corruptData } from "../errors.js";
import { FIELDS, type PrivacyTier, tierAt } from "./model.js";
import { countsOf, parseState, REPLACED, type Sheet } from "./sheet.js";

/** A list's index is the `field` of its entries in the tables. */
const STORED_FIELDS = [...FIELDS, "counts", "removed"] as const;

/** Runs of entry numbers, in order: one of a field's lists is all of its runs, joined. */
export interface Spans {
  fields: number[];
  starts: number[];
  ends: number[];
}

export interface EntryRow {
  field: number;
  number: number;
  value: unknown;
}

/** A stored handoff. It names entries that are stored once per thread, so it costs only what it changed. */
export interface Revision {
  id: number;
  /** The least clearance that may read it, however far the thread's tier is lowered later. */
  tier: PrivacyTier;
  sheet: Sheet;
  /** For each stored field, its entries' numbers by their JSON. */
  numbers: ReadonlyMap<string, number>[];
}

function listsOf(sheet: Sheet): string[][] {
  return [
    ...FIELDS.map((field) => Array.from(sheet.fields[field].values(), (entry) => entry.json)),
    countsOf(sheet).map((pair) => JSON.stringify(pair)),
    Array.from(sheet.removed, (pair) => JSON.stringify(pair)),
  ];
}

/** Numbers a sheet's entries, reusing those of `known` revisions. Counts the new ones in `entryCounts`. */
export function layOut(
  sheet: Sheet,
  known: Revision[],
  entryCounts: number[],
): { numbers: Revision["numbers"]; spans: Spans; entries: EntryRow[] } {
  const spans: Spans = { fields: [], starts: [], ends: [] };
  const entries: EntryRow[] = [];
  const numbers = listsOf(sheet).map((list, field) => {
    const numbered = new Map<string, number>();
    for (const json of list) {
      let number: number | undefined;
      for (const revision of known) number ??= revision.numbers[field]?.get(json);
      if (number === undefined) {
        number = entryCounts[field] = (entryCounts[field] ?? 0) + 1;
        entries.push({ field, number, value: JSON.parse(json) });
      }
      numbered.set(json, number);
      if (spans.fields.at(-1) === field && spans.ends.at(-1) === number - 1) spans.ends[spans.ends.length - 1] = number;
      else {
        spans.fields.push(field);
        spans.starts.push(number);
        spans.ends.push(number);
      }
    }
    return numbered;
  });
  return { numbers, spans, entries };
}

export function noEntries(): number[] {
  return STORED_FIELDS.map(() => 0);
}

function sheetFrom(lists: unknown[][]): Sheet {
  const state: Record<string, unknown> = Object.fromEntries(STORED_FIELDS.map((name, field) => [name, lists[field]]));
  for (const name of REPLACED) state[name] = (state[name] as unknown[])[0];
  const { counts, removed, ...fields } = state as Record<string, [string, number][]>;
  const _rev = { counts: Object.fromEntries(counts ?? []), removed: Object.fromEntries(removed ?? []) };
  return parseState({ ...fields, _rev }).sheet;
}

/** Rebuilds revisions from their rows and the entries that those name. */
export function readRevisions(
  rows: (Spans & { id: number; tier: number })[],
  entries: [field: number, number: number, value: unknown][],
): Map<number, Revision> {
  const values = new Map(entries.map(([field, number, value]) => [`${field}:${number}`, value]));
  const revisions = new Map<number, Revision>();
  for (const { id, tier, fields, starts, ends } of rows) {
    const numbered: number[][] = STORED_FIELDS.map(() => []);
    fields.forEach((field, span) => {
      for (let number = starts[span] as number; number <= (ends[span] as number); number++) {
        if (!values.has(`${field}:${number}`)) throw corruptData(`handoff revision ${id} lacks an entry`);
        numbered[field]?.push(number);
      }
    });
    let sheet: Sheet;
    try {
      sheet = sheetFrom(numbered.map((list, field) => list.map((number) => values.get(`${field}:${number}`))));
    } catch {
      throw corruptData(`handoff revision ${id} is not a handoff`);
    }
    const numbers = listsOf(sheet).map(
      (list, field) => new Map(list.map((json, index) => [json, numbered[field]?.[index] as number])),
    );
    revisions.set(id, { id, tier: tierAt(tier), sheet, numbers });
  }
  return revisions;
}
