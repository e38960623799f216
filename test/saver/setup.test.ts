import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import pg from "pg";
import { describe, expect, it } from "vitest";
import { HandoffSaver } from "../../src/index.js";
import { afterTest } from "../support/cleanup.js";
import { describeOnServer, testDatabase } from "../support/database.js";
import { collect, noise, save, tablesOf, thread, valuesAt } from "./helpers.js";
import { spawnWorker } from "./spawn-worker.js";

const notSetUp = (fix: string) => ({ code: "NOT_SET_UP", message: expect.stringContaining(fix) });

async function expectToWork(saver: HandoffSaver): Promise<void> {
  const values = { text: noise(1, 500) };
  await saver.putWrites(await save(saver, thread("t"), values), [["text", 1]], "task");
  await saver.handoffs.update("t", { focus: "Work" });
  expect(await collect(saver.list(thread("t")))).toMatchObject([{ checkpoint: { channel_values: values } }]);
  expect(await saver.handoffs.get("t")).toMatchObject({ focus: "Work" });
  expect((await saver.threads.list()).threads).toHaveLength(1);
  await saver.deleteThread("t");
  expect(await saver.getTuple(thread("t"))).toBeUndefined();
}

describe("a schema", () => {
  it("that was not set up gives NOT_SET_UP, until it is", async () => {
    const db = await testDatabase({ setup: false });
    const saver = db.saver();
    await expect(saver.getTuple(thread("t"))).rejects.toMatchObject(notSetUp("setup()"));
    await expect(save(saver, thread("t"), {})).rejects.toMatchObject(notSetUp("setup()"));
    await expect(collect(saver.list({}))).rejects.toMatchObject(notSetUp("setup()"));
    await db.saver().setup();
    await expectToWork(saver);
  });

  it("that is behind gives NOT_SET_UP", async () => {
    const db = await testDatabase();
    await db.query("delete from $schema.handoff_migrations where version > 1");
    await expect(db.saver().getTuple(thread("t"))).rejects.toMatchObject(notSetUp("setup()"));
  });

  it("from a newer release is used if it is compatible, and refused if not", async () => {
    const db = await testDatabase();
    await db.query("insert into $schema.handoff_migrations values (1000, 1)");
    await db.saver().setup();
    await expectToWork(db.saver());
    await db.query("insert into $schema.handoff_migrations values (1001, 1001)");
    await expect(db.saver().setup()).rejects.toMatchObject(notSetUp("Upgrade"));
    await expect(db.saver().getTuple(thread("t"))).rejects.toMatchObject(notSetUp("Upgrade"));
  });

  it("is left as it was when one of the app's tables has a name that setup() needs", async () => {
    const db = await testDatabase({ setup: false });
    await db.query("create schema $schema");
    await db.query("create table $schema.current_blockers ()");
    await expect(db.saver().setup()).rejects.toMatchObject({
      code: "DATABASE_ERROR",
      message: expect.stringMatching(/current_blockers.*schema option/),
    });
    expect(await tablesOf(db)).toEqual(["current_blockers"]);
  });

  it.each([`a"b'c\\`, "$$ $1 $& ?", "Mixed, Case.é;\n--", "__schema__"])("may be named %j", async (name) => {
    const db = await testDatabase({ schema: name === "__schema__" ? name : `${name}${process.pid}` });
    await expectToWork(db.saver());
  });

  it.each(["", "a\0", "x".repeat(64), "pg_mine", "$user"])("may not be named %j", async (schema) => {
    const db = await testDatabase({ setup: false });
    await expect(async () => db.saver({ schema }).setup()).rejects.toMatchObject({ code: "INVALID_INPUT" });
  });
});

describeOnServer("setup()", () => {
  it("succeeds in 20 bundled processes at once", async () => {
    const db = await testDatabase({ setup: false });
    const workers = Array.from({ length: 20 }, () => spawnWorker("setup", db.schema, db.url));
    await Promise.all(workers.map(({ hasSpoken }) => hasSpoken));
    for (const { child } of workers) child.stdin.end();
    expect(await Promise.all(workers.map(({ exited }) => exited))).toEqual(
      workers.map(() => ({ code: 0, output: "ready\n" })),
    );
    await expectToWork(db.saver());
  });

  it("runs no DDL on a current schema, so a role that may create nothing can call it", async () => {
    const db = await testDatabase();
    const role = `${db.schema}_app`;
    await db.query(`create role ${role} login`);
    afterTest(() => db.query(`drop owned by ${role}; drop role ${role}`));
    await db.query(`grant usage on schema $schema to ${role}`);
    await db.query(`grant select, insert, update, delete on all tables in schema $schema to ${role}`);
    const pool = new pg.Pool({ connectionString: db.url, options: `-c role=${role}` });
    afterTest(() => pool.end());
    await expect(pool.query(`create table ${db.schema}.other ()`)).rejects.toThrow("permission denied");
    const saver = new HandoffSaver(pool, undefined, { schema: db.schema });
    await saver.setup();
    await expectToWork(saver);
  });

  it('shares "public" with the official saver', async () => {
    const server = await testDatabase({ setup: false });
    await server.query("create database $schema");
    afterTest(() => server.query("drop database $schema with (force)"));
    const url = Object.assign(new URL(server.url as string), { pathname: server.schema }).href;
    const pool = new pg.Pool({ connectionString: url }).on("error", () => {});
    const official = new PostgresSaver(pool);
    const saver = new HandoffSaver(pool, undefined, { schema: "public", onWarning() {} });
    afterTest(() => pool.end());
    await official.setup();
    await save(official, thread("t"), { from: "official" });
    await saver.setup();
    await official.setup();
    await expectToWork(saver);
    expect(await valuesAt(official, thread("t"))).toEqual({ from: "official" });
  });
});
