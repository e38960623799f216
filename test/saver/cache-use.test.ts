import { RunControl } from "@langchain/langgraph";
import { drizzle } from "drizzle-orm/node-postgres";
import type pg from "pg";
import { HandoffSaver } from "../../src/index.js";
import { type Services, servicesOf } from "../../src/threads/services.js";
import { chain, on } from "../claims/support.js";
import { startProxy } from "../faults/proxy.js";
import { afterTest } from "../support/cleanup.js";
import { describeOnServer, serverUrl, testDatabase } from "../support/database.js";
import { collectGarbage } from "../support/garbage.js";
import { noise, save, thread, valuesAt } from "./helpers.js";

describeOnServer("reads of a cached thread", () => {
  it("all use the cache when they come at once", async () => {
    const db = await testDatabase();
    const proxy = await startProxy(db.url as string);
    const saver = HandoffSaver.fromConnString(proxy.url, { schema: db.schema });
    afterTest(() => saver.end());
    const values = { text: noise(1, 200_000) };
    await save(saver, thread("t"), values);
    const before = proxy.received;
    expect(await Promise.all([1, 2, 3].map(() => valuesAt(saver, thread("t"))))).toEqual([values, values, values]);
    expect(proxy.received - before).toBeLessThan(20_000);
  });

  it("do not wait behind a save that waits for a lock", async () => {
    const db = await testDatabase();
    const saver = db.saver();
    const first = await save(saver, thread("t"), { count: 1 });
    let saved: Promise<unknown> | undefined;
    await drizzle(db.client as pg.Pool).transaction(async (tx) => {
      await saver.handoffs.update("t", { focus: "Locked" }, { tx });
      const read = () => valuesAt(saver, thread("t"));
      const early = [read(), read()];
      saved = save(saver, first, { count: 2 });
      for (const values of [...(await Promise.all([...early, read()])), await read()]) expect(values?.count).toBe(1);
    });
    await saved;
    expect((await valuesAt(saver, thread("t")))?.count).toBe(2);
  });
});

it("holds a thread that is too large for the cache while its run lives, but not for a RunControl's life", async () => {
  const saver = (await testDatabase()).saver({ cacheBytes: 0 });
  const control = new RunControl();
  const isHeld = async (threadId: string): Promise<boolean> => {
    await collectGarbage();
    const config = { control, metadata: {} };
    return (servicesOf(saver) as Services).checkpoints.runOf(config, threadId)?.cache !== undefined;
  };
  const whileLive: boolean[] = [];
  const graph = chain({
    look: async (_, { configurable }) => void whileLive.push(await isHeld(configurable?.thread_id)),
  }).compile({ checkpointer: saver });
  const metadata = { shared: true };
  for (const id of ["a", "b", "c"]) await graph.invoke({}, { ...on(id), control, metadata });
  expect(whileLive).toEqual([true, true, true]);
  expect(await isHeld("b")).toBe(false);
});

it.each(serverUrl ? ["the server", "PGlite"] : ["PGlite"])(
  "reads that follow each other at once keep to the cache's bound, on %s",
  async (where) => {
    const db = await testDatabase({ pglite: where === "PGlite" });
    const [writer, reader] = [db.saver(), db.saver({ cacheBytes: 1_000_000 })];
    const threadIds = Array.from({ length: 8 }, (_, at) => `t${at}`);
    for (const [seed, id] of threadIds.entries()) await save(writer, thread(id), { text: noise(seed, 100_000) });
    for (const id of threadIds) await reader.getTuple(thread(id));
    const { checkpoints } = servicesOf(reader) as Services;
    const held = threadIds.reduce((sum, id) => sum + (checkpoints.cacheOf(id)?.weigh() ?? 0), 0);
    expect(held).toBeGreaterThan(0);
    expect(held).toBeLessThanOrEqual(1_000_000);
  },
);
