import { execFile, spawnSync } from "node:child_process";
import { promisify } from "node:util";
import { Annotation, Command, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { type HandoffSaver, migrateThreads } from "../../src/index.js";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { approvalGraph, chatGraph, long, on, textsOf } from "./graphs.js";
import { fillThread } from "./rich-thread.js";
import { KEYS, rowsOf, SEALED, shows } from "./stored.js";

const SECRET = "xyzzy-plugh";

/** What a backup holds: by `pg_dump` where one fits the server, else every row of every table. */
async function dumpOf(database: TestDatabase): Promise<string> {
  const [server] = await database.query<{ server_version: string }>("show server_version");
  const client = /\d+/.exec(String(spawnSync("pg_dump", ["--version"]).stdout))?.[0];
  if (!database.url || !(Number(client) >= Number.parseInt(server?.server_version ?? "", 10)))
    return JSON.stringify(await rowsOf(database));
  const args = ["--data-only", "--schema", database.schema, database.url];
  return (await promisify(execFile)("pg_dump", args)).stdout;
}

/** Plants the secret in state, writes, an interrupt, an attachment and an error. */
async function plant(saver: HandoffSaver): Promise<void> {
  await fillThread(saver, "paused", SECRET);
  const failing = new StateGraph(Annotation.Root({ text: Annotation<string> }))
    .addNode("fail", ({ text }) => Promise.reject(new Error(`cannot use ${text}`)))
    .addEdge(START, "fail")
    .compile({ checkpointer: saver });
  await expect(failing.invoke({ text: SECRET }, on("failed"))).rejects.toThrow(SECRET);
}

/** Calls `look` while a runner's run is in its node, which is when its input is stored. */
async function duringRun(saver: HandoffSaver, look: () => Promise<void>): Promise<void> {
  const graph = new StateGraph(Annotation.Root({ text: Annotation<string> }))
    .addNode("wait", () => look().then(() => ({})))
    .addEdge(START, "wait")
    .compile({ checkpointer: saver });
  await saver.runner(graph, { name: "worker" }).invoke({ text: SECRET }, { ...on("running"), durability: "sync" });
}

async function expectSealed(database: TestDatabase): Promise<void> {
  const dump = await dumpOf(database);
  expect({ secret: shows(dump, SECRET), focus: shows(dump, "Declared focus") }).toEqual({ secret: false, focus: true });
}

async function expectUsable(saver: HandoffSaver): Promise<void> {
  expect(await saver.threads.verify("paused")).toMatchObject({ isSound: true });
  expect(await saver.receipts.list("paused")).toMatchObject([{ status: "current" }]);
  const file = (await saver.journal.read({ threadId: "paused" })).flatMap(({ files }) => files ?? [])[0];
  expect(String(await saver.journal.readFile("paused", file?.digest as string))).toBe(`notes on ${SECRET}`);
  await approvalGraph(saver).invoke(new Command({ resume: "yes" }), on("paused"));
  const { log } = await approvalGraph(saver).invoke(new Command({ resume: "sure" }), on("paused"));
  expect(log).toEqual([long(SECRET), "audited", "shipped: read yes sure"]);
}

describe("encryption", () => {
  it("keeps state, inputs, attachments, interrupts and errors out of a dump, and declared text in it", async () => {
    const database = await testDatabase();
    const saver = database.saver(SEALED);
    await plant(saver);
    await duringRun(saver, () => expectSealed(database));
    await expectUsable(saver);
  });

  it("does the same for threads that move in from a database that is not encrypted", async () => {
    const [from, database] = [(await testDatabase()).saver(), await testDatabase()];
    await plant(from);
    await migrateThreads({ from, to: database.saver(SEALED) });
    await expectSealed(database);
    await expectUsable(database.saver(SEALED));
  });

  it("encrypts an existing database beside a live run", async () => {
    const database = await testDatabase();
    await plant(database.saver());
    expect(shows(await dumpOf(database), SECRET)).toBe(true);
    const digests = "select state_digest from $schema.snapshot_handoffs where step >= 0";
    const plainDigests = (await database.query<{ state_digest: string }>(digests)).map((row) => row.state_digest);
    await chatGraph(database.saver()).invoke({ messages: ["one"] }, on("running-too"));
    const strict = database.saver(SEALED);
    await expect(strict.getTuple(on("paused"))).rejects.toMatchObject({ code: "WRONG_KEY" });

    const rollOut = database.saver({ encryption: { ...SEALED.encryption, allowUnsealed: true } });
    await chatGraph(rollOut).invoke({ messages: ["two"] }, on("running-too"));
    await database.saver().handoffs.update("running", { focus: "Plain so far" });
    await chatGraph(database.saver()).updateState(on("running"), { messages: [] }, "reply");
    await duringRun(rollOut, async () => {
      expect(await strict.threads.reseal()).toEqual({ sealed: 4, rewrapped: 0 });
      await expectSealed(database);
    });
    const dump = await dumpOf(database);
    expect(plainDigests.filter((digest) => dump.includes(digest.slice(-64)))).toEqual([]);
    expect(textsOf(await chatGraph(rollOut).invoke({ messages: ["three"] }, on("running-too")))).toHaveLength(6);
    expect(await strict.threads.verify("running")).toMatchObject({ isSound: true });
    await expectUsable(strict);
    expect(await strict.threads.reseal()).toEqual({ sealed: 0, rewrapped: 0 });
  });

  it("seals the input of a crashed run so that it is still recovered, and drops an unfinished plain copy", async () => {
    const database = await testDatabase();
    const [plain, sealed] = [database.saver(), database.saver(SEALED)];
    await chatGraph(plain).invoke({ messages: [SECRET] }, on("half-copied"));
    await database.query("update $schema.handoff_threads set staged = true");
    // The run is held before it has saved anything, so its input is all that there is of it.
    plain.getTuple = async () => {
      expect(shows(JSON.stringify((await rowsOf(database)).handoff_runs), SECRET)).toBe(true);
      await database.query("update $schema.handoff_threads set claim_expires_at = now() where claim_is_run");
      await sealed.threads.reseal();
      expect(shows(await dumpOf(database), SECRET)).toBe(false);
      await sealed.runner(chatGraph(sealed), { name: "worker" }).recover();
      throw new Error("crashed");
    };
    const run = plain.runner(chatGraph(plain), { name: "worker" }).invoke({ messages: [SECRET] }, on("t"));
    await expect(run).rejects.toThrow("crashed");
    expect(textsOf((await chatGraph(sealed).getState(on("t"))).values)).toEqual([SECRET, `Re: ${SECRET}`]);
  });

  it("rotates keys without rewriting any state", async () => {
    const database = await testDatabase();
    await plant(database.saver(SEALED));
    const { handoff_threads: _before, ...rows } = await rowsOf(database);
    const rotating = database.saver({ encryption: { keys: KEYS, current: "new" } });
    expect(await rotating.getTuple(on("paused"))).toBeDefined();
    expect(await rotating.threads.reseal()).toEqual({ sealed: 0, rewrapped: 2 });
    expect(await rowsOf(database)).toMatchObject(rows);
    await expectUsable(database.saver({ encryption: { keys: { new: KEYS.new }, current: "new" } }));
  });

  it("gives WRONG_KEY for a missing or wrong key, and reseals the other threads first", async () => {
    const database = await testDatabase();
    await chatGraph(database.saver(SEALED)).invoke({ messages: ["hi"] }, on("t"));
    const missing = database.saver({ encryption: { keys: { new: KEYS.new }, current: "new" } });
    for (const saver of [
      database.saver(),
      missing,
      database.saver({ encryption: { keys: { old: KEYS.new }, current: "old" } }),
    ]) {
      await expect(saver.getTuple(on("t"))).rejects.toMatchObject({ code: "WRONG_KEY" });
      await expect(saver.threads.verify("t")).rejects.toMatchObject({ code: "WRONG_KEY" });
      await expect(saver.threads.copy("t", "u")).rejects.toMatchObject({ code: "WRONG_KEY" });
    }
    await chatGraph(database.saver()).invoke({ messages: ["hi"] }, on("plain"));
    await expect(missing.threads.reseal()).rejects.toMatchObject({ code: "WRONG_KEY" });
    expect(await missing.getTuple(on("plain"))).toBeDefined();
  });

  it.each([
    ["another row of its thread", "t", "1"],
    ["the same row of a copy", "copy", "0"],
    ["the same row in plain text", "plain", "0"],
  ])("refuses an item that was replaced by %s", async (_, donor, offset) => {
    const database = await testDatabase();
    await chatGraph(database.saver(SEALED)).invoke({ messages: [long("hi")] }, on("t"));
    await chatGraph(database.saver()).invoke({ messages: [long("hi")] }, on("plain"));
    await database.saver(SEALED).threads.copy("t", "copy");
    const keyOf = (id: string) => `(select key from $schema.handoff_threads where thread_id = '${id}')`;
    // Through the client, since Citus may have the two threads on different nodes.
    const donated = await database.query(`select id, body from $schema.handoff_items where thread = ${keyOf(donor)}`);
    const replace = `update $schema.handoff_items set body = $2 where thread = ${keyOf("t")} and id + ${offset} = $1`;
    for (const { id, body } of donated) await database.query(replace, [id, body]);
    await expect(database.saver(SEALED).getTuple(on("t"))).rejects.toMatchObject({ code: "CORRUPT_DATA" });
  });

  it("stores a chat in space that grows with its length", async () => {
    const database = await testDatabase();
    const chat = chatGraph(database.saver(SEALED));
    const sizes: number[] = [];
    for (let turn = 1; turn <= 60; turn++) {
      await chat.invoke({ messages: [long(`turn ${turn}`)] }, on("t"));
      if (turn % 30 === 0) sizes.push(JSON.stringify(await rowsOf(database)).length);
    }
    expect((sizes[1] as number) / (sizes[0] as number)).toBeLessThan(2.3);
  });
});
