import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { drizzle } from "drizzle-orm/node-postgres";
import pg from "pg";
import { beforeEach, expect, it, vi } from "vitest";
import { HandoffSaver } from "../../src/index.js";
import { bundle, tempDirectory } from "../agent/bundle.js";
import { collect, on, textsOf } from "../care/graphs.js";
import { rowsOf } from "../care/stored.js";
import { gate } from "../claims/support.js";
import { afterTest } from "../support/cleanup.js";
import { describeOnServer, type TestDatabase, testDatabase } from "../support/database.js";
import * as current from "./app.js";
import { hasRelease, NEEDS_RELEASE } from "./released.js";
import { expectAllToGoOn, expectRecovery, type Place, released, runUntilKilled, saverOn } from "./support.js";

/** After the renames, after the rows are filled, among the views, and just before the commit. */
const KILL_POINTS = [
  "RENAME TO handoff_snapshot_bridges",
  "^[^$]*CREATE INDEX",
  "CREATE OR REPLACE VIEW",
  "handoff_migrations VALUES",
];

beforeEach(({ skip }) => skip(!hasRelease, NEEDS_RELEASE));

let currentWorker: Promise<string> | undefined;

async function killUpgradeAt(pattern: string, where: Place): Promise<void> {
  currentWorker ??= bundle("test/upgrade/worker.ts");
  runUntilKilled(await currentWorker, where, pattern);
}

/** What a worker of the earlier release left when it was killed. */
async function formatOne() {
  const [db, { app, worker }] = [await testDatabase({ setup: false }), await released()];
  const where = { place: db.url as string, schema: db.schema };
  runUntilKilled(worker, where);
  return { db, app, where, old: saverOn(app, where) };
}

async function expectToChat(app: typeof current, saver: HandoffSaver): Promise<void> {
  expect(textsOf(await app.chatGraph(saver).invoke({ messages: ["on"] }, on("plain-chat"))).at(-1)).toBe("Re: on");
}

function filesOfState(db: TestDatabase) {
  const tables = ["snapshots", "writes", "items"].map((name) => `$schema.handoff_${name}`);
  return Promise.all(
    tables.map((table) => db.query(`select pg_relation_filenode(tableoid), xmin::text, ctid::text from ${table}`)),
  );
}

function catalogOf(db: TestDatabase) {
  return db.query(
    `select relname::text, relfilenode, array(select attname::text from pg_attribute where attrelid = c.oid order by attnum)
     from pg_class c where relnamespace = $1::text::regnamespace
     union all select proname, oid, array[prosrc] from pg_proc where pronamespace = $1::text::regnamespace order by 1`,
    [db.schema],
  );
}

it("an embedded database survives killed upgrades, and then opens whole", async () => {
  const { app, worker } = await released();
  const where = { place: join(tempDirectory(), "data"), schema: "handoff" };
  runUntilKilled(worker, where);
  for (const pattern of [KILL_POINTS[1], KILL_POINTS[3]] as string[]) {
    await killUpgradeAt(pattern, where);
    const old = saverOn(app, where);
    await expectToChat(app, old);
    await old.end();
  }
  await saverOn(current, where).setup();
  await expectAllToGoOn(where);
});

