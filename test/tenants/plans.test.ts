import pg from "pg";
import { beforeAll, expect, it, vi } from "vitest";
import { collect } from "../care/graphs.js";
import { describeOnServer, type TestDatabase, testDatabase } from "../support/database.js";
import { plansOf, shardCount } from "../support/plans.js";

const THREADS = 40_000;
/** To look up one row for each tenant would take 30,000. */
const MOST_BUFFERS = 1000;
/** A page of ten with no filter takes about 160. */
const MOST_UNFILTERED = 250;

/**
 * "large" has half of the threads, "small" has 100, and 10,000 tenants share the rest. Both of the two have been quiet
 * of late. All use the same projects, users, owners and dedupe key.
 */
async function seed(db: TestDatabase): Promise<void> {
  await db.queryEach(`
    insert into $schema.handoff_threads (key, tenant, thread_id, epoch, stamp, created_at, updated_at, head_id, id_prefix,
      greatest_id, run_state) overriding system value
    select n, case when n > 20100 then 'tenant ' || n % 10000 when n % 201 = 0 then 'small' else 'large' end, 't' || n, 1, 1,
      at, at + (n * 7919 % 5) * interval '1 minute', lpad(to_hex(n), 8, '0') || '-0000', lpad(to_hex(n), 8, '0') || '-0', '',
      case n % 1000 when 5 then 'failed' else 'idle' end
    from generate_series(1, ${THREADS}) n, lateral (select now() - (${THREADS + 100} - n) * interval '1 minute' as at) times;
    select setval(pg_get_serial_sequence('$schema.handoff_threads', 'key'), ${THREADS});
    insert into $schema.handoff_thread_ids (key, thread_id, tenant) select key, thread_id, tenant from $schema.handoff_threads;
    insert into $schema.handoff_thread_states (thread, tenant, created_at, status, tier, is_tier_set, last_revision, entry_counts,
      project, dedupe_key, metadata, gaps)
    select key, tenant, created_at, case when key % 400 = 201 then 'blocked' when key % 2 = 0 then 'closed' else 'open' end, 2,
      false, 0, '{}', 'p' || key % 500, case when key > 20100 or key % 1005 = 0 then 'nightly' else thread_id end,
      jsonb_build_object('user', 'u' || key % 1000), '[]' from $schema.handoff_threads;
    insert into $schema.handoff_snapshots (thread, ns_key, seq, size, checkpoint_id, ns, digest, body)
    select key, 0, 0, 0, head_id, '', '', '' from $schema.handoff_threads;
    insert into $schema.handoff_blockers (thread, id, key, since, locality, blocking, is_blocker, source, description, owner)
    select key, 'b', 'b', updated_at, 'transferred', key % 400 = 201, true, 'declared', 'Wait', 'team ' || key % 1000
    from $schema.handoff_threads where key % 4 = 1;
    analyze $schema.handoff_threads, $schema.handoff_thread_ids, $schema.handoff_thread_states, $schema.handoff_snapshots,
      $schema.handoff_blockers`);
}

