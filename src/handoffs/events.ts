import { changesBetween } from "./merge.js";
import type { Progress, SubgraphProgress, TaskUpdates, Wait } from "./progress.js";
import type { Update } from "./reducer.js";
import type { Revision } from "./revision.js";
import { type Sheet, stateOf } from "./sheet.js";

/** One `putWrites` call, as far as the handoff cares. */
export interface TaskEvent {
  kind: "task";
  ns: string;
  checkpointId: string;
  taskId: string;
  path: string;
  /** Which due task this is: a node's name, or a `Send`'s index. */
  slot: string | number | undefined;
  /** Whether `getState` now leaves it out of `next`. */
  hasWritten: boolean;
  /** Whether it ran to its end. */
  isFinished: boolean;
  waits: Wait[];
  /** Its writes to each channel that may be the handoff channel. */
  updates: ReadonlyMap<string, Update[]>;
}

export interface SubgraphEvent {
  kind: "subgraph";
  ns: string;
  checkpointId: string;
  parentId: string | null;
  revision: Revision | null;
}

export type ProgressEvent = TaskEvent | SubgraphEvent;

/** A whole handoff is kept as its difference from `base`: a wide fan-out would otherwise hold one per task. */
function withUpdates(tasks: TaskUpdates[], event: TaskEvent, updates: Update[], base: Sheet): TaskUpdates[] {
  const { checkpointId, taskId, path } = event;
  // A task's ordinary writes are kept as first written.
  if (tasks.some((task) => task.taskId === taskId && task.checkpointId === checkpointId)) return tasks;
  const kept = updates.map(({ sheet, patch }) =>
    sheet ? { state: stateOf(changesBetween(base, sheet)), patch } : { patch },
  );
  return [...tasks, { checkpointId, taskId, path, updates: kept }];
}

/** A subgraph with its own memory has no task ids in its namespace, so it goes by its node's name. */
function isUnder(ns: string, { ns: parentNs, taskId }: TaskEvent, node: string | undefined): boolean {
  if (ns.includes(`:${taskId}`)) return true;
  const names = [...parentNs.split("|").map((part) => part.split(":")[0]), node].filter(Boolean).join("|");
  return node !== undefined && `${ns}|`.startsWith(`${names}|`);
}

function withSubgraph(progress: Progress, ns: string, change: (found: SubgraphProgress) => SubgraphProgress): Progress {
  const subgraphs = [...(progress.subgraphs ?? [])];
  const index = subgraphs.findIndex((subgraph) => subgraph.ns === ns);
  const found = subgraphs[index] ?? { ns, checkpointId: null, revision: null, tasks: [] };
  subgraphs[index < 0 ? subgraphs.length : index] = change(found);
  return { ...progress, subgraphs };
}

function withRootTask(progress: Progress, event: TaskEvent, updates: Update[] | undefined, base: Sheet): Progress {
  const next = { ...progress };
  const { taskId, slot, waits } = event;
  if (event.hasWritten && slot !== undefined && !progress.written?.includes(slot)) {
    next.written = [...(progress.written ?? []), slot];
  }
  const decides = waits.length > 0 || event.isFinished;
  if (decides && (waits.length > 0 || progress.waits?.some((task) => task.taskId === taskId))) {
    const others = progress.waits?.filter((task) => task.taskId !== taskId) ?? [];
    next.waits = waits.length > 0 ? [...others, { taskId, waits }] : others;
  }
  if (updates && !progress.settled?.taskIds.includes(taskId)) {
    next.tasks = withUpdates(progress.tasks ?? [], event, updates, base);
  }
  return next;
}

/** `base` is the head's handoff. */
export function withEvent(progress: Progress, event: ProgressEvent, base: Sheet): Progress {
  if (event.kind === "subgraph") {
    const { ns, checkpointId, parentId } = event;
    const isAhead = (task: TaskUpdates): boolean => task.checkpointId !== parentId && task.checkpointId >= checkpointId;
    return withSubgraph(progress, ns, ({ tasks }) => {
      return { ns, checkpointId, revision: event.revision?.id ?? null, tasks: tasks.filter(isAhead) };
    });
  }
  const updates = progress.channel === undefined ? undefined : event.updates.get(progress.channel);
  let next = progress;
  if (event.ns === "") next = withRootTask(progress, event, updates, base);
  else if (updates) {
    next = withSubgraph(progress, event.ns, (found) => ({
      ...found,
      tasks: withUpdates(found.tasks, event, updates, base),
    }));
  }
  if (!event.isFinished || !next.subgraphs) return next;
  const rootSend = event.ns === "" && typeof event.slot === "number" ? progress.sends?.[event.slot] : undefined;
  const node = typeof event.slot === "string" ? event.slot : rootSend;
  return { ...next, subgraphs: next.subgraphs.filter(({ ns }) => !isUnder(ns, event, node)) };
}
