import { readFileSync } from "node:fs";
import pg from "pg";
import { beforeEach, describe, expect, it, vi } from "vitest";
import { HandoffSaver } from "../../src/index.js";
import { chatGraph, collect, on, textsOf } from "../care/graphs.js";
import { fillThread } from "../care/rich-thread.js";
import { afterTest } from "../support/cleanup.js";
import { isCitus, type TestDatabase, testDatabase } from "../support/database.js";
import { hasRelease, NEEDS_RELEASE } from "../upgrade/released.js";
import { expectAllToGoOn, released, runUntilKilled } from "../upgrade/support.js";
import { ALL_SHARDED, createRole, shardedTables } from "./support.js";

beforeEach(({ skip }) => skip(!isCitus, "needs a Citus coordinator in TEST_DATABASE_URL"));

/** A saver whose sessions start with these settings, and the notices that they are sent. */
function saverWith(db: TestDatabase, options: string, retryForMs?: number) {
  const notices: string[] = [];
  const pool = new pg.Pool({ connectionString: db.url, options }).on("error", () => {});
  pool.on("connect", (client) => client.on("notice", ({ message }) => notices.push(String(message))));
  const saver = new HandoffSaver(pool, undefined, { schema: db.schema, retryForMs });
  afterTest(() => saver.end().then(() => pool.end()));
  return { saver, notices };
}

describe("distributing", () => {
  it("moves a schema's rows, whole or not at all, under savers that are running and two that ask at once", async () => {
    const db = await testDatabase({ setup: false });
    const [saver, reader] = [db.saver({ retryForMs: 120_000 }), db.saver()];
    await saver.setup();
    await fillThread(saver, "full", "the plan");
    const before = await collect(reader.list(on("full")));

    const interrupted = saverWith(db, "-c application_name=interrupted", 0).saver.setup({ distribute: true });
    const failure = interrupted.catch((error: unknown) => error);
    const cut = `select pg_terminate_backend(pid) from pg_stat_activity
      where application_name = 'interrupted' and query like '%truncate_local_data%'`;
    await vi.waitFor(async () => expect(await db.query(cut)).not.toEqual([]), { timeout: 60_000, interval: 1 });
    expect(await failure).toMatchObject({ code: "DATABASE_UNAVAILABLE" });
    expect(await shardedTables(db)).toEqual([]);
    expect(await collect(db.saver().list(on("full")))).toEqual(before);

    let [isDone, turns] = [false, 0];
    const chat = async () => {
      for (; !isDone; turns++) await chatGraph(saver).invoke({ messages: [`${turns}`] }, on("live"));
    };
    const distribute = () => db.saver({ retryForMs: 120_000 }).setup({ distribute: true });
    const both = Promise.all([distribute(), distribute()]).finally(() => {
      isDone = true;
    });
    await Promise.all([chat(), both]);
    await db.saver().setup();
    expect(await shardedTables(db)).toEqual(ALL_SHARDED);
    // Neither of these has called setup() since.
    await saver.handoffs.update("live", { focus: "Go on" });
    expect(await collect(reader.list(on("full")))).toEqual(before);
    expect(textsOf((await chatGraph(reader).getState(on("live"))).values)).toHaveLength(2 * turns);
    expect(await reader.threads.verify("full")).toMatchObject({ isSound: true });
    const left = `select sum(pg_relation_size(oid))::int as bytes from pg_class where relnamespace = $1::regnamespace and relname = any ($2)`;
    expect(await db.query(left, [db.schema, ALL_SHARDED])).toEqual([{ bytes: 0 }]);
  }, 300_000);

  it("takes format 1 in one step", async ({ skip }) => {
    skip(!hasRelease, NEEDS_RELEASE);
    const db = await testDatabase({ setup: false });
    const where = { place: db.url as string, schema: db.schema };
    runUntilKilled((await released()).worker, where);
    await db.saver().setup({ distribute: true });
    expect(await shardedTables(db)).toEqual(ALL_SHARDED);
    await expectAllToGoOn(where);
  }, 300_000);
});

