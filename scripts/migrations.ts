// `generate` writes a migration for what changed in the drizzle schema, then compiles migrations/ into the package.
// `check` fails if either is out of date.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { defineTables, PLACEHOLDER_SCHEMA } from "../src/db/tables/index.js";

const COMPILED = "src/db/migrations.generated.ts";

function filesIn(folder: string, ending: string): string[] {
  return readdirSync(folder)
    .filter((name) => name.endsWith(ending))
    .sort()
    .map((name) => readFileSync(`${folder}/${name}`, "utf8").replaceAll("\r\n", "\n"));
}

/** A migration that older releases can live with says so in a line `-- oldest-reader: <their version>`. */
function compile(): string {
  const migrations = filesIn("migrations", ".sql").map((text, index) => ({
    oldestReader: Number(/^-- oldest-reader: (\d+)$/m.exec(text)?.[1] ?? index + 1),
    statements: text.split("--> statement-breakpoint").map((statement) => statement.trim()),
  }));
  return [
    "// Generated from migrations/ by `npm run db:generate`. Do not edit.",
    `export const MIGRATIONS: { oldestReader: number; statements: string[] }[] = ${JSON.stringify(migrations, null, 2)};`,
    "",
  ].join("\n");
}

async function check(): Promise<string | undefined> {
  const kit: typeof import("drizzle-kit/api") = createRequire(import.meta.url)("drizzle-kit/api");
  const migrated = JSON.parse(filesIn("migrations/meta", "_snapshot.json").at(-1) as string);
  const missing = await kit.generateMigration(migrated, kit.generateDrizzleJson(defineTables(PLACEHOLDER_SCHEMA)));
  if (missing.length > 0) return `migrations/ lacks:\n${missing.join("\n")}`;
  return readFileSync(COMPILED, "utf8") === compile() ? undefined : `${COMPILED} does not match migrations/.`;
}

if (process.argv[2] === "generate") {
  execFileSync("npx", ["drizzle-kit", "generate"], { stdio: "inherit" });
  writeFileSync(COMPILED, compile());
} else {
  const problem = await check();
  console.log(problem ? `${problem}\nRun "npm run db:generate".` : "migrations/ matches the drizzle schema.");
  process.exitCode = problem ? 1 : 0;
}
