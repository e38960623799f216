import { type AgentMiddleware, createAgent } from "langchain";
import { type HandoffMiddlewareOptions, handoffMiddleware } from "../../src/agent/index.js";
import type { HandoffSaver } from "../../src/index.js";
import { ScriptedModel, type Turn } from "./scripted.js";

export const DURABILITIES = ["sync", "async", "exit"] as const;
export const thread = { configurable: { thread_id: "t" }, recursionLimit: 100 };

export function agentOn(
  checkpointer: HandoffSaver,
  turns: Turn[],
  options: HandoffMiddlewareOptions = {},
  others: AgentMiddleware[] = [],
) {
  const model = new ScriptedModel(turns);
  return { model, agent: createAgent({ model, checkpointer, middleware: [handoffMiddleware(options), ...others] }) };
}
