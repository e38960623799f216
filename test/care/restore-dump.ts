import { readFileSync } from "node:fs";
import { MIGRATIONS } from "../../src/db/migrations.generated.js";
import type { TestDatabase } from "../support/database.js";
import type { Dump } from "./format-1.js";

/** Rebuilds the database as the release that wrote the dump left it. */
export async function restoreDump(database: TestDatabase, file: URL): Promise<void> {
  const dump: Dump = JSON.parse(readFileSync(file, "utf8"));
  await database.query("create schema $schema");
  await database.query("create table $schema.handoff_migrations (version int primary key, oldest_reader int not null)");
  for (const [index, { statements, oldestReader }] of MIGRATIONS.slice(0, dump.migrations).entries()) {
    // One text is one transaction.
    const script = [`set local handoff.schema = '${database.schema}'`, ...statements]
      .join(";\n")
      .replaceAll('"__schema__"', `"${database.schema}"`);
    await ("exec" in database.client ? database.client.exec(script) : database.client.query(script));
    await database.query("insert into $schema.handoff_migrations values ($1, $2)", [index + 1, oldestReader]);
  }
  for (const [table, rows] of Object.entries(dump.tables)) {
    const columns = Object.keys(JSON.parse(rows[0] as string)).map((name) => `"${name}"`);
    await database.query(
      `insert into $schema.${table} (${columns}) overriding system value
       select ${columns} from json_populate_recordset(null::$schema.${table}, $1::text::json)`,
      [`[${rows}]`],
    );
  }
  await database.query(
    "select setval(oid, 1000000) from pg_class where relkind = 'S' and relnamespace = $1::text::regnamespace",
    [database.schema],
  );
}
