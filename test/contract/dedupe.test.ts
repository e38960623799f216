import { graphOf, on, stage } from "./graphs.js";

test("a dedupe key has one current entry, the thread that started last, and the older stay reachable", async () => {
  const { db, saver } = await stage();
  for (const id of ["mon", "tue", "wed"]) await saver.handoffs.update(id, { dedupeKey: "nightly", focus: id });
  await saver.handoffs.update("mon", { summary: "Edited last" });
  await saver.handoffs.update("alone", { focus: "f" });
  expect(await db.query("select thread_id, superseded from $schema.latest_by_dedupe_key order by 1")).toEqual([
    { thread_id: "alone", superseded: 0 },
    { thread_id: "wed", superseded: 2 },
  ]);
  const found = { threadId: "wed", status: "open", handoff: { focus: "wed" }, olderThreadIds: ["tue", "mon"] };
  expect(await saver.handoffs.find("nightly")).toMatchObject(found);
  expect(await saver.handoffs.find("alone")).toMatchObject({ threadId: "alone", olderThreadIds: [] });
  expect(await saver.handoffs.find("none")).toBeUndefined();
  await saver.deleteThread("wed");
  expect(await saver.handoffs.find("nightly")).toMatchObject({ threadId: "tue", olderThreadIds: ["mon"] });
});

test("threads above the clearance neither supersede nor show among the older", async () => {
  const { saver } = await stage();
  for (const [index, privacyTier] of (["private", "public-safe", "private"] as const).entries()) {
    await saver.handoffs.update(index, { dedupeKey: "k", privacyTier });
  }
  expect(await saver.handoffs.find("k", { clearance: "public-safe" })).toMatchObject({
    threadId: "1",
    olderThreadIds: [],
  });
});

test("an unchanged handoff adds no revision", async () => {
  const { db, saver } = await stage();
  const patch = { focus: "f", completed: ["a"], blockers: ["b"], nextSteps: ["c"], privacyTier: "private" } as const;
  const graph = graphOf(saver, () => patch);
  const revisions = () => db.query("select id from $schema.handoff_revisions order by id");
  await graph.invoke({ note: "" }, on("t"));
  const before = await revisions();
  await graph.invoke({ note: "again" }, on("t"));
  await saver.handoffs.update("t", patch);
  expect(await revisions()).toEqual(before);
  expect(await saver.handoffs.history("t")).toHaveLength(1);
});
