import { setTimeout as sleep } from "node:timers/promises";
import { interrupt } from "@langchain/langgraph";
import pg from "pg";
import { HandoffSaver } from "../../src/index.js";
import { servicesOf } from "../../src/threads/services.js";
import { chain, eventually, gate, on, pass } from "../claims/support.js";
import { pgbouncerBinary, startPgBouncer } from "../faults/pgbouncer.js";
import { afterTest } from "../support/cleanup.js";
import { describeOnServer, testDatabase } from "../support/database.js";
import { BLOCKER, record, register, statsOf, storedEvents } from "./support.js";

async function flip(saver, threadId, times = 1) {
  for (let turn = 0; turn < times; turn++) {
    await saver.handoffs.update(threadId, { blockers: [{ key: `k${turn}`, description: "Wait" }] });
    await saver.handoffs.update(threadId, { resolve: [`k${turn}`] });
  }
}

it.each([false, true])(
  "each name gets each event, in order, at one of its processes (embedded: %s)",
  async (pglite) => {
    const db = await testDatabase({ pglite });
    const [saver, threads] = [db.saver(), ["a", "b", "c", "d"]];
    await register(saver, "late", { types: ["unblocked"] });
    const [seen, busy] = [[], new Set()];
    for (const worker of [db.saver(), db.saver(), db.saver()]) {
      await worker.events.subscribe("shared", {}, async (event) => {
        seen.push({ ...event, overlaps: busy.has(event.threadId) });
        busy.add(event.threadId);
        await sleep(3);
        busy.delete(event.threadId);
      });
    }
    await Promise.all(threads.map((id) => flip(saver, id, 3)));
    await eventually(async () => expect((await statsOf(saver, "shared")).undelivered).toBe(0));
    for (const id of threads) {
      const own = seen.filter(({ threadId }) => threadId === id).map(({ type, data }) => data.keys?.[0] ?? type);
      expect(own).toEqual(["k0", "unblocked", "k1", "unblocked", "k2", "unblocked"]);
    }
    expect(seen.filter(({ overlaps }) => overlaps)).toEqual([]);
    const late = await (await record(saver, "late", { types: ["unblocked"] })).drain();
    const idsOf = (events) => events.flatMap(({ id, type }) => (type === "unblocked" ? id : [])).sort();
    expect(idsOf(late)).toEqual(idsOf(seen));
    expect([await storedEvents(db), db.warnings]).toEqual([0, []]);
  },
);

it("a handler that throws holds up only its thread, shows in stats, and is tried again", async () => {
  const db = await testDatabase();
  const saver = db.saver();
  const [seen, tries, repair] = [[], [], gate()];
  await saver.events.subscribe("mail", {}, async ({ id, threadId, type }) => {
    if (threadId === "bad" && tries.length < 2 && tries.push(id)) throw new TypeError("IBAN X");
    if (threadId === "bad") await repair.step();
    seen.push(`${threadId} ${type}`);
  });
  await flip(saver, "bad");
  await flip(saver, "good");
  const stats = () => statsOf(saver, "mail");
  await eventually(async () => expect(await stats()).toMatchObject({ undelivered: 2, failing: 1, attempts: 2 }));
  expect(await statsOf(saver, "mail", { clearance: "public-safe" })).toMatchObject({ undelivered: 0, failing: 0 });
  expect(seen).toEqual(["good blocked", "good unblocked"]);
  expect(new Set(tries).size).toBe(1);
  expect(db.warnings[0]).toEqual({
    code: "EVENT_FAILED",
    threadId: "bad",
    message:
      'The subscription "mail" could not handle the event "blocked" of thread "bad". Attempt 1 failed: it got TypeError.',
  });
  repair.open();
  await eventually(async () => expect(await stats()).toMatchObject({ undelivered: 0, failing: 0, oldestAt: null }));
  expect(seen.slice(2)).toEqual(["bad blocked", "bad unblocked"]);
});

