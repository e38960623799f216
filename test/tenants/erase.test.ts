import { execFile, spawnSync } from "node:child_process";
import { promisify } from "node:util";
import { inflateRawSync } from "node:zlib";
import { interrupt, MemorySaver } from "@langchain/langgraph";
import pg from "pg";
import { describe, expect, it } from "vitest";
import { clientOps } from "../../src/agent-ops/client-ops.js";
import type { HandoffSaver } from "../../src/index.js";
import { servicesOf } from "../../src/threads/services.js";
import { agentOn, DURABILITIES } from "../agent/rig.js";
import { ask, calls } from "../agent/scripted.js";
import { rowsOf, SEALED } from "../care/stored.js";
import { chain, crashAt, eventually, gate, on, pass } from "../claims/support.js";
import { describeOnServer, isCitus, type TestDatabase, testDatabase } from "../support/database.js";

const TOMORROW = { before: new Date(Date.now() + 86_400_000) };
const ADA = { metadata: { user: "ada" } };
const by = (user: string, threadId: string) => ({ ...on(threadId), metadata: { user } });
const remember = (text: string) => calls(["store_memories", { memories: [{ type: "insight", text }] }]);
const idsOf = async (saver: HandoffSaver) =>
  (await saver.threads.list()).threads.map(({ threadId }) => threadId).sort();
const start = (saver: HandoffSaver, user: string, id: string) =>
  chain({ a: pass }).compile({ checkpointer: saver }).invoke({}, by(user, id));

/** A key or a hash may begin as a deflated frame does. */
function inflated(bytes: Buffer): Buffer {
  try {
    return bytes[0] === 0x11 ? Buffer.concat([bytes, inflateRawSync(bytes.subarray(5))]) : bytes;
  } catch {
    return bytes;
  }
}

/** A backup, by `pg_dump` where one fits the server, followed by each of its binary values, decoded. */
async function dumpOf(db: TestDatabase): Promise<string> {
  const [{ server_version: server }] = await db.query<{ server_version: string }>("show server_version");
  const client = /\d+/.exec(String(spawnSync("pg_dump", ["--version"]).stdout))?.[0];
  const dump =
    db.url && Number(client) >= Number.parseInt(server, 10)
      ? (await promisify(execFile)("pg_dump", ["-a", "-n", db.schema, db.url], { maxBuffer: 1e8 })).stdout
      : JSON.stringify(await rowsOf(db));
  const values = [...dump.matchAll(/\\x([0-9a-f]+)/g)].map(([, hex]) => Buffer.from(hex, "hex"));
  return [dump, ...values.map(inflated)].join("\n");
}

/** Leaves a copy of a thread as a process does that dies just before it gives the copy its id. */
async function leaveHalfCopied(db: TestDatabase, saver: HandoffSaver, threadId: string) {
  await saver.threads.copy(threadId, "half");
  const rename = "thread_id = chr(1) || 'staged:' || key::text where thread_id = 'half'";
  await db.query(`update $schema.handoff_threads set staged = true, ${rename}`);
  await db.query(`update $schema.handoff_thread_ids set ${rename}`);
}

