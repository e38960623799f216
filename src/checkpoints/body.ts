import { compareWritesSortKeys, WRITES_IDX_MAP, writesSortKey } from "@langchain/langgraph-checkpoint";
import { corruptData } from "../base/errors.js";
import { capture } from "../codec/capture.js";
import { digestOf, fingerprint } from "../codec/digest.js";
import type { ItemTable } from "../codec/item-table.js";
import { pack, packRoot } from "../codec/pack.js";
import { restore } from "../codec/restore.js";
import { childAt, entriesOf, isKind, isTagged, Node, recordNode, type Tree, taggedNode } from "../codec/tree.js";
import { unpack } from "../codec/unpack.js";
import { EMPTY_CHECKPOINT_METADATA } from "../langgraph/channel-history.js";
import { isRoutingChannel } from "../langgraph/due-nodes.js";

/** A checkpoint and its metadata. The handoff channel is not in `values`: its value is the snapshot's revision. */
export interface SnapshotBody {
  /** The checkpoint's other fields, such as `v` and `ts`. */
  header: Node;
  versions: Node;
  seen: Node;
  values: Node;
  metadata: Tree;
  /** For each channel that is rebuilt from writes, the id of the snapshot where it last changed. */
  changedAt: Node;
  handoffChannel: string | null;
}

export interface Place {
  nsKey: number;
  id: string;
}

/** That a snapshot was saved, with at least so many rows of writes. */
export interface RowCount extends Place {
  rows: number;
}

/** What a snapshot knows of other rows. */
export interface Counts {
  /** The row counts of the snapshots whose place it took. */
  closed: RowCount[];
  /** The sum of its ancestors' row counts, back to one with no replayed channel. A replay need not read each. */
  replayedRows?: number | undefined;
}

/** A number is the parent's. */
type PackedRowCount = number | [nsKey: number, id: string, rows: number];

/** One `putWrites` call. */
export interface WritesCall {
  taskId: string;
  path: string;
  writes: [channel: string, value: Tree][];
}

/** The calls for one checkpoint that shared a commit. */
export interface WritesRow {
  calls: WritesCall[];
  /** Random, to tell it from a row that took its place after a failover. Format 1 has none. */
  mark: number | undefined;
}

export type StoredWrite = [taskId: string, channel: string, value: Tree];

export function packCounts({ closed, replayedRows }: Counts, ownKey: number, parentId: string | null): string[] {
  if (closed.length === 0) return [];
  const rowCounts = closed.map(
    ({ nsKey, id, rows }): PackedRowCount => (nsKey === ownKey && id === parentId ? rows : [nsKey, id, rows]),
  );
  return replayedRows === undefined ? [JSON.stringify(rowCounts)] : [JSON.stringify(rowCounts), String(replayedRows)];
}

function parseRowCounts(packed: unknown, nsKey: number, parentId: string | null): RowCount[] {
  if (!Array.isArray(packed)) throw corruptData("a snapshot is not in the expected form");
  return packed.map((count: unknown) => {
    const [key, id, rows] = Array.isArray(count) ? count : [nsKey, parentId, count];
    if (Number.isSafeInteger(key) && typeof id === "string" && Number.isInteger(rows)) return { nsKey: key, id, rows };
    throw corruptData("a snapshot is not in the expected form");
  });
}

/** A snapshot's counts, which are in its row itself, and so can be read without its items. */
export function parseCounts(json: string, nsKey: number, parentId: string | null): Counts {
  // They end the row, where format 1 has a name or null. Nearly always there is just the parent's row count.
  const [, ofParent, sum] = /(?:,\[(\d+)\]|\])(?:,(\d+))?\]$/.exec(json.slice(-32)) ?? [];
  const replayedRows = sum === undefined ? undefined : Number(sum);
  if (ofParent) return { closed: parseRowCounts([Number(ofParent)], nsKey, parentId), replayedRows };
  if (sum === undefined && !json.endsWith("]]")) return { closed: [] };
  try {
    return { closed: parseRowCounts(JSON.parse(json)[7] ?? [], nsKey, parentId), replayedRows };
  } catch {
    throw corruptData("a snapshot is not in the expected form");
  }
}

export function packSnapshot(body: SnapshotBody, items: ItemTable, counts: string[] = []): string {
  // The top level changes at every step, so it stays in the row rather than become items.
  const parts = [
    body.header,
    body.versions,
    body.seen,
    body.values,
    body.metadata,
    body.changedAt,
    body.handoffChannel,
  ];
  const packed = parts.map((part) => (part instanceof Node ? packRoot(part, items) : pack(part, items)));
  return `[${[...packed, ...counts].join(",")}]`;
}

function parseList(tree: Tree | undefined): readonly Tree[] {
  if (isKind(tree, "list")) return tree.children;
  throw corruptData("a row is not in the expected form");
}

function parseString(tree: Tree | undefined): string {
  if (typeof tree === "string") return tree;
  if (isKind(tree, "text")) return tree.label;
  throw corruptData("a row is not in the expected form");
}

export function unpackSnapshot(json: string, items: ItemTable): SnapshotBody {
  const [header, versions, seen, values, metadata = null, changedAt, channel] = parseList(unpack(json, items));
  const [...records] = [header, versions, seen, values, changedAt];
  if (!records.every((record) => isKind(record, "record"))) throw corruptData("a snapshot is not in the expected form");
  const handoffChannel = channel === null ? null : parseString(channel);
  return { header, versions, seen, values, metadata, changedAt, handoffChannel } as SnapshotBody;
}

