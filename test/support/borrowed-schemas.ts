import { getTableName } from "drizzle-orm";
import { inject } from "vitest";
import { MIGRATIONS } from "../../src/db/migrations.generated.js";
import { defineTables } from "../../src/db/tables/index.js";
import { isCitus } from "./server.js";

// Setting a schema up takes longer than most tests, and seconds on Citus. So a process's tests take turns at a few
// schemas, which are emptied in between, and dropped when the whole run ends.

type Query = (text: string, params?: unknown[]) => Promise<Record<string, string>[]>;

const TABLES = Object.values(defineTables("any")).map(getTableName);
const borrowed = new Set<string>();

/** It differs after any DDL or grant in the schema. */
const SHAPE = `
  select md5(string_agg(part, ',' order by part)) as shape from pg_namespace n, lateral (
    select n.nspacl::text
    union all select concat(relname, relacl, relrowsecurity, reloptions, relnatts) from pg_class where relnamespace = n.oid
    union all select p.xmin::text from pg_proc p where pronamespace = n.oid
    union all select t.xmin::text from pg_trigger t join pg_class c on c.oid = tgrelid where relnamespace = n.oid
    union all select a.xmin::text from pg_attribute a join pg_class c on c.oid = attrelid where relnamespace = n.oid
    union all select p.xmin::text from pg_policy p join pg_class c on c.oid = polrelid where relnamespace = n.oid
    union all select k.xmin::text from pg_constraint k where connamespace = n.oid) parts(part)
  where nspname = $1`;

/** The name of a schema that no other test has until it is given back. */
export function borrowSchema(): string {
  for (let number = 0; ; number++) {
    const schema = `${inject("schemaPrefix")}${process.pid}_${number}`;
    if (borrowed.has(schema)) continue;
    borrowed.add(schema);
    return schema;
  }
}

export function giveBack(schema: string): void {
  borrowed.delete(schema);
}

async function empty(query: Query, schema: string): Promise<void> {
  const used = await query(
    `select oid::regclass::text as name from pg_class
     where relnamespace = $1::text::regnamespace and relname = any($2) and ($3 or pg_relation_size(oid) > 0)`,
    [schema, TABLES, isCitus],
  );
  // A truncation leaves no dead rows for a test of sizes to meet, but is slow across a cluster.
  if (isCitus) for (const { name } of used) await query(`delete from ${name}`);
  else if (used.length > 0) await query(`truncate ${used.map(({ name }) => name)} cascade`);
  await query(
    "select setval(oid, 1, false) from pg_class where relkind = 'S' and relnamespace = $1::text::regnamespace",
    [schema],
  );
}

/** Makes a borrowed schema as good as new. One that a test has altered is set up afresh. */
export async function renewSchema(query: Query, schema: string, setUp: () => Promise<void>): Promise<void> {
  const first = async (text: string) => (await query(text, [schema]))[0];
  const shape = async () => `${(await first(SHAPE))?.shape}`;
  const noted = (await first("select obj_description(to_regnamespace($1), 'pg_namespace') as noted"))?.noted;
  const versionCount = async () => (await query(`select from ${schema}.handoff_migrations`)).length;
  if (noted === (await shape()) && (await versionCount()) === MIGRATIONS.length) return empty(query, schema);
  await query(`drop schema if exists ${schema} cascade`);
  await setUp();
  await query(`comment on schema ${schema} is '${await shape()}'`);
}
