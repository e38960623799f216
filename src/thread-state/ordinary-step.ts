import type { Json } from "../base/json.js";
import { type HandoffDoc, sameDoc } from "../handoff/doc.js";
import type { DueNodes } from "../langgraph/due-nodes.js";
import { withEvent } from "./apply-event.js";
import type { TaskEvent } from "./events.js";
import { type Progress, startingProgress } from "./progress.js";
import { changedMetadata } from "./thread-record.js";
import { docIn, type ThreadState } from "./thread-state.js";

// Most steps move the head and change nothing else. This is what `ThreadStateBuilder` would make of such a step.

/** Progress with no more than these is forgotten whole when the head moves. */
const PASSING = new Set<string>(["sends", "nodes", "written", "channel", "tallies"] satisfies (keyof Progress)[]);

export interface RootStep {
  id: string;
  due: DueNodes;
  channel: string | null;
  /** The value of its handoff channel, unless it has none or that is the very one that the head had. */
  doc: HandoffDoc | undefined;
  metadata: Record<string, Json>;
  /** The ordinary tasks that have written under it, and how many rows of writes its run has counted. */
  tasks: TaskEvent[];
  rows: number;
}

/** Whether a task's writes say nothing but that it has run. */
export function isOrdinaryTask({ waits, updates }: TaskEvent): boolean {
  return waits.length === 0 && updates.size === 0;
}

/** The thread's state once this snapshot follows its head. Undefined if more than the head would change. */
export function afterOrdinaryStep(before: ThreadState, step: RootStep): ThreadState | undefined {
  const { status, progress } = before;
  if (status !== "open" && status !== "blocked") return undefined;
  for (const name in progress)
    if (!PASSING.has(name) && progress[name as keyof Progress] !== undefined) return undefined;
  const head = docIn(before.head);
  if (!sameDoc(docIn(before.current), head) || (step.doc && !sameDoc(step.doc, head))) return undefined;
  if (changedMetadata(before, step.metadata).length > 0) return undefined;
  let next = startingProgress(step.due, step.channel);
  for (const task of step.tasks) next = withEvent(next, task, head, head);
  if (step.rows > 0) next.tallies = [step.rows];
  return { ...before, headId: step.id, progress: next };
}
