import { join } from "node:path";
import { HandoffSaver } from "langgraph-checkpoint-handoff";
import pg from "pg";

const url = process.env.DATABASE_URL;
const DIRECTORY = ".handoff";

export const databaseName = url ? "the Postgres at DATABASE_URL" : `the embedded database in ${DIRECTORY}`;

/** The embedded database serves one process at a time, so each step opens it and closes it again. */
export async function withSaver<T>(use: (saver: HandoffSaver) => Promise<T>): Promise<T> {
  const saver = url ? HandoffSaver.fromConnString(url) : HandoffSaver.embedded(DIRECTORY);
  try {
    await saver.setup();
    return await use(saver);
  } finally {
    await saver.end();
  }
}

/** Reading the views takes no saver: any Postgres client will do. */
export async function query(text: string): Promise<object[]> {
  if (url) {
    const pool = new pg.Pool({ connectionString: url });
    return (await pool.query(text).finally(() => pool.end())).rows;
  }
  // PGlite takes no lock of its own, so this is safe only while no saver has the directory open.
  const { PGlite } = await import("@electric-sql/pglite");
  const database = await PGlite.create(join(DIRECTORY, "data"));
  return (await database.query<object>(text).finally(() => database.close())).rows;
}
