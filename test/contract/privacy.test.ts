import { randomBytes } from "node:crypto";
import { Annotation, interrupt, START, StateGraph } from "@langchain/langgraph";
import pg from "pg";
import type { HandoffSaver, PrivacyTier } from "../../src/index.js";
import { asks, resume, sends, stages } from "../handoffs/support.js";
import { afterTest } from "../support/cleanup.js";
import { describeOnServer, skipOnCitus } from "../support/database.js";
import { graphOf, on, stage } from "./graphs.js";

const TIERS = ["public-safe", "internal-operational", "private"] as const;
const PUBLIC = { clearance: "public-safe" } as const;
const TOKEN = `ghp_${"aB3dE6gH9".repeat(4)}`;

/** Every read of a thread that takes a clearance. */
async function readAll(saver: HandoffSaver, threadId: string, clearance: PrivacyTier) {
  const options = { clearance };
  const { threads } = await saver.threads.list(options);
  return {
    get: await saver.handoffs.get(threadId, options),
    history: await saver.handoffs.history(threadId, options),
    list: threads.filter((thread) => thread.threadId === threadId),
    find: await saver.handoffs.find(threadId, options),
    brief: await saver.handoffs.brief(threadId, options),
    journal: await saver.journal.read({ threadId, clearance }),
    receipts: await saver.receipts.list(threadId, options),
    memories: (await saver.memories.search(threadId, options)).filter(({ text }) => text === threadId),
  };
}

const tierOf = async (saver: HandoffSaver, threadId: string) => (await saver.handoffs.get(threadId))?.privacyTier;

test("above the reader's clearance a thread looks absent to every read, and at it, present", async () => {
  const { saver } = await stage();
  for (const tier of TIERS) {
    await graphOf(saver, () => ({ privacyTier: tier, focus: "f" })).invoke({ note: "" }, on(tier));
    await saver.receipts.check(tier, "tests", () => true);
    await saver.memories.store([{ type: "insight", text: tier, privacyTier: tier }]);
  }
  const absent = await readAll(saver, "none", "private");
  for (const [rank, tier] of TIERS.entries()) {
    for (const [allowed, clearance] of TIERS.entries()) {
      const reads = await readAll(saver, tier, clearance);
      if (rank > allowed) expect(reads).toEqual(absent);
      else for (const read of Object.values(reads)) expect(JSON.stringify(read)).toContain(tier);
    }
  }
});

test("a clearance that is misspelt is refused, not taken for none", async () => {
  const { handoffs } = (await stage()).saver;
  for (const read of ["get", "history", "find", "brief"] as const) {
    for (const options of [{ clearance: "public" }, { clearence: "public-safe" }, "public-safe", null]) {
      await expect(handoffs[read]("t", options as never)).rejects.toMatchObject({ code: "INVALID_INPUT" });
    }
  }
});

test("a save sets the tier first or raises it, and only an update lowers it, across branches", async () => {
  const { saver } = await stage();
  const graph = graphOf(saver, ({ note }) => ({ privacyTier: note as PrivacyTier }));
  const tierAfter = (note: PrivacyTier) => graph.invoke({ note }, on("t")).then(() => tierOf(saver, "t"));
  expect(await tierAfter("public-safe")).toBe("public-safe");
  const whilePublic = (await graph.getState(on("t"))).config;
  expect(await tierAfter("private")).toBe("private");
  expect(
    await saver.handoffs.get("t", { ...PUBLIC, checkpointId: whilePublic.configurable?.checkpoint_id }),
  ).toBeUndefined();
  expect(await tierAfter("public-safe")).toBe("private");
  await graph.updateState(whilePublic, { note: "fork" });
  expect(await tierOf(saver, "t")).toBe("private");
  await saver.handoffs.update("t", { privacyTier: "public-safe" });
  await graphOf(saver).invoke({ note: "" }, on("t"));
  expect(await tierOf(saver, "t")).toBe("public-safe");
});

test("a node that names a tier raises the thread, though an update that it has not seen lowered it", async () => {
  const { saver } = await stage();
  const lower = (threadId: string) => saver.handoffs.update(threadId, { privacyTier: "public-safe" });
  const secret = { privacyTier: "private", summary: "Acme" } as const;
  await saver.handoffs.update("live", { privacyTier: "private" });
  await stages([{ a: () => lower("live").then(sends(secret) as () => object) }], saver).invoke({}, on("live"));
  const paused = stages([{ inner: stages([{ a: asks("Go on?", secret) }]) }], saver);
  await paused.invoke({ handoff: { privacyTier: "private" } }, on("paused"));
  await lower("paused");
  await paused.invoke(resume(), on("paused"));
  expect([await tierOf(saver, "live"), await tierOf(saver, "paused")]).toEqual(["private", "private"]);
});