describe("a distributed schema", () => {
  it("spreads one tenant's threads over the workers, with each row on one node", async () => {
    const db = await testDatabase();
    const saver = db.saver().forTenant("acme");
    const ids = Array.from({ length: 24 }, (_, index) => `t${index}`);
    await Promise.all(ids.map((id) => chatGraph(saver).invoke({ messages: ["hi"] }, on(id))));
    const shards = await db.query<{ nodeport: number; threads: number }>(
      `select nodeport, sum(result::int)::int as threads
       from run_command_on_placements($1, 'select count(*) from %s') group by 1`,
      [`${db.schema}.handoff_threads`],
    );
    expect(shards.filter(({ threads }) => threads > 0).length).toBeGreaterThan(1);
    expect(shards.reduce((sum, { threads }) => sum + threads, 0)).toBe(ids.length);
    const copied = `select shardid from pg_dist_placement join pg_dist_shard using (shardid) join pg_class c on c.oid = logicalrelid
      where relnamespace = $1::regnamespace group by 1 having count(*) > 1`;
    expect(await db.query(copied, [db.schema])).toEqual([]);
  });

  it("sends each save and read of a thread to that thread's shard alone", async () => {
    const db = await testDatabase();
    await fillThread(db.saver(), "t", "the plan");
    const ranges = await db.query<{ id: string; range: string }>(
      "select shardid::text as id, shardminvalue as range from pg_dist_shard",
    );
    const rangeOf = new Map(ranges.map(({ id, range }) => [id, range]));
    const { saver, notices } = saverWith(db, "-c citus.log_remote_commands=on");
    await saver.setup();
    const graph = chatGraph(saver);
    const calls = {
      "first run": () => graph.invoke({ messages: ["hi"] }, on("chat")),
      "next run": () => graph.invoke({ messages: ["again"] }, on("chat")),
      runner: () => saver.runner(graph, { name: "app" }).invoke({ messages: ["more"] }, on("chat")),
      enqueue: () => saver.runs.enqueue("chat", { messages: ["later"] }, { runner: "app" }),
      getTuple: () => saver.getTuple(on("t")),
      list: () => collect(saver.list(on("t"))),
      "handoffs.get": () => saver.handoffs.get("t"),
      "handoffs.update": () => saver.handoffs.update("t", { focus: "Ship" }),
      "runs.list": () => saver.runs.list("chat"),
      "receipts.list": () => saver.receipts.list("t"),
      "claims.acquire": () => saver.claims.acquire("t", { agent: "ann" }),
    };
    const touched: Record<string, number> = {};
    for (const [name, call] of Object.entries(calls)) {
      notices.length = 0;
      await call();
      const shards = [...notices.join().matchAll(/\bhandoff_[a-z_]+_(\d+)/g)];
      touched[name] = new Set(shards.map(([, id]) => rangeOf.get(id as string)).filter(Boolean)).size;
    }
    expect(touched).toEqual(Object.fromEntries(Object.keys(calls).map((name) => [name, 1])));
  });

  it("reads a thread as of one instant while it is saved to", async () => {
    const db = await testDatabase();
    const [writer, reader] = [db.saver(), db.saver({ cacheBytes: 0, retryForMs: 0 })];
    const turn = (number: number) =>
      chatGraph(writer).invoke({ messages: ["hi"], handoff: { completed: [`turn ${number}`] } }, on("t"));
    await turn(0);
    let isDone = false;
    const write = async () => {
      for (let number = 1; number < 15; number++) await turn(number);
    };
    const read = async () => {
      while (!isDone) expect(await reader.getTuple(on("t"))).toBeDefined();
    };
    const written = write().finally(() => {
      isDone = true;
    });
    await Promise.all([written, read()]);
  });

  it("gives up a wait for a lock on a worker", async () => {
    const db = await testDatabase();
    const saver = db.saver({ retryForMs: 0 });
    await chatGraph(saver).invoke({ messages: ["hi"] }, on("t"));
    const holder = await (db.client as pg.Pool).connect();
    afterTest(() => holder.release(true));
    await holder.query(`begin; update ${db.schema}.handoff_threads set seq = seq`);
    const calls = [
      chatGraph(saver).invoke({ messages: ["hi"] }, on("t")),
      db.saver({ retryForMs: 0 }).deleteThread("t"),
    ];
    const timedOut = { code: "DATABASE_UNAVAILABLE", details: { sqlState: "55P03" } };
    expect(await Promise.allSettled(calls)).toMatchObject([{ reason: timedOut }, { reason: timedOut }]);
  });

  it("shows nothing to a role that has only a view, and the guide's function shows it that view's rows alone", async () => {
    const db = await testDatabase();
    for (const privacyTier of ["public-safe", "private"] as const) {
      await db.saver().handoffs.update(privacyTier, { privacyTier, focus: privacyTier === "private" ? "secret" : "1" });
    }
    const { role, url } = await createRole(db, "reader");
    await db.queryEach(`grant usage on schema $schema to ${role}; grant select on $schema.public_handoffs to ${role}`);
    const reader = new pg.Pool({ connectionString: url });
    afterTest(() => reader.end());
    const denied = { code: "42501" };
    await expect(reader.query(`select * from ${db.schema}.public_handoffs`)).rejects.toMatchObject(denied);

    const recipe = /```sql fragment\n(create function.*?)```/s.exec(readFileSync("docs/guides/scale.md", "utf8"))?.[1];
    await db.queryEach(
      String(recipe)
        .replace(/\bhandoff\b/g, "$$schema")
        .replaceAll("status_page", role),
    );
    // The cast would fail on the hidden row, and quote it.
    const shown = await reader.query(`select thread_id from ${db.schema}.latest_public(10) where focus::int = 1`);
    expect(shown.rows).toEqual([{ thread_id: "public-safe" }]);
    await expect(reader.query(`select * from ${db.schema}.handoff_entries`)).rejects.toMatchObject(denied);
  });

  it("keeps to a row security policy on the role", async () => {
    const db = await testDatabase();
    const [{ role }, table] = [await createRole(db, "ann"), "$schema.handoff_threads"];
    for (const statement of [
      `grant usage on schema $schema to ${role}`,
      `grant select, insert, update, delete on all tables in schema $schema to ${role}`,
      `alter table ${table} enable row level security`,
      `alter table ${table} add column owner text default current_user`,
      `create policy own on ${table} using (owner = current_user)`,
    ]) {
      await db.query(statement);
    }
    await chatGraph(db.saver()).invoke({ messages: ["secret"] }, on("bob:1"));
    const { saver } = saverWith(db, `-c role=${role}`);
    await chatGraph(saver).invoke({ messages: ["mine"] }, on(`${role}:1`));
    expect((await saver.threads.list()).threads).toMatchObject([{ threadId: `${role}:1` }]);
    expect([await saver.getTuple(on("bob:1")), await collect(saver.list(on("bob:1")))]).toEqual([undefined, []]);
    await saver.deleteThread("bob:1");
    expect(await db.saver().getTuple(on("bob:1"))).toBeDefined();
  });
});
