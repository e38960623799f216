import {
  Annotation,
  Command,
  DeltaChannel,
  interrupt,
  MemorySaver,
  Send,
  START,
  StateGraph,
} from "@langchain/langgraph";
import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { describe, expect, it } from "vitest";
import { testDatabase } from "../support/database.js";
import { collect, save, thread, valuesAt } from "./helpers.js";

class Money {
  constructor(readonly cents: number) {}
}

const standard = new MemorySaver().serde;
const serde: SerializerProtocol = {
  async dumpsTyped(value) {
    if (value === "unwritable") throw new Error("The serde refuses this.");
    await new Promise(setImmediate);
    return value instanceof Money ? ["money", Uint8Array.of(0, value.cents)] : standard.dumpsTyped(value);
  },
  loadsTyped: async (type, data) => (type === "money" ? new Money(data[1] as number) : standard.loadsTyped(type, data)),
};

describe("a custom serde", () => {
  it.each(["sync", "async", "exit"] as const)(
    "carries channels, writes and Sends with durability %s",
    async (durability) => {
      const db = await testDatabase();
      const State = Annotation.Root({
        price: Annotation<Money>(),
        log: new DeltaChannel<string[], string>((all, writes) => [...all, ...writes], { snapshotFrequency: 2 }),
      });
      const graph = () =>
        new StateGraph(State)
          .addNode("quote", () => ({ price: new Money(200), log: "quoted" }))
          .addNode("approve", () => ({ log: interrupt("ok?") }))
          .addConditionalEdges(START, () => [new Send("quote", {}), new Send("approve", {})])
          .compile({ checkpointer: db.saver({}, serde) });
      await graph().invoke({ log: "asked" }, { ...thread("t"), durability });
      await graph().invoke(new Command({ resume: "approved" }), { ...thread("t"), durability });
      expect((await graph().getState(thread("t"))).values).toStrictEqual({
        price: new Money(200),
        log: ["asked", "quoted", "approved"],
      });
    },
  );

  it("is the saver's serde, and leaves metadata open to a filter", async () => {
    const saver = (await testDatabase()).saver({}, serde);
    await save(saver, thread("t"), {}, { metadata: { user: "ann" } });
    expect(saver.serde).toBe(serde);
    expect(await collect(saver.list(thread("t"), { filter: { user: "ann" } }))).toHaveLength(1);
  });

  it("fails only the save that it throws on", async () => {
    const saver = (await testDatabase()).saver({}, serde);
    const head = await save(saver, thread("t"), { price: new Money(1) });
    const saves = [save(saver, head, { price: "unwritable" }), save(saver, head, { price: new Money(2) })];
    expect((await Promise.allSettled(saves)).map(({ status }) => status)).toEqual(["rejected", "fulfilled"]);
    expect(await valuesAt(saver, thread("t"))).toStrictEqual({ price: new Money(2) });
  });

  it("can be added to a thread that has begun, and is then asked for by a saver without it", async () => {
    const db = await testDatabase();
    const head = await save(db.saver(), thread("t"), { count: 1n });
    expect(await valuesAt(db.saver({}, serde), head)).toEqual({ count: 1n });
    await save(db.saver({}, serde), head, { price: new Money(1) });
    await expect(db.saver().getTuple(thread("t"))).rejects.toMatchObject({
      code: "INVALID_INPUT",
      message: expect.stringContaining("serde"),
    });
  });
});