/** Puts `<word>-<place>` wherever text can reach, in the threads `<ids>-…` of the user Ada. Gives those texts. */
async function plant(db: TestDatabase, tenant: string, word: string, ids: string, options = {}): Promise<string[]> {
  const planted: string[] = [];
  const text = (place: string) => planted[planted.push(`${word}-${place}`) - 1];
  const [saver, chat] = [db.saver(options).forTenant(tenant), `${ids}-chat`];
  await (await saver.events.subscribe("notices", {}, pass)).stop();
  const { agent } = agentOn(saver, [
    calls(["update_handoff", { focus: text("focus"), project: text("project"), decisions: [text("decision")] }]),
    remember(text("memory")),
  ]);
  await agent.invoke(ask(text("long").padEnd(9000, " and so on")), {
    ...on(chat),
    metadata: { user: "ada", note: text("metadata") },
  });
  await saver.journal.append(chat, {
    type: "note",
    text: text("note"),
    files: [{ name: text("name"), content: text("file") }],
  });
  await saver.receipts.check(chat, text("check"), () => ({ passed: true, result: text("result") }));
  await saver.handoffs.update(chat, { reopenTriggers: [{ description: text("trigger"), on: { event: "paid" } }] });
  await saver.threads.close(chat);
  await saver.threads.signal({ event: "paid", id: "1", data: { card: text("signal") } });
  await saver.claims.acquire(chat, { agent: text("agent") });
  await saver.threads.update(chat, { title: text("title") });
  await saver.threads.copy(chat, `${ids}-copy`);
  await leaveHalfCopied(db, saver, chat);

  const inner = chain({ first: () => text("subgraph"), ask: () => interrupt(text("interrupt")) }).compile();
  const paused = chain({ inner: () => inner.invoke({}) }).compile({ checkpointer: saver });
  const { config } = await paused
    .invoke({}, by("ada", `${ids}-paused`))
    .then(() => paused.getState(on(`${ids}-paused`)));
  await paused.updateState(config, { log: [text("fork")] }, "inner");
  const failing = chain({ fail: () => Promise.reject(new Error(text("error"))) }).compile({ checkpointer: saver });
  await expect(failing.invoke({}, by("ada", `${ids}-failed`))).rejects.toThrow(word);

  const [doomed, stop] = [db.saver(options), gate()];
  await start(saver, "ada", `${ids}-crashed`);
  const checkpointer = doomed.forTenant(tenant);
  const runner = checkpointer.runner(chain({ wait: stop.step }).compile({ checkpointer }), { name: "worker" });
  const input = { log: [text("input")] };
  await crashAt(doomed, stop.reached, runner.invoke(input, { ...by("ada", `${ids}-crashed`), durability: "exit" }));
  await saver.journal.consolidate(TOMORROW);
  return planted;
}

describe("after erase, a dump", () => {
  it("holds nothing of the user's threads, and all of another tenant's with the same ids and metadata", async () => {
    const db = await testDatabase();
    await plant(db, "globex", "kept", "t");
    const others = await rowsOf(db);
    const planted = await plant(db, "acme", "xyzzy", "t");
    const acme = db.saver().forTenant("acme");
    await start(acme, "ada", "xyzzy-id");
    for (const id of ["t-paused", "t-crashed"]) await acme.runs.enqueue(id, { log: ["xyzzy"] }, { runner: "worker" });
    const before = await dumpOf(db);
    expect(planted.filter((text) => !before.includes(text))).toEqual([]);

    const expected = await acme.erase(ADA, { dryRun: true });
    expect(expected).toMatchObject({ threads: 6, receipts: 1, unfinishedCopies: 1, memories: 1, signalIds: 0 });
    expect(expected.queuedRuns).toBe(2);
    expect(expected.summaries).toBeGreaterThan(0);
    expect(await acme.erase(ADA)).toEqual(expected);
    expect((await dumpOf(db)).match(/xyzz[\w-]*/g)).toBeNull();
    const after = await rowsOf(db);
    for (const [table, rows] of Object.entries(others)) expect(after[table]).toEqual(expect.arrayContaining(rows));
  });

  it("holds nothing of a tenant, not even its name, and its sealed threads need no key", async () => {
    const db = await testDatabase();
    await plant(db, "globex", "kept", "t", SEALED);
    const others = await rowsOf(db);
    await plant(db, "xyzzy-tenant", "xyzzy", "xyzzy", SEALED);
    const keyless = db.saver().forTenant("xyzzy-tenant");
    await keyless.memories.store([
      { type: "insight", text: "xyzzy-shared" },
      { type: "insight", text: "xyzzy-owned", owner: "xyzzy-owner" },
    ]);
    const expected = await keyless.erase({ all: true }, { dryRun: true });
    expect(expected).toMatchObject({ threads: 5, unfinishedCopies: 1, memories: 3, signalIds: 1 });
    expect(await keyless.erase({ all: true })).toEqual(expected);
    expect(await dumpOf(db)).not.toMatch(/xyzz/);
    expect(await rowsOf(db)).toEqual({ ...others, handoff_tombstones: expect.any(Array) });
  });
});

