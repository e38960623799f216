import { inspect } from "node:util";
import { ERROR, INTERRUPT, type PendingWrite, RESUME, SCHEDULED } from "@langchain/langgraph-checkpoint";
import { toSqlText, truncate } from "../../base/text.js";
import { jsonPreview } from "../../codec/preview.js";
import { isHandoffState } from "../../handoff/channel-value.js";
import { readUpdate, type Update } from "../../handoff/reducer.js";
import { screenText } from "../../handoff/screen.js";
import { isOverwrite } from "../../langgraph/classes.js";
import { interruptsIn, type WrittenInterrupt } from "../../langgraph/interrupts.js";
import { isCallPath, taskSlot } from "../../langgraph/task-paths.js";
import { ERROR_HANDLED, isAbort, isTaskOutput } from "../../langgraph/writes.js";
import type { TaskEvent } from "../../thread-state/events.js";
import type { RunBlocker } from "../../thread-state/progress.js";
import { interruptKeyOf, type Question } from "../../thread-state/question.js";
import { toQuestion } from "./question.js";

const MAX_DESCRIPTION = 1000;
const NOT_OUTPUT = new Set([ERROR, INTERRUPT, SCHEDULED]);

export interface TaskWrites {
  ns: string;
  checkpointId: string;
  taskId: string;
  path: string;
  writes: PendingWrite[];
}

function describe(value: unknown): string {
  if (typeof value === "string") return value.slice(0, MAX_DESCRIPTION + 1);
  try {
    return jsonPreview(value, MAX_DESCRIPTION);
  } catch {
    return inspect(value, { breakLength: Number.POSITIVE_INFINITY, maxStringLength: MAX_DESCRIPTION });
  }
}

function toRunBlocker(source: RunBlocker["source"], key: string, redacted: string, text?: string): RunBlocker {
  return { key, description: toSqlText(truncate(text?.trim() ? text : redacted, MAX_DESCRIPTION)), source, redacted };
}

/** Notes in `questions` what else SQL is to show of it. */
function toInterruptBlocker(
  key: string,
  shown: WrittenInterrupt | undefined,
  questions: Map<string, Question>,
): RunBlocker {
  const blocker = toRunBlocker(
    "interrupt",
    key,
    "An interrupt is waiting for an answer",
    shown && describe(shown.value),
  );
  const { question, digest } = toQuestion(shown ?? {}, blocker.description);
  questions.set(key, question);
  return digest ? { ...blocker, digest } : blocker;
}

/** A public reader sees a wait's key. */
function publicId(name: unknown, taskId: string): string {
  return typeof name === "string" && !screenText(name) ? name : taskId;
}

function isOutput([channel]: PendingWrite): boolean {
  return isTaskOutput(channel);
}

function findRunBlockers(
  { writes, taskId, path }: TaskWrites,
  showsText: boolean,
  questions: Map<string, Question>,
): RunBlocker[] {
  const isHandled = isCallPath(path) || writes.some(([channel]) => channel === ERROR_HANDLED);
  const slot = taskSlot(path);
  // Writes that were read and are sent again, as `durability: "exit"` does, hold the waits of earlier attempts too.
  const isFinished = writes.some(isOutput);
  return writes.slice(writes.findLastIndex(isOutput) + 1).flatMap(([channel, value]) => {
    if (channel === INTERRUPT && !isFinished) {
      const answers = writes.findLast(([each]) => each === RESUME)?.[1];
      return interruptsIn(value).map((interrupt, place) => {
        const wait = toInterruptBlocker(
          interruptKeyOf(interrupt, taskId, place),
          showsText ? interrupt : undefined,
          questions,
        );
        return Array.isArray(answers) && answers.length > 0 ? { ...wait, answered: answers.length } : wait;
      });
    }
    if (channel !== ERROR || isHandled) return [];
    const { name = "Error", message = value } = (value ?? {}) as { name?: unknown; message?: unknown };
    const text = showsText ? `${describe(name)}: ${describe(message)}` : undefined;
    const key = toSqlText(truncate(`error:${publicId(slot, taskId)}`, MAX_DESCRIPTION));
    return [toRunBlocker("error", key, "A node failed", text)];
  });
}

function findUpdates(writes: PendingWrite[], handoffChannels: ReadonlySet<string>): Map<string, Update[]> {
  const updates = new Map<string, Update[]>();
  for (const [channel, written] of writes) {
    if (!handoffChannels.has(channel) && !isHandoffState(written)) continue;
    // An Overwrite skips the reducer, so it shows once its snapshot does.
    if (isOverwrite(written)) continue;
    updates.set(channel, [...(updates.get(channel) ?? []), readUpdate(written)]);
  }
  return updates;
}

/** What a task's writes mean for the handoff. Without `showsText`, an interrupt's or error's text is left out. */
export function toTaskEvent(task: TaskWrites, handoffChannels: ReadonlySet<string>, showsText: boolean): TaskEvent {
  const { ns, checkpointId, taskId, path, writes } = task;
  const questions = new Map<string, Question>();
  let [hasWritten, isFinished, isAborted, mayWait] = [false, false, false, false];
  for (const [channel, value] of writes) {
    hasWritten ||= !NOT_OUTPUT.has(channel);
    isFinished ||= isTaskOutput(channel);
    isAborted ||= channel === ERROR && isAbort(value);
    mayWait ||= channel === ERROR || channel === INTERRUPT;
  }
  return {
    kind: "task",
    ns,
    checkpointId,
    taskId,
    path,
    slot: taskSlot(path),
    hasWritten,
    isFinished,
    isAborted,
    waits: mayWait ? findRunBlockers(task, showsText && ns === "", questions) : [],
    questions,
    updates: findUpdates(writes, handoffChannels),
  };
}
