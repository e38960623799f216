import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { invalidInput } from "../errors.js";
import type { RunDesk, RunTask } from "./run-desk.js";

/** The saver opens the desk: it may be of the other build (`import` or `require`), whose context this cannot use. */
const OPEN_DESK = Symbol.for("langgraph-checkpoint-handoff.run-desk");

/** A channel's value as the task's step began. A node's input may lack it: a `Send` carries only part of the state. */
export function readChannel<T>(config: RunnableConfig, name: string): T | undefined {
  return config.configurable?.__pregel_read?.([name], false)[name];
}

function siblingsOf(config: RunnableConfig, callId: string | undefined): RunTask["siblings"] {
  if (callId === undefined) return [];
  const message = readChannel<BaseMessage[]>(config, "messages")?.findLast((one) => AIMessage.isInstance(one));
  return message?.tool_calls?.filter(({ id }) => id !== callId) ?? [];
}

/** The desk for the task that has this config. `callId` is its tool call, if it is one. */
export async function deskFor(
  config: RunnableConfig,
  allowed: Pick<RunTask, "agent" | "clearance" | "requiredChecks">,
  callId?: string,
): Promise<RunDesk> {
  const saver: unknown = config.configurable?.__pregel_checkpointer;
  const isSaver = typeof saver === "object" && saver !== null;
  const task = { ...allowed, config, handoff: readChannel(config, "handoff"), siblings: siblingsOf(config, callId) };
  if (isSaver && OPEN_DESK in saver) return (saver[OPEN_DESK] as (task: RunTask) => Promise<RunDesk>)(task);
  throw invalidInput(
    `handoffMiddleware() needs a HandoffSaver, and this run has ${isSaver ? `a ${saver.constructor?.name}` : "no checkpointer"}. ` +
      "Pass one as the checkpointer of createAgent, or of the graph that the agent is a node of.",
  );
}
