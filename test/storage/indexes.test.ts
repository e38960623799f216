import { readFileSync } from "node:fs";
import { emptyCheckpoint, uuid6 } from "@langchain/langgraph-checkpoint";
import pg from "pg";
import { beforeAll, expect, it, vi } from "vitest";
import type { HandoffSaver } from "../../src/index.js";
import { collect, on } from "../care/graphs.js";
import { chain, pass } from "../claims/support.js";
import { describeOnServer, skipOnCitus, type TestDatabase, testDatabase } from "../support/database.js";
import { type PlanNode, plansOf, shardCount } from "../support/plans.js";

const THREADS = 20_000;

function rowsReadBy(node: PlanNode): number {
  const own = (node["Actual Rows"] + (node["Rows Removed by Filter"] ?? 0)) * node["Actual Loops"];
  return (node.Plans ?? []).reduce((sum, child) => sum + rowsReadBy(child), node["Relation Name"] ? own : 0);
}

/** The docs' one query that holds these words. */
function documented(words: string): string {
  const pages = ["docs/reference/sql.md", "docs/reference/reliability.md", "README.md"].map((page) =>
    readFileSync(page, "utf8"),
  );
  const queries = [...pages.join("").matchAll(/```sql\n(.*?)```/gs)].map(([, query]) => query as string);
  const found = queries.filter((query) => query.includes(words));
  expect(found).toHaveLength(1);
  return (found[0] as string).replace(/\bhandoff\./g, () => "$schema.");
}

/** A thread a minute, each with a snapshot and a journal entry. One in a thousand is in each state that needs care. */
async function seed(db: TestDatabase): Promise<void> {
  await db.queryEach(`
    insert into $schema.handoff_threads (thread_id, epoch, stamp, updated_at, head_id, id_prefix, greatest_id, run_state,
      claim_is_run, claim_expires_at)
    select 't' || n, 1, 1, now() - (${THREADS} - n) * interval '1 minute', lpad(to_hex(n), 8, '0') || '-0000',
      lpad(to_hex(n), 8, '0') || '-0', '',
      case n % 1000 when 1 then 'failed' when 2 then 'pending' else 'idle' end, n % 1000 = 3, now()
    from generate_series(1, ${THREADS}) n order by md5(n::text);
    insert into $schema.handoff_thread_ids (key, thread_id) select key, thread_id from $schema.handoff_threads;
    insert into $schema.handoff_thread_states (thread, status, tier, is_tier_set, last_revision, entry_counts, project,
      dedupe_key, metadata, gaps)
    select key, case when key % 2 = 0 then 'closed' else 'open' end, key % 3, true, 0, '{}', 'p' || key % 500,
      thread_id, jsonb_build_object('user', 'u' || key), '[]' from $schema.handoff_threads;
    insert into $schema.handoff_snapshots (thread, ns_key, seq, size, checkpoint_id, ns, digest, body)
    select key, 0, 0, 0, head_id, '', '', '' from $schema.handoff_threads;
    insert into $schema.handoff_journal (thread, at, tier, type, text)
    select key, now() - key * interval '1 hour', 0, 'decision', 'Go' from $schema.handoff_threads;
    insert into $schema.handoff_blockers (thread, id, key, locality, blocking, is_blocker, source, description)
    select key, 'b', 'b', 'reopen-trigger', false, true, 'declared', 'Wait' from $schema.handoff_threads where key % 2 = 0
    union all
    select key, 'b', 'b', 'thread-local', true, true, 'declared', 'Wait' from $schema.handoff_threads where key % 1000 = 1;
    analyze $schema.handoff_threads, $schema.handoff_thread_ids, $schema.handoff_thread_states, $schema.handoff_snapshots, $schema.handoff_journal,
      $schema.handoff_blockers`);
}

