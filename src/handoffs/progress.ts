import type { Patch } from "./patch.js";

// What has happened under a thread's head since it was saved. It is plain JSON, kept on the thread's row, so that
// the current handoff can be worked out with no access to graph state.

/** A blocker that follows from a task's latest writes. */
export interface Wait {
  key: string;
  description: string;
  source: "interrupt" | "error";
  /** Says the same without the interrupt's or the error's text. */
  redacted: string;
}

/** What a finished task wrote to the handoff channel. */
export interface TaskUpdates {
  checkpointId: string;
  taskId: string;
  path: string;
  channel: string;
  /** `state` holds the entries to merge, when the task sent a whole handoff. */
  updates: { state?: unknown; patch: Patch }[];
}

export interface SubgraphProgress {
  ns: string;
  checkpointId: string | null;
  /** Null for a subgraph that has no handoff channel, or an empty one. */
  revision: number | null;
  /** The name of its handoff channel. Null if it has none, and undefined before its first snapshot. */
  channel?: string | null;
  tasks: TaskUpdates[];
}

export interface Progress {
  /** The node of each `Send` that is due, in order. */
  sends?: string[];
  /** The other nodes that are due. */
  nodes?: string[];
  /** Due tasks that have written: a node's name, or a `Send`'s index. */
  written?: (string | number)[];
  /** The name of the thread's handoff channel. */
  channel?: string;
  waits?: { taskId: string; waits: Wait[] }[];
  /** The subgraphs' tasks that wait, by the keys of their waits. The root task above each of them shows those. */
  innerWaits?: { taskId: string; keys: string[] }[];
  tasks?: TaskUpdates[];
  /**
   * The head's handoff with the updates of these tasks applied, as it stood at an edit from outside. It replaces
   * their patches, which would undo the edit if LangGraph applied them on top of it. Revision 0 is the empty one.
   */
  settled?: { revision: number; taskIds: string[] };
  /** The same for the earlier tasks of a wide step, so that each new one costs little. It replaces no patches. */
  folded?: { revision: number; taskIds: string[] };
  subgraphs?: SubgraphProgress[];
}

export function nextNodesOf({ sends = [], nodes = [], written = [] }: Progress): string[] {
  const isWritten = new Set(written);
  return [...sends.filter((_, index) => !isWritten.has(index)), ...nodes.filter((node) => !isWritten.has(node))];
}

/** An interrupt is written by each task that it passes through, and counts once. */
export function waitsOf({ waits = [] }: Progress): Wait[] {
  const byKey = new Map<string, Wait>();
  for (const wait of waits.flatMap((task) => task.waits)) if (!byKey.has(wait.key)) byKey.set(wait.key, wait);
  return [...byKey.values()].sort((a, b) => (a.key < b.key ? -1 : 1));
}

/** The run state that the head alone tells. A runner's lease overrides it. */
export function runStateOf(progress: Progress): "interrupted" | "failed" | "pending" | "idle" {
  const waits = waitsOf(progress);
  if (waits.some((wait) => wait.source === "interrupt")) return "interrupted";
  if (waits.length > 0) return "failed";
  return progress.sends?.length || progress.nodes?.length ? "pending" : "idle";
}

export function revisionsIn({ settled, folded, subgraphs = [] }: Progress): number[] {
  return [...new Set([settled, folded, ...subgraphs].flatMap((holder) => holder?.revision || []))];
}