it("a slow handler keeps its event, and another process gets it once that one is gone", async () => {
  const db = await testDatabase();
  const [first, stuck] = [db.saver(), gate()];
  const services = servicesOf(first);
  await services.subscriptions.start(services, { name: "all", types: ["blocked"], handler: stuck.step, leaseMs: 600 });
  await first.handoffs.update("t", BLOCKER);
  await stuck.reached;
  const second = await record(db.saver());
  await sleep(900);
  expect(await db.query("select attempts, due_at > now() as held from $schema.handoff_events")).toEqual([
    { attempts: 1, held: true },
  ]);
  await services.db.close();
  expect(await second.types()).toEqual(["blocked"]);
  stuck.open();
});

it("the root hears every tenant, and a tenant only itself, under the same name", async () => {
  const saver = (await testDatabase()).saver();
  const savers = [saver, saver.forTenant("acme"), saver.forTenant("globex")];
  const [root, acme, globex] = await Promise.all(savers.map((each) => record(each)));
  for (const each of savers) await each.handoffs.update("t", BLOCKER);
  const tenantsOf = async (seen) => (await seen.drain()).map(({ tenant }) => tenant).sort();
  expect(await Promise.all([root, acme, globex].map(tenantsOf))).toEqual([
    ["", "acme", "globex"],
    ["acme"],
    ["globex"],
  ]);
  await savers[1].events.unsubscribe("all");
  await savers[1].handoffs.update("u", BLOCKER);
  expect([await tenantsOf(root), acme.events, (await savers[1].stats()).subscriptions]).toEqual([["acme"], [], []]);
});

it("stop waits for the handler, and events then collect until unsubscribe", async () => {
  const db = await testDatabase();
  const [saver, slow] = [db.saver(), gate()];
  const subscription = await saver.events.subscribe("all", {}, slow.step);
  await flip(saver, "t");
  await slow.reached;
  const stopped = subscription.stop();
  expect(await Promise.race([stopped, sleep(30, "waiting")])).toBe("waiting");
  slow.open();
  await stopped;
  expect(await statsOf(saver, "all")).toMatchObject({ undelivered: 1, failing: 0, oldestAt: expect.any(Date) });
  await saver.events.unsubscribe("all");
  await flip(saver, "t");
  expect(await storedEvents(db)).toBe(0);
});

it("when a deploy changes the types, no handler gets one that it did not ask for, and a drop is warned of", async () => {
  const db = await testDatabase();
  const saver = db.saver();
  const old = await record(db.saver(), "all", { types: ["blocked"] });
  await register(saver, "all", { types: ["blocked", "unblocked"] });
  await flip(saver, "t");
  await eventually(async () => expect((await statsOf(saver, "all")).undelivered).toBe(1));
  await old.subscription.stop();
  expect([old.events.map(({ type }) => type), db.warnings]).toEqual([["blocked"], []]);
  expect(await (await record(saver, "all", { types: ["closed"] })).types()).toEqual([]);
  expect(db.warnings).toMatchObject([{ code: "EVENTS_DROPPED", threadId: "t" }]);
});

it("a thread keeps 10,000 events for a subscription, its latest among them, and counts those that it dropped", async () => {
  const db = await testDatabase();
  const saver = db.saver();
  await register(saver);
  await saver.handoffs.update("t", BLOCKER);
  await db.query(`insert into $schema.handoff_events (thread, subscription, number, id, at, due_at, type, data)
    select thread, subscription, n, id, at, due_at, type, data from $schema.handoff_events, generate_series(2, 9999) n`);
  await saver.handoffs.update("t", { resolve: ["key"] });
  await flip(saver, "t");
  await saver.threads.close("t");
  expect(await statsOf(saver, "all")).toMatchObject({ undelivered: 10_000, dropped: 3 });
  await db.query("delete from $schema.handoff_events where number < 10000");
  expect(await (await record(saver)).drain()).toMatchObject([{ type: "closed", data: { missed: 3 } }]);
  expect(db.warnings).toContainEqual(expect.objectContaining({ code: "EVENTS_DROPPED", threadId: "t" }));
});

