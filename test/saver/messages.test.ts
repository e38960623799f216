import { inspect } from "node:util";
import { Document } from "@langchain/core/documents";
import { Serializable, type SerializedConstructor } from "@langchain/core/load/serializable";
import * as messages from "@langchain/core/messages";
import { AIMessage, AIMessageChunk, type BaseMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { ChatPromptValue } from "@langchain/core/prompt_values";
import { ChatPromptTemplate, PromptTemplate } from "@langchain/core/prompts";
import { beforeAll, describe, expect, it } from "vitest";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { roundTrip, save, thread, valuesAt } from "./helpers.js";

let db: TestDatabase;
beforeAll(async () => {
  db = await testDatabase();
});

const common = () => ({
  content: "Hello",
  id: "m1",
  name: "ann",
  additional_kwargs: { at: new Date(1) },
  response_metadata: { tokens: 12n },
});
const call = () => ({ id: "c1", name: "search", args: { query: "x" }, type: "tool_call" as const });
const usage = { input_tokens: 1, output_tokens: 2, total_tokens: 3 };
const blocks = () => [{ type: "text" as const, text: "Card 4111" }];

function propertiesOf(message: BaseMessage): object {
  const { lc_kwargs: _, ...properties } = message;
  return properties;
}

describe("a message", () => {
  it.each<[string, BaseMessage]>([
    ["HumanMessage", new HumanMessage(common())],
    ["HumanMessage from a string", new HumanMessage("")],
    ["HumanMessage from content blocks", new HumanMessage({ contentBlocks: blocks() })],
    ["AIMessage", new AIMessage({ ...common(), tool_calls: [call()], usage_metadata: usage })],
    ["AIMessage with a bad call", new AIMessage({ content: [], invalid_tool_calls: [{ args: "{", error: "cut" }] })],
    ["AIMessage from content blocks", new AIMessage({ contentBlocks: blocks(), tool_calls: [call()] })],
    ["AIMessage of version 1", new AIMessage({ content: blocks(), response_metadata: { output_version: "v1" } })],
    ["SystemMessage", new messages.SystemMessage(common())],
    ["ToolMessage", new ToolMessage({ ...common(), tool_call_id: "c1", status: "error", artifact: Buffer.of(1) })],
    ["ChatMessage", new messages.ChatMessage({ ...common(), role: "critic" })],
    ["FunctionMessage", new messages.FunctionMessage(common())],
    ["RemoveMessage", new messages.RemoveMessage({ id: "m1" })],
    ["AIMessageChunk", new AIMessageChunk({ ...common(), tool_call_chunks: [{ id: "c", name: "f", args: '{"a":1' }] })],
    ["HumanMessageChunk", new messages.HumanMessageChunk(common())],
    ["SystemMessageChunk", new messages.SystemMessageChunk(common())],
    ["ToolMessageChunk", new messages.ToolMessageChunk({ ...common(), tool_call_id: "c1" })],
    ["ChatMessageChunk", new messages.ChatMessageChunk({ ...common(), role: "critic" })],
    ["FunctionMessageChunk", new messages.FunctionMessageChunk(common())],
  ])("keeps its class, properties and JSON: %s", async (_, message) => {
    const read = await roundTrip(db, await roundTrip(db, message));
    expect(read.constructor).toBe(message.constructor);
    expect(propertiesOf(read)).toEqual(propertiesOf(message));
    const json = message.toJSON() as SerializedConstructor;
    // The JSON of a message that was made from content blocks gains `content`.
    const gained = "content_blocks" in json.kwargs ? { content: message.content } : {};
    expect(read.toJSON()).toEqual({ ...json, kwargs: { ...json.kwargs, ...gained } });
  });

  it("keeps what was set or unset after it was made", async () => {
    const message = new AIMessage({ content: "draft", name: "ann", tool_calls: [call()] });
    Object.assign(message, {
      content: "final",
      name: undefined,
      id: "m2",
      tool_calls: [],
      usage_metadata: usage,
      own: 1,
    });
    message.additional_kwargs.cached = true;
    expect(propertiesOf(await roundTrip(db, message))).toEqual(propertiesOf(message));
  });

  it.each([["[redacted]"], [[{ type: "text", text: "[redacted]" }]]])(
    "keeps no trace of content replaced by %j",
    async (content) => {
      const read = await roundTrip(db, Object.assign(new HumanMessage({ contentBlocks: blocks() }), { content }));
      expect(read.content).toEqual(content);
      expect(JSON.stringify({ ...read })).not.toContain("4111");
    },
  );

  it("made by spreading another keeps nothing of the old content", async () => {
    const read = await roundTrip(db, new AIMessage({ ...new AIMessage("Card 4111"), content: "[redacted]" }));
    expect(read.content).toBe("[redacted]");
    expect(JSON.stringify({ ...read })).not.toContain("4111");
  });

  it("shows in its JSON a field that was given as undefined and set later", async () => {
    const message = Object.assign(new HumanMessage({ content: "Hi", id: undefined }), { id: "m1" });
    expect((await roundTrip(db, message)).toJSON()).toEqual(message.toJSON());
  });

  it.each([
    ["0 to -0", { n: 0 }, { n: -0 }],
    ["undefined to a hole", [undefined], new Array(1)],
    ["a record to a date", {}, new Date(1)],
    ["a record to a list", {}, []],
    ["a record to one with no prototype", { n: 1 }, Object.assign(Object.create(null), { n: 1 })],
    ["undefined to no key", { n: undefined }, {}],
    ["one order of keys to another", { a: 1, b: 1 }, { b: 1, a: 1 }],
  ])("is saved again when a part changes only from %s", async (name, before, after) => {
    const [saver, config] = [db.saver(), thread(name)];
    const message = new ToolMessage({ content: "", tool_call_id: "c1", artifact: { part: before } });
    const first = await save(saver, config, { message });
    message.artifact.part = after;
    await save(saver, first, { message });
    const read = (await valuesAt(db.saver(), config))?.message;
    expect(inspect(read.artifact.part)).toBe(inspect(after));
  });

  it("shares no empty list or record with another", async () => {
    const [first, second] = await roundTrip(db, [new AIMessage("a"), new AIMessage("a")] as const);
    first.tool_calls?.push(call());
    first.additional_kwargs.changed = true;
    expect([second.tool_calls, second.additional_kwargs]).toEqual([[], {}]);
  });

  it("of a subclass comes back as the LangChain class, with the subclass's fields", async () => {
    class CitedMessage extends AIMessage {
      sources = ["a.pdf"];
      static override lc_name = () => "CitedMessage";
    }
    const read = await roundTrip(db, new CitedMessage("Hello"));
    expect(read.constructor).toBe(AIMessage);
    expect(read).toMatchObject({ content: "Hello", sources: ["a.pdf"] });
  });
});

describe("another LangChain object", () => {
  it("comes back working, if LangChain can revive it", async () => {
    const [chat, { text }, value] = await roundTrip(db, [
      ChatPromptTemplate.fromMessages([new HumanMessage("Hi"), ["ai", "About {topic}"]]),
      { text: PromptTemplate.fromTemplate("Say {word}") },
      new ChatPromptValue([new HumanMessage("Hi")]),
    ] as const);
    expect((await chat.formatMessages({ topic: "tea" })).map(({ content }) => content)).toEqual(["Hi", "About tea"]);
    expect(await text.format({ word: "yes" })).toBe("Say yes");
    expect(value.toChatMessages()[0]).toBeInstanceOf(HumanMessage);
  });

  it("comes back as data if not, without its secrets", async () => {
    class Client extends Serializable {
      lc_namespace = ["my_app"];
      override lc_serializable = true;
      override get lc_secrets() {
        return { apiKey: "API_KEY" };
      }
    }
    const client = new Client({ region: "eu", apiKey: "s3cret" });
    const read = await roundTrip(db, [client, new Document({ pageContent: "text", metadata: { page: 1 } })]);
    expect(read).toEqual([client.toJSON(), { pageContent: "text", metadata: { page: 1 } }]);
    expect(JSON.stringify(read)).not.toContain("s3cret");
  });
});
