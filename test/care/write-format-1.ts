// Writes format-1.json, the dump that every later release must open. Once format 1 is released, this is never
// run again: a later format gets a dump of its own.
import { writeFileSync } from "node:fs";
import { PGlite } from "@electric-sql/pglite";
import { MIGRATIONS } from "../../src/db/migrations.generated.js";
import { HandoffSaver } from "../../src/index.js";
import { DUMP_FILE, DUMP_KEYS, type Dump, RICH_VALUES, valuesGraph } from "./format-1.js";
import { chatGraph, deltaGraph, diaryGraph, forkChat, long, on } from "./graphs.js";
import { fillThread } from "./rich-thread.js";

const database = await PGlite.create();
const saver = new HandoffSaver(database);
const sealed = new HandoffSaver(database, undefined, DUMP_KEYS);
await saver.setup();

for (const turn of [1, 2, 3, 4]) await chatGraph(saver).invoke({ messages: [long(`turn ${turn}`)] }, on("chat"));
await saver.receipts.check("chat", "polite", () => true);
await chatGraph(saver).invoke({ messages: ["unchecked"] }, on("chat"));
await saver.threads.prune({ threadIds: ["chat"], keepLast: 2 });
await forkChat(saver, "forks");
await fillThread(saver, "paused", "the plan");
await fillThread(sealed, "sealed", "the secret");
for (const word of ["a", "b", "c"]) await deltaGraph(saver, 2).invoke({ word }, on("delta"));
await diaryGraph(saver).invoke({ word: "first" }, on("diary"));
await valuesGraph(saver).invoke({ value: RICH_VALUES }, on("values"));
await saver.handoffs.update("edited", { focus: "Migrate orders", reopenTriggers: ["If it recurs"] });
await saver.threads.close("edited");
await saver.memories.store([{ type: "insight", text: "Orders are partitioned by month", project: "shop" }]);
await saver.deleteThread("deleted");
await Promise.all([saver.end(), sealed.end()]);

const { rows: tables } = await database.query<{ name: string; columns: string }>(`
  select table_name as name, string_agg(quote_ident(column_name), ', ' order by ordinal_position) as columns
  from information_schema.columns join pg_tables on schemaname = table_schema and tablename = table_name
  where table_schema = 'handoff' and is_generated = 'NEVER' and table_name not in ('handoff_commits', 'handoff_migrations')
  group by 1 order by 1`);
const dump: Dump = { migrations: MIGRATIONS.length, tables: {} };
for (const { name, columns } of tables) {
  const { rows } = await database.query<{ row: string }>(
    `select to_json(r.*)::text as row from (select ${columns} from handoff.${name}) r`,
  );
  if (rows.length > 0) dump.tables[name] = rows.map(({ row }) => row);
}
await database.close();
writeFileSync(DUMP_FILE, `${JSON.stringify(dump, null, 2)}\n`);
