import { interrupt } from "@langchain/langgraph";
import { chain, crashAt, gate, on, pass } from "../claims/support.js";
import { testDatabase } from "../support/database.js";

describe.each([{ pglite: false }, { pglite: true }])("the inbox (%o)", (options) => {
  it("lists each kind oldest first, by owner, in pages, and hides from a public reader what is not screened", async () => {
    const db = await testDatabase(options);
    const [saver, dying] = [db.saver({ defaultPrivacyTier: "public-safe" }), db.saver()];
    const run = (id: string, step: () => unknown) =>
      chain({ step }).compile({ checkpointer: saver }).invoke({}, on(id)).catch(pass);
    await run("asks", () => interrupt("Refund Ada?"));
    await run("fails", () => Promise.reject(new Error("SMTP timed out")));
    await saver.threads.update("fails", { title: "Invoice" });
    const transfer = { description: "Review it", locality: "transferred", owner: "legal" } as const;
    await saver.handoffs.update("moved", { blockers: [transfer, { ...transfer, key: "taken", accepted: true }] });
    await saver.handoffs.update("held", { blockers: ["No window"], reopenTriggers: ["It rains"] });
    await saver.claims.acquire("held", { agent: "ada" });
    await saver.handoffs.update("given up", { blockers: ["No budget"] });
    await saver.threads.abandon("given up", { reason: "Too dear" });
    const stop = gate();
    const runner = dying.runner(chain({ step: stop.step }).compile({ checkpointer: dying }), { name: "worker" });
    await crashAt(dying, stop.reached, runner.invoke({}, on("dies")));

    const { items, counts } = await saver.threads.inbox();
    expect(items).toMatchObject([
      { threadId: "asks", kind: "interrupt", description: "Refund Ada?", owner: null },
      { threadId: "fails", kind: "error", description: "Error: SMTP timed out", title: "Invoice" },
      { threadId: "moved", kind: "transfer", key: "Review it", owner: "legal" },
      { threadId: "held", kind: "blocker", owner: "ada" },
      { threadId: "dies", kind: "crash", owner: null },
    ]);
    expect(counts).toContainEqual({ kind: "transfer", owner: "legal", count: 1 });

    const paged = [];
    let cursor: string | undefined;
    do {
      const page = await saver.threads.inbox({ limit: 2, cursor });
      paged.push(...page.items);
      cursor = page.cursor;
    } while (cursor);
    expect(paged).toEqual(items);

    const idsOf = async (filter: object) => (await saver.threads.inbox(filter)).items.map((item) => item.threadId);
    expect(await idsOf({ owner: "ada" })).toEqual(["held"]);
    expect(await idsOf({ owner: null })).toEqual(["asks", "fails", "dies"]);
    expect(await idsOf({ kind: "crash" })).toEqual(["dies"]);
    expect(await idsOf({ threadId: "moved" })).toEqual(["moved"]);
    await expect(idsOf({ cursor: "next" })).rejects.toMatchObject({ code: "INVALID_INPUT" });

    const seen = await saver.threads.inbox({ clearance: "public-safe" });
    expect(seen.items.map((item) => item.threadId)).toEqual(["asks", "fails", "moved", "held"]);
    // An interrupt's key is random hex, which can spell the name.
    expect(JSON.stringify(seen).replace(/interrupt:[0-9a-f]{32}/g, "")).not.toMatch(/ada|SMTP|Invoice|crash/i);

    await saver.handoffs.accept("moved", "Review it", { owner: "legal", agent: "Grace" });
    expect(await idsOf({ owner: "legal" })).toEqual([]);
    expect(await saver.journal.read({ threadId: "moved", limit: 1 })).toMatchObject([{ agent: "Grace" }]);
  });
});
