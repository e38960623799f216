import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import pg from "pg";
import { describe, expect, it } from "vitest";
import { HandoffError, HandoffSaver, type HandoffSaverOptions } from "../../src/index.js";
import { approvalGraph, chatGraph, collect, on, textsOf } from "../care/graphs.js";
import { fillThread } from "../care/rich-thread.js";
import { rowsOf, SEALED } from "../care/stored.js";
import { chain, gate, pass, State } from "../claims/support.js";
import { afterTest } from "../support/cleanup.js";
import { describeOnServer, isCitus, testDatabase } from "../support/database.js";

const caller = new AsyncLocalStorage<string>();
const as = <T>(name: string, work: () => T) => caller.run(name, work);
const CALLERS = ["acme", "globex", "reader", "a", "b", "c", "org0", "org1", "org2", "org3", "org4"];
// Citus tells its workers a session's role, but not its settings. So there each caller has a role.
const SETTING = isCitus ? "split_part(current_user, ':', 2)" : "current_setting('app.tenant')";
const POLICIES = {
  thread_id: `starts_with(thread_id, ${SETTING} || ':') or staged`,
  tenant: `tenant = ${SETTING}`,
  "a column of the app's": `org = ${SETTING}`,
};

/** A pool that sets its caller's tenant at checkout, and refuses a caller who has none. */
function tenantPool(url: string, role: string): pg.Pool {
  const pool = new pg.Pool({ connectionString: url, max: 4, options: `-c role=${role}` });
  const connect = pool.connect.bind(pool);
  pool.connect = async () => {
    const name = caller.getStore();
    if (name === undefined) throw new Error("No tenant.");
    const client = await connect();
    await client.query(
      "select set_config($1, $2, false)",
      isCitus ? ["role", `${role}:${name}`] : ["app.tenant", name],
    );
    return client;
  };
  return pool;
}

/** A forced policy is tried on the tables' owner, and any other on a role that owns nothing. */
async function secured(column: keyof typeof POLICIES, isForced = false, options: HandoffSaverOptions = {}) {
  const db = await testDatabase();
  const role = `${db.schema}_app`;
  const members = isCitus ? CALLERS.map((name) => `"${role}:${name}"`) : [];
  await db.queryEach(`
    create role ${role} login;
    ${members.map((member) => `create role ${member} login in role ${role};`).join("")}
    grant usage on schema $schema to ${role};
    grant select, insert, update, delete on all tables in schema $schema to ${role};
    alter table $schema.handoff_threads add column org text default ${SETTING.replace("tenant')", "tenant', true)")};
    alter table $schema.handoff_threads enable row level security;
    create policy own on $schema.handoff_threads using (${POLICIES[column]});
    ${isForced ? `alter table $schema.handoff_threads force row level security, owner to ${role}` : ""}`);
  const pool = tenantPool(db.url as string, role);
  const onWarning = (warning: (typeof db.warnings)[number]) => void db.warnings.push(warning);
  const root = new HandoffSaver(pool, undefined, { schema: db.schema, shareCommits: false, onWarning, ...options });
  afterTest(async () => {
    await root.end();
    await pool.end();
    // By name, since Citus 14.0.1 crashes on `reassign owned ... to current_user`.
    const [admin] = await db.query("select current_user::regrole as name");
    await db.query(`reassign owned by ${role} to ${admin?.name}`);
    await db.query(`drop owned by ${role}; drop role ${[...members, role]}`);
  });
  return { db, saverOf: (name: string) => (column === "tenant" ? root.forTenant(name) : root) };
}

async function outcomeOf(call: () => Promise<unknown>): Promise<unknown> {
  return call().catch((error) => (error instanceof HandoffError ? error.code : Promise.reject(error)));
}