it("the other threads' part of a summary is written again by the next consolidation", async () => {
  const root = (await testDatabase()).saver();
  const acme = root.forTenant("acme");
  for (const user of ["ada", "bob"]) {
    await start(acme, user, user);
    await acme.journal.append(user, { type: "note", text: `cart of ${user}` });
  }
  await root.journal.consolidate(TOMORROW);
  expect(await acme.erase(ADA)).toMatchObject({ threads: 1, summaries: 1 });
  expect(await acme.memories.search("cart")).toEqual([]);
  await root.journal.consolidate(TOMORROW);
  expect((await acme.memories.search("cart")).map(({ text }) => text.match(/cart of \w+/g))).toEqual([["cart of bob"]]);
});

it("a memory goes with any thread whose model stored it, and one that the app stored stays", async () => {
  const saver = (await testDatabase()).saver();
  for (const user of ["bob", "ada"])
    await agentOn(saver, [remember("cart of both")]).agent.invoke(ask(), by(user, user));
  const client = { services: servicesOf(saver), clearance: "private", project: "shop" } as Parameters<
    typeof clientOps
  >[0];
  await clientOps(client, "ada").storeMemories([{ type: "insight", text: "cart of a client" }]);
  await saver.memories.store([{ type: "insight", text: "cart of the app" }]);
  expect(await saver.erase(ADA)).toMatchObject({ threads: 1, memories: 2 });
  expect(await saver.memories.search("cart")).toMatchObject([{ text: "cart of the app" }]);
});

it("an owner's memories are erased in one tenant, even if their thread is long gone", async () => {
  const root = (await testDatabase()).saver();
  const acme = root.forTenant("acme");
  await agentOn(acme, [remember("cart")], { memories: { owner: () => "ada" } }).agent.invoke(ask(), on("1"));
  await acme.deleteThread("1");
  const many = Array.from({ length: 600 }, (_, n) => ({ type: "insight" as const, text: `cart ${n}`, owner: "ada" }));
  await acme.memories.store([...many, { ...many[0], owner: "bob" }]);
  await root.memories.store([many[0]]);
  expect(await acme.erase({ owner: "ada" })).toMatchObject({ threads: 0, memories: 601 });
  const count = async (saver: HandoffSaver, owner: string) => (await saver.memories.search("cart", { owner })).length;
  expect([await count(acme, "ada"), await count(acme, "bob"), await count(root, "ada")]).toEqual([0, 1, 1]);
});

describe.each(DURABILITIES)("a live run with durability %s", (durability) => {
  const leftIn = async (db: TestDatabase) => Object.keys(await rowsOf(db));

  it("ends when its thread is erased, and its model stores nothing more", async () => {
    const db = await testDatabase();
    const eraseThenRemember = async () => {
      expect(await db.saver().forTenant("acme").erase(ADA)).toMatchObject({ threads: 1, memories: 1 });
      return remember("after");
    };
    const { agent } = agentOn(db.saver().forTenant("acme"), [remember("before"), eraseThenRemember]);
    await expect(agent.invoke(ask(), { ...by("ada", "1"), durability })).rejects.toMatchObject({
      code: "THREAD_DELETED",
    });
    expect(await leftIn(db)).toEqual(["handoff_tombstones"]);
  });

  it("cannot start its erased thread again from a node", async () => {
    const db = await testDatabase();
    const saver = db.saver();
    const codes: unknown[] = [];
    const edits = [
      () => saver.journal.append("1", { type: "note", text: "A note" }),
      () => saver.handoffs.update("1", { focus: "A focus" }),
      // Under "exit" a node's state is never saved, and so cannot be checked.
      () =>
        saver.receipts.check("1", "lint", () => true, {
          subject: durability === "exit" ? { files: ["package.json"] } : "state",
        }),
    ];
    const work = async () => {
      await edits[0]();
      expect((await saver.threads.list()).threads.map(({ metadata }) => metadata)).toEqual([ADA.metadata]);
      await saver.erase(ADA);
      for (const edit of edits) codes.push(await edit().catch(({ code }) => code));
    };
    const run = chain({ work })
      .compile({ checkpointer: saver })
      .invoke({}, { ...by("ada", "1"), durability });
    await expect(run).rejects.toMatchObject({ code: "THREAD_DELETED" });
    expect([codes, await leftIn(db)]).toEqual([edits.map(() => "THREAD_DELETED"), ["handoff_tombstones"]]);
  });
});

