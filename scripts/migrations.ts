// `generate` writes the unreleased migration afresh, if there is one, then compiles migrations/ into the package. `check`
// fails if either is out of date. The migration is the difference between the released ones and the current sources: the
// tables in src/db/tables, and the functions, types, triggers and views in src/db/sql, applied in the order of their names.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { defineTables, PLACEHOLDER_SCHEMA } from "../src/db/tables/index.js";

/** To release the migration, raise this count, name the next one, and empty the file of hand-written steps. */
const RELEASED = 5;
const UNRELEASED = "format_3";
const HAND_WRITTEN = "src/db/sql/upgrade.sql";
const BREAKPOINT = "--> statement-breakpoint";
const RENAME = /^ALTER TABLE \S+\.(\w+) RENAME (?:COLUMN (\w+) )?TO (\w+);$/;
const RUNS_FIRST = /^(LOCK TABLE|SET LOCAL|ALTER VIEW) /;

const kit: typeof import("drizzle-kit/api") = createRequire(import.meta.url)("drizzle-kit/api");

function read(path: string): string {
  return readFileSync(path, "utf8").replaceAll("\r\n", "\n");
}

function pathsIn(folder: string, ending: string): string[] {
  return readdirSync(folder)
    .filter((name) => name.endsWith(ending))
    .sort()
    .map((name) => `${folder}/${name}`);
}

/** A statement without its comments and layout, which are no reason to migrate. */
function codeOf(statement: string): string {
  return statement
    .replace(/^\s*--.*$/gm, "")
    .replace(/\s+/g, " ")
    .replace("CREATE OR REPLACE", "CREATE")
    .trim();
}

function statementsIn(text: string): string[] {
  return text.split(BREAKPOINT).flatMap((statement) => (codeOf(statement) ? statement.trim() : []));
}

/** What a statement creates or drops, as `DROP` names it. A function's name includes its parameters. */
function objectOf(statement: string): string | undefined {
  return /^(?:CREATE|DROP) (FUNCTION [^)]+\)|VIEW \S+|TRIGGER \S+|TYPE \S+)/.exec(codeOf(statement))?.[1];
}

/** Views are replaced and never dropped, so that the grants on them and the views that users built on them survive. */
function changedDefinitions(released: string[]): string[] {
  const before = new Map(released.flatMap(statementsIn).map((statement) => [objectOf(statement), codeOf(statement)]));
  const sources = pathsIn("src/db/sql", ".sql").filter((path) => path !== HAND_WRITTEN);
  const current = sources.map(read).flatMap(statementsIn);
  const kept = new Set(current.map(objectOf));
  if (kept.has(undefined))
    throw new Error(`Only ${HAND_WRITTEN} may hold more than functions, types, triggers and views.`);
  const gone = [...before].filter(([name, code]) => code.startsWith("CREATE FUNCTION") && !kept.has(name));
  return [
    ...gone.map(([name]) => `DROP ${name};`),
    ...current.filter((statement) => before.get(objectOf(statement)) !== codeOf(statement)),
  ];
}

/** Applies a hand-written rename of a table or a column to a snapshot of drizzle-kit, which would otherwise ask. */
function applyRename({ tables }: ReturnType<typeof kit.generateDrizzleJson>, statement: string): void {
  const [, table, column, name] = RENAME.exec(codeOf(statement)) as string[];
  const [holder, from, to] = column
    ? [tables[`${PLACEHOLDER_SCHEMA}.${table}`].columns, column, name as string]
    : [tables, `${PLACEHOLDER_SCHEMA}.${table}`, `${PLACEHOLDER_SCHEMA}.${name}`];
  holder[to] = { ...holder[from], name };
  delete holder[from];
  if (!column) return;
  // Postgres renames it in the indexes too, so they need not be built again.
  const renamed = tables[`${PLACEHOLDER_SCHEMA}.${table}`];
  renamed.indexes = JSON.parse(JSON.stringify(renamed.indexes).replace(new RegExp(`\\b${column}\\b`, "g"), to));
}

