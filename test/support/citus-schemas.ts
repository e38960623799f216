import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { getTableName } from "drizzle-orm";
import pg from "pg";
import { definitionsOnCitus } from "../../src/db/citus/definitions.js";
import { layoutOf } from "../../src/db/citus/layout.js";
import { MIGRATIONS } from "../../src/db/migrations.generated.js";
import { defineTables } from "../../src/db/tables/index.js";
import { HandoffSaver } from "../../src/index.js";

// Distributing a schema takes seconds, so tests on Citus take turns at a few that are emptied in between.

const STEPS = readFileSync(new URL("../../src/db/citus/distribute.ts", import.meta.url), "utf8");
const VERSION = hash("sha256", [JSON.stringify(MIGRATIONS), definitionsOnCitus, layoutOf, STEPS].join()).slice(0, 8);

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

export interface BorrowedSchema {
  schema: string;
  giveBack(): Promise<void>;
}

/** An empty distributed schema, which no other test has until it is given back. One that a test altered is dropped. */
export async function borrowSchema(url: string): Promise<BorrowedSchema> {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  const first = async (text: string, schema: string) => (await client.query(text, [schema])).rows[0];
  let schema = "";
  for (let number = 0, isMine = false; !isMine; number++) {
    schema = `test_${VERSION}_${number}`;
    isMine = (await first("select pg_try_advisory_lock(hashtext($1)) as taken", schema)).taken;
  }
  const versions = `select array_agg(m order by version)::text from ${schema}.handoff_migrations m`;
  const shape = async () => {
    const recorded = await client.query(versions).catch(() => undefined);
    return hash("sha256", JSON.stringify([await first(SHAPE, schema), recorded?.rows]));
  };
  const { noted } = await first("select obj_description(to_regnamespace($1), 'pg_namespace') as noted", schema);
  if (noted === (await shape())) {
    const tables = Object.values(defineTables(schema)).map(getTableName);
    await client.query(tables.map((table) => `delete from ${schema}.${table};`).join(""));
    await first(
      "select setval(oid, 1, false) from pg_class where relkind = 'S' and relnamespace = $1::regnamespace",
      schema,
    );
  } else {
    await client.query(`drop schema if exists ${schema} cascade`);
    const saver = HandoffSaver.fromConnString(url, { schema, onWarning() {} });
    await saver.setup({ distribute: true }).finally(() => saver.end());
    await client.query(`comment on schema ${schema} is '${await shape()}'`);
  }
  return { schema, giveBack: () => client.end() };
}
