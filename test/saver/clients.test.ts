import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PGlite } from "@electric-sql/pglite";
import { drizzle as overPg } from "drizzle-orm/node-postgres";
import { drizzle as overPGlite } from "drizzle-orm/pglite";
import pg from "pg";
import { describe, expect, it } from "vitest";
import { HandoffSaver } from "../../src/index.js";
import { afterTest } from "../support/cleanup.js";
import { describeOnServer, testDatabase } from "../support/database.js";
import { noise, save, thread, valuesAt } from "./helpers.js";
import { spawnWorker, temporaryDirectory } from "./spawn-worker.js";

async function expectToWorkAndEnd(saver: HandoffSaver): Promise<void> {
  await saver.setup();
  const values = { text: noise(1, 20_000), bytes: Buffer.of(0, 255) };
  await save(saver, thread("t"), values);
  expect(await valuesAt(saver, thread("t"))).toEqual(values);
  await saver.end();
  await saver.end();
  await expect(saver.getTuple(thread("t"))).rejects.toMatchObject({ code: "INVALID_INPUT" });
}

describeOnServer("a saver on a server", () => {
  it.each([
    ["a pool of one connection", (pool: pg.Pool) => pool],
    ["a drizzle database", (pool: pg.Pool) => overPg(pool)],
  ])("works on %s, and leaves it open", async (_, clientOf) => {
    const { url, schema } = await testDatabase({ setup: false });
    const pool = new pg.Pool({ connectionString: url, max: 1 });
    afterTest(() => pool.end());
    await expectToWorkAndEnd(new HandoffSaver(clientOf(pool), undefined, { schema }));
    expect((await pool.query("select 1 as one")).rows).toEqual([{ one: 1 }]);
  });

  it("works from a connection string, and closes its own connections", async () => {
    const db = await testDatabase({ setup: false });
    const url = new URL(db.url as string);
    url.searchParams.set("application_name", db.schema);
    await expectToWorkAndEnd(HandoffSaver.fromConnString(url.href, { schema: db.schema }));
    const connections = () => db.query("select from pg_stat_activity where application_name = $1", [db.schema]);
    await expect.poll(connections, { timeout: 8000 }).toEqual([]);
  });

  it("commits the saves in flight before it ends", async () => {
    const db = await testDatabase();
    const saver = HandoffSaver.fromConnString(db.url as string, { schema: db.schema });
    const saving = save(saver, thread("t"), { count: 1 });
    await saver.end();
    expect(await valuesAt(db.saver(), await saving)).toEqual({ count: 1 });
  });

  it("reads a 50 MB value in under 600 MB of memory", async () => {
    const db = await testDatabase();
    const text = noise(1, 50_000_000);
    await save(db.saver(), thread("t"), { text });
    const read = JSON.parse((await spawnWorker("read", db.schema, db.url).exited).output);
    expect(read).toMatchObject({ length: text.length, end: text.slice(-20) });
    expect(read.peakKb).toBeLessThan(600_000);
  });
});

describe("a saver on the app's PGlite", () => {
  it("works through drizzle, leaves it open, and gives a coded error once the app has closed it", async () => {
    const client = await PGlite.create();
    await expectToWorkAndEnd(new HandoffSaver(overPGlite(client)));
    const saver = new HandoffSaver(client);
    expect(await saver.getTuple(thread("t"))).toBeDefined();
    await client.close();
    await expect(saver.getTuple(thread("t"))).rejects.toMatchObject({ code: "DATABASE_ERROR" });
    await expect(saver.setup()).rejects.toMatchObject({ code: "DATABASE_ERROR" });
  });
});

describe("a saver", () => {
  it("refuses a misspelt option, and options in the place of a serde", () => {
    const refusal = (text: string) =>
      expect.objectContaining({ code: "INVALID_INPUT", message: expect.stringContaining(text) });
    expect(() => HandoffSaver.embedded("unused", { encrypt: {} } as never)).toThrow(refusal('"encrypt"'));
    expect(() => new HandoffSaver(new pg.Pool(), { schema: "a" } as never)).toThrow(refusal("Options come third"));
  });

  it.each([[undefined], ["postgres://ann:s3cret@db/app"], [{}], [new pg.Client()]])(
    "refuses bad client %#",
    (client) => {
      expect(() => new HandoffSaver(client as never)).toThrow(
        expect.objectContaining({ code: "INVALID_INPUT", message: expect.not.stringContaining("s3cret") }),
      );
    },
  );
});

describe("the embedded database", () => {
  it("serves one process at a time, and keeps what a killed one saved", async () => {
    const directory = join(temporaryDirectory(), "not yet", "made");
    const holder = spawnWorker("hold", directory);
    await holder.hasSpoken;
    const [saver, sibling] = [HandoffSaver.embedded(directory), HandoffSaver.embedded(`${directory}/.`)];
    await expect(saver.setup()).rejects.toMatchObject({
      code: "DATABASE_LOCKED",
      details: { holder: expect.stringContaining(`pid ${holder.child.pid}`) },
    });

    holder.child.kill("SIGKILL");
    await holder.exited;
    expect(await valuesAt(saver, thread("t"))).toEqual({ pid: holder.child.pid });
    expect(readFileSync(join(directory, ".gitignore"), "utf8")).toBe("*\n");

    // The savers of one process share it, until the last of them ends.
    await sibling.setup();
    await saver.end();
    await save(sibling, thread("t"), { text: "from the test" });
    await sibling.end();
    expect(await spawnWorker("read", directory).exited).toEqual({
      code: 0,
      output: expect.stringContaining("from the test"),
    });
  });

  it("says so when its directory cannot be made", async () => {
    const file = join(temporaryDirectory(), "file");
    writeFileSync(file, "");
    await expect(HandoffSaver.embedded(file).setup()).rejects.toMatchObject({
      code: "DATABASE_ERROR",
      message: expect.stringContaining(file),
    });
  });
});