describeOnServer("among many threads", () => {
  let db: TestDatabase;
  skipOnCitus("a join of two views by thread_id reads one of them whole", /an event would reopen/);
  beforeAll(async () => {
    db = await testDatabase();
    await seed(db);
  });

  async function rowsRead(query: string, params?: unknown[]): Promise<number> {
    return (await plansOf(db, query, params)).reduce((sum, plan) => sum + rowsReadBy(plan), 0);
  }

  it.each([
    "Where each unfinished thread stands",
    "Runs that stopped an hour ago",
    "where run_state = 'crashed'",
    "from handoff.public_handoffs order by",
    "Every decision of a project",
    "One user's threads",
    "What has been blocked the longest",
    "Transfers that nobody has taken on",
    "Closed threads that an event would reopen",
    "where locality = 'thread-local'",
    "The steps at which a thread's handoff changed",
    "The last day's decisions",
  ])("the docs' query reads few rows: %s", async (words) => {
    const query = documented(words);
    expect(await rowsRead(query)).toBeLessThan((THREADS / 20) * (query.includes(" limit ") ? await shardCount(db) : 1));
  });

  it.each(["public_handoffs", "internal_handoffs"])(
    "%s finds one thread, and the latest ones, by index",
    async (view) => {
      expect(await rowsRead(`select * from $schema.${view} where thread_id = 't7'`)).toBeLessThan(20);
      expect(await rowsRead(`select * from $schema.${view} order by updated_at desc limit 20`)).toBeLessThan(
        THREADS / 20,
      );
    },
  );

  it.each([1, 30])("a list of all threads with a limit of %i reads only the newest", async (limit) => {
    const sent = vi.spyOn(pg.Client.prototype, "query");
    const listed = await collect(db.saver().list({}, { limit }));
    const pages = (sent.mock.calls as unknown as [pg.QueryConfig][])
      .map(([query]) => query)
      .filter(({ text }) => text?.includes("rank desc"));
    sent.mockRestore();
    expect(listed.map(({ config }) => config.configurable?.thread_id)).toEqual(
      Array.from({ length: limit }, (_, index) => `t${THREADS - index}`),
    );
    expect(pages).not.toEqual([]);
    for (const { text, values } of pages) expect(await rowsRead(text, values)).toBeLessThan(THREADS / 20);
  });
});

function put(saver: HandoffSaver, threadId: string, id: string) {
  return saver.put(on(threadId), { ...emptyCheckpoint(), id }, { source: "update", step: 0, parents: {} }, {});
}

it("a list of all threads is in order when an old thread has the newest snapshots, or was pruned of them", async () => {
  const saver = (await testDatabase()).saver();
  const ids = Array.from({ length: 40 }, (_, index) => `${String(index).padStart(2, "0")}${uuid6(0)}`);
  // Each of the first 20 threads gets one, and then the first two threads get the rest in turns.
  for (const [index, id] of ids.entries()) await put(saver, `t${index < 20 ? index : index % 2}`, id);
  const listed = async (options: object) =>
    (await collect(saver.list({}, options))).map(({ checkpoint }) => checkpoint.id);
  for (const limit of [1, 3, 25, 50]) expect(await listed({ limit })).toEqual(ids.toReversed().slice(0, limit));
  expect(await listed({ limit: 2, before: { configurable: { checkpoint_id: ids[5] } } })).toEqual([ids[4], ids[3]]);
  await saver.threads.prune({ keepLast: 1 });
  expect(await listed({ limit: 4 })).toEqual([ids[39], ids[38], ids[19], ids[18]]);
});

it("updated_at moves once a second in mid-run, and always when the thread is edited or comes to rest", async () => {
  const db = await testDatabase();
  const saver = db.saver();
  const setAgo = (ago: string) => db.query(`update $schema.handoff_threads set updated_at = now() - interval '${ago}'`);
  const seen: boolean[] = [];
  const look = async () => {
    const [row] = await db.query<{ is_now: boolean }>(
      "select updated_at between now() - interval '1 hour' and now() as is_now from $schema.current_handoffs",
    );
    seen.push(row?.is_now as boolean);
  };
  // A time ahead stays recent however slow the machine is.
  await chain({
    start: () => setAgo("-1 day").then(pass),
    kept: () =>
      look()
        .then(() => setAgo("1 day"))
        .then(pass),
    moved: () =>
      look()
        .then(() => setAgo("-1 day"))
        .then(pass),
    async edited() {
      await saver.handoffs.update("t", { focus: "Work" });
      await look();
      await setAgo("-1 day");
    },
  })
    .compile({ checkpointer: saver })
    .invoke({}, { ...on("t"), durability: "sync" });
  await look();
  expect(seen).toEqual([false, true, true, true]);
});
