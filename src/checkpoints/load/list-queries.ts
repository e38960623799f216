import { type SQL, sql } from "drizzle-orm";
import { toSqlText } from "../../base/text.js";
import type { Database } from "../../db/database.js";
import { allOf, arrayOf } from "../../db/statement.js";
import { isInTenant, isShown, isThread, keyOfThread } from "../../db/thread-scope.js";

export interface ListQuery {
  threadId: string | undefined;
  nsKey: number | undefined;
  checkpointId: string | undefined;
  beforeId: string | undefined;
  /** For a listing of all threads: the one that `before` names. */
  beforeThreadId: string | undefined;
  /** The keys of a metadata filter that have columns. */
  source: string | undefined;
  step: number | undefined;
}

export interface SnapshotKeyRow {
  thread_id: string;
  thread: number;
  ns_key: number;
  checkpoint_id: string;
  seq: number;
  /** The id that it sorts by across namespaces and threads. */
  rank: string;
  size: number;
}

const RANK = sql`coalesce(s.sort_as, s.checkpoint_id)`;

function beforeCondition(db: Database, { threadId, nsKey, beforeId, beforeThreadId }: ListQuery): SQL | undefined {
  if (beforeId === undefined) return undefined;
  const owner = threadId ?? beforeThreadId;
  if (owner === undefined) return sql`s.checkpoint_id < ${beforeId}`;
  const thread = keyOfThread(db, owner);
  const named = sql`from ${db.tables.snapshots} b where b.thread = ${thread} and b.checkpoint_id = ${beforeId}`;
  if (threadId === undefined || nsKey === undefined) {
    const rank = sql`coalesce((select max(b.sort_as) ${named}), ${beforeId})`;
    const isEarlier = sql`s.checkpoint_id <> ${beforeId} and s.thread = ${thread} and s.seq < (select min(b.seq) ${named})`;
    return sql`(${RANK} < ${rank} or (${RANK} = ${rank} and ${isEarlier}))`;
  }
  // An id from another namespace has no place in this one's commit order.
  const seq = sql`(select b.seq ${named} and b.ns_key = ${nsKey})`;
  return sql`s.seq < coalesce(${seq}, 2147483647) and (${seq} is not null or s.checkpoint_id < ${beforeId})`;
}

const COLUMNS = sql`s.thread, s.ns_key, s.checkpoint_id, s.seq, ${RANK} as rank, s.size`;
/** Up to this size, a page of all threads is first looked for in the newest ones. */
const MAX_RECENT_PAGE = 256;

/** One thread's first snapshots by rank. Each half is read in the order of an index of its own. */
function byRank(select: SQL, within: (rank: SQL) => SQL | undefined, limit: number): SQL {
  const half = (rank: SQL, which: SQL): SQL =>
    sql`(${select} and ${allOf(which, within(rank))} order by ${rank} desc, s.seq desc limit ${limit})`;
  return sql`${half(sql`s.checkpoint_id`, sql`s.sort_as is null`)} union all ${half(sql`s.sort_as`, sql`s.sort_as is not null`)}`;
}

/**
 * No index holds all threads' snapshots in order, as it would add to every save. But those from some `id_prefix` on
 * can only be in the threads from that `id_prefix` on. If they fill the page, the other threads need not be read.
 */
async function listAcrossThreads(db: Database, where: SQL, limit: number): Promise<SnapshotKeyRow[]> {
  const { snapshots, threads } = db.tables;
  if (limit <= MAX_RECENT_PAGE) {
    const floor = sql`coalesce((select id_prefix from floor), '')`;
    const select = sql`select ${COLUMNS} from ${snapshots} s where s.thread = t.key and ${where}`;
    const ofTenant = sql`from ${threads} where ${isInTenant(db, threads.tenant)}`;
    // Twice the limit covers the earlier pages too, which were smaller.
    const statement = sql`
      with floor as (
        select id_prefix from ${threads} where id_prefix is not null and ${isShown(db)}
        order by id_prefix desc offset ${2 * limit} limit 1),
      newest as materialized (
        select array(
          select key ${ofTenant} and id_prefix between ${floor} and (select max(id_prefix) ${ofTenant})
          union all select key ${ofTenant} and id_prefix is null) as keys)
      select t.thread_id, s.* from ${threads} t, lateral (${byRank(select, (rank) => sql`${rank} >= ${floor}`, limit)}) s
      where t.key = any ((select keys from newest)::int8[]) and not t.staged
      order by rank desc, s.thread desc, s.seq desc limit ${limit}`;
    const recent = await db.query<SnapshotKeyRow>(statement, { isSlow: true });
    if (recent.length === limit) return recent;
  }
  const statement = sql`
    select thread_id, ${COLUMNS} from ${snapshots} s join ${threads} on ${threads.key} = s.thread
    where ${isShown(db)} and ${where} order by rank desc, s.thread desc, s.seq desc limit ${limit}`;
  return db.query(statement, { isSlow: true });
}

