import { hash } from "node:crypto";
import { isPlainObject } from "../codec/text.js";
import { type Blocker, FIELDS, type HandoffField, type HandoffState, type ReopenTrigger } from "./model.js";
import { type Patch, parseFields } from "./patch.js";

/** One scalar, the list of next steps, or one item of any other list. */
export interface Entry {
  readonly json: string;
  /** Rises whenever the entry changes or is removed. */
  readonly count: number;
}

export type Entries = ReadonlyMap<string, Entry>;

/**
 * A handoff as entries by id, which is the form that the rules work on. Immutable, so unchanged fields are shared.
 * A blocker of locality `reopen-trigger` is under `blockers` only.
 */
export interface Sheet {
  readonly fields: Readonly<Record<HandoffField, Entries>>;
  /** The counters of removed entries, oldest first. */
  readonly removed: ReadonlyMap<string, number>;
}

export const APPENDED = ["completed", "decisions", "evidence", "memoryIds"] as const;
export const REPLACED = ["focus", "summary", "project", "branch", "nextSteps", "privacyTier", "dedupeKey"] as const;

export function mapFields<T>(build: (field: HandoffField) => T): Record<HandoffField, T> {
  return Object.fromEntries(FIELDS.map((field) => [field, build(field)])) as Record<HandoffField, T>;
}

export const EMPTY_SHEET: Sheet = { fields: mapFields(() => new Map()), removed: new Map() };

function shortHash(text: string): string {
  return hash("sha256", text, "base64url").slice(0, 12);
}

/** Blockers and triggers share one key space. */
export function idOfKey(key: string): string {
  return `k${shortHash(key)}`;
}

export function isKeyId(id: string): boolean {
  return id.startsWith("k");
}

export function idOfItem(field: (typeof APPENDED)[number], json: string): string {
  return `${field[0]}${shortHash(json)}`;
}

export function isKeyed(field: HandoffField): field is "blockers" | "reopenTriggers" {
  return field === "blockers" || field === "reopenTriggers";
}

/** The entry with this id, and where it is: a key may have moved between blockers and triggers. */
export function findEntry(sheet: Sheet, field: HandoffField, id: string): [HandoffField, Entry] | undefined {
  const entry = sheet.fields[field].get(id);
  if (entry) return [field, entry];
  if (!isKeyed(field)) return undefined;
  const other = field === "blockers" ? "reopenTriggers" : "blockers";
  const moved = sheet.fields[other].get(id);
  return moved && [other, moved];
}

export function valuesOf<T>(entries: Entries): T[] {
  return Array.from(entries.values(), (entry) => JSON.parse(entry.json) as T);
}

export function scalarOf<Field extends (typeof REPLACED)[number]>(sheet: Sheet, field: Field) {
  const entry = sheet.fields[field].get(field);
  return (entry ? JSON.parse(entry.json) : null) as HandoffState[Field] | null;
}

export function blockersOf(sheet: Sheet): Blocker[] {
  return valuesOf(sheet.fields.blockers);
}

export function triggersOf(sheet: Sheet): ReopenTrigger[] {
  const fromBlockers = blockersOf(sheet).flatMap((blocker) => {
    if (blocker.locality !== "reopen-trigger") return [];
    const { locality: _, ...trigger } = blocker;
    return [trigger];
  });
  return [...fromBlockers, ...valuesOf<ReopenTrigger>(sheet.fields.reopenTriggers)];
}

/** The counters that are not 1, which is what an entry that `_rev` does not list has. */
export function countsOf(sheet: Sheet): [string, number][] {
  const counts: [string, number][] = [];
  for (const field of FIELDS) {
    for (const [id, { count }] of sheet.fields[field]) if (count !== 1) counts.push([id, count]);
  }
  return counts;
}

function listJson(entries: Entries): string {
  return `[${Array.from(entries.values(), (entry) => entry.json).join(",")}]`;
}

function fieldJson(sheet: Sheet, field: HandoffField): string {
  if (field === "reopenTriggers") return JSON.stringify(triggersOf(sheet));
  if (!(REPLACED as readonly string[]).includes(field)) return listJson(sheet.fields[field]);
  return sheet.fields[field].get(field)?.json ?? (field === "nextSteps" ? "[]" : "null");
}

function countersJson(counters: Iterable<[string, number]>): string {
  return `{${Array.from(counters, ([id, count]) => `"${id}":${count}`).join(",")}}`;
}

/** What each value was made from. It spares validating and hashing every entry again at every step. */
const origins = new WeakMap<object, { sheet: Sheet; json: string }>();

