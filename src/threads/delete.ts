import { sql } from "drizzle-orm";
import type { Context } from "../context.js";
import type { AppTransaction, Session } from "../db/database.js";
import { perThreadTables } from "../db/tables/index.js";
import { lockThread } from "../snapshots/store.js";

/** Removes every row of a thread whose lock the session holds. */
export async function deleteRows(session: Session, key: number): Promise<void> {
  const deletes = perThreadTables(session.tables).map(
    (table, index) => sql`${sql.identifier(`d${index}`)} as (delete from ${table} where thread = ${key})`,
  );
  await session.query(sql`with ${sql.join(deletes, sql`, `)} delete from ${session.tables.threads} where key = ${key}`);
}

export async function addTombstone(session: Session, threadId: string): Promise<void> {
  await session.query(sql`
    insert into ${session.tables.tombstones} (id_hash) values (sha256(convert_to(${threadId}, 'UTF8')))
    on conflict (id_hash) do update set deleted_at = excluded.deleted_at`);
}

export async function deleteThread(context: Context, threadId: string, tx: AppTransaction | undefined): Promise<void> {
  if (!tx) await context.lanes.settled(threadId);
  const remove = async (session: Session): Promise<void> => {
    const key = await lockThread(session, threadId);
    if (key !== undefined) await deleteRows(session, key);
    // Also for a thread that is not here, which `importFrom` must not bring back.
    await addTombstone(session, threadId);
  };
  await context.db.within(tx, remove, { isSlow: true });
  context.lanes.forget(threadId);
}
