import { randomBytes } from "node:crypto";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import type pg from "pg";
import { afterTest } from "../support/cleanup.js";
import type { TestDatabase } from "../support/database.js";

export const KEYS = { old: new Uint8Array(32).fill(1), new: new Uint8Array(32).fill(2) };
export const SEALED = { encryption: { keys: KEYS, current: "old" } };

/** The official saver, in a schema of its own on the same server. */
export async function officialSaver(database: TestDatabase): Promise<PostgresSaver & { schemaName: string }> {
  const schema = `official_${randomBytes(8).toString("hex")}`;
  const saver = PostgresSaver.fromConnString(database.url as string, { schema });
  afterTest(async () => {
    await (saver as unknown as { pool: pg.Pool }).pool.query(`drop schema ${schema} cascade`);
    await saver.end();
  });
  await saver.setup();
  return Object.assign(saver, { schemaName: schema });
}

export async function tablesOf(database: TestDatabase, schema = database.schema): Promise<string[]> {
  const tables = await database.query<{ name: string }>(
    "select tablename::text as name from pg_tables where schemaname = $1 order by 1",
    [schema],
  );
  return tables.map(({ name }) => name);
}

/** Each table's rows as text, apart from the bookkeeping that belongs to no thread. */
export async function rowsOf(database: TestDatabase, schema = database.schema): Promise<Record<string, string[]>> {
  const rows: Record<string, string[]> = {};
  for (const table of await tablesOf(database, schema)) {
    if (table === "handoff_commits" || table === "handoff_migrations") continue;
    const found = await database.query<{ row: string }>(`select r::text as row from "${schema}".${table} r order by 1`);
    if (found.length > 0) rows[table] = found.map(({ row }) => row);
  }
  return rows;
}

export function countOf(rows: Record<string, string[]>): number {
  return Object.values(rows).flat().length;
}

/** Whether the text is in a dump, as it is or as the hex of a `bytea`. */
export function shows(dump: string, text: string): boolean {
  return dump.includes(text) || dump.includes(Buffer.from(text).toString("hex"));
}