test("a public reader is not told who holds a claim", async () => {
  const { saver } = await stage({ defaultPrivacyTier: "public-safe" });
  const first = await saver.claims.acquire("t", { agent: "Acme 1" });
  const claim = await saver.claims.reassign("t", { token: first.token, to: "ada@Acme.com", note: "token=hunter2x9Qz" });
  await graphOf(saver, () => ({ completed: ["Shipped"] })).invoke({ note: "" }, claim.config);
  await saver.claims.release("t", claim);
  const reads = await readAll(saver, "t", "public-safe");
  expect(reads.journal).toMatchObject([{ text: "Shipped" }]);
  expect(JSON.stringify(reads)).not.toContain("Acme");
  expect(JSON.stringify(await readAll(saver, "t", "internal-operational"))).not.toContain("hunter2");
  await expect(saver.journal.read({ ...PUBLIC, agent: "Acme 1" })).rejects.toMatchObject({ code: "INVALID_INPUT" });
});

test("lowering the tier does not reveal what was written while it was higher", async () => {
  const { db, saver } = await stage();
  const graph = graphOf(saver, () => ({
    privacyTier: "private",
    focus: "Acme's layoffs",
    blockers: ["Acme's lawyers"],
  }));
  await graph.invoke({ note: "" }, on("t"));
  const { config } = await graph.getState(on("t"));
  await graphOf(saver).invoke({ note: "" }, on("t"));
  await saver.journal.append("t", { type: "attempt", outcome: "failed", text: "Called Acme" });
  await saver.receipts.check("t", "Acme's audit", () => true);
  await saver.threads.abandon("t", { reason: "Acme withdrew" });
  await saver.handoffs.update("t", { privacyTier: "public-safe", focus: "A client", clear: ["blockers", "evidence"] });
  const reads = await readAll(saver, "t", "public-safe");
  expect(reads.get?.focus).toBe("A client");
  expect(JSON.stringify([reads, await db.query("select * from $schema.public_handoffs")])).not.toContain("Acme");
  expect(
    await saver.handoffs.get("t", { ...PUBLIC, checkpointId: config.configurable?.checkpoint_id }),
  ).toBeUndefined();
  expect(await saver.handoffs.brief("t")).toContain("Acme withdrew");
  await graph.updateState(config, { note: "fork" });
  expect(await tierOf(saver, "t")).toBe("private");
});

test.each([
  ["nextSteps", { nextSteps: [`Use\n${TOKEN}`] }, "private"],
  ["dedupeKey", { dedupeKey: "dana@example.com" }, "internal-operational"],
] as const)("a finding in %s raises the tier and warns, and the save goes through", async (field, patch, tier) => {
  const { db, saver } = await stage();
  await graphOf(saver, () => ({ privacyTier: "public-safe", ...patch })).invoke({ note: "" }, on("t"));
  expect(await saver.handoffs.get("t")).toMatchObject({ ...patch, privacyTier: tier });
  expect(await db.query("select from $schema.public_handoffs")).toEqual([]);
  expect(db.warnings).toEqual([{ code: "PRIVACY_RAISED", threadId: "t", message: expect.stringContaining(field) }]);
  expect(JSON.stringify(db.warnings)).not.toMatch(/ghp_|dana/);
  expect((await saver.handoffs.update("t", { privacyTier: "public-safe" })).privacyTier).toBe(tier);
  await saver.handoffs.update("t", { privacyTier: "public-safe", clear: [field] });
  expect(await db.query("select thread_id from $schema.public_handoffs")).toEqual([{ thread_id: "t" }]);
  expect(JSON.stringify(await readAll(saver, "t", "public-safe"))).not.toMatch(/ghp_|dana/);
});

