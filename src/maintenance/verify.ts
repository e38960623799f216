import type { RunnableConfig } from "@langchain/core/runnables";
import { and, eq, gt, type SQL, sql } from "drizzle-orm";
import { readParts } from "../base/advice.js";
import { corruptData, hasCode, threadNotFound } from "../base/errors.js";
import type { JobOptions } from "../base/job.js";
import { jobFields } from "../base/job-schemas.js";
import { type PrivacyTier, tierRank } from "../base/privacy.js";
import { clearance, fields, parse } from "../base/schemas.js";
import { toSqlText } from "../base/text.js";
import { snapshotKey, toConfig } from "../checkpoints/address.js";
import { type Place, toStateDigest } from "../checkpoints/body.js";
import type { SnapshotReader } from "../checkpoints/checkpoints.js";
import { restore } from "../codec/restore.js";
import { entriesOf, type Tree } from "../codec/tree.js";
import type { Executor } from "../db/executor.js";
import { isThread, isWithinClearance, keyOfThread } from "../db/thread-scope.js";
import type { Uses } from "../threads/services.js";
import { findMissingRows } from "./missing-rows.js";
import { readChannelHistory } from "./prune/channel-history.js";
import { inChunks, parentsAmong, readLinks, type SnapshotLink } from "./snapshot-links.js";

export interface VerifyOptions extends JobOptions<{ checked: number; snapshots: number }> {
  /** The reader's tier. A thread above it looks absent. */
  clearance?: PrivacyTier | undefined;
}

export interface VerifyReport {
  isSound: boolean;
  /** How many were checked, in every namespace. */
  snapshots: number;
  /** Oldest first. */
  damaged: { checkpointNs: string; checkpointId: string; reason: string }[];
  /** Snapshots, rows of writes, and rows of the handoff's history that were saved and are gone. */
  missingRows: number;
  /** The config to continue from: the head if it is sound, else its nearest sound ancestor, else any sound snapshot. */
  newestSound: RunnableConfig | undefined;
}

const verifyOptions = fields({ clearance, ...jobFields<{ checked: number; snapshots: number }>() });

type Part = "body" | "writes";

const SNAPSHOTS_PER_READ = 32;

/** The thread's row, and how many rows its counters say are gone. `missingState` is 0 for a thread that was pruned. */
async function readCounters(db: Executor, threadId: string, readerTier: PrivacyTier = "private") {
  const [found] = await db.run((q, { threads, threadStates, snapshots, writes, revisions, entries }) => {
    const count = (table: typeof snapshots | typeof writes | typeof revisions | typeof entries, where?: SQL): SQL =>
      q.$count(table, and(eq(table.thread, keyOfThread(db, threadId)), where));
    const missingState = sql`case when ${threads.prunedThrough} is null
      then ${threads.seq} - ${count(snapshots, gt(snapshots.seq, 0))} - ${count(writes)} else 0 end`.mapWith(Number);
    const missingHistory = sql`coalesce(${threadStates.lastRevision} - ${count(revisions)}
      + (select coalesce(sum(n), 0) from unnest(${threadStates.entryCounts}) n) - ${count(entries)}, 1)`.mapWith(
      Number,
    );
    const tier = sql`coalesce(${threadStates.tier}, ${tierRank("private")})`;
    return q
      .select({
        key: threads.key,
        cacheEpoch: threads.cacheEpoch,
        headId: threads.headId,
        missingState,
        missingHistory,
      })
      .from(threads)
      .leftJoin(threadStates, eq(threadStates.thread, threads.key))
      .where(and(isThread(db, threadId), isWithinClearance(tier, readerTier)));
  });
  return found;
}

/** Decodes snapshots and notes what is wrong with each. Its reader must not share the saver's cache, which hides damage. */
class SnapshotCheck {
  readonly faults = { body: new Map<SnapshotLink, string>(), writes: new Map<SnapshotLink, string>() };
  /** By `snapshotKey`: the rebuilt channels that changed at a snapshot, and the channels that its writes name. */
  readonly #changed = new Map<string, string[]>();
  readonly #written = new Map<string, string[]>();
  /** Successive snapshots share most of their values. */
  #restored = new WeakSet<object>();

