import { interrupt } from "@langchain/langgraph";
import pg from "pg";
import { onTestFinished } from "vitest";
import { setupScript } from "../../src/db/migrator.js";
import { HandoffSaver } from "../../src/index.js";
import { type Services, servicesOf } from "../../src/threads/services.js";
import { chain, on, pass } from "../claims/support.js";
import { noise, save, thread, valuesAt } from "../saver/helpers.js";
import { afterTest } from "../support/cleanup.js";
import { describeOnServer, testDatabase } from "../support/database.js";

const QUESTION = "Don’t ship? 🚢";

function poolAt(config: pg.PoolConfig): pg.Pool {
  const pool = new pg.Pool(config).on("error", () => {});
  afterTest(() => pool.end());
  return pool;
}

function timesIn(value: unknown): number[] {
  if (value instanceof Date) return [value.getTime()];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(timesIn) : [];
}

/** Uses every kind of value that comes back from the database: text, bytes, numbers, arrays, JSON and times. */
async function expectToWork(saver: HandoffSaver): Promise<void> {
  await saver.setup();
  const graph = chain({ a: pass, ask: () => interrupt(QUESTION) }).compile({ checkpointer: saver });
  const log = [`\\ é ${noise(1, 20_000)}`];
  await saver.runner(graph, { name: "worker" }).invoke({ log }, on("tē"));
  await saver.handoffs.update("tē", { focus: QUESTION });
  await saver.journal.append("tē", { type: "note", text: QUESTION });
  await saver.threads.copy("tē", "copy");
  const claim = await saver.claims.acquire("copy", { agent: "ada", leaseMs: 60_000 });
  await saver.memories.store([{ type: "insight", text: "Ships sail" }]);
  const found = {
    claim,
    threads: (await saver.threads.list()).threads,
    history: await saver.handoffs.history("tē"),
    journal: await saver.journal.read(),
    memories: await saver.memories.search("ships"),
  };
  for (const [name, part] of Object.entries(found)) {
    const ages = timesIn(part).map((time) => Math.abs(time - Date.now()));
    expect(Math.max(...ages), name).toBeLessThan(600_000);
    expect(ages, name).not.toEqual([]);
  }
  expect(await saver.handoffs.get("tē")).toMatchObject({ focus: QUESTION, blockers: [{ description: QUESTION }] });
  expect((await graph.getState(on("copy"))).values.log).toEqual([...log, "a"]);
  const first = await save(saver, thread("texts"), { text: "short" });
  const text = noise(2, 1000);
  expect(await valuesAt(saver, await save(saver, first, { text }))).toEqual({ text });
  expect(await saver.threads.verify("copy")).toMatchObject({ isSound: true });
  expect((await saver.threads.prune({ keepLast: 1, threadIds: ["tē"] })).snapshots).toBe(2);
}

const ODD_SETTINGS = {
  DateStyle: "SQL,DMY",
  TimeZone: "Asia/Kolkata",
  IntervalStyle: "sql_standard",
  bytea_output: "escape",
  extra_float_digits: "-3",
  search_path: "nowhere",
  array_nulls: "off",
};

it("works on a PGlite with odd settings", async () => {
  const db = await testDatabase({ pglite: true, setup: false });
  afterTest(() => db.query("reset all"));
  for (const setting of Object.entries(ODD_SETTINGS)) await db.query("select set_config($1, $2, false)", setting);
  await expectToWork(db.saver());
});

describeOnServer("the app's settings", () => {
  it.each([
    ODD_SETTINGS,
    { DateStyle: "German", standard_conforming_strings: "off" },
    { DateStyle: "Postgres" },
    { TimeZone: "Asia/Kathmandu" },
  ])("%j change no result, and stay as they are", async (settings) => {
    const { url, schema } = await testDatabase({ setup: false });
    const options = Object.entries(settings).map(([name, value]) => `-c ${name}=${value}`);
    const pool = poolAt({ connectionString: url, max: 1, options: options.join(" ") });
    const before = await pool.query("show DateStyle");
    await expectToWork(new HandoffSaver(pool, undefined, { schema }));
    expect((await pool.query("show DateStyle")).rows).toEqual(before.rows);
  });

  it("for pg's global parsers change no result", async () => {
    const db = await testDatabase({ setup: false });
    for (const type of [...Object.values(pg.types.builtins), 1005, 1007, 1009, 1016]) {
      const parser = pg.types.getTypeParser(type);
      onTestFinished(() => pg.types.setTypeParser(type, parser));
      pg.types.setTypeParser(type, () => "the app's");
    }
    await expectToWork(db.saver());
  });

  it("are refused if client_encoding would change text", async () => {
    const { url, schema } = await testDatabase();
    const pool = poolAt({ connectionString: url, max: 1 });
    await pool.query("set client_encoding = LATIN1");
    await expect(new HandoffSaver(pool, undefined, { schema }).getTuple(on("t"))).rejects.toMatchObject({
      code: "DATABASE_ERROR",
      message: expect.stringContaining("client_encoding"),
    });
  });
});

describeOnServer("a database", () => {
  async function encodedAs(encoding: string): Promise<pg.Pool> {
    const server = await testDatabase({ setup: false });
    await server.query(`create database $schema encoding '${encoding}' locale 'C' template template0`);
    afterTest(() => server.query("drop database $schema with (force)"));
    return poolAt({ connectionString: Object.assign(new URL(server.url as string), { pathname: server.schema }).href });
  }

  it("in SQL_ASCII keeps any text", async () => expectToWork(new HandoffSaver(await encodedAs("SQL_ASCII"))));

  it("in LATIN1 is refused, unless it is set up already: then it opens with a warning", async () => {
    const pool = await encodedAs("LATIN1");
    const saver = new HandoffSaver(pool);
    const refusal = { code: "DATABASE_ERROR", message: expect.stringContaining("ENCODING 'UTF8'") };
    await expect(saver.setup()).rejects.toMatchObject(refusal);
    await pool.query(setupScript("handoff"));
    expect(await (servicesOf(saver) as Services).db.setup()).toMatchObject([{ code: "DATABASE_NOT_UTF8" }]);
    const log = [QUESTION.repeat(20)];
    await chain({ a: pass }).compile({ checkpointer: saver }).invoke({ log }, on("t"));
    expect((await new HandoffSaver(pool).getTuple(on("t")))?.checkpoint.channel_values.log).toEqual([...log, "a"]);
    await expect(saver.handoffs.update("t", { focus: QUESTION })).rejects.toMatchObject(refusal);
  });
});
