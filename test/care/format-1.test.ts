import { expect, it } from "vitest";
import { serverUrl, type TestDatabase, testDatabase } from "../support/database.js";
import { expectThreadsToGoOn } from "./dumped-threads.js";
import { DUMP_FILE, DUMP_KEYS } from "./format-1.js";
import { restoreDump } from "./restore-dump.js";

it.each(serverUrl ? ["a server", "PGlite"] : ["PGlite"])("opens and resumes a dump of format 1 on %s", async (kind) => {
  const database = await testDatabase({ setup: false, pglite: kind === "PGlite" });
  await restoreDump(database, DUMP_FILE);
  const [saver, sealed] = [database.saver(), database.saver(DUMP_KEYS)];
  await saver.setup();

  await expectThreadsToGoOn(saver, sealed);
});

async function formatOne(): Promise<TestDatabase> {
  const database = await testDatabase({ setup: false });
  await restoreDump(database, DUMP_FILE);
  return database;
}

it("the upgrade rewrites no state, and keeps the grants on views and the views built on them", async () => {
  const database = await formatOne();
  await database.query("grant select on $schema.public_handoffs to public");
  await database.query("create view $schema.mine as select * from $schema.current_handoffs");
  const look = () =>
    Promise.all(
      [
        ...["snapshots", "writes", "items"].map((name) => `select xmin::text, ctid::text from $schema.handoff_${name}`),
        "select * from $schema.mine order by thread_id",
        `select relacl::text, reloptions from pg_class where oid = '$schema.public_handoffs'::regclass`,
      ].map((query) => database.query(query)),
    );
  const before = await look();
  await database.saver().setup();
  expect(await look()).toEqual(before);
});

it("a format-1 worker's reads, saves, reseals and deletions find something missing after the upgrade", async () => {
  const database = await formatOne();
  await database.saver().setup();
  for (const [statement, params, code] of [
    [
      "select * from $schema.handoff_read($1, $2::text::jsonb, $3::text::int4multirange)",
      ["chat", "{}", "{}"],
      "42883",
    ],
    ["select $schema.handoff_save($1::text::jsonb, $2, $3)", ["[]", Buffer.alloc(0), 0], "42883"],
    ["select progress from $schema.handoff_threads", [], "42703"],
    ["delete from $schema.handoff_bridges", [], "42P01"],
  ] as const) {
    await expect(database.query(statement, [...params])).rejects.toMatchObject({ code });
  }
});

it("format 1's journal gives a thread the reason for its status, if it agrees with that status", async () => {
  const database = await formatOne();
  await database.query(`
    update $schema.handoff_ledgers set status = 'abandoned', status_reason = 'Replaced' where dedupe_key = 'delta'`);
  const lines = [
    ["edited", "Closed, with checks: lint"],
    ["edited", "Abandoned: forged"],
    ["delta", "Abandoned: Replaced"],
    ["delta", "Abandoned: forged"],
    ["chat", "Closed, with checks: forged"],
    ["forks", "Reopened: forged"],
    ["diary", "Closed"],
    ["diary", "Reopened: new input"],
  ];
  for (const line of lines) {
    await database.query(
      `insert into $schema.handoff_journal (thread, tier, type, text)
       select key, 2, 'lifecycle', $2 from $schema.handoff_threads where thread_id = $1`,
      line,
    );
  }
  const saver = database.saver();
  await saver.setup();
  const reasonOf = async (threadId: string) =>
    /Last change of status[^#]*?((?:Closed|Abandoned|Reopened).*)/.exec(
      String(await saver.handoffs.brief(threadId)),
    )?.[1];
  expect(await Promise.all(["edited", "delta", "chat", "forks", "diary"].map(reasonOf))).toEqual([
    "Closed, with checks: lint",
    "Abandoned: Replaced",
    undefined,
    undefined,
    "Reopened: new input",
  ]);
});
