import { Command } from "@langchain/langgraph";
import { expect, it, vi } from "vitest";
import { HandoffStore } from "../../src/store/index.js";
import { serverUrl, testDatabase } from "../support/database.js";
import { pgvectorUrl } from "../support/server.js";
import { expectRecovery } from "../upgrade/support.js";
import { expectThreadsToGoOn } from "./dumped-threads.js";
import { DUMP_KEYS } from "./format-1.js";
import { DUMP_FILE, INDEX, jobRunner, WIDTH, wideGraph } from "./format-2.js";
import { on } from "./graphs.js";
import { restoreDump } from "./restore-dump.js";

async function restored(options = {}) {
  const database = await testDatabase({ setup: false, ...options });
  await restoreDump(database, DUMP_FILE);
  await database.saver().setup();
  return database;
}

it(`opens and resumes a dump of format 2 on ${serverUrl ? "a server" : "PGlite"}`, async () => {
  const database = await restored();
  const [saver, sealed] = [database.saver(), database.saver(DUMP_KEYS)];
  await expectThreadsToGoOn(saver, sealed, { wide: "blocked" });

  const { interrupts } = await saver.interrupts.list({ threadId: "wide" });
  const resume = Object.fromEntries(interrupts.map(({ id, value }) => [id, value]));
  const { log } = await wideGraph(saver).invoke(new Command({ resume }), on("wide"));
  expect(log).toEqual(Array.from({ length: WIDTH }, (_, part) => `Approve part ${part}?`));
});

it("its tenants' queued runs, answers, failures, crashes and events go on", async () => {
  const database = await restored();
  const [saver, sealed] = [database.saver(), database.saver(DUMP_KEYS)];
  for (const own of [saver.forTenant("acme"), sealed.forTenant("bank")]) {
    expect(await own.threads.get("queued")).toMatchObject({ title: "A title", metadata: { user: "ada" } });
    expect(await own.runs.list("failed")).toMatchObject([{ status: "failed", error: { message: "The job failed" } }]);
    await own.runs.retry("failed");
    const runner = jobRunner(own, true);
    void runner.watch();
    const logOf = async (threadId: string) => (await runner.compiled.getState(on(threadId))).values.log;
    await vi.waitFor(
      async () =>
        expect(await Promise.all(["queued", "failed", "answered"].map(logOf))).toEqual([
          ["first", "done", "second", "done"],
          ["fail", "done"],
          ["ask", "yes"],
        ]),
      { timeout: 30_000 },
    );
    expect(await own.runs.get("queued", "later")).toMatchObject({ status: "queued" });
  }
  const acme = saver.forTenant("acme");
  await expectRecovery(acme, "steps", "crashed");
  expect(await acme.threads.get("signalled")).toMatchObject({ status: "blocked" });
  const event = await new Promise((resolve) => saver.events.subscribe("notices", { types: ["closed"] }, resolve));
  expect(event).toMatchObject({ type: "closed", tenant: "acme", threadId: "noticed" });
});

it("its memories and store items are found by the vectors that it holds", async () => {
  const database = await restored({ pgvector: true, pglite: !pgvectorUrl });
  const saver = database.saver({ index: INDEX });
  await saver.setup();
  const acme = saver.forTenant("acme");
  expect(await acme.memories.search("basket lapse")).toMatchObject([{ text: "Carts expire overnight" }]);
  const store = new HandoffStore(acme, { index: INDEX });
  expect(await store.search(["users"], { query: "reimburse" })).toMatchObject([{ key: "order", value: { total: 40 } }]);
  expect(await saver.memories.reindex()).toEqual({ embedded: 0 });
});
