import { Command } from "@langchain/langgraph";
import { expect } from "vitest";
import type { HandoffSaver } from "../../src/index.js";
import { RICH_VALUES, valuesGraph } from "./format-1.js";
import { approvalGraph, chatGraph, collect, deltaGraph, diaryGraph, long, on, textsOf } from "./graphs.js";

/** Reads and resumes the threads that the dump of every format holds. `more` is the status of each other one. */
export async function expectThreadsToGoOn(saver: HandoffSaver, sealed: HandoffSaver, more = {}): Promise<void> {
  const { threads } = await saver.threads.list();
  expect(Object.fromEntries(threads.map(({ threadId, status }) => [threadId, status]))).toEqual({
    ...{ chat: "open", forks: "open", delta: "open", diary: "open", values: "open" },
    ...{ paused: "blocked", sealed: "blocked", edited: "closed" },
    ...more,
  });
  for (const { threadId } of threads) {
    expect(await (threadId === "sealed" ? sealed : saver).threads.verify(threadId)).toMatchObject({ isSound: true });
  }

  const chat = chatGraph(saver);
  const verified = await saver.receipts.lastVerified("chat", ["polite"]);
  expect(textsOf((await chat.getState(verified ?? {})).values).at(-1)).toBe(`Re: ${long("turn 4")}`);
  const { messages, handoff } = await chat.invoke({ messages: ["again"] }, on("chat"));
  expect([messages.length, handoff.completed.at(-1)]).toEqual([12, "Turn 6"]);
  const ends = (await collect(chat.getStateHistory(on("forks")))).filter(({ next }) => next.length === 0);
  expect(ends.map(({ values }) => textsOf(values).at(-1))).toEqual(["Re: right", "Re: left", "Re: one"]);
  const lists = ["a", "b", "c", "d"].flatMap((word) => ["a", "z", `${word}0`, `${word}1`, `${word}2`]);
  expect((await deltaGraph(saver, 2).invoke({ word: "d" }, on("delta"))).list).toEqual(lists);
  expect((await diaryGraph(saver).invoke({ word: "second" }, on("diary"))).all).toBe("first second");
  expect((await valuesGraph(saver).getState(on("values"))).values.value).toEqual(RICH_VALUES);
  expect((await chat.invoke({ messages: ["go"] }, on("edited"))).handoff.focus).toBe("Migrate orders");
  expect(await saver.memories.search("partitioned orders")).toMatchObject([{ project: "shop" }]);

  for (const [reader, threadId, topic] of [
    [saver, "paused", "the plan"],
    [sealed, "sealed", "the secret"],
  ] as const) {
    expect(await reader.handoffs.get(threadId)).toMatchObject({ focus: "Declared focus", completed: ["Audit"] });
    expect(await reader.receipts.list(threadId)).toMatchObject([{ name: "reviewed", status: "current" }]);
    const [file] = (await reader.journal.read({ threadId })).flatMap(({ files }) => files);
    expect(String(await reader.journal.readFile(threadId, file?.digest as string))).toBe(`notes on ${topic}`);
    await approvalGraph(reader).invoke(new Command({ resume: "yes" }), on(threadId));
    const { log } = await approvalGraph(reader).invoke(new Command({ resume: "sure" }), on(threadId));
    expect(log).toEqual([long(topic), "audited", "shipped: read yes sure"]);
  }
}
