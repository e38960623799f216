import { and, eq, type SQL, sql } from "drizzle-orm";
import { corruptData } from "../base/errors.js";
import { snapshotKey } from "../checkpoints/address.js";
import { toStateDigest } from "../checkpoints/body.js";
import type { SnapshotReader } from "../checkpoints/checkpoints.js";
import { withoutBlockerText } from "../checkpoints/stored-run-blockers.js";
import { newRowVersion } from "../checkpoints/thread-row.js";
import { DataKey, dataKeyOf } from "../codec/keys.js";
import { type BulkRow, insertRows, readPages } from "../db/bulk-rows.js";
import type { Database } from "../db/database.js";
import { toExactTime } from "../db/exact-time.js";
import { arrayOf } from "../db/statement.js";
import { isThread } from "../db/thread-scope.js";
import { readAttachment, storeAttachment } from "../journal/attachments.js";
import { type KeyChange, rekeyRow, STATE_TABLES } from "../maintenance/rekey.js";
import { sealReceipts } from "../receipts/queries.js";
import { countOpenRuns } from "../runs/queries.js";
import { rekeyRecord } from "../runs/rekey.js";
import type { Uses } from "../threads/services.js";
import type { StagedThread } from "./staged-thread.js";

export type MutableRows = NonNullable<Awaited<ReturnType<typeof readMutableRows>>>;

/** Thrown when the source was pruned or rewritten under a copy, which then starts again. */
export class SourceChanged extends Error {}

const SNAPSHOTS_PER_READ = 64;

/** The rows of a thread that change in place, as of one instant. Their counters say how far to copy the others. */
export async function readMutableRows(db: Database, threadId: string) {
  const [found] = await db.run((q, { threads, threadStates, blockers, progress, snapshots }) => {
    const toRows = <Known>(table: typeof blockers | typeof progress): SQL<(BulkRow & Known)[]> =>
      sql`(select coalesce(json_agg(${table}.*), '[]') from ${table} where ${eq(table.thread, threads.key)})`;
    const isHead = and(
      eq(snapshots.thread, threads.key),
      eq(snapshots.checkpointId, threads.headId),
      eq(snapshots.nsKey, 0),
    );
    return q
      .select({
        thread: threads,
        createdAt: toExactTime(threads.createdAt).as("exact_created_at"),
        updatedAt: toExactTime(threads.updatedAt).as("exact_updated_at"),
        readAt: toExactTime(sql`statement_timestamp()`).as("read_at"),
        threadState: sql<BulkRow & { last_revision: number; entry_counts: number[] }>`to_json(${threadStates}.*)`,
        blockers: toRows(blockers).as("blockers"),
        progress: toRows<{ value: string }>(progress).as("progress"),
        headRevision: sql<number | null>`${q.select({ revision: snapshots.revision }).from(snapshots).where(isHead)}`,
      })
      .from(threads)
      .innerJoin(threadStates, eq(threadStates.thread, threads.key))
      .where(isThread(db, threadId));
  });
  return found;
}

/** Copies one thread between two of our schemas, or within one, without decoding its state or locking its source. */
export class RowCopy {
  readonly #keys: KeyChange;
  readonly #isMove: boolean;
  readonly #reader: SnapshotReader;