it("importFrom does not bring an erased thread back, even after old tombstones are cleared", async () => {
  const db = await testDatabase();
  const importFrom = new MemorySaver();
  await chain({ a: pass }).compile({ checkpointer: importFrom }).invoke({}, on("1"));
  await start(db.saver(), "ada", "1");
  await db.saver().erase(ADA);
  await db.query("update $schema.handoff_tombstones set deleted_at = deleted_at - interval '1 year'");
  await db.saver().threads.prune();
  expect(await db.saver({ importFrom }).getTuple(on("1"))).toBeUndefined();
});

it("shows progress, can be stopped and run again, and spares a thread that has stopped matching", async () => {
  const saver = (await testDatabase()).saver();
  for (const id of ["1", "2", "3", "4"]) await start(saver, "ada", id);
  const stop = new AbortController();
  const onProgress = ({ threads }: { threads: number }) => void (threads === 2 && stop.abort(new Error("Enough")));
  await expect(saver.erase(ADA, { onProgress, signal: stop.signal })).rejects.toThrow("Enough");
  await start(saver, "bob", "3");
  expect([await saver.erase(ADA), await idsOf(saver)]).toMatchObject([{ threads: 1 }, ["3"]]);
});

describeOnServer("an erasure that waits for a thread's lock", () => {
  it("spares the thread if its metadata has changed by then", async () => {
    const db = await testDatabase();
    const saver = db.saver();
    await start(saver, "ada", "1");
    const writer = await (db.client as pg.Pool).connect();
    const schema = pg.escapeIdentifier(db.schema);
    await writer.query(`begin; update ${schema}.handoff_threads set seq = seq;
      update ${schema}.handoff_thread_states set metadata = '{"user":"bob"}'`);
    const erased = saver.erase(ADA);
    const waiting = `select 1 from ${isCitus ? "citus" : "pg"}_stat_activity where wait_event_type = 'Lock' and strpos(query, $1) > 0`;
    await eventually(async () => expect(await db.query(waiting, [db.schema])).not.toEqual([]));
    await writer.query("commit").finally(() => writer.release());
    expect([await erased, await idsOf(saver)]).toMatchObject([{ threads: 0 }, ["1"]]);
  });
});

it("a filter that is empty or unclear, or a misspelt option, erases nothing", async () => {
  const saver = (await testDatabase()).saver();
  await start(saver, "ada", "1");
  const metadata = [{}, { user: undefined }, { user: {} }, { user: [] }, undefined, null].map((metadata) => ({
    metadata,
  }));
  const others = [
    { owner: "" },
    { owner: undefined },
    { all: false },
    { all: true, owner: undefined },
    { user: "ada" },
  ];
  for (const filter of [undefined, {}, { ...ADA, owner: "ada" }, ...metadata, ...others]) {
    await expect(saver.erase(filter as never)).rejects.toMatchObject({ code: "INVALID_INPUT" });
  }
  await expect(saver.erase(ADA, { dryrun: true } as never)).rejects.toMatchObject({ code: "INVALID_INPUT" });
  expect(await idsOf(saver)).toEqual(["1"]);
});