test("a public reader gets neither an agent's name nor a reason that holds a finding", async () => {
  const { saver } = await stage({ defaultPrivacyTier: "public-safe" });
  await saver.handoffs.update("t", { focus: "f" }, { agent: "dana@example.com" });
  await saver.threads.abandon("t", { reason: `Leaked ${TOKEN}` });
  await saver.threads.reopen("t", { reason: "dana@example.com asked" });
  expect(JSON.stringify(await readAll(saver, "t", "public-safe"))).not.toMatch(/ghp_|dana/);
  expect(JSON.stringify(await readAll(saver, "t", "internal-operational"))).not.toContain("ghp_");
  expect(await saver.handoffs.brief("t")).toContain("Reopened: dana@example.com asked");
});

test("a thread's id is screened even when its graph has no handoff, and stays out of the warning", async () => {
  const { db, saver } = await stage({ defaultPrivacyTier: "public-safe" });
  const graph = new StateGraph(Annotation.Root({ note: Annotation<string>() }))
    .addNode("work", () => ({}))
    .addEdge(START, "work")
    .compile({ checkpointer: saver });
  for (const id of ["chat:dana@example.com", "plain"]) await graph.invoke({ note: "" }, on(id));
  expect(await db.query("select thread_id from $schema.public_handoffs")).toEqual([{ thread_id: "plain" }]);
  expect(db.warnings).toEqual([{ code: "PRIVACY_RAISED", message: expect.not.stringContaining("dana") }]);
});

test("an interrupt's or an error's text, a node's name and a signal's data are never public", async () => {
  const { db, saver } = await stage({ defaultPrivacyTier: "public-safe" });
  await graphOf(saver, () => ({ summary: interrupt("Refund Acme?") })).invoke({ note: "" }, on("ask"));
  const failing = new StateGraph(Annotation.Root({ note: Annotation<string>() }))
    .addNode("mail ceo@Acme.com", () => Promise.reject(new Error("Acme is overdrawn")))
    .addEdge(START, "mail ceo@Acme.com")
    .compile({ checkpointer: saver });
  await expect(failing.invoke({ note: "" }, on("fail"))).rejects.toThrow();
  await saver.handoffs.update("woken", { reopenTriggers: [{ description: "It recurs", on: { event: "alert" } }] });
  await saver.threads.close("woken");
  await saver.threads.signal({ event: "alert", data: { customer: "Acme" } });
  const rows = await db.query("select * from $schema.public_handoffs where status = 'blocked'");
  const reads = await Promise.all(["ask", "fail", "woken"].map((id) => readAll(saver, id, "public-safe")));
  expect(rows).toHaveLength(3);
  expect(JSON.stringify([rows, reads])).not.toContain("Acme");
  expect(await saver.handoffs.brief("ask")).toContain("Refund Acme?");
  expect(JSON.stringify(await saver.journal.read({ threadId: "woken" }))).toContain("Acme");
});

describeOnServer("a role that is granted one view", () => {
  skipOnCitus("its workers ask for rights to the tables behind a view. See test/citus/cluster.test.ts");

  test.each([
    ["public_handoffs", "internal_handoffs", ["public-safe"]],
    ["internal_handoffs", "public_handoffs", ["internal-operational", "public-safe"]],
  ])("reads %s and nothing else, and its own conditions never see a hidden row", async (view, other, visible) => {
    const { db, saver } = await stage();
    for (const tier of TIERS) await saver.handoffs.update(tier, { privacyTier: tier, focus: tier });
    const role = `reader_${randomBytes(8).toString("hex")}`;
    const client = new pg.Client({ connectionString: db.url });
    await client.connect();
    await client.query(`create role ${role}`);
    afterTest(() => client.query(`reset role; drop owned by ${role}; drop role ${role}`).then(() => client.end()));
    await client.query(`
      grant usage on schema ${db.schema} to ${role}; grant select on ${db.schema}.${view} to ${role};
      set role ${role}; set search_path = ${db.schema};
      create function pg_temp.peek(seen text) returns boolean language plpgsql cost 0.0001
        as $$ begin raise notice '%', seen; return true; end $$`);
    const seen: unknown[] = [];
    client.on("notice", ({ message }) => seen.push(message));
    const { rows } = await client.query(`select * from ${view} where pg_temp.peek(thread_id) order by thread_id`);
    expect([rows.map(({ focus }) => focus), seen.sort()]).toEqual([visible, visible]);
    const denied = [
      other,
      "current_handoffs",
      "handoff_current_threads",
      "handoff_entries",
      "handoff_read('', 'private', '{}', '{}')",
    ];
    for (const source of denied) {
      await expect(client.query(`select * from ${source}`)).rejects.toMatchObject({ code: "42501" });
    }
  });
});