/** What concerns the whole row follows its first value, where a reader of format 1 passes over it. */
export function packWrites({ calls, mark }: WritesRow, items: ItemTable): string {
  const packed = calls.map(({ taskId, path, writes }, call) => {
    const pairs = writes.map(([channel, value], index) => {
      return `,[${JSON.stringify(channel)},${pack(value, items)}${call + index === 0 ? `,${mark}` : ""}]`;
    });
    return `[${JSON.stringify(taskId)},${JSON.stringify(path)}${pairs.join("")}]`;
  });
  return `[${packed.join(",")}]`;
}

function parseNumber(tree: Tree | undefined): number | undefined {
  if (tree === undefined || typeof tree === "number") return tree;
  throw corruptData("a row is not in the expected form");
}

export function unpackWrites(json: string, items: ItemTable): WritesRow {
  const packed = parseList(unpack(json, items)).map(parseList);
  const [, , mark] = parseList(packed[0]?.[2]);
  const calls = packed.map(([taskId, path, ...pairs]) => {
    const writes = pairs.map(parseList).map(([channel, value = null]): [string, Tree] => [parseString(channel), value]);
    return { taskId: parseString(taskId), path: parseString(path), writes };
  });
  return { calls, mark: parseNumber(mark) };
}

/** What a checkpoint's calls come to, in LangGraph's order: special writes replace, others stay as first written. */
export function toPendingWrites(calls: WritesCall[]): StoredWrite[] {
  const kept = new Map<string, { key: ReturnType<typeof writesSortKey>; write: StoredWrite }>();
  for (const { taskId, path, writes } of calls) {
    writes.forEach(([channel, value], position) => {
      const index = Object.hasOwn(WRITES_IDX_MAP, channel) ? (WRITES_IDX_MAP[channel] as number) : position;
      if (index >= 0 && kept.has(`${index}:${taskId}`)) return;
      kept.set(`${index}:${taskId}`, { key: writesSortKey(path, taskId, index), write: [taskId, channel, value] });
    });
  }
  return [...kept.values()].sort((a, b) => compareWritesSortKeys(a.key, b.key)).map(({ write }) => write);
}

export function hasValue(values: Node, channel: string): boolean {
  const value = childAt(values, channel);
  return value !== undefined && !isTagged(value, "undefined");
}

/** The channels with a version and no value, which LangGraph may rebuild from the ancestors' writes. */
export function replayedChannels({ versions, values, handoffChannel }: Omit<SnapshotBody, "changedAt">): string[] {
  return versions.keys.filter((name) => !isRoutingChannel(name) && name !== handoffChannel && !hasValue(values, name));
}

const NO_CHANNELS = recordNode([]);

/** A `DeltaChannel` that happens to be stored whole here still goes by its last change, so that digests agree. */
export function toChangedAt(
  body: Omit<SnapshotBody, "changedAt">,
  id: string,
  parent: SnapshotBody | undefined,
  replayed = replayedChannels(body),
): Node {
  const whole = body.values.keys.filter((_, at) => isTagged(body.values.children[at], "delta"));
  if (replayed.length + whole.length === 0) return NO_CHANNELS;
  return recordNode(
    [...replayed, ...whole].map((name): [string, Tree] => {
      const [version, before] = [body, parent].map((side) => side && childAt(side.versions, name));
      const isUnchanged = parent && fingerprint(version ?? null) === fingerprint(before ?? null);
      return [name, (isUnchanged ? childAt(parent.changedAt, name) : undefined) ?? id];
    }),
  );
}

/** The unkeyed digest, in hex, of a snapshot's state, or of the named channels of it. */
export function toStateDigest({ values, changedAt }: SnapshotBody, channels?: readonly string[]): string {
  const keys = [...changedAt.keys];
  const children: Tree[] = changedAt.children.map((id) => taggedNode("changedAt", id));
  values.keys.forEach((name, at) => {
    const value = values.children[at] as Tree;
    if (isRoutingChannel(name) || isTagged(value, "undefined") || changedAt.keys.includes(name)) return;
    keys.push(name);
    children.push(value);
  });
  const state = new Node("record", "", keys, children);
  return digestOf(channels ? recordNode(entriesOf(state).filter(([name]) => channels.includes(name))) : state);
}

/**
 * The snapshot that an edit gives a thread that had none. The graph is not known yet, so it holds no value that an
 * app's own `handoff` key could take for its own. Its version makes LangGraph ask for the channel's history instead,
 * which it does only for a channel with a reducer.
 */
export function emptySnapshotBody(createdAt: string): SnapshotBody {
  const record = (value: object): Node => capture(value, "snapshot") as Node;
  return {
    header: record({ v: 4, ts: new Date(createdAt).toISOString() }),
    versions: record({ handoff: 1 }),
    seen: record({}),
    values: record({}),
    metadata: record(EMPTY_CHECKPOINT_METADATA),
    changedAt: record({}),
    handoffChannel: null,
  };
}

export function toCheckpointVersion({ header }: SnapshotBody): unknown {
  return restore(childAt(header, "v") ?? null);
}
