import { sql } from "drizzle-orm";
import { beforeAll, describe, expect, it } from "vitest";
import { asKeyLookup, forCitus } from "../../src/db/citus/routing.js";
import { build } from "../../src/db/statement.js";
import { isCitus, type TestDatabase, testDatabase } from "../support/database.js";
import { brokenRules, ON_COORDINATOR, SHARDED, withoutKey } from "./rules.js";

// These need no Citus. The statements that the library itself sends are held to the rules in tenants/isolation.test.ts.

describe("the schema keeps to Citus's rules", () => {
  let db: TestDatabase;
  const inSchema = <Row>(text: string) => db.query<Row>(text, [db.schema]);
  const OURS = "(select oid from pg_namespace where nspname = $1)";

  beforeAll(async () => {
    db = await testDatabase();
  });

  it("shards every table but those that docs/guides/scale.md says are on the coordinator", () => {
    expect(ON_COORDINATOR.map((name) => name.replace("handoff_", "")).sort()).toEqual([
      ...["commits", "embedding_models", "memories", "memory_vectors", "signals", "store_imports", "store_items"],
      ...["store_vectors", "subscriptions", "thread_ids", "tombstones", "upkeep_leases"],
    ]);
  });

  it("has the thread's key in each unique index of a sharded table, and a primary key to move its shards by", async () => {
    const indexes = await inSchema<{ table: string; is_primary: boolean; columns: string[] }>(`
      select relname as table, indisprimary as is_primary,
        array(select attname::text from pg_attribute where attrelid = c.oid and attnum = any (indkey)) as columns
      from pg_index join pg_class c on c.oid = indrelid where indisunique and relnamespace = ${OURS}`);
    const sharded = indexes.filter(({ table }) => SHARDED.has(table));
    expect(sharded.filter(({ table, columns }) => !columns.includes(SHARDED.get(table) as string))).toEqual([]);
    expect(sharded.flatMap(({ table, is_primary }) => (is_primary ? table : [])).sort()).toEqual(
      [...SHARDED.keys()].sort(),
    );
  });

  it("has no foreign key on a sharded table, and no trigger but those that refuse an update of their own row", async () => {
    const triggers = await inSchema<{ table: string; calls: string }>(`
      select relname as table, proname as calls from pg_trigger
      join pg_class c on c.oid = tgrelid join pg_proc p on p.oid = tgfoid
      where relnamespace = ${OURS} and not starts_with(proname, 'citus_')`);
    expect(triggers.filter(({ table }) => SHARDED.has(table)).map(({ calls }) => calls)).toEqual([
      "handoff_refuse_update",
      "handoff_refuse_update",
    ]);
  });

  it("has no view of a table on the coordinator", async () => {
    const read = await inSchema<{ name: string }>(`
      select distinct table_name as name from information_schema.view_table_usage where view_schema = $1`);
    expect(read.map(({ name }) => name)).toContain("handoff_threads");
    expect(read.filter(({ name }) => ON_COORDINATOR.includes(name))).toEqual([]);
  });

  it("has functions that break no rule, and reach across threads only to find queued runs, claims and a summary's tier", async () => {
    const functions = await inSchema<{ name: string; body: string }>(`
      select proname as name, prosrc as body from pg_proc where pronamespace = ${OURS} order by 1`);
    const statements = functions.flatMap(({ body }) => body.replace(/--.*$/gm, "").split(/;|\bTHEN\n|\bLOOP\b/));
    expect(statements.filter((statement) => brokenRules(statement).length > 0)).toEqual([]);
    const across = functions.flatMap(({ name, body }) =>
      withoutKey(body).map((text) => `${name} ${/handoff_\w+/.exec(text)}`),
    );
    expect([...new Set(across)]).toEqual([
      "handoff_greatest_tier handoff_thread_states",
      "handoff_renew_claims handoff_threads",
      "handoff_take_runs handoff_queues",
    ]);
  });
});

it.each([
  ["select key from handoff_threads where thread_id = $1 for update", "locks rows"],
  ["select 1 from handoff_events join handoff_subscriptions on id = subscription", "joins"],
  ["update handoff_threads set updated_at = clock_timestamp() where key = $1", "volatile"],
  [
    "with gone as (delete from handoff_items r where thread = $1 returning pg_column_size(r.*)) table gone",
    "immutable",
  ],
  ["insert into handoff_items (thread, id) values ($1, (select max(id) from handoff_items))", "subquery"],
  ["with recursive a as (select 1 union select id from handoff_items, a) table a", "recurses"],
  ["select 1 from handoff_threads where key in (select ids.key from handoff_thread_ids ids)", "routing"],
])("the rules catch %s", (statement, rule) => {
  expect(brokenRules(statement)).toEqual([expect.stringContaining(rule)]);
});

describe("routing", () => {
  it("puts the key in place of a marked subquery, whatever that says and the schema is called", () => {
    const odd = sql.identifier('a"/*key*/ $9 "0" /*end*/');
    const key = asKeyLookup(sql`(select ${odd}.f(${"acme"}, ${"t"}))`);
    expect(forCitus(build(sql`select ${1} from ${odd}.x where key = ${key}`).sql, "any")).toEqual({
      text: 'select $1 from "a""/*key*/ $9 ""0"" /*end*/".x where key = least($2::int8, $3::int8)',
      lookups: [{ tenant: 1, id: 2 }],
    });
  });

  it("refuses a marked subquery with other parameters than a tenant and an id", () => {
    expect(() => forCitus(build(asKeyLookup(sql`(select f(${"t"}))`)).sql, "any")).toThrow("only parameters");
  });
});

describe("without Citus", () => {
  const refusal = { code: "DATABASE_ERROR", message: expect.stringContaining("has no Citus") };

  it("distributing says so, and neither creates a schema nor harms one", async () => {
    const db = await testDatabase({ setup: false, pglite: isCitus });
    const saver = db.saver();
    await expect(saver.setup({ distribute: true })).rejects.toMatchObject(refusal);
    expect(await db.query("select from pg_namespace where nspname = $1", [db.schema])).toEqual([]);
    await saver.setup({ distribute: false });
    await saver.handoffs.update("t", { focus: "Ship" });
    await expect(saver.setup({ distribute: true })).rejects.toMatchObject(refusal);
    expect(await saver.handoffs.get("t")).toMatchObject({ focus: "Ship" });
    await expect(saver.setup({ distribute: "yes" } as never)).rejects.toMatchObject({ code: "INVALID_INPUT" });
  });
});