  constructor(
    private readonly source: Uses<"db" | "settings" | "checkpoints">,
    private readonly sourceId: string,
    private readonly mutableRows: MutableRows,
    private readonly staged: StagedThread,
    private readonly signal?: AbortSignal,
  ) {
    const { keyId, wrappedKey: wrapped, hasContent } = mutableRows.thread;
    const wrappedKey = wrapped && { keyId: keyId as string, wrapped: wrapped.toString("base64") };
    const from = dataKeyOf({ threadId: sourceId, wrappedKey, hasContent }, source.settings.keyring);
    this.#isMove = sourceId === staged.threadId;
    // A thread that moves keeps its data key, and so its digests. A copy must not open its source's rows.
    const to = staged.services.settings.keyring && hasContent ? (this.#isMove && from) || new DataKey() : undefined;
    this.#keys = { from, to };
    this.#reader = source.checkpoints.reader(sourceId);
  }

  async run(): Promise<void> {
    const { threadState } = this.mutableRows;
    await this.#createThread();
    await this.#copyState();
    await this.#copy("revisions", sql`id <= ${threadState.last_revision}`);
    await this.#copy("entries", sql`number <= (${arrayOf("int4", threadState.entry_counts)})[field + 1]`);
    await this.#copy("spentTriggers");
    await this.#copy("keptAncestors");
    if (this.#isMove) await this.#copyRecords();
    if (this.#isMove) await this.#copyRuns();
    await this.#checkSource();
  }

  async #createThread(): Promise<void> {
    const { services, rowId, threadId } = this.staged;
    const { thread, threadState, blockers, progress } = this.mutableRows;
    const { threads, threadStates, blockers: blockerTable, progress: progressTable } = services.db.tables;
    const { keyring, tenant } = services.settings;
    const wrapped = this.#keys.to && keyring?.wrap(this.#keys.to, threadId);
    const scrub = (json: string): string => (keyring ? withoutBlockerText(json) : json);
    const {
      hasContent,
      prunedThrough,
      seq,
      nextItem,
      headId,
      greatestId,
      idPrefix,
      runState,
      nextNodes,
      progressCount,
    } = thread;
    const threadRow = {
      ...{ hasContent, prunedThrough, seq, nextItem, headId, greatestId, idPrefix, runState, nextNodes, progressCount },
      holdSeq: thread.holdSeq,
      isHeld: thread.isHeld,
      tenant,
      threadId: rowId,
      isStaged: true,
      cacheEpoch: newRowVersion(),
      rowVersion: newRowVersion(),
      keyId: wrapped?.keyId,
      wrappedKey: wrapped && Buffer.from(wrapped.wrapped, "base64"),
      inlineProgress: scrub(thread.inlineProgress),
    };
    const unasked = { described_as: null, value: null, response_schema: null };
    const shown = blockers.map((row) =>
      keyring && row.redacted ? { ...row, ...unasked, description: row.redacted } : row,
    );
    const dedupeKey = threadState.dedupe_key === this.sourceId ? threadId : threadState.dedupe_key;
    await services.db.transaction(async (executor) => {
      const inserted = await executor.run((q) => q.insert(threads).values(threadRow).returning({ key: threads.key }));
      const [{ key }] = inserted as [{ key: number }];
      await executor.run((q, { threadIds }) => q.insert(threadIds).values({ key, threadId: rowId, tenant }));
      await insertRows(executor, threadStates, key, [{ ...threadState, tenant, dedupe_key: dedupeKey }]);
      await insertRows(executor, blockerTable, key, shown);
      const elements = progress.map((row) => ({ ...row, value: scrub(row.value) }));
      if (elements.length > 0) await insertRows(executor, progressTable, key, elements);
    });
  }

  async #copy(
    name: keyof Database["tables"],
    where?: SQL,
    change?: (rows: BulkRow[]) => BulkRow[] | Promise<BulkRow[]>,
    limit?: number,
  ): Promise<void> {
    const { db } = this.source;
    for await (const page of readPages(db, db.tables[name], this.mutableRows.thread.key, { where, limit })) {
      this.signal?.throwIfAborted();
      const rows = change ? await change(page) : page;
      await this.staged.write((executor, key) => insertRows(executor, executor.tables[name], key, rows));
    }
  }

  async #copyState(): Promise<void> {
    const { thread, headRevision } = this.mutableRows;
    const { from, to } = this.#keys;
    for (const name of STATE_TABLES) {
      const needsDigests = name === "snapshots" && from !== undefined && from !== to;
      const change = async (rows: BulkRow[]): Promise<BulkRow[]> => {
        if (needsDigests) await this.#unkeyDigests(rows);
        return rows.map((row) => {
          // A snapshot that was saved again since may name items that are not being copied.
          if ((row.refs as number[] | null)?.some((id) => id >= thread.nextItem)) throw new SourceChanged();
          const isHead = name === "snapshots" && row.ns_key === 0 && row.checkpoint_id === thread.headId;
          return rekeyRow(name, isHead ? { ...row, revision_id: headRevision } : row, this.#keys);
        });
      };
      const where = name === "items" ? sql`id < ${thread.nextItem}` : sql`seq <= ${thread.seq}`;
      await this.#copy(name, where, change, needsDigests ? SNAPSHOTS_PER_READ : undefined).catch(async (error) => {
        // Rows that were sealed meanwhile look damaged.
        await this.#checkSource();
        throw error;
      });
    }
  }

  async #unkeyDigests(rows: BulkRow[]): Promise<void> {
    const targets = rows.map((row) => {
      return { nsKey: row.ns_key as number, id: row.checkpoint_id as string, withBody: true, withWrites: false };
    });
    const { snapshots = [] } = (await this.#reader.fetch(targets)) ?? {};
    const bodies = new Map(snapshots.map(({ nsKey, id, body }) => [snapshotKey(nsKey, id), body]));
    targets.forEach(({ nsKey, id }, index) => {
      const body = bodies.get(snapshotKey(nsKey, id));
      if (!body) throw new SourceChanged();
      (rows[index] as BulkRow).digest = Buffer.from(toStateDigest(body), "hex");
    });
    this.#reader.cache.items.retain(snapshots.at(-1)?.refs ?? []);
  }

  /** The journal with its attachments, and the receipts. Summaries stay behind, so their entries are active again. */
  async #copyRecords(): Promise<void> {
    const newIds = new Map<number, number>();
    await this.#copy("journal", undefined, async (rows) => {
      for (const file of rows.flatMap((row) => (row.files ?? []) as { id: number }[])) {
        if (!newIds.has(file.id)) newIds.set(file.id, await this.#copyAttachment(file.id));
        file.id = newIds.get(file.id) as number;
      }
      return rows.map((row) => ({ ...row, is_archived: false, memory_id: null }));
    });
    await this.#copy("receipts");
    const { from, to } = this.#keys;
    if (to && !from) await this.staged.write((executor, key) => sealReceipts(executor, key, to));
  }

  /** Runs that have not ended stay with the source, whose workers would otherwise run them a second time. */
  async #copyRuns(): Promise<void> {
    const { thread } = this.mutableRows;
    const rekey = (rows: BulkRow[]) => rows.map((row) => rekeyRecord(row, this.#keys.from, this.#keys.to));
    await this.#copy("runRecords", sql`end_seq <= ${thread.seq}`, rekey).catch(async (error) => {
      await this.#checkSource();
      throw error;
    });
    const open = await countOpenRuns(this.source.db, thread.key);
    if (open === 0) return;
    const message =
      `Thread ${JSON.stringify(this.sourceId)} is copied without its runs that have not ended (${open}). ` +
      "Let them end in the source, and migrate it again.";
    this.staged.services.settings.warn({ code: "RUNS_NOT_COPIED", message, threadId: this.sourceId });
  }

  async #copyAttachment(id: number): Promise<number> {
    const { key: thread } = this.mutableRows.thread;
    const [row] = await this.source.db.run((q, { attachments }) =>
      q
        .select({ digest: attachments.digest })
        .from(attachments)
        .where(and(eq(attachments.thread, thread), eq(attachments.id, id))),
    );
    const content = row && (await readAttachment(this.source, this.sourceId, row.digest.toString("hex"), "private"));
    if (content) return this.staged.write((executor, key) => storeAttachment(executor, key, content, this.#keys.to));
    await this.#checkSource();
    throw corruptData(`attachment ${id} is missing`);
  }

  async #checkSource(): Promise<void> {
    const { key, cacheEpoch } = this.mutableRows.thread;
    const same = await this.source.db.run((q, { threads }) =>
      q
        .select({ key: threads.key })
        .from(threads)
        .where(and(eq(threads.key, key), eq(threads.cacheEpoch, cacheEpoch))),
    );
    if (same.length === 0) throw new SourceChanged();
  }
}
