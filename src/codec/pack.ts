import { crc32 } from "node:zlib";
import { type ItemTable, referenceTo } from "./item-table.js";
import { LONG_TEXT, NONE, Node, type Tree } from "./tree.js";

// None of these sizes is part of the format: a reader follows references wherever the cuts fell.

/** JSON from this length becomes an item, which other snapshots and writes can share. */
const MIN_ITEM = 256;
/** A list or record that weighs more than this is cut into chunks, and no chunk weighs more. */
const MAX_CHUNK = 1024;
const MIN_CHUNK = 128;
/** The mean weight that a chunk gains past its minimum before it ends. */
const MEAN_GAP = 384;
/** A reference weighs more than its length, which keeps a chunk of references to about 20 of them. */
const REFERENCE_WEIGHT = 24;
/** Long text is cut into pieces of this length, so that appending to it stores only its end again. */
const TEXT_PIECE = 16_000;

function weightOf(entry: string): number {
  return entry.length < REFERENCE_WEIGHT && entry.endsWith("}") ? REFERENCE_WEIGHT : entry.length;
}

function joinOf(parts: string[]): string {
  return `{"$join":[${parts.join(",")}]}`;
}

/**
 * Stores runs of entries as items. An entry's own hash decides whether a run ends there, so an insertion or a
 * removal changes the runs around it and no others. Returns their references, and the entries after the last run.
 */
function cutRuns(
  entries: string[],
  hashAt: (index: number) => number,
  wrap: (run: string[]) => string,
  items: ItemTable,
): { runs: string[]; rest: string[] } {
  const runs: string[] = [];
  let start = 0;
  let weight = 0;
  for (let index = 0; index < entries.length; index++) {
    const entryWeight = weightOf(entries[index] as string);
    weight += entryWeight;
    if (weight >= MAX_CHUNK || (weight >= MIN_CHUNK && hashAt(index) % MEAN_GAP < entryWeight)) {
      runs.push(referenceTo(items.idOfJson(wrap(entries.slice(start, index + 1)))));
      start = index + 1;
      weight = 0;
    }
  }
  return { runs, rest: entries.slice(start) };
}

/** Joins parts under as many levels of items as it takes to keep the top one short. */
function joinParts(parts: string[], tail: string[], items: ItemTable): string {
  if (parts.length * REFERENCE_WEIGHT <= MEAN_GAP) return joinOf([...parts, ...tail]);
  const { runs, rest } = cutRuns(parts, (index) => crc32(parts[index] as string), joinOf, items);
  return joinParts(runs, [...rest, ...tail], items);
}

function packText(node: Node, items: ItemTable): string {
  const text = node.label;
  if (text.length <= TEXT_PIECE) return referenceTo(items.idOfText(node));
  const parts: string[] = [];
  let start = 0;
  while (text.length - start >= LONG_TEXT) {
    const splitsPair = (text.codePointAt(start + TEXT_PIECE - 1) ?? 0) > 0xffff;
    const end = start + TEXT_PIECE - (splitsPair ? 1 : 0);
    parts.push(referenceTo(items.idOfText(new Node("text", text.slice(start, end), NONE, NONE))));
    start = end;
  }
  return joinParts(parts, start < text.length ? [JSON.stringify(text.slice(start))] : [], items);
}

function packEntries(node: Node, items: ItemTable): string {
  const { keys, children } = node;
  const isList = node.kind === "list";
  const entries = children.map((child, index) => {
    if (isList) return pack(child, items);
    const key = keys[index] as string;
    return `${JSON.stringify(key.startsWith("$") ? `$${key}` : key)}:${pack(child, items)}`;
  });
  const wrap = (run: string[]): string => (isList ? `[${run.join(",")}]` : `{${run.join(",")}}`);
  if (entries.reduce((sum, entry) => sum + weightOf(entry), 0) <= MAX_CHUNK) return wrap(entries);

  // A record is cut by its keys, so that a new value does not move a cut.
  const hashAt = (index: number): number => {
    const child = children[index];
    if (!isList || !(child instanceof Node)) return crc32((isList ? entries : keys)[index] as string);
    if (child.packedHash < 0) child.packedHash = crc32(child.packed) >>> 2;
    return child.packedHash;
  };
  const { runs, rest } = cutRuns(entries, hashAt, wrap, items);
  return joinParts(runs, rest.length > 0 ? [wrap(rest)] : [], items);
}

/** A node's JSON, with its large parts moved into `items`. */
export function packRoot(node: Node, items: ItemTable): string {
  if (node.kind === "text") return packText(node, items);
  if (node.kind === "tagged") return `{"$${node.label}":${pack(node.children[0] as Tree, items)}}`;
  return packEntries(node, items);
}

/** As `packRoot`, but a large value becomes an item itself. */
export function pack(tree: Tree, items: ItemTable): string {
  if (!(tree instanceof Node)) return JSON.stringify(tree);
  if (tree.packedFor !== items.token) {
    const json = packRoot(tree, items);
    tree.packed = json.length < MIN_ITEM ? json : referenceTo(items.idOfJson(json));
    tree.packedFor = items.token;
    tree.packedHash = -1;
  }
  return tree.packed;
}
