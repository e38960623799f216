import { and, desc, eq, getViewSelectedFields, type SQL, sql } from "drizzle-orm";
import type { Json } from "../base/json.js";
import type { PrivacyTier } from "../base/privacy.js";
import type { Builder } from "../db/builder.js";
import { onItsShard } from "../db/citus/routing.js";
import { toExactTime } from "../db/exact-time.js";
import type { Executor } from "../db/executor.js";
import { isThread, isWithinClearance } from "../db/thread-scope.js";
import { currentView } from "../db/views/current.js";
import type { Gap } from "../handoff/gaps.js";
import type { Handoff, RunState, ThreadStatus } from "../handoff/model.js";
import { inOrder, isAfter, type Order, type Position } from "./order.js";

/** A row of `current_handoffs`. A public reader gets no title, metadata, claim holder or node names, which are not screened. */
export interface ThreadSummary {
  threadId: string;
  title: string | null;
  /** Null for a thread that has no snapshot yet. */
  checkpointId: string | null;
  status: ThreadStatus;
  runState: RunState;
  claimedBy: string | null;
  nextNodes: string[];
  metadata: Record<string, Json>;
  createdAt: Date;
  updatedAt: Date;
  gaps: Gap[];
  handoff: Handoff;
}

/** The newest thread with a dedupe key. */
export interface FoundHandoff extends ThreadSummary {
  /** The older threads with that key, newest first. */
  olderThreadIds: string[];
}

export interface Selection {
  /** On the tables of threads and of their states. */
  where: SQL | undefined;
  clearance: PrivacyTier;
  order: Order;
}

/** The threads that the saver shows and the clearance may see, newest first. */
function selectThreads(q: Builder, db: Executor, { where, clearance, order }: Selection) {
  const { threads, threadStates: states } = db.tables;
  const { isOfTenant, sort, microseconds } = inOrder(db, order);
  return q
    .select({
      key: threads.key,
      id: sql<string>`${threads.threadId}`.as("id"),
      microseconds: microseconds.as("microseconds"),
    })
    .from(threads)
    .innerJoin(states, eq(states.thread, threads.key))
    .where(and(isOfTenant, sql`not ${threads.isStaged}`, isWithinClearance(states.tier, clearance), where))
    .orderBy(...sort);
}

/** The place of the thread that has `count` others before it. Undefined if there are not so many. */
export async function positionAt(db: Executor, selection: Selection, count: number): Promise<Position | undefined> {
  const [row] = await db.run((q) => selectThreads(q, db, selection).offset(count).limit(1));
  return row && { order: selection.order, microseconds: row.microseconds, key: row.key };
}

/** It chooses threads from the tables, where an app's row security applies, and then builds only their rows of the view. */
export async function readSummaries(
  db: Executor,
  selection: Selection,
  limit: number,
): Promise<{ position: Position; summary: ThreadSummary }[]> {
  const isPublic = selection.clearance === "public-safe";
  const view = currentView(db.schema);
  const rows = await db.run((q) => {
    const page = selectThreads(q, db, selection).limit(limit).as("page");
    // As text, since an app's transaction may give times in any DateStyle.
    const [createdAt, updatedAt] = [
      toExactTime(view.createdAt).as("created"),
      toExactTime(view.updatedAt).as("updated"),
    ];
    const columns = { ...getViewSelectedFields(view), createdAt, updatedAt };
    // The limit keeps it a lookup for each thread.
    const row = q.select(columns).from(view).where(eq(view.thread, sql`found.key`)).limit(1).as("row");
    return q
      .select({ page: page._.selectedFields, row: row._.selectedFields })
      .from(page)
      .innerJoinLateral(sql`${onItsShard(page.key)} found`, eq(sql`found.key`, page.key))
      .crossJoinLateral(row)
      .orderBy(desc(sql`${page.microseconds}::int8`), desc(page.key));
  });
  return rows.map(({ page: { key, microseconds }, row }) => {
    const { thread, threadId, title, checkpointId, status, runState, claimedBy, nextNodes, metadata, ...rest } = row;
    const { createdAt, updatedAt, gaps, redactedBlockers, ...own } = rest;
    const unscreened = isPublic
      ? { title: null, claimedBy: null, nextNodes: [], metadata: {} }
      : { title, claimedBy, nextNodes, metadata };
    const handoff = isPublic ? { ...own, blockers: redactedBlockers } : own;
    const times = { createdAt: new Date(createdAt), updatedAt: new Date(updatedAt) };
    return {
      position: { order: selection.order, microseconds, key },
      summary: { threadId, checkpointId, status, runState, ...unscreened, ...times, gaps, handoff },
    };
  });
}

export async function findById(db: Executor, threadId: string, clearance: PrivacyTier) {
  const [found] = await readSummaries(db, { where: isThread(db, threadId), clearance, order: "started" }, 1);
  return found?.summary;
}

export async function findByDedupeKey(
  db: Executor,
  dedupeKey: string,
  clearance: PrivacyTier,
): Promise<FoundHandoff | undefined> {
  const where = eq(db.tables.threadStates.dedupeKey, dedupeKey);
  const [newest] = await readSummaries(db, { where, clearance, order: "started" }, 1);
  if (!newest) return undefined;
  const isOlder = and(where, isAfter(db.tables, newest.position));
  const older = await db.run((q) => selectThreads(q, db, { where: isOlder, clearance, order: "started" }));
  return { ...newest.summary, olderThreadIds: older.map(({ id }) => id) };
}
