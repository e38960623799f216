import { AIMessage } from "@langchain/core/messages";
import {
  Annotation,
  type BaseCheckpointSaver,
  DeltaChannel,
  END,
  interrupt,
  MessagesAnnotation,
  Send,
  START,
  StateGraph,
} from "@langchain/langgraph";
import { handoffChannel } from "../../src/index.js";

// The committed dump of format 1 was written by these graphs, so their nodes and channels keep their names.

export function on(threadId: string) {
  return { configurable: { thread_id: threadId } };
}

/** Long enough to be stored as an item of its own. */
export function long(text: string): string {
  return `${text} ${"and so on ".repeat(30)}`;
}

function logChannel() {
  return Annotation<string[]>({ reducer: (log, more) => [...log, ...more], default: () => [] });
}

export function deltaList(snapshotFrequency: number) {
  return new DeltaChannel<string[], string[]>((list, writes) => [...list, ...writes.flat()], { snapshotFrequency });
}

export function chatGraph(checkpointer: BaseCheckpointSaver) {
  return new StateGraph(Annotation.Root({ ...MessagesAnnotation.spec, handoff: handoffChannel() }))
    .addNode("reply", ({ messages }) => ({
      messages: [new AIMessage(`Re: ${messages.at(-1)?.text}`)],
      handoff: { completed: [`Turn ${(messages.length + 1) / 2}`] },
    }))
    .addEdge(START, "reply")
    .compile({ checkpointer });
}

export function textsOf(state: { messages?: { text: string }[] }): string[] {
  return state.messages?.map((message) => message.text) ?? [];
}

/** Pauses twice in one node of a subgraph, beside a node that finishes. */
export function approvalGraph(checkpointer: BaseCheckpointSaver) {
  const Review = Annotation.Root({ notes: logChannel(), verdict: Annotation<string>, topic: Annotation<string> });
  const review = new StateGraph(Review)
    .addNode("read", () => ({ notes: ["read"] }))
    .addNode("ask", ({ notes, topic }) => ({
      verdict: [...notes, interrupt(`Approve ${topic}?`), interrupt("Are you sure?")].join(" "),
    }))
    .addEdge(START, "read")
    .addEdge("read", "ask")
    .compile();
  const State = Annotation.Root({
    log: logChannel(),
    verdict: Annotation<string>,
    topic: Annotation<string>,
    handoff: handoffChannel(),
  });
  return new StateGraph(State)
    .addNode("review", review)
    .addNode("audit", () => ({ log: ["audited"], handoff: { completed: ["Audit"] } }))
    .addNode("ship", ({ verdict }) => ({ log: [`shipped: ${verdict}`] }))
    .addEdge(START, "review")
    .addEdge(START, "audit")
    .addEdge(["review", "audit"], "ship")
    .compile({ checkpointer });
}

/** Each turn fans out, so the order of a step's writes shows in the result. */
export function deltaGraph(checkpointer: BaseCheckpointSaver, snapshotFrequency = 5) {
  return new StateGraph(Annotation.Root({ list: deltaList(snapshotFrequency), word: Annotation<string> }))
    .addNode("part", ({ word }) => ({ list: [word] }))
    .addNode("zed", () => ({ list: ["z"] }))
    .addNode("abe", () => ({ list: ["a"] }))
    .addConditionalEdges(START, ({ word }) => [
      "zed",
      "abe",
      ...[0, 1, 2].map((n) => new Send("part", { word: word + n })),
    ])
    .addEdge("part", END)
    .compile({ checkpointer });
}

/** Its subgraph remembers every turn. It has no handoff channel. */
export function diaryGraph(checkpointer: BaseCheckpointSaver) {
  const diary = new StateGraph(
    Annotation.Root({ word: Annotation<string>, pages: logChannel(), all: Annotation<string> }),
  )
    .addNode("write", ({ word, pages }) => ({ pages: [word], all: [...pages, word].join(" ") }))
    .addEdge(START, "write")
    .compile({ checkpointer: true });
  return new StateGraph(Annotation.Root({ word: Annotation<string>, all: Annotation<string> }))
    .addNode("diary", diary)
    .addEdge(START, "diary")
    .compile({ checkpointer });
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** Two branches from the first turn. Gives the end of the one that is not the head. */
export async function forkChat(saver: BaseCheckpointSaver, threadId: string) {
  const chat = chatGraph(saver);
  await chat.invoke({ messages: ["one"] }, on(threadId));
  const { config: fork } = await chat.getState(on(threadId));
  await chat.invoke({ messages: ["left"] }, on(threadId));
  const { config: left } = await chat.getState(on(threadId));
  await chat.invoke({ messages: ["right"] }, fork);
  return left;
}
