// Writes format-2.json, a dump that every later release must open. Never run it again: a later format gets its own.
import { writeFileSync } from "node:fs";
import { PGlite } from "@electric-sql/pglite";
import { vector } from "@electric-sql/pglite-pgvector";
import { MIGRATIONS } from "../../src/db/migrations.generated.js";
import { HandoffSaver } from "../../src/index.js";
import { HandoffStore } from "../../src/store/index.js";
import { jobRunner as threeStepRunner } from "../upgrade/app.js";
import { DUMP_KEYS, type Dump, RICH_VALUES, valuesGraph } from "./format-1.js";
import { DUMP_FILE, INDEX, jobRunner, wideGraph } from "./format-2.js";
import { chatGraph, deltaGraph, diaryGraph, forkChat, long, on } from "./graphs.js";
import { fillThread } from "./rich-thread.js";

const database = await PGlite.create({ extensions: { vector } });
const saver = new HandoffSaver(database, undefined, { index: INDEX });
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
await wideGraph(saver).invoke({}, on("wide"));

for (const own of [saver.forTenant("acme"), sealed.forTenant("bank")]) {
  const runner = jobRunner(own);
  await runner.invoke({ log: ["first"] }, on("queued"));
  await own.threads.update("queued", { title: "A title", metadata: { user: "ada" } });
  await own.runs.enqueue("queued", { log: ["second"] }, { runner: "jobs", id: "second" });
  await own.runs.enqueue("queued", { log: ["later"] }, { runner: "jobs", id: "later", at: new Date("2999-01-01") });
  await runner.invoke({ log: ["fail"] }, on("failed")).catch(() => {});
  await runner.invoke({ log: ["ask"] }, on("answered"));
  const [question] = (await own.interrupts.list({ threadId: "answered" })).interrupts;
  await own.interrupts.answer("answered", question?.id as string, "yes", { by: "ada" });
}

const acme = saver.forTenant("acme");
await acme.memories.store([{ type: "insight", text: "Carts expire overnight" }]);
const store = new HandoffStore(acme, { index: INDEX });
await store.setup();
await store.put(["users", "ada"], "order", { text: "Refunds need approval", total: 40 });

const reopenTriggers = [{ key: "paid", description: "Once paid", on: { event: "paid" } }];
await acme.handoffs.update("signalled", { reopenTriggers });
await acme.threads.close("signalled");
await acme.threads.signal({ event: "paid", id: "payment-1" });

// This run never ends, so the dump has it as a crash leaves it.
await new Promise<void>((reach) => {
  const hang = () => new Promise(() => reach());
  void threeStepRunner(new HandoffSaver(database).forTenant("acme"), "steps", hang).invoke(
    { log: ["input"] },
    on("crashed"),
  );
});

// Nobody listens by the time of the event, so it waits.
const listener = new HandoffSaver(database);
await listener.events.subscribe("notices", { types: ["closed"] }, () => {});
await listener.end();
await acme.handoffs.update("noticed", { focus: "Done with" });
await acme.threads.close("noticed");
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
writeFileSync(DUMP_FILE, `${JSON.stringify(dump, null, 2)}\n`);
process.exit();
