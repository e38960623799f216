import { hash } from "node:crypto";
import { type SQL, sql } from "drizzle-orm";
import type { Context } from "../context.js";
import type { AppTransaction, Session } from "../db/database.js";
import { perThreadTables } from "../db/tables/index.js";
import { lockThread } from "../snapshots/store.js";

/** How the temporary id of each half-built copy of a thread begins. */
export function stagedPrefixOf(threadId: string): string {
  return `\u0001staged:${hash("sha256", threadId)}:`;
}

export function tombstoneIdOf(threadId: string): SQL {
  return sql`sha256(convert_to(${threadId}, 'UTF8'))`;
}

/** Removes every row of a thread whose lock the session holds. */
export async function deleteRows(session: Session, key: number): Promise<void> {
  const deletes = perThreadTables(session.tables).map(
    (table, index) => sql`${sql.identifier(`d${index}`)} as (delete from ${table} where thread = ${key})`,
  );
  await session.query(sql`with ${sql.join(deletes, sql`, `)} delete from ${session.tables.threads} where key = ${key}`);
}

/** One that is permanent has the time 'infinity', and stays so: another saver may still hold the thread. */
export async function addTombstone(session: Session, threadId: string, isPermanent: boolean): Promise<void> {
  await session.query(sql`
    insert into ${session.tables.tombstones} as known (id_hash, deleted_at)
    values (${tombstoneIdOf(threadId)}, ${isPermanent ? sql`'infinity'` : sql`clock_timestamp()`})
    on conflict (id_hash) do update set deleted_at = greatest(known.deleted_at, excluded.deleted_at)`);
}

async function deleteStaged(session: Session, threadId: string): Promise<void> {
  const staged = await session.query<{ key: number | string }>(sql`
    select key from ${session.tables.threads}
    where is_staged and starts_with(thread_id, ${stagedPrefixOf(threadId)}) order by key for update`);
  for (const { key } of staged) await deleteRows(session, Number(key));
}

export async function deleteThread(context: Context, threadId: string, tx: AppTransaction | undefined): Promise<void> {
  if (!tx) await context.lanes.settled(threadId);
  const remove = async (session: Session): Promise<void> => {
    const found = await lockThread(session, threadId);
    // Also for a thread that is not here, which `importFrom` must not bring back.
    await addTombstone(session, threadId, found === undefined || context.settings.importFrom !== undefined);
    // An import writes the tombstone too as it ends, so by now it has either committed or will be refused.
    const key = found ?? (await lockThread(session, threadId));
    if (key !== undefined) await deleteRows(session, key);
    await deleteStaged(session, threadId);
  };
  await context.db.within(tx, remove, { isSlow: true });
  context.lanes.forget(threadId);
}
