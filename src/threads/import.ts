import { sql } from "drizzle-orm";
import type { Context } from "../context.js";
import { hasCode } from "../errors.js";
import { fetchThread } from "./move/move-thread.js";

/** Callers that ask for one thread at the same time share one import. */
export function importerFor(context: Context): Context["importThread"] {
  const { importFrom } = context.settings;
  if (!importFrom) return undefined;
  const underWay = new Map<string, Promise<boolean>>();
  return (threadId) => {
    const imported =
      underWay.get(threadId) ??
      fetchThread(importFrom, context, threadId)
        .then((outcome) => outcome === "published" || outcome === "exists")
        .finally(() => underWay.delete(threadId));
    underWay.set(threadId, imported);
    return imported;
  };
}

/** If ours has no thread: where the app is likely to have had the official saver's table, and this role can read it. */
async function officialSchemas({ db }: Context): Promise<string[]> {
  const found = await db.query<{ name: string }>(sql`
    select n.nspname::text as name from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace
    where c.relname = 'checkpoints' and not exists (select from ${db.tables.threads} where not is_staged)
      and exists (select from pg_catalog.pg_class where relnamespace = n.oid and relname = 'checkpoint_blobs')
      and has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select')
      and (n.nspname = any (current_schemas(false)) or n.nspname in ('public', ${db.schema}))
    order by 1`);
  return found.map(({ name }) => name);
}

export async function warnOfUnimportedThreads(context: Context): Promise<void> {
  const { db, settings } = context;
  if (settings.importFrom) return;
  try {
    for (const schema of await officialSchemas(context)) {
      if ((await db.query(sql`select from ${sql.identifier(schema)}.checkpoints limit 1`)).length === 0) continue;
      const message =
        `The schema ${JSON.stringify(schema)} holds threads of the official Postgres saver, which this saver does ` +
        "not see. They are not lost: pass that saver as importFrom, or copy them with migrateThreads().";
      settings.warn({ code: "THREADS_NOT_IMPORTED", message });
      return;
    }
  } catch (error) {
    // A hint about tables that are not ours must not fail a start.
    if (!hasCode(error, "DATABASE_ERROR", "NOT_SET_UP")) throw error;
  }
}
