import type { Context } from "../context.js";
import { claimLost, HandoffError, invalidInput } from "../errors.js";
import { reasonsToStayOpen } from "../handoffs/close-rules.js";
import { describeGaps, gapsOf } from "../handoffs/gaps.js";
import { sheetIn } from "../handoffs/ledger.js";
import { nameOf, textOf } from "../input.js";
import { editThread } from "./edit.js";
import { agentOf, type LifecycleOptions, optionsOf } from "./lifecycle.js";

export interface CloseOptions extends LifecycleOptions {
  /** Each must have a current receipt. */
  requiredChecks?: readonly string[];
  /** The token of the caller's claim on the thread. */
  token?: string;
}

export interface AbandonOptions extends LifecycleOptions {
  reason: string;
}

function notClosable(threadId: string, reasons: string[]): HandoffError {
  const lines = reasons.map((reason) => `- ${reason}`).join("\n");
  const message = `Thread ${JSON.stringify(threadId)} cannot be closed:\n${lines}\nTo give it up, use threads.abandon().`;
  return new HandoffError("NOT_CLOSABLE", message, { reasons });
}

function checkNamesOf(value: unknown = []): string[] {
  if (!Array.isArray(value)) throw invalidInput("requiredChecks must be a list of check names.");
  return [...new Set(Array.from(value, (name) => nameOf(name, "A name in requiredChecks")))];
}

/** With `isOwnRun`, the caller is a node of the thread's run, so the nodes that are due do not hold it open. */
export async function closeThread(
  context: Context,
  threadId: string,
  options: CloseOptions,
  { isOwnRun = false } = {},
): Promise<void> {
  optionsOf(options, ["requiredChecks", "token", "agent"]);
  const token = options.token === undefined ? undefined : nameOf(options.token, "token");
  const checks = checkNamesOf(options.requiredChecks);
  const gaps = await editThread(context, threadId, { agent: agentOf(options) }, async ({ draft, claim }) => {
    const isHolder = token !== undefined && token === claim?.token;
    if (token !== undefined && !isHolder && !claim?.isLive) throw claimLost(threadId);
    const isClosed = draft.ledger.status === "closed";
    const reasons = [
      ...(isClosed ? [] : reasonsToStayOpen(draft.ledger, claim, { token, isOwnRun })),
      ...checks.map((name) => `The check ${JSON.stringify(name)} has no current receipt.`),
    ];
    if (reasons.length > 0) throw notClosable(threadId, reasons);
    if (isClosed) return [];
    if (isHolder) draft.agent ??= claim.agent;
    draft.setStatus("closed");
    draft.note({ type: "lifecycle", text: checks.length > 0 ? `Closed, with checks: ${checks.join(", ")}` : "Closed" });
    return gapsOf(sheetIn(draft.ledger.current), "closed");
  });
  if (gaps.length === 0) return;
  const message = `A thread was closed with a handoff that has ${describeGaps(gaps)}. handoffs.update() can add to it.`;
  context.settings.warn({ code: "HANDOFF_GAPS", message, threadId });
}

export async function abandonThread(context: Context, threadId: string, options: AbandonOptions): Promise<void> {
  const reason = textOf(optionsOf(options, ["reason", "agent"]).reason, "reason");
  await editThread(context, threadId, { agent: agentOf(options) }, ({ draft }) => {
    if (draft.ledger.status === "abandoned" && draft.ledger.statusReason === reason) return;
    draft.setStatus("abandoned", reason);
    draft.note({ type: "lifecycle", text: `Abandoned: ${reason}` });
  });
}