  constructor(private readonly reader: SnapshotReader) {}

  async read(links: SnapshotLink[]): Promise<void> {
    if ((await this.#faultIn(links, ["body", "writes"])) === undefined) return;
    for (const link of links) {
      for (const part of ["body", "writes"] as const) {
        const fault = await this.#faultIn([link], [part]);
        if (fault !== undefined) this.faults[part].set(link, fault);
      }
    }
  }

  /** Whether a channel changed between the two, by a write that is not there. */
  lacksWrite(parent: SnapshotLink, child: SnapshotLink, channel: string): boolean {
    const hasChanged = this.#changed.get(snapshotKey(child.nsKey, child.id))?.includes(channel) === true;
    return hasChanged && !this.#written.get(snapshotKey(parent.nsKey, parent.id))?.includes(channel);
  }

  async #faultIn(links: SnapshotLink[], parts: Part[]): Promise<string | undefined> {
    const [withBody, withWrites] = [parts.includes("body"), parts.includes("writes")];
    const targets = links.map(({ nsKey, id }) => ({ nsKey, id, withBody, withWrites }));
    try {
      const fetched = await this.reader.fetch(targets);
      for (const { nsKey, id, body, digest, isPlaceholder } of fetched?.snapshots ?? []) {
        for (const tree of [body.header, body.versions, body.seen, body.metadata, ...body.values.children]) {
          this.#restore(tree);
        }
        const plain = Buffer.from(toStateDigest(body), "hex");
        const expected = (!isPlaceholder && this.reader.cache.dataKey?.keyed(plain)) || plain;
        if (expected.toString("hex") !== digest) throw corruptData("the state does not match its digest");
        const changed = entriesOf(body.changedAt).flatMap(([name, at]) => (restore(at) === id ? toSqlText(name) : []));
        this.#changed.set(snapshotKey(nsKey, id), changed);
      }
      for (const [key, rows] of fetched?.writes ?? []) {
        const writes = rows.flat().flatMap((call) => call.writes);
        for (const [, tree] of writes) this.#restore(tree);
        this.#written.set(key, [...new Set(writes.map(([channel]) => toSqlText(channel)))]);
      }
      const last = fetched?.snapshots.at(-1);
      if (last) this.reader.cache.remember(last);
      this.reader.cache.tidy();
      return undefined;
    } catch (error) {
      if (!hasCode(error, "CORRUPT_DATA")) throw error;
      return readParts(error).damage ?? error.message;
    }
  }

  #restore(tree: Tree): void {
    if (typeof tree !== "object" || tree === null || this.#restored.has(tree)) return;
    restore(tree);
    this.#restored.add(tree);
  }
}

/** Adds the snapshots that are whole themselves, but have a channel that is rebuilt from one that is not. */
function findDamaged(
  links: SnapshotLink[],
  check: SnapshotCheck,
  hasLostRows: boolean,
  hasHistory: (nsKey: number, channel: string) => boolean,
): Map<SnapshotLink, string> {
  const { body, writes } = check.faults;
  const parentOf = parentsAmong(links);
  const cut = new Map<SnapshotLink, Set<string>>();
  const reasons = new Map<SnapshotLink, string>();
  for (const link of links) {
    const parent = parentOf(link);
    const isCut = (channel: string): boolean => {
      if (link.parentId === null || !hasHistory(link.nsKey, channel)) return false;
      if (!parent || writes.has(parent)) return true;
      // On its own that proves nothing: with durability "exit", an ordinary channel's writes are never saved.
      if (hasLostRows && check.lacksWrite(parent, link, channel)) return true;
      return parent.replayed.includes(channel) ? cut.get(parent)?.has(channel) === true : body.has(parent);
    };
    const channels = link.replayed.filter(isCut);
    if (channels.length > 0) cut.set(link, new Set(channels));
    const inherited =
      channels[0] && `channel ${JSON.stringify(channels[0])} is rebuilt from a damaged or missing snapshot`;
    const reason = body.get(link) ?? writes.get(link) ?? inherited;
    if (reason) reasons.set(link, reason);
  }
  return reasons;
}

function findNewestSound(links: SnapshotLink[], damaged: ReadonlyMap<SnapshotLink, string>): SnapshotLink | undefined {
  const parentOf = parentsAmong(links);
  const roots = links.filter(({ ns }) => ns === "");
  // A set, so that damaged parent ids cannot loop.
  const branch = new Set(roots.slice(-1));
  for (const link of branch) branch.add(parentOf(link) ?? link);
  return [...branch, ...roots.toReversed()].find((link) => !damaged.has(link));
}

export async function verifyThread(
  services: Uses<"db" | "checkpoints" | "threads">,
  threadId: string,
  given: VerifyOptions,
): Promise<VerifyReport> {
  const options = parse(verifyOptions, given);
  await services.threads.importIfAbsent(threadId);
  const counters = await readCounters(services.db, threadId, options.clearance);
  if (!counters) throw threadNotFound(threadId);
  const links = await readLinks(services.db, counters.key);
  const check = new SnapshotCheck(services.checkpoints.reader(threadId));
  let checked = 0;
  for (const chunk of inChunks(links, SNAPSHOTS_PER_READ)) {
    options.signal?.throwIfAborted();
    await check.read(chunk);
    checked += chunk.length;
    options.onProgress?.({ checked, snapshots: links.length });
  }
  const { headId } = counters;
  const missing = await findMissingRows(services, threadId, links);
  for (const link of missing.lackingWrites.keys()) check.faults.writes.set(link, "a row of its writes is missing");
  const missingState = Math.max(counters.missingState, missing.rows);
  const missingRows = missingState + counters.missingHistory;
  const reasons = findDamaged(links, check, missingState > 0, await readChannelHistory(services, threadId, links));
  const head = links.find(({ ns, id }) => ns === "" && id === headId);
  const isLive = ({ nsKey, id }: Place): boolean => missing.liveHeads.has(snapshotKey(nsKey, id));
  if (head && !reasons.has(head) && [...reasons.keys(), ...missing.snapshots].some(isLive)) {
    reasons.set(head, "a subgraph that runs under it is damaged");
  }
  const damaged = [...reasons].map(([{ ns, id }, reason]) => ({ checkpointNs: ns, checkpointId: id, reason }));
  if (headId !== null && !head) {
    damaged.push({ checkpointNs: "", checkpointId: headId, reason: "the head is missing" });
  }
  // What a prune took meanwhile is no damage.
  if (
    damaged.length + missingRows > 0 &&
    (await readCounters(services.db, threadId))?.cacheEpoch !== counters.cacheEpoch
  ) {
    return verifyThread(services, threadId, options);
  }
  // A save would go on naming the damaged items that the cache still has.
  if (damaged.length > 0) services.checkpoints.forget(threadId);
  const sound = findNewestSound(links, reasons);
  return {
    isSound: damaged.length === 0 && missingRows === 0,
    snapshots: links.length,
    damaged,
    missingRows,
    newestSound: sound && toConfig(threadId, "", sound.id),
  };
}

/** A copy must not pass damage on, or leave it out and look whole. */
export async function refuseDamaged(
  services: Uses<"db" | "checkpoints" | "threads">,
  threadId: string,
  signal?: AbortSignal,
): Promise<void> {
  const { isSound, damaged, missingRows } = await verifyThread(services, threadId, { clearance: "private", signal });
  if (isSound) return;
  const reason = damaged[0]?.reason ?? `${missingRows} of its rows are missing`;
  throw corruptData(`thread ${JSON.stringify(threadId)} was not copied, since ${reason}`);
}