/** A value of the caller's own. */
export function stateOf(sheet: Sheet): HandoffState {
  const fields = FIELDS.map((field) => `"${field}":${fieldJson(sheet, field)}`).join(",");
  const rev = `{"handoff":1,"counts":${countersJson(countsOf(sheet))},"removed":${countersJson(sheet.removed)}}`;
  const json = `{${fields},"_rev":${rev}}`;
  const state: HandoffState = JSON.parse(json);
  origins.set(state, { sheet, json });
  return state;
}

/** The sheet that `stateOf` made this value from, whatever was done to the value since. */
export function originOf(value: unknown): Sheet | undefined {
  return origins.get(value as object)?.sheet;
}

/** Other software has `_rev` keys too, so the mark is inside it. */
export function isHandoffState(value: unknown): value is Record<string, unknown> & { _rev: Record<string, unknown> } {
  return isPlainObject(value) && isPlainObject(value._rev) && value._rev.handoff === 1;
}

function countersIn(record: unknown): Map<string, number> {
  const entries = isPlainObject(record) ? Object.entries(record) : [];
  const isCounter = (entry: [string, unknown]): entry is [string, number] =>
    /^[\w-]{1,20}$/.test(entry[0]) && Number.isSafeInteger(entry[1]) && (entry[1] as number) > 0;
  return new Map(entries.filter(isCounter));
}

function isJson(value: unknown, json: string): boolean {
  try {
    return JSON.stringify(value) === json;
  } catch {
    return false;
  }
}

/** Reads a whole value. Its fields are validated like a patch's, since a node may have spread and edited it. */
export function parseState(state: { _rev: Record<string, unknown> }): { sheet: Sheet; patch: Patch } {
  const origin = origins.get(state);
  if (origin && isJson(state, origin.json)) return { sheet: origin.sheet, patch: {} };
  const { _rev, ...given } = state;
  const { resolve, clear, ...values } = parseFields(given);
  const counts = countersIn(_rev.counts);
  const removed = countersIn(_rev.removed);
  const fields = mapFields(() => new Map<string, Entry>());
  const add = (field: HandoffField, id: string, json: string): void => {
    fields[field].set(id, { json, count: counts.get(id) ?? removed.get(id) ?? fields[field].get(id)?.count ?? 1 });
    removed.delete(id);
  };
  for (const field of REPLACED) {
    if (values[field]?.length) add(field, field, JSON.stringify(values[field]));
  }
  for (const field of APPENDED) {
    for (const json of values[field]?.map((item) => JSON.stringify(item)) ?? [])
      add(field, idOfItem(field, json), json);
  }
  for (const blocker of values.blockers ?? []) {
    const isUnstated = blocker.locality === "transferred" && !("accepted" in blocker);
    add("blockers", idOfKey(blocker.key), JSON.stringify(isUnstated ? { ...blocker, accepted: false } : blocker));
  }
  for (const trigger of values.reopenTriggers ?? []) {
    const id = idOfKey(trigger.key);
    if (!fields.blockers.has(id)) add("reopenTriggers", id, JSON.stringify(trigger));
  }
  return { sheet: { fields, removed }, patch: { ...(resolve && { resolve }), ...(clear && { clear }) } };
}

function sameInOrder<T>(a: ReadonlyMap<string, T>, b: ReadonlyMap<string, T>, same: (a: T, b: T) => boolean): boolean {
  if (a === b) return true;
  if (a.size !== b.size) return false;
  const others = b.entries();
  for (const [id, value] of a) {
    const [otherId, other] = others.next().value as [string, T];
    if (id !== otherId || !same(value, other)) return false;
  }
  return true;
}

/** Whether a reader would see the same in this field. */
export function sameField(a: Sheet, b: Sheet, field: HandoffField): boolean {
  return sameInOrder(a.fields[field], b.fields[field], (x, y) => x.json === y.json);
}

export function sameContent(a: Sheet, b: Sheet): boolean {
  return FIELDS.every((field) => sameField(a, b, field));
}

export function sameEntries(a: Entries, b: Entries): boolean {
  return sameInOrder(a, b, (x, y) => x.count === y.count && x.json === y.json);
}

/** The same content and the same counters. */
export function sameSheet(a: Sheet, b: Sheet): boolean {
  return (
    a === b ||
    (a.removed.size === b.removed.size &&
      FIELDS.every((field) => sameEntries(a.fields[field], b.fields[field])) &&
      (a.removed === b.removed || [...a.removed].every(([id, count]) => b.removed.get(id) === count)))
  );
}
