import { afterTest } from "../support/cleanup.js";
import type { TestDatabase } from "../support/database.js";
import { SHARDED } from "./rules.js";

export const ALL_SHARDED = [...SHARDED.keys()].sort();

export async function shardedTables(db: TestDatabase): Promise<string[]> {
  const rows = await db.query<{ name: string }>(
    `select relname as name from pg_dist_partition join pg_class c on c.oid = logicalrelid
     where partmethod = 'h' and relnamespace = to_regnamespace($1)`,
    [db.schema],
  );
  return rows.map(({ name }) => name).sort();
}

/** A role, and the address of sessions that have it. It may log in, since Citus connects to its workers under it. */
export async function createRole(db: TestDatabase, name: string): Promise<{ role: string; url: string }> {
  const role = `${db.schema}_${name}`;
  await db.query(`create role ${role} login`);
  afterTest(() => db.queryEach(`drop owned by ${role} cascade; drop role ${role}`));
  const url = new URL(db.url as string);
  url.searchParams.set("options", `-c role=${role}`);
  return { role, url: url.href };
}
