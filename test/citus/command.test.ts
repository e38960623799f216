import { Command } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { HandoffSaver } from "../../src/index.js";
import { clientOf, EVERY_RIGHT, watch } from "../board/helpers.js";
import { approvalGraph, chatGraph, collect, forkChat, on, textsOf } from "../care/graphs.js";
import { fillThread } from "../care/rich-thread.js";
import { rowsOf, SEALED, shows } from "../care/stored.js";
import { run } from "../cli/helpers.js";
import { afterTest } from "../support/cleanup.js";
import { isCitus, serverUrl, testDatabase } from "../support/database.js";
import { ALL_SHARDED, createRole, shardedTables } from "./support.js";

const setup = (url: string | undefined, schema: string, ...flags: string[]) =>
  run(["setup", ...flags, "--db", url as string, "--schema", schema]);

describe("handoff setup --distribute", () => {
  it("does not go with --print", async () => {
    const { code, stdout, stderr } = await run(["setup", "--distribute", "--print"]);
    expect([code, stdout, stderr]).toEqual([2, "", expect.stringContaining("needs a connection")]);
  });

  it("says that a database has no Citus, and creates nothing", async ({ skip }) => {
    skip(!serverUrl, "needs a Postgres server");
    const db = await testDatabase({ setup: false });
    // A coordinator's other databases have no Citus.
    const url = isCitus ? Object.assign(new URL(db.url as string), { pathname: "template1" }).href : db.url;
    expect(await setup(url, db.schema, "--distribute")).toMatchObject({
      code: 5,
      stdout: "",
      stderr: expect.stringMatching(/has no Citus.*CREATE EXTENSION citus/s),
    });
    const shown = await run(["list", "--db", url as string, "--schema", db.schema]);
    expect(shown.stderr).toContain('Run "handoff setup"');
  });
});

describe.runIf(isCitus)("handoff setup --distribute, on a cluster", () => {
  it("refuses a worker", async () => {
    const db = await testDatabase({ setup: false });
    const [worker] = await db.query(
      "select nodename as hostname, nodeport as port from pg_dist_node where groupid > 0",
    );
    const { code, stderr } = await setup(
      Object.assign(new URL(db.url as string), worker).href,
      db.schema,
      "--distribute",
    );
    expect([code, stderr]).toEqual([5, expect.stringContaining("Connect to the coordinator")]);
  });

  it("makes a new schema, which a later setup leaves distributed", async () => {
    const db = await testDatabase({ setup: false });
    for (const flags of [["--distribute"], [], ["--distribute"]]) {
      expect(await setup(db.url, db.schema, ...flags)).toMatchObject({ code: 0, stderr: "" });
      expect(await shardedTables(db)).toEqual(ALL_SHARDED);
    }
    expect(textsOf(await chatGraph(db.saver()).invoke({ messages: ["hi"] }, on("t")))).toHaveLength(2);
  });

  it("takes an app's data along, for an owner who is no superuser and workers that keep their grants", async () => {
    const db = await testDatabase({ setup: false });
    const [owner, worker] = [await createRole(db, "owner"), await createRole(db, "worker")];
    await db.query(`create schema $schema authorization ${owner.role}`);
    expect(await setup(owner.url, db.schema)).toMatchObject({ code: 0 });
    await db.queryEach(`grant usage on schema $schema to ${worker.role};
      grant select, insert, update, delete on all tables in schema $schema to ${worker.role}`);
    const root = HandoffSaver.fromConnString(worker.url, { schema: db.schema, ...SEALED });
    afterTest(() => root.end());
    const [acme, globex] = [root.forTenant("acme"), root.forTenant("globex")];
    for (const saver of [acme, globex]) await fillThread(saver, "paused", "the plan");
    await globex.threads.update("paused", { title: "Globex's own" });
    const fork = await forkChat(acme, "forked");
    const runner = acme.runner(chatGraph(acme), { name: "chat" });
    const { runId } = await runner.enqueue({ messages: ["queued"] }, on("waiting"));
    const history = await collect(acme.list({}));

    expect(await setup(owner.url, db.schema, "--distribute")).toMatchObject({ code: 0, stderr: "" });
    expect(await shardedTables(db)).toEqual(ALL_SHARDED);

    expect(await collect(acme.list({}))).toEqual(history);
    expect(textsOf(await chatGraph(acme).invoke({ messages: ["on"] }, fork))).toHaveLength(6);
    await approvalGraph(acme).invoke(new Command({ resume: "yes" }), on("paused"));
    const { log } = await approvalGraph(acme).invoke(new Command({ resume: "sure" }), on("paused"));
    expect(log.at(-1)).toBe("shipped: read yes sure");
    watch(runner);
    expect(await acme.runs.wait("waiting", runId)).toMatchObject({ status: "finished" });
    const { body } = await clientOf(root, { ...EVERY_RIGHT, tenant: "globex" })("thread", { threadId: "paused" });
    expect(body.waits).toHaveLength(1);
    expect(await root.threads.prune({ keepLast: 1 })).toMatchObject({ threadsPruned: 4 });
    for (const id of ["paused", "forked", "waiting"])
      expect(await acme.threads.verify(id)).toMatchObject({ isSound: true });
    const dump = async () => JSON.stringify(await rowsOf(db));
    expect([shows(await dump(), "notes on the plan"), shows(await dump(), "Globex's own")]).toEqual([false, true]);
    await globex.erase({ all: true });
    expect(shows(await dump(), "Globex's own")).toBe(false);
    expect((await acme.threads.list()).threads).toHaveLength(3);
  });
});
