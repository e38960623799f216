import { changesBetween } from "./merge.js";
import type { Progress, SubgraphProgress, TaskUpdates, Wait } from "./progress.js";
import type { Update } from "./reducer.js";
import type { Revision } from "./revision.js";
import { type Sheet, stateOf } from "./sheet.js";
import { withWaits } from "./waits.js";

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
  /** The name of its handoff channel, if it has one. */
  channel: string | null;
}

export type ProgressEvent = TaskEvent | SubgraphEvent;

/** A whole handoff is kept as its difference from `base`: a wide fan-out would otherwise hold one per task. */
function withUpdates(tasks: TaskUpdates[], event: TaskEvent, channels: string[], base: Sheet): TaskUpdates[] {
  const { checkpointId, taskId, path } = event;
  // A task's ordinary writes are kept as first written.
  if (tasks.some((task) => task.taskId === taskId && task.checkpointId === checkpointId)) return tasks;
  const added = channels.map((channel) => {
    const updates = (event.updates.get(channel) ?? []).map(({ sheet, patch }) =>
      sheet ? { state: stateOf(changesBetween(base, sheet)), patch } : { patch },
    );
    return { checkpointId, taskId, path, channel, updates };
  });
  return [...tasks, ...added];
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

function withRootTask(progress: Progress, event: TaskEvent, base: Sheet): Progress {
  // On Node 20, keys that are added to a spread's copy give it a hidden class of its own, which is slow.
  const next = Object.assign({}, progress);
  const { taskId, slot } = event;
  const { channel, written = [], settled, folded, tasks = [] } = progress;
  if (event.hasWritten && slot !== undefined && !written.includes(slot)) next.written = [...written, slot];
  if (channel !== undefined && event.updates.has(channel) && !(folded ?? settled)?.taskIds.includes(taskId)) {
    next.tasks = withUpdates(tasks, event, [channel], base);
  }
  return next;
}

/** Under `durability: "exit"` the writes come before the snapshot that tells which channel is the handoff. */
function withSubgraphTask(progress: Progress, event: TaskEvent, base: Sheet): Progress {
  const known = progress.subgraphs?.find(({ ns }) => ns === event.ns)?.channel;
  const channels = [...event.updates.keys()].filter((channel) => known === undefined || channel === known);
  if (channels.length === 0) return progress;
  return withSubgraph(progress, event.ns, (found) => {
    return { ...found, tasks: withUpdates(found.tasks, event, channels, base) };
  });
}

function withSnapshot(progress: Progress, event: SubgraphEvent): Progress {
  const { ns, checkpointId, parentId, revision, channel } = event;
  const isAhead = (task: TaskUpdates): boolean => task.checkpointId !== parentId && task.checkpointId >= checkpointId;
  return withSubgraph(progress, ns, (found) => {
    const tasks = found.tasks.filter((task) => task.channel === channel && isAhead(task));
    return { ns, checkpointId, revision: revision?.id ?? null, channel, tasks };
  });
}

/** `base` is the head's handoff. */
export function withEvent(progress: Progress, event: ProgressEvent, base: Sheet): Progress {
  if (event.kind === "subgraph") return withSnapshot(progress, event);
  const next = withWaits((event.ns === "" ? withRootTask : withSubgraphTask)(progress, event, base), event);
  if (!event.isFinished || !next.subgraphs) return next;
  const rootSend = event.ns === "" && typeof event.slot === "number" ? progress.sends?.[event.slot] : undefined;
  const node = typeof event.slot === "string" ? event.slot : rootSend;
  return { ...next, subgraphs: next.subgraphs.filter(({ ns }) => !isUnder(ns, event, node)) };
}