it("deleteThread, erase and prune remove a thread's undelivered events, and prune warns of them", async () => {
  const db = await testDatabase();
  const saver = db.saver();
  await register(saver);
  for (const id of ["deleted", "erased", "idle"]) await flip(saver, id);
  await saver.threads.update("erased", { metadata: { user: "ada" } });
  await saver.deleteThread("deleted");
  expect(await saver.erase({ metadata: { user: "ada" } })).toMatchObject({ threads: 1, undeliveredEvents: 2 });
  expect(await storedEvents(db)).toBe(2);
  await saver.threads.prune({ deleteIdleForMs: 0 });
  expect(db.warnings).toMatchObject([{ code: "EVENTS_DROPPED", message: expect.stringContaining("2 of its events") }]);
  await flip(saver, "orphaned");
  await db.query("delete from $schema.handoff_subscriptions");
  await saver.threads.prune({});
  expect(await storedEvents(db)).toBe(0);
});

it("bad arguments are refused, and subscribe nothing", async () => {
  const saver = (await testDatabase()).saver();
  for (const args of [
    ["", {}, pass],
    ["a", { types: [] }, pass],
    ["a", { types: ["interupted"] }, pass],
    ["a", { type: ["blocked"] }, pass],
    ["a", pass],
  ]) {
    await expect(saver.events.subscribe(...args)).rejects.toMatchObject({ code: "INVALID_INPUT" });
  }
  expect((await saver.stats()).subscriptions).toEqual([]);
});

describeOnServer("on a pool of one", () => {
  function saverOn(connectionString, schema) {
    const pool = new pg.Pool({ connectionString, max: 1 });
    const saver = new HandoffSaver(pool, undefined, { schema });
    const counts = { queries: 0 };
    pool.on("acquire", () => counts.queries++);
    afterTest(() => saver.end().then(() => pool.end()));
    return { saver, counts };
  }

  it("a subscription adds no query to a run", async () => {
    const db = await testDatabase();
    const { saver, counts } = saverOn(db.url, db.schema);
    const graph = chain({ ask: () => interrupt("Sure?") }).compile({ checkpointer: saver });
    const queriesOf = async (id) => {
      counts.queries = 0;
      await graph.invoke({}, { ...on(id), durability: "exit" });
      return counts.queries;
    };
    await queriesOf("warm");
    const without = await queriesOf("a");
    await register(db.saver());
    expect([await queriesOf("b"), await storedEvents(db)]).toEqual([without, 2]);
  });

  it("an idle watcher and five subscriptions make at most two queries a second", async () => {
    const db = await testDatabase();
    const { saver, counts } = saverOn(db.url, db.schema);
    const runner = saver.runner(chain({ a: pass }).compile({ checkpointer: saver }), { name: "r", onReopen: pass });
    void runner.watch();
    for (const name of ["a", "b", "c", "d", "e"]) await saver.forTenant(name).events.subscribe(name, {}, pass);
    await sleep(700);
    counts.queries = 0;
    await sleep(3000);
    expect(counts.queries).toBeLessThanOrEqual(6);
  });

  it.runIf(pgbouncerBinary)("events arrive behind PgBouncer, and a handler can use the saver", async () => {
    const db = await testDatabase();
    const { saver } = saverOn(await startPgBouncer(db.url), db.schema);
    const seen = [];
    await saver.events.subscribe("all", {}, async ({ threadId }) => seen.push(await saver.threads.get(threadId)));
    await db.saver().handoffs.update("t", BLOCKER);
    await eventually(() => expect(seen).toMatchObject([{ status: "blocked" }]));
  });
});