describeOnServer("row security on a pool that sets a tenant at checkout", () => {
  describe.each([
    ["thread_id", false],
    ["thread_id", true],
    ["tenant", false],
    ["tenant", true],
    ["a column of the app's", false],
  ] as const)("with a policy on %s (forced: %s)", (column, isForced) => {
    it("40 concurrent runs all succeed, plain and through a runner, at each durability", async () => {
      const { db, saverOf } = await secured(column, isForced);
      const run = async (name: string, index: number) => {
        const saver = saverOf(name);
        const graph = chain({ first: pass, second: () => name }).compile({ checkpointer: saver });
        const config = { ...on(`${name}:${index}`), durability: (["sync", "async", "exit"] as const)[index % 3] };
        await (index % 2 ? saver.runner(graph, { name: "app" }) : graph).invoke({}, config);
        return (await graph.getState(config)).values.log;
      };
      const names = Array.from({ length: 40 }, (_, index) => `org${index % 5}`);
      const logs = await Promise.all(names.map((name, index) => as(name, () => run(name, index))));
      expect(logs).toEqual(names.map((name) => ["first", name]));
      expect((await as("org1", () => saverOf("org1").threads.list())).threads).toHaveLength(8);
      expect(db.warnings).toEqual([]);
    });

    it("another tenant's caller reads nothing and changes nothing", async () => {
      const { db, saverOf } = await secured(column, isForced, SEALED);
      const saver = saverOf("acme");
      const { threads, handoffs, journal, receipts, claims } = saver;
      const [id, closed, config] = ["acme:1", "acme:closed", on("acme:1")];
      const own = await as("acme", async () => {
        await fillThread(saver, id, "the secret");
        await threads.update(id, { metadata: { user: "ann" } });
        const blockers = [{ key: "k", description: "Sign", locality: "transferred", owner: "legal" } as const];
        await handoffs.update(id, { dedupeKey: "job", blockers });
        const reopenTriggers = [{ event: "paid" }, { after: "2020-01-01T00:00:00Z" }].map((when, key) => {
          return { key: `t${key}`, description: "Wake", on: when };
        });
        await handoffs.update(closed, { reopenTriggers });
        await threads.close(closed);
        return {
          tuple: await saver.getTuple(config),
          digest: (await journal.read({ threadId: id })).flatMap(({ files }) => files)[0]?.digest as string,
          receipt: (await receipts.list(id))[0]?.id as string,
          token: (await claims.acquire(id, { agent: "ann" })).token,
        };
      });
      const { tuple, token } = own as typeof own & { tuple: object };
      const before = await rowsOf(db);

      const reads: [() => Promise<unknown>, unknown][] = [
        [() => saver.getTuple(config), undefined],
        [() => saver.getTuple(tuple.config), undefined],
        [() => collect(saver.list(config)), []],
        [() => collect(saver.list({})), []],
        [() => collect(saver.list({}, { limit: 1 })), []],
        [() => saver.getDeltaChannelHistory({ config, channels: ["log"] }), { log: { writes: [] } }],
        [async () => (await threads.list()).threads, []],
        [async () => (await threads.list({ status: "blocked" })).threads, []],
        [async () => (await threads.list({ orderBy: "updated", search: "focus" })).threads, []],
        [async () => (await threads.list({ transferredTo: "legal" })).threads, []],
        [() => threads.get(id), undefined],
        [() => saver.stats().then(({ threads, interrupts }) => threads.total + interrupts.open), 0],
        [() => threads.verify(id), "NOT_FOUND"],
        [async () => (await threads.prune({ keepLast: 1, dryRun: true })).threads, 0],
        [() => handoffs.get(id), undefined],
        [() => handoffs.get(id, { checkpointId: tuple.checkpoint.id }), undefined],
        [() => handoffs.history(id), []],
        [() => handoffs.find("job"), undefined],
        [() => handoffs.brief(id), undefined],
        [() => journal.read(), []],
        [() => journal.read({ threadId: id }), []],
        [() => journal.log(), ""],
        [() => journal.readFile(id, own.digest), undefined],
        [() => receipts.list(id), []],
        [() => receipts.lastVerified(id, ["reviewed"]), undefined],
        [() => receipts.attest(id, own.receipt), "NOT_FOUND"],
        [() => threads.signal({ event: "paid" }), []],
        [() => threads.sweep(), []],
      ];
      for (const [read, nothing] of reads) {
        expect.soft(await as("globex", () => outcomeOf(read)), String(read)).toEqual(nothing);
      }
      const writes = [
        () => saver.put(tuple.config, { ...tuple.checkpoint, id: "z" }, tuple.metadata, {}),
        () => saver.putWrites(tuple.config, [["log", ["theirs"]]], "task"),
        () => chatGraph(saver).invoke({ messages: ["theirs"] }, config),
        () => saver.runner(chatGraph(saver), { name: "app" }).invoke({ messages: ["theirs"] }, config),
        () => saver.deleteThread(id),
        () => handoffs.update(id, { focus: "Theirs" }),
        () => handoffs.accept(id, "k", { owner: "legal" }),
        () => threads.update(id, { title: "Theirs" }),
        () => saver.erase({ metadata: { user: "ann" } }),
        () => saver.erase({ all: true }),
        () => threads.close(id),
        () => threads.abandon(id, { reason: "Theirs" }),
        () => threads.reopen(closed, { reason: "Theirs" }),
        () => threads.copy(id, "globex:copy"),
        () => threads.prune({ keepLast: 1, deleteIdleForMs: 0 }),
        () => threads.reseal(),
        () => journal.append(id, { type: "note", text: "Theirs" }),
        () => journal.consolidate({ before: new Date(Date.now() + 1e9) }),
        () => receipts.check(id, "theirs", () => true),
        () => claims.acquire(id, { agent: "bob" }),
        () => claims.renew(id, { token }),
        () => claims.reassign(id, { token, to: "bob" }),
        () => claims.release(id, { token }),
      ];
      for (const write of writes) {
        // Each starts from a cache that the thread's own tenant has warmed.
        await as("acme", () => saver.getTuple(config));
        expect.soft(await as("globex", () => outcomeOf(write)), String(write)).not.toBe("THREAD_BUSY");
        expect(await rowsOf(db), String(write)).toEqual(before);
      }

      await as("acme", async () => {
        await claims.release(id, { token });
        await approvalGraph(saver).invoke(new Command({ resume: "yes" }), config);
        const { log } = await approvalGraph(saver).invoke(new Command({ resume: "sure" }), config);
        expect(log.at(-1)).toBe("shipped: read yes sure");
        await threads.copy(id, "acme:copy");
        for (const threadId of [id, closed, "acme:never"]) await saver.deleteThread(threadId);
      });
      expect(await db.query("select thread_id from $schema.handoff_threads")).toEqual([{ thread_id: "acme:copy" }]);
    });
  });

  it("each run's heartbeats keep its own lease, on a pool that is busy with others", async () => {
    const { db, saverOf } = await secured("thread_id");
    const saver = saverOf("");
    const graph = chain({ slow: () => sleep(1500) }).compile({ checkpointer: saver });
    const runner = saver.runner(graph, { name: "app", leaseMs: 900 });
    let isOver = false;
    const readers = Array.from({ length: 8 }, () =>
      as("reader", async () => {
        while (!isOver) await saver.getTuple(on("reader:1"));
      }),
    );
    const runs = ["a", "b", "c"].map((name) => as(name, () => runner.invoke({}, on(`${name}:1`))));
    const ends = await Promise.all(runs).finally(() => (isOver = true));
    await Promise.all(readers);
    expect(ends.map(({ log }) => log)).toEqual([["slow"], ["slow"], ["slow"]]);
    expect(db.warnings).toEqual([]);
  });

  it("saves that queue on one thread are each judged as their own caller's", async () => {
    const saver = (await secured("thread_id")).saverOf("");
    await as("acme", () => chatGraph(saver).invoke({ messages: ["one"] }, on("acme:1")));
    const { config } = (await as("acme", () => saver.getTuple(on("acme:1")))) ?? { config: {} };
    const names = ["acme", "globex", "acme", "globex", "acme"];
    const read = as("globex", () => saver.getTuple(config));
    const saves = names.map((name, index) => as(name, () => saver.putWrites(config, [["by", name]], `task${index}`)));
    const ends = await Promise.allSettled(saves);
    expect(await read).toBeUndefined();
    expect(ends.map(({ status }) => status === "fulfilled")).toEqual(names.map((name) => name === "acme"));
    const stored = await as("acme", () => saver.getTuple(config));
    expect(stored?.pendingWrites?.map(([, , by]) => by)).toEqual(["acme", "acme", "acme"]);
  });

  it("a live run goes on while another tenant's caller reads its thread, or none does", async () => {
    const { db, saverOf } = await secured("thread_id");
    const [saver, middle] = [saverOf(""), gate()];
    const graph = chain({ first: pass, middle: middle.step, last: pass }).compile({ checkpointer: saver });
    // The first request also checks the schema.
    const nobody = outcomeOf(() => saver.getTuple(on("acme:1")));
    const run = as("acme", () => graph.invoke({}, { ...on("acme:1"), durability: "sync" }));
    await middle.reached;
    expect([await nobody, await as("globex", () => saver.getTuple(on("acme:1")))]).toEqual([
      "DATABASE_ERROR",
      undefined,
    ]);
    middle.open();
    expect((await run).log).toEqual(["first", "middle", "last"]);
    expect(await as("acme", () => saver.threads.verify("acme:1"))).toMatchObject({ isSound: true });
    expect(db.warnings).toEqual([]);
  });

  it("a subgraph's blocker that waits for its parent's snapshot outlasts another tenant's read", async () => {
    const [saver, middle] = [(await secured("thread_id")).saverOf(""), gate()];
    const inner = new StateGraph(State)
      .addNode("flag", () => ({ handoff: { blockers: ["Needs a key"] } }))
      .addEdge(START, "flag")
      .compile({ checkpointer: true });
    const call = async () => void (await inner.invoke({}));
    const graph = chain({ call, middle: middle.step }).compile({ checkpointer: saver });
    const run = as("acme", () => graph.invoke({}, { ...on("acme:1"), durability: "exit" }));
    await middle.reached;
    await as("globex", () => saver.getTuple(on("acme:1")));
    middle.open();
    await run;
    expect(await as("acme", () => saver.handoffs.get("acme:1"))).toMatchObject({
      blockers: [{ description: "Needs a key" }],
    });
  });

  it("a save that waits for a lock is tried again as its caller", async () => {
    const { db, saverOf } = await secured("thread_id");
    const turn = (name: string) => as(name, () => chatGraph(saverOf("")).invoke({ messages: [name] }, on(`${name}:1`)));
    await Promise.all(["a", "b"].map(turn));
    const holder = await (db.client as pg.Pool).connect();
    await holder.query(`begin; update ${db.schema}.handoff_threads set seq = seq`);
    const turns = Promise.all(["a", "b"].map(turn));
    await sleep(500);
    await holder.query("commit").finally(() => holder.release());
    expect((await turns).map((state) => textsOf(state).length)).toEqual([4, 4]);
  });

  it("another tenant's caller neither imports a thread nor keeps it from being imported", async () => {
    const importFrom = new MemorySaver();
    await chatGraph(importFrom).invoke({ messages: ["old"] }, on("acme:1"));
    const saver = (await secured("thread_id", false, { importFrom })).saverOf("");
    expect(await as("globex", () => outcomeOf(() => saver.deleteThread("acme:1")))).toBe("DATABASE_ERROR");
    const read = () => outcomeOf(() => saver.handoffs.get("acme:1"));
    const [theirs, own] = await Promise.all([as("globex", read), as("acme", read)]);
    // Which of the two depends on whose import ends first.
    expect(["DATABASE_ERROR", undefined]).toContain(theirs);
    expect(own).toMatchObject({ completed: ["Turn 1"] });
    const { values } = await as("acme", () => chatGraph(saver).getState(on("acme:1")));
    expect(textsOf(values)).toEqual(["old", "Re: old"]);
  });
});