describeOnServer("the upgrade from the earlier release's own data", () => {
  it("rewrites no state, and a run that it cuts short is recovered with all the rest", async () => {
    const { db, app, where, old } = await formatOne();
    const midway = gate();
    const run = app.jobRunner(old, "live-jobs", midway.step).invoke({ log: ["input"] }, on("live"));
    await midway.reached;
    const before = await filesOfState(db);
    await db.saver().setup();
    midway.open();
    await expect(run).rejects.toMatchObject({ code: "NOT_SET_UP" });
    expect(await filesOfState(db)).toEqual(before);
    await expectAllToGoOn(where);
    await expectRecovery(db.saver(), "live-jobs", "live");
  });

  it("leaves a running worker of that release no way to read or change a tenant's rows", async () => {
    const { db, app, where } = await formatOne();
    const old = saverOn(app, where, { encryption: { ...app.SEALED.encryption, allowUnsealed: true } });
    await expectToChat(app, old);
    const saver = db.saver();
    await saver.setup();
    const plant = async (tenant: string, prefix: string) => {
      const own = saver.forTenant(tenant);
      const [memory] = await current.fill(own, prefix, "planted");
      const id = `${prefix}paused`;
      return {
        id,
        closed: `${prefix}closed`,
        memory: memory?.id as string,
        tuple: (await own.getTuple(on(id))) as NonNullable<Awaited<ReturnType<typeof own.getTuple>>>,
        digest: (await own.journal.read({ threadId: id })).flatMap(({ files }) => files)[0]?.digest as string,
        token: (await own.claims.acquire(id, { agent: "planted" })).token,
      };
    };
    await plant("globex", "plain-");
    // Ids that three tenants have, and ids that only one has.
    const targets = [await plant("acme", "plain-"), await plant("acme", "own-")];
    await db.query(`update $schema.handoff_threads set claim_token = 'x', claim_agent = 'jobs', claim_is_run = true,
      claim_expires_at = now() where thread_id = 'own-chat'`);
    const before = await rowsOf(db);

    const { threads, handoffs, journal, receipts, claims, memories } = old;
    const runner = app.jobRunner(old, "jobs");
    const inTransaction = (work: (tx: never) => Promise<unknown>) =>
      drizzle(db.client as pg.Pool).transaction((tx) => work(tx as never));
    const later = new Date(Date.now() + 1e9);
    for (const { id, closed, memory, tuple, digest, token } of targets) {
      const config = on(id);
      const calls = {
        setup: [() => old.setup()],
        getTuple: [() => old.getTuple(config)],
        get: [() => old.get(config)],
        list: [() => collect(old.list(config)), () => collect(old.list(tuple.config)), () => collect(old.list({}))],
        put: [() => old.put(tuple.config, tuple.checkpoint, tuple.metadata as never, {})],
        putWrites: [() => old.putWrites(tuple.config, [["log", ["old"]]], "task")],
        deleteThread: [() => old.deleteThread(id), () => inTransaction((tx) => old.deleteThread(id, { tx }))],
        getDeltaChannelHistory: [() => old.getDeltaChannelHistory({ config, channels: ["log"] })],
        runner: [
          () => runner.invoke({}, config),
          async () => collect(await runner.stream({}, config)),
          () => runner.recover(),
        ],
        migrateThreads: [() => app.migrateThreads({ from: old, to: saverOn(app, where, { schema: db.schema }) })],
        "threads.list": [() => threads.list()],
        "threads.close": [() => threads.close(id)],
        "threads.abandon": [() => threads.abandon(id, { reason: "Old" })],
        "threads.reopen": [() => threads.reopen(closed, { reason: "Old" })],
        "threads.signal": [() => threads.signal({ event: "paid" }), () => threads.signal({ event: "paid", id: "1" })],
        "threads.sweep": [() => threads.sweep()],
        "threads.copy": [() => threads.copy(id, "copy")],
        "threads.prune": [{}, { keepLast: 1, dryRun: true }, { threadIds: [id], deleteIdleForMs: 0 }].map(
          (options) => () => threads.prune(options),
        ),
        "threads.verify": [() => threads.verify(id)],
        "threads.reseal": [() => threads.reseal()],
        "handoffs.get": [() => handoffs.get(id), () => handoffs.get(id, { checkpointId: tuple.checkpoint.id })],
        "handoffs.update": [
          () => handoffs.update(id, { focus: "Old" }),
          () => inTransaction((tx) => handoffs.update(id, { focus: "Old" }, { tx })),
        ],
        "handoffs.history": [() => handoffs.history(id)],
        "handoffs.accept": [() => handoffs.accept(id, "key", { owner: "old" })],
        "handoffs.find": [() => handoffs.find("own-job")],
        "handoffs.brief": [() => handoffs.brief(id)],
        "claims.acquire": [() => claims.acquire(id, { agent: "old" })],
        "claims.renew": [() => claims.renew(id, { token })],
        "claims.release": [() => claims.release(id, { token })],
        "claims.reassign": [() => claims.reassign(id, { token, to: "old" })],
        "journal.append": [() => journal.append(id, { type: "note", text: "Old" })],
        "journal.read": [() => journal.read(), () => journal.read({ threadId: id })],
        "journal.log": [() => journal.log()],
        "journal.readFile": [() => journal.readFile(id, digest)],
        "journal.consolidate": [() => journal.consolidate({ before: later })],
        "receipts.check": [() => receipts.check(id, "old", () => true)],
        "receipts.list": [() => receipts.list(id)],
        "receipts.lastVerified": [() => receipts.lastVerified(id, ["reviewed"])],
        "receipts.attest": [() => receipts.attest(id, "reviewed")],
        "memories.store": [() => memories.store([{ type: "insight", text: "Remember planted" }])],
        "memories.get": [() => memories.get([memory])],
        "memories.search": [() => memories.search("planted")],
        "memories.delete": [() => memories.delete([memory])],
      };
      const methods = Object.entries({ "": old, threads, handoffs, journal, receipts, claims, memories }).flatMap(
        ([name, api]) =>
          Object.getOwnPropertyNames(Object.getPrototypeOf(api)).map((own) => (name && `${name}.`) + own),
      );
      expect(methods.filter((name) => !(name in calls) && !/constructor$|^(end|getNextVersion)$/.test(name))).toEqual(
        [],
      );
      for (const [name, call] of Object.entries(calls).flatMap(([name, all]) =>
        all.map((call) => [name, call] as const),
      )) {
        const outcome = await call().catch((error) => error.details?.sqlState ?? error.code ?? error);
        expect.soft(outcome, `${name} of ${id}`).toBe("NOT_SET_UP");
      }
    }
    expect(await rowsOf(db)).toEqual(before);
  });

  it("gets its locks among busy workers of that release, and keeps each turn that they finished", async () => {
    const { db, app, old } = await formatOne();
    const turns = [0, 0, 0, 0];
    const untilRefused = async (work: () => Promise<unknown>) => {
      try {
        for (;;) await work();
      } catch (error) {
        return (error as { code: string }).code;
      }
    };
    const workers = Promise.all([
      ...turns.map((_, index) =>
        untilRefused(async () => {
          await app.chatGraph(old).invoke({ messages: ["turn"] }, on(`busy-${index}`));
          (turns[index] as number)++;
        }),
      ),
      untilRefused(() => old.handoffs.brief("plain-paused")),
      untilRefused(() => old.threads.list()),
      untilRefused(() => collect(old.list(on("plain-chat")))),
      untilRefused(() => old.journal.append("plain-chat", { type: "note", text: "Busy" })),
    ]);
    await vi.waitFor(() => expect(Math.min(...turns)).toBeGreaterThan(1), { timeout: 30_000 });
    await Promise.all([db.saver().setup(), db.saver().setup()]);
    expect(new Set(await workers)).toEqual(new Set(["NOT_SET_UP"]));
    for (const [index, count] of turns.entries()) {
      const { values } = await current.chatGraph(db.saver()).getState(on(`busy-${index}`));
      expect(values.messages.length).toBeGreaterThanOrEqual(count * 2);
      expect(await db.saver().threads.verify(`busy-${index}`)).toMatchObject({ isSound: true });
    }
  });

  it("leaves format 1 whole when its process is killed or its backend is terminated", async () => {
    const { db, app, where, old } = await formatOne();
    const terminateAt = async (pattern: string) => {
      const pool = new pg.Pool({ connectionString: db.url }).on("connect", (client) => {
        const query = client.query.bind(client) as (config: { text: string }) => Promise<unknown>;
        const terminating = async (config: { text: string }) => {
          const result = await query(config);
          const { processID } = client as unknown as { processID: number };
          if (new RegExp(pattern).test(config.text))
            await db.query("select pg_terminate_backend($1::integer, 5000)", [processID]);
          return result;
        };
        Object.assign(client, { query: terminating });
      });
      const setup = new HandoffSaver(pool, undefined, { schema: db.schema, retryForMs: 0 }).setup();
      await expect(setup.finally(() => pool.end())).rejects.toMatchObject({ code: "DATABASE_UNAVAILABLE" });
    };
    for (const pattern of KILL_POINTS) {
      const before = [await catalogOf(db), await rowsOf(db)];
      await killUpgradeAt(pattern, where);
      await terminateAt(pattern);
      expect([await catalogOf(db), await rowsOf(db)]).toEqual(before);
      await expectToChat(app, old);
    }
    await db.saver().setup();
    await expectAllToGoOn(where);
  });

  it("lets workers go on while a long reader or an app's transaction holds it up", async () => {
    const { db, app, old } = await formatOne();
    const [reader, writer] = [new pg.Client(db.url), new pg.Client(db.url)];
    for (const client of [reader, writer]) {
      await client.connect();
      afterTest(() => client.end());
    }
    await reader.query(`begin; select from ${db.schema}.handoff_snapshots`);
    await writer.query("begin");
    await old.handoffs.update("edited", { focus: "Committed late" }, { tx: drizzle(writer) as never });
    let isUpgraded = false;
    const setup = db
      .saver({ retryForMs: 100_000 })
      .setup()
      .then(() => (isUpgraded = true));
    for (const client of [writer, reader]) {
      await sleep(700);
      await expectToChat(app, old);
      expect(isUpgraded).toBe(false);
      await client.query("commit");
    }
    await setup;
    expect(await db.saver().handoffs.get("edited")).toMatchObject({ focus: "Committed late" });
  });

  it("finds the threads that a forced policy hides from the owner, and keeps the policy and the grants", async () => {
    const [db, { app }] = [await testDatabase({ setup: false }), await released()];
    const [owner, worker] = [`${db.schema}_owner`, `${db.schema}_worker`];
    await db.query(
      `create role ${owner} login; create role ${worker} login; create schema $schema authorization ${owner}`,
    );
    afterTest(() => db.query(`drop owned by ${owner}, ${worker}; drop role ${owner}, ${worker}`));
    const as = (role: string) => {
      const url = new URL(db.url as string);
      url.searchParams.set("options", `-c role=${role}`);
      return { place: url.href, schema: db.schema };
    };
    const old = saverOn(app, as(owner));
    await old.setup();
    for (const id of ["mine", "theirs"]) await app.chatGraph(old).invoke({ messages: [id] }, on(id));
    await db.query(`
      grant usage on schema $schema to ${worker};
      grant select, insert, update, delete on all tables in schema $schema to ${worker};
      alter table $schema.handoff_threads enable row level security, force row level security;
      create policy own on $schema.handoff_threads using (thread_id = 'mine' and current_user = '${worker}')`);
    await saverOn(current, as(owner)).setup();

    const idsFor = async (saver: HandoffSaver) => (await saver.threads.list()).threads.map(({ threadId }) => threadId);
    const limited = saverOn(current, as(worker));
    expect([await idsFor(limited), await idsFor(saverOn(current, as(owner)))]).toEqual([["mine"], []]);
    expect(textsOf(await current.chatGraph(limited).invoke({ messages: ["on"] }, on("mine")))).toHaveLength(4);
    expect(await db.saver().getTuple(on("theirs"))).toBeDefined();
  });
});
