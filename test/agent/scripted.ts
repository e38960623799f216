import { randomUUID } from "node:crypto";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";

/** A model's turn: a message, or what makes one when the turn comes. */
export type Turn = AIMessage | (() => AIMessage | Promise<AIMessage>);

export class ScriptedModel extends BaseChatModel {
  readonly requests: BaseMessage[][] = [];

  constructor(
    readonly turns: Turn[] = [],
    private readonly maxInputTokens?: number,
  ) {
    super({});
  }

  override get profile() {
    return { maxInputTokens: this.maxInputTokens };
  }

  /** The system message of each request. */
  get prompts(): string[] {
    return this.requests.map((messages) => messages[0]?.text ?? "");
  }

  _llmType(): string {
    return "scripted";
  }

  override bindTools(): this {
    return this;
  }

  async _generate(messages: BaseMessage[]): Promise<ChatResult> {
    this.requests.push(messages);
    const turn = this.turns.shift() ?? new AIMessage("Done.");
    const message = typeof turn === "function" ? await turn() : turn;
    return { generations: [{ text: message.text, message }] };
  }
}

export function calls(...given: [name: string, args?: object][]): AIMessage {
  return new AIMessage({
    content: "",
    tool_calls: given.map(([name, args = {}]) => ({ id: randomUUID(), name, args })),
  });
}

export const update = (patch: object): AIMessage => calls(["update_handoff", patch]);
export const close = (args?: object): AIMessage => calls(["close_thread", args]);
export const ask = (content = "Go on.") => ({ messages: [{ role: "user" as const, content }] });

export function repliesIn({ messages }: { messages: BaseMessage[] }): string[] {
  return messages.filter((message) => ToolMessage.isInstance(message)).map(({ status, text }) => `${status}: ${text}`);
}
