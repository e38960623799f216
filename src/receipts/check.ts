import { randomUUID } from "node:crypto";
import type { RunnableConfig } from "@langchain/core/runnables";
import { toSqlText, truncate } from "../codec/text.js";
import type { Context } from "../context.js";
import { HandoffError, invalidInput } from "../errors.js";
import { HANDOFF_LIMITS } from "../handoffs/model.js";
import { appendEntry } from "../journal/append.js";
import { agentOf, awaitSavesBefore, callerIn } from "../journal/caller.js";
import { screenRecord } from "../journal/tier.js";
import { readThread } from "../snapshots/store.js";
import { editThread, importIfAbsent, type ThreadEdit } from "../threads/edit.js";
import { traced, traceIdOf } from "../tracing.js";
import type { Check, CheckOutcome, CheckRecord, Subject } from "./model.js";
import { type Reading, readSubject } from "./reading.js";
import { receiptOf } from "./rules.js";
import { insertRecord } from "./store.js";

export interface CheckRequest {
  threadId: string;
  name: string;
  check: Check;
  subject: Subject;
  cwd: string;
  issuer: string | undefined;
}

interface Result {
  passed: boolean;
  result: string;
  error?: unknown;
}

const CHANGED = "its subject changed while it ran";

/** Only an explicit verdict passes: a check that forgot to return, or returned an exit code, must not. */
async function run(check: Check, config: RunnableConfig): Promise<Result> {
  let verdict: unknown;
  try {
    verdict = await check({ config });
  } catch (error) {
    // The message may quote state, and the journal is neither sealed nor pruned.
    return {
      passed: false,
      result: `threw ${toSqlText(error instanceof Error ? truncate(String(error.name), 100) : "a value")}`,
      error,
    };
  }
  const { passed, result } = (typeof verdict === "boolean" ? { passed: verdict } : Object(verdict)) as Partial<Result>;
  if (typeof passed !== "boolean" || typeof (result ?? "") !== "string") {
    throw invalidInput("A check must return true, false or { passed, result }, where result is a string.");
  }
  // Cut rather than refused: the check has run, and its failure must be recorded.
  return {
    passed,
    result: result?.trim() ? toSqlText(truncate(result, HANDOFF_LIMITS.text)) : passed ? "passed" : "failed",
  };
}

/** Stores a pass with its evidence, or a failure. The evidence holds no path, so that it can be public. */
function record(
  edit: ThreadEdit,
  reading: Reading,
  given: Pick<CheckRecord, "name" | "passed" | "result" | "traceId">,
) {
  const { draft, row } = edit;
  const { name, passed, result } = given;
  const { subject, directory, artifacts } = reading;
  const key = reading.isSecret && row.wrappedKey ? edit.contentKey() : undefined;
  const digest = key?.keyed(Buffer.from(reading.digest, "hex")).toString("hex") ?? reading.digest;
  const [id, issuer] = [randomUUID(), draft.agent];
  // Nor does it hold the digest, which could not be keyed there if the thread were sealed later.
  if (passed) draft.edit({ patch: { evidence: [{ claim: `Check passed: ${name}`, receiptId: id }] } });
  const fields = { name, result, issuer, subject: JSON.stringify(subject) };
  const { tier, warning } = screenRecord("receipt", draft.ledger.tier, fields);
  if (warning && passed) draft.warnings.push({ ...warning, threadId: draft.threadId });
  return insertRecord(edit.session, edit.key, {
    id,
    threadId: draft.threadId,
    ...given,
    subject,
    directory,
    digest,
    algorithm: key ? "hmac-sha256" : "sha256",
    artifacts,
    issuer,
    checkpointId: reading.checkpointId ?? draft.ledger.headId,
    privacyTier: tier,
  });
}

export function runCheck(context: Context, request: CheckRequest): Promise<CheckOutcome> {
  const { threadId, name, subject, cwd } = request;
  const kind = subject === "state" ? subject : (Object.keys(subject)[0] as string);
  const attributes = { "gen_ai.conversation.id": threadId, "handoff.check.subject": kind };
  return traced("handoff.check", attributes, async (span) => {
    const caller = callerIn(threadId);
    await awaitSavesBefore(context, threadId, caller);
    await importIfAbsent(context, threadId);
    const { thread } = await readThread(context.db, threadId, { targets: [] });
    const reading = await readSubject(context, threadId, subject, { cwd, caller });
    span.setAttributes({ "handoff.size": reading.size, "handoff.check.parts": reading.parts });
    const { passed, result, ...thrown } = await run(request.check, reading.config);
    const isChanged = passed && !(await reading.isUnchanged());
    const isIssued = passed && !isChanged;

    const outcome = await editThread(
      context,
      threadId,
      { create: isIssued ? "snapshot" : "thread" },
      async (edit): Promise<CheckOutcome> => {
        if (thread && thread.key !== edit.key) {
          throw new HandoffError(
            "THREAD_DELETED",
            `Thread ${JSON.stringify(threadId)} was deleted during the check, so nothing was recorded.`,
          );
        }
        const agent = request.issuer ?? agentOf(caller, edit.claim);
        edit.draft.agent = agent;
        const stored = isChanged
          ? undefined
          : await record(edit, reading, { name, passed, result, traceId: traceIdOf(span) ?? null });
        if (stored && isIssued) return { passed: true, receipt: receiptOf(stored, "current", "private") };
        const reason = isChanged ? CHANGED : result === "failed" ? null : result;
        await appendEntry(edit, {
          type: "attempt",
          outcome: "failed",
          text: `Check ${name}`,
          reason,
          agent,
          files: [],
        });
        return { passed: false, reason: isChanged ? "changed" : "failed", result, ...thrown };
      },
    );
    span.setAttribute("handoff.check.outcome", outcome.passed ? "passed" : outcome.reason);
    return outcome;
  });
}