describeOnServer("among 10,000 tenants", () => {
  let db: TestDatabase;
  beforeAll(async () => {
    db = await testDatabase();
    await seed(db);
  }, 120_000);

  /** Checks the pages of tables and indexes that the statements of `work` touch. */
  async function expectFewBuffers<T>(work: () => Promise<T>, most = MOST_BUFFERS): Promise<T> {
    const sent = vi.spyOn(pg.Client.prototype, "query");
    const result = await work();
    const queries = sent.mock.calls.map(([query]) => query).filter(({ text }) => text?.includes(" desc"));
    sent.mockRestore();
    expect(queries).not.toEqual([]);
    for (const { text, values } of queries) {
      const buffers = (await plansOf(db, text, values)).map(
        (plan) => plan["Shared Hit Blocks"] + plan["Shared Read Blocks"],
      );
      expect(buffers.reduce((sum, count) => sum + count)).toBeLessThan(most * (await shardCount(db)));
    }
    return result;
  }

  describe.each(["small", "large"])("the %s one", (tenant) => {
    const saver = () => db.saver().forTenant(tenant);

    describe.each(["started", "updated"])("by %s", (orderBy) => {
      it.each([
        { status: "closed" },
        { status: "blocked" },
        { status: ["open", "blocked"] },
        { runState: ["failed", "crashed"] },
        { project: "p201" },
        { metadata: { user: "u201" } },
        { transferredTo: "team 201" },
        { blockedForMs: 60_000 },
      ])("reads little for a page of %j", async (filter) => {
        const { threads } = await expectFewBuffers(() => saver().threads.list({ ...filter, orderBy, limit: 10 }));
        expect(threads).not.toEqual([]);
      });

      it("reads little for the first page, and for one near the end", async () => {
        const nearTheEnd = tenant === "small" ? { limit: 80 } : { project: "p7", limit: 38 };
        for (const cursor of [undefined, (await saver().threads.list({ orderBy, ...nearTheEnd })).cursor ?? "none"]) {
          const page = await expectFewBuffers(
            () => saver().threads.list({ orderBy, cursor, limit: 10 }),
            MOST_UNFILTERED,
          );
          expect(page.threads).toHaveLength(10);
        }
      });
    });

    it("reads little to get a thread, and to find a dedupe key that every tenant uses", async () => {
      const threadId = tenant === "small" ? "t201" : "t1";
      expect(await expectFewBuffers(() => saver().threads.get(threadId))).toMatchObject({ threadId });
      const found = await expectFewBuffers(() => saver().handoffs.find("nightly"));
      expect(found?.olderThreadIds.length).toBe(tenant === "small" ? 19 : undefined);
    });

    it("reads little for its newest snapshots", async () => {
      const listed = await expectFewBuffers(() => collect(saver().list({}, { limit: 2 })));
      expect(listed.map(({ config }) => config.configurable.thread_id)).toEqual(
        tenant === "small" ? ["t20100", "t19899"] : ["t20099", "t20098"],
      );
    });
  });

  it.each(["started", "updated"])("finds a rare text among a large tenant's old threads, by %s", async (orderBy) => {
    const word = `Zébra-${orderBy}`;
    const [large, ids] = [db.saver().forTenant("large"), (kind: string) => `${kind} ${orderBy}`];
    await large.threads.update(ids("title"), { title: `A ${word}` });
    await large.handoffs.update(ids("focus"), { focus: word, privacyTier: "public-safe" });
    await large.threads.update(ids("public title"), { title: word });
    await large.handoffs.update(ids("public title"), { privacyTier: "public-safe" });
    await large.handoffs.update(ids("summary"), { focus: "Other", summary: word });
    await large.handoffs.update(ids("former"), { focus: word });
    await large.handoffs.update(ids("former"), { focus: "Other", completed: [word] });
    await large.handoffs.update(word, { focus: "Other" });
    await db.saver().forTenant("other").handoffs.update(word, { focus: word });
    const isNew = `tenant = 'large' and thread_id like '%${orderBy}'`;
    // Citus computes no time from a column in an update, so each is read first.
    const moved = await db.query<Record<string, string>>(`select key, (updated_at - interval '1 year')::text as updated,
      (created_at - interval '1 year')::text as created from $schema.handoff_threads where ${isNew}`);
    for (const { key, updated, created } of moved) {
      await db.query("update $schema.handoff_threads set updated_at = $2 where key = $1", [key, updated]);
      await db.query("update $schema.handoff_thread_states set created_at = $2 where thread = $1", [key, created]);
    }
    await large.threads.update("recent", { title: word });

    const all = ["recent", word, ...["summary", "public title", "focus", "title"].map(ids)];
    for (const search of [word.toUpperCase(), `BRA-${orderBy}`]) {
      const found: string[] = [];
      let cursor: string | undefined;
      do {
        const page = await large.threads.list({ search, orderBy, limit: 4, cursor });
        found.push(...page.threads.map(({ threadId }) => threadId));
        cursor = page.cursor;
      } while (cursor);
      expect(found).toEqual(all);
    }
    const { threads } = await large.threads.list({ search: word, orderBy, clearance: "public-safe" });
    expect(threads.map(({ threadId }) => threadId)).toEqual([ids("focus")]);
  });

  it("a tenant with fewer snapshots than a page reads no other's", async () => {
    expect(await expectFewBuffers(() => collect(db.saver().forTenant("tenant 500").list({})))).toHaveLength(2);
  });
});