/** A policy that an app forced on the tables' owner would hide rows from the steps, so it is lifted while they run. */
function pastRowSecurity(steps: string[]): string[] {
  if (steps.length === 0) return [];
  const alterEach = (action: string) => `DO $$
DECLARE
  forced regclass;
BEGIN
  FOREACH forced IN ARRAY current_setting('handoff.forced')::oid[] LOOP
    EXECUTE format('ALTER TABLE %s ${action} ROW LEVEL SECURITY', forced);
  END LOOP;
END
$$;`;
  const note = `SELECT set_config('handoff.forced', coalesce(array_agg(c.oid), '{}')::text, true)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE nspname = current_setting('handoff.schema') AND starts_with(relname, 'handoff_') AND relforcerowsecurity
  AND pg_has_role(relowner, 'USAGE');`;
  return [note, alterEach("NO FORCE"), ...steps, alterEach("FORCE")];
}

/** A migration that older releases can live with says so in a line `-- oldest-reader: <their version>`. */
function compile(texts: string[]): string {
  const migrations = texts.map((text, index) => ({
    oldestReader: Number(/^-- oldest-reader: (\d+)$/m.exec(text)?.[1] ?? index + 1),
    statements: statementsIn(text),
  }));
  return [
    "// Generated from migrations/ by `npm run db:generate`. Do not edit.",
    `export const MIGRATIONS: { oldestReader: number; statements: string[] }[] = ${JSON.stringify(migrations, null, 2)};`,
    "",
  ].join("\n");
}

/** Every generated file, by its path, or undefined if it must not exist. The same sources always give the same text. */
async function generate(): Promise<Record<string, string | undefined>> {
  const released = pathsIn("migrations", ".sql").slice(0, RELEASED).map(read);
  const before = JSON.parse(read(pathsIn("migrations/meta", "_snapshot.json")[RELEASED - 1] as string));
  const number = String(RELEASED).padStart(4, "0");
  const tag = `${number}_${UNRELEASED}`;
  const after = { ...kit.generateDrizzleJson(defineTables(PLACEHOLDER_SCHEMA), before.id), id: tag };
  const steps = statementsIn(read(HAND_WRITTEN));
  const renames = steps.filter((step) => RENAME.test(codeOf(step)));
  for (const rename of renames) applyRename(before, rename);
  const first = steps.filter((step) => renames.includes(step) || RUNS_FIRST.test(codeOf(step)));
  const changes = (await kit.generateMigration(before, after)).map((statement) => statement.trim());
  // An index is built several times faster than it is kept up while its columns are filled.
  const indexes = changes.filter((statement) => statement.startsWith("CREATE INDEX"));
  const statements = [
    ...first,
    ...changes.filter((statement) => !indexes.includes(statement)),
    ...pastRowSecurity(steps.filter((step) => !first.includes(step))),
    ...indexes,
    ...changedDefinitions(released),
  ];
  const migration = `-- Generated by \`npm run db:generate\`. Do not edit.\n${statements.join(`\n${BREAKPOINT}\n`)}\n`;
  const isNeeded = statements.length > 0;
  const journal = JSON.parse(read("migrations/meta/_journal.json"));
  journal.entries.length = RELEASED;
  const last = journal.entries.at(-1);
  if (isNeeded) journal.entries.push({ ...last, idx: RELEASED, when: last.when + 1, tag });
  return {
    [`migrations/${tag}.sql`]: isNeeded ? migration : undefined,
    [`migrations/meta/${number}_snapshot.json`]: isNeeded ? JSON.stringify(after, null, 2) : undefined,
    "migrations/meta/_journal.json": JSON.stringify(journal, null, 2),
    "src/db/migrations.generated.ts": compile(isNeeded ? [...released, migration] : released),
  };
}

const stale = Object.entries(await generate()).filter(
  ([path, text]) => (existsSync(path) ? read(path) : undefined) !== text,
);
if (process.argv[2] === "generate") {
  for (const [path, text] of stale) {
    if (text === undefined) rmSync(path);
    else writeFileSync(path, text);
  }
} else if (stale.length > 0) {
  console.log(`Out of date: ${stale.map(([path]) => path).join(", ")}.\nRun "npm run db:generate".`);
  process.exitCode = 1;
} else console.log("migrations/ matches its sources.");
