import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver, CheckpointListOptions, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { describe, expect, it } from "vitest";
import { describeOnServer, testDatabase } from "../support/database.js";
import { collect, countingSaver, save, thread, valuesAt } from "./helpers.js";

async function idsOf(saver: BaseCheckpointSaver, config: RunnableConfig, options?: CheckpointListOptions) {
  return (await collect(saver.list(config, options))).map(({ checkpoint }) => checkpoint.id);
}

async function saveChain(saver: BaseCheckpointSaver, start: RunnableConfig, ids: string[]): Promise<void> {
  let head = start;
  for (const id of ids) head = await save(saver, head, { id }, { id });
}

describe("with ids out of order, as from a worker whose clock is behind", () => {
  const committed = ["e", "b", "a", "d", "c", "g", "f"];
  const newestFirst = committed.toReversed();

  it.each(["", "child:1"])("the last snapshot committed in namespace %j is its head", async (checkpoint_ns) => {
    const db = await testDatabase();
    await saveChain(db.saver(), thread("t", { checkpoint_ns }), committed);
    expect(await valuesAt(db.saver(), thread("t", { checkpoint_ns }))).toEqual({ id: "f" });
  });

  it.each([
    ["a namespace", thread("t", { checkpoint_ns: "" })],
    ["a thread", thread("t")],
    ["all threads", {}],
  ])("list and before follow commit order over %s", async (_, config) => {
    const saver = (await testDatabase()).saver();
    await saveChain(saver, thread("t"), committed);
    expect(await idsOf(saver, config)).toEqual(newestFirst);
    for (const [index, checkpoint_id] of newestFirst.entries()) {
      expect(await idsOf(saver, config, { before: thread("t", { checkpoint_id }) })).toEqual(
        newestFirst.slice(index + 1),
      );
    }
  });

  it.each([
    ["its own config", (own: RunnableConfig) => own],
    ["no parent", () => thread("t")],
  ])("saving a checkpoint again with %s and no new versions keeps its values", async (_, configFor) => {
    const db = await testDatabase();
    const saver = db.saver();
    const saved = await save(saver, thread("t"), { kept: "value" });
    const { checkpoint, metadata } = (await saver.getTuple(saved)) as Required<CheckpointTuple>;
    await saver.put(configFor(saved), checkpoint, { ...metadata, step: 7 }, {});
    expect(await db.saver().getTuple(saved)).toMatchObject({
      checkpoint: { channel_values: { kept: "value" } },
      metadata: { step: 7 },
    });
  });

  it("saving an id again changes its content, and neither the head nor the order", async () => {
    const saver = (await testDatabase()).saver();
    await saveChain(saver, thread("t"), committed);
    await save(saver, thread("t", { checkpoint_id: "e" }), { id: "again" }, { id: "b" });
    expect(await idsOf(saver, thread("t"))).toEqual(newestFirst);
    expect(await valuesAt(saver, thread("t"))).toEqual({ id: "f" });
    expect(await valuesAt(saver, thread("t", { checkpoint_id: "b" }))).toEqual({ id: "again" });
  });
});

describe("list", () => {
  it("compares ids across namespaces and threads", async () => {
    const saver = (await testDatabase()).saver();
    await saveChain(saver, thread("t"), ["1", "4", "7"]);
    await saveChain(saver, thread("t", { checkpoint_ns: "child" }), ["2", "5"]);
    await saveChain(saver, thread("u"), ["3", "6"]);
    const before = thread("t", { checkpoint_id: "4" });
    expect(await idsOf(saver, thread("t"))).toEqual(["7", "5", "4", "2", "1"]);
    expect(await idsOf(saver, thread(undefined))).toEqual(["7", "6", "5", "4", "3", "2", "1"]);
    expect(await idsOf(saver, {}, { before })).toEqual(["3", "2", "1"]);
    expect(await idsOf(saver, thread("t", { checkpoint_ns: "child" }), { before })).toEqual(["2"]);
  });

  it("filters by what the metadata contains, and counts only matches toward the limit", async () => {
    const saver = (await testDatabase()).saver();
    for (let step = 10; step < 40; step++) {
      const metadata = { step, user: { id: step % 10, name: "ann" }, tags: ["a", step] };
      await save(saver, thread("t"), {}, { id: String(step), metadata });
    }
    expect(await idsOf(saver, thread("t"), { filter: { user: { id: 0 } }, limit: 2 })).toEqual(["30", "20"]);
    expect(await idsOf(saver, thread("t"), { filter: { tags: [11], step: 11, source: "update" } })).toEqual(["11"]);
    expect(await idsOf(saver, thread("t"), { filter: { step: "11" } })).toEqual([]);
    expect(await idsOf(saver, thread("t"), { limit: 0 })).toEqual([]);
  });

  it("refuses an empty or null thread id rather than list every thread, and a bad limit or filter", async () => {
    const saver = (await testDatabase()).saver();
    await save(saver, thread("t"), {});
    const calls = [
      [thread("")],
      [thread(null)],
      [{}, { limit: Number.NaN }],
      [{}, { filter: "loop" as never }],
    ] as const;
    for (const [config, options] of calls) {
      await expect(idsOf(saver, config, options)).rejects.toMatchObject({ code: "INVALID_INPUT" });
    }
  });

  it("neither repeats nor skips a snapshot when the thread grows meanwhile", async () => {
    const saver = (await testDatabase()).saver();
    const ids = Array.from({ length: 12 }, (_, index) => String(10 + index));
    await saveChain(saver, thread("t"), ids);
    const listed: string[] = [];
    for await (const { checkpoint, config } of saver.list(thread("t"))) {
      listed.push(checkpoint.id);
      await save(saver, config, {}, { id: `9${checkpoint.id}` });
    }
    expect(listed).toEqual(ids.toReversed());
  });
});

describeOnServer("list over 2,000 snapshots", () => {
  it("reads page by page, and holds no connection between items", async () => {
    const db = await testDatabase();
    const { saver, pool, queriesOf } = await countingSaver(db);
    const ids = Array.from({ length: 2000 }, (_, index) => String(10_000 + index));
    await save(saver, thread("t"), {}, { id: "0" });
    await Promise.all(ids.map((id) => save(saver, thread("t", { checkpoint_id: "0" }), { id }, { id })));
    const tuples = saver.list(thread("t"));
    expect(await queriesOf(() => tuples.next())).toBeLessThanOrEqual(2);
    expect(pool.idleCount).toBe(pool.totalCount);
    // A row that was loaded ahead would not show this.
    await save(saver, thread("t", { checkpoint_id: "0" }), { id: "changed" }, { id: "11900" });
    const rest = (await collect(tuples)).map(({ checkpoint }) => checkpoint.channel_values.id);
    expect(rest).toEqual([undefined, ...ids.with(1900, "changed").slice(0, -1)].toReversed());
  });
});
