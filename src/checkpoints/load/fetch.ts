import { corruptData } from "../../base/errors.js";
import { isPlainFrame, roles, unframe } from "../../codec/frame.js";
import { referencesIn } from "../../codec/item-table.js";
import { type DataKey, dataKeyOf } from "../../codec/keys.js";
import type { Executor } from "../../db/executor.js";
import type { Revision } from "../../thread-state/revision.js";
import { snapshotKey } from "../address.js";
import type { Backend } from "../backend.js";
import { emptySnapshotBody, parseCounts, unpackSnapshot, unpackWrites, type WritesRow } from "../body.js";
import type { Fetched } from "../fetched.js";
import { type FoundThread, type ItemRow, type ReadTarget, readThread, type SnapshotRow } from "../statements.js";
import type { ThreadCache } from "../thread-cache.js";
import { parseRevisions, parseThreadState, revisionAt } from "./parse-thread-state.js";

function cachedRevisions({ stored }: ThreadCache): Revision[] {
  return [stored?.threadState.head, stored?.threadState.current].flatMap((revision) => revision ?? []);
}

function parseItemJson({ item, head, part }: ItemRow, key: DataKey | undefined): string {
  const isBytes = part.startsWith("=");
  if (!isBytes && !key && isPlainFrame(head, part, roles.item(item))) return part;
  const rest = isBytes ? Buffer.from(part.slice(1), "base64") : Buffer.from(part);
  return unframe(Buffer.concat([Buffer.from(head, "hex"), rest]), roles.item(item), key).toString();
}

/** Empties `rows` as it goes, so that a large value is not held twice. */
function addItems(cache: ThreadCache, rows: ItemRow[]): void {
  for (let row = rows.pop(); row; row = rows.pop()) {
    const json = parseItemJson(row, cache.dataKey);
    try {
      cache.items.addStored(row.item, json);
    } catch (error) {
      throw error instanceof SyntaxError ? corruptData(`item ${row.item} is not valid JSON`) : error;
    }
  }
}

function parseSnapshot(row: SnapshotRow, cache: ThreadCache, revisions: ReadonlyMap<number, Revision>) {
  const { nsKey, ns, id, parentId, digest } = row;
  const base = { nsKey, ns, id, parentId, digest, revision: revisionAt(revisions, row.revision) };
  // Only a thread's very first snapshot can be the empty one; any other that has no bytes has lost them.
  if (row.body === "" && row.isFirst)
    return { body: emptySnapshotBody(row.createdAt), closed: [], refs: [], isPlaceholder: true, ...base };
  const json = unframe(Buffer.from(row.body, "base64"), roles.snapshot(nsKey, id, parentId), cache.dataKey).toString();
  // What this process saved or read at this very row version has its digests and packed forms worked out already.
  const known = cache.recent.get(snapshotKey(nsKey, id));
  if (known) return { ...known, ...base };
  const { closed, replayedRows } = parseCounts(json, nsKey, parentId);
  return {
    body: unpackSnapshot(json, cache.items),
    closed,
    replayedRows,
    refs: referencesIn(json),
    isPlaceholder: false,
    ...base,
  };
}

function parseIntoCache(backend: Backend, cache: ThreadCache, found: FoundThread, items: ItemRow[]): Fetched {
  const { thread: row, claim } = found;
  const revisions = parseRevisions(found);
  if (cache.stored?.row.rowVersion === row.rowVersion) {
    for (const revision of cachedRevisions(cache)) revisions.set(revision.id, revision);
  } else {
    if (!found.knowsItems) cache.forgetItems();
    if (cache.stored && cache.stored.row.key !== row.key) cache.early.clear();
    cache.newAbove = row.greatestId;
    cache.recent.clear();
    cache.dataKey = dataKeyOf({ threadId: cache.threadId, ...row }, backend.settings.keyring);
    cache.stored = { row, threadState: parseThreadState(found.threadState, revisions) };
    cache.rowVersions = [row.rowVersion];
    cache.cacheEpoch = row.cacheEpoch;
    cache.newestItem = found.newestItem;
    const { channel } = cache.stored.threadState.progress;
    if (channel !== undefined) backend.handoffChannels.add(channel);
  }
  const itemBytes = items.reduce((sum, { part }) => sum + part.length, 0);
  addItems(cache, items);
  const rows = new Map<string, WritesRow[]>();
  for (const { nsKey, id, body } of found.writes) {
    const json = unframe(Buffer.from(body, "base64"), roles.writes(nsKey, id), cache.dataKey).toString();
    const own = rows.get(snapshotKey(nsKey, id)) ?? [];
    own.push(unpackWrites(json, cache.items));
    rows.set(snapshotKey(nsKey, id), own);
  }
  const writes = new Map([...rows].map(([key, own]) => [key, own.map((row) => row.calls)]));
  const snapshots = found.snapshots.map((snapshot) => parseSnapshot(snapshot, cache, revisions));
  const bytes = [...found.snapshots, ...found.writes].reduce((sum, { body }) => sum + body.length, itemBytes);
  return {
    thread: row,
    threadState: cache.stored.threadState,
    dataKey: cache.dataKey,
    claim,
    snapshots,
    rows,
    writes,
    bytes,
  };
}

/**
 * Reads snapshots of a thread in one query, and brings `cache` up to date with the thread. Undefined if there is
 * no such thread. Given an `executor`, it does not try to import one.
 */
export async function fetchSnapshots(
  backend: Backend,
  cache: ThreadCache,
  targets: ReadTarget[],
  executor?: Executor,
): Promise<Fetched | undefined> {
  const { stored, cacheEpoch, newestItem } = cache;
  const request = {
    targets,
    rowVersion: stored?.row.rowVersion,
    cacheEpoch,
    newestItem,
    revisions: cachedRevisions(cache).map(({ id }) => id),
  };
  const rowId = backend.stagedAs ?? cache.threadId;
  const reply = await readThread(executor ?? backend.db, rowId, request, cache.items.ranges());
  if (!reply.thread) {
    // Its own run may still need these, and they cannot be read back.
    if (stored && !reply.isHidden) cache.early.clear();
    cache.forgetItems();
    Object.assign(cache, { stored: null, newAbove: "", rowVersions: [], dataKey: undefined, deletion: reply.deletion });
    const isImported = !executor && reply.deletion === null && (await backend.importThread?.(cache.threadId));
    return isImported ? fetchSnapshots(backend, cache, targets, backend.db) : undefined;
  }
  try {
    return parseIntoCache(backend, cache, reply, reply.items);
  } catch (error) {
    // The table must hold all that its items refer to, which a read that failed halfway leaves in doubt.
    cache.stored = undefined;
    cache.forgetItems();
    throw error;
  }
}