/** The next page of a listing, newest first. */
export function listSnapshotKeys(
  db: Database,
  query: ListQuery,
  after: SnapshotKeyRow | undefined,
  limit: number,
): Promise<SnapshotKeyRow[]> {
  const { threadId, nsKey, checkpointId, source, step } = query;
  const matches = allOf(
    threadId !== undefined && sql`s.thread = ${keyOfThread(db, threadId)}`,
    nsKey !== undefined && sql`s.ns_key = ${nsKey}`,
    checkpointId !== undefined && sql`s.checkpoint_id = ${checkpointId}`,
    source !== undefined && sql`s.source = ${toSqlText(source)}`,
    step !== undefined && sql`s.step = ${step}::int8`,
    beforeCondition(db, query),
  );
  if (threadId === undefined) {
    const rest = after && sql`(${RANK}, s.thread, s.seq) < (${after.rank}, ${after.thread}, ${after.seq})`;
    return listAcrossThreads(db, allOf(matches, rest), limit);
  }
  const select = sql`select ${threadId}::text as thread_id, ${COLUMNS} from ${db.tables.snapshots} s where ${matches}`;
  if (nsKey !== undefined) {
    const rest = allOf(checkpointId === undefined && sql`s.seq >= 0`, after && sql`s.seq < ${after.seq}`);
    return db.query(sql`${select} and ${rest} order by s.seq desc limit ${limit}`);
  }
  const rest = (rank: SQL): SQL | undefined =>
    after && sql`${rank} <= ${after.rank} and (${rank}, s.seq) < (${after.rank}, ${after.seq})`;
  return db.query(sql`${byRank(select, rest, limit)} order by rank desc, seq desc limit ${limit}`);
}

export interface AncestorRow {
  checkpoint_id: string;
  parent_id: string | null;
  rebuilt: string[] | null;
}

/**
 * A snapshot (by default, the head) and its ancestors, nearest first. Given `channels`, the walk ends at the first
 * ancestor in which none of them is left to be replayed.
 */
export function listAncestors(
  db: Database,
  { threadId, nsKey, checkpointId }: { threadId: string; nsKey: number; checkpointId: string | null },
  channels: string[] | undefined,
): Promise<AncestorRow[]> {
  const { snapshots } = db.tables;
  const key = keyOfThread(db, threadId);
  const start = checkpointId === null ? sql`seq >= 0 order by seq desc` : sql`checkpoint_id = ${checkpointId}`;
  const goesOn = channels
    ? sql`child.depth = 0 or child.rebuilt && ${arrayOf("text", channels.map(toSqlText))}`
    : sql`true`;
  // The thread's count of rows bounds the walk, should parents ever form a loop.
  return db.query(sql`
    with recursive thread as (select seq from ${db.tables.threads} where ${isThread(db, threadId)}),
    chain as (
      (select checkpoint_id, parent_id, rebuilt, 0 as depth from ${snapshots}
        where thread = ${key} and ns_key = ${nsKey} and ${start} limit 1)
      union all
      select parent.* from chain child, lateral (
        select checkpoint_id, parent_id, rebuilt, child.depth + 1 from ${snapshots}
        where thread = ${key} and checkpoint_id = child.parent_id and ns_key = ${nsKey} limit 1
      ) parent where (${goesOn}) and child.depth < (select seq from thread))
    select checkpoint_id, parent_id, rebuilt from chain order by depth`);
}
