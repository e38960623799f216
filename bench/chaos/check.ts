import { isDeepStrictEqual } from "node:util";
import { MemorySaver } from "@langchain/langgraph";
import type pg from "pg";
import type { HandoffSaver } from "../../src/index.js";
import type { Event } from "./events.js";
import { chaosGraph, did } from "./graph.js";

export interface Findings {
  /** Each broken promise, in words. */
  violations: string[];
  snapshots: number;
  acknowledgedSaves: number;
  nodeRuns: number;
  /** Nodes that were in flight at a fault, and so ran more than once. */
  nodeReruns: number;
}

/** A node may be in flight in a frozen worker, which wakes after its successor has saved that node. */
function rerunsOfSavedNodes(events: Event[]): string[] {
  const claims = [...new Set(events.map(({ claim }) => claim))];
  const savedBy = new Map<string, number>();
  return events.flatMap((event) => {
    const turn = claims.indexOf(event.claim);
    if (event.type === "writes" && !savedBy.has(event.task)) savedBy.set(event.task, turn);
    const isRerun = event.type === "node" && turn >= (savedBy.get(event.task) ?? Number.POSITIVE_INFINITY);
    return isRerun ? [`task ${event.task} ran again after its writes were saved`] : [];
  });
}

async function checkThread(saver: HandoffSaver, pool: pg.Pool, thread: string, events: Event[]) {
  const config = { configurable: { thread_id: thread } };
  const problems = rerunsOfSavedNodes(events);
  const undisturbed = await chaosGraph(new MemorySaver(), () => {}).invoke(did(thread), config);
  const { values, next } = await chaosGraph(saver, () => {}).getState(config);
  if (next.length > 0 || !isDeepStrictEqual(values.log, undisturbed.log)) problems.push(`ended with ${values.log}`);

  const { rows } = await pool.query<{ checkpoint_id: string; completed: string[] }>(
    "select checkpoint_id, completed from handoff.snapshot_handoffs where thread_id = $1",
    [thread],
  );
  const completedAt = new Map(rows.map((row) => [row.checkpoint_id, new Set(row.completed)]));
  const stored = new Set<string>();
  for await (const { checkpoint, pendingWrites = [] } of saver.list(config)) {
    stored.add(checkpoint.id);
    for (const [task] of pendingWrites) stored.add(`${checkpoint.id} ${task}`);
    const log = new Set(checkpoint.channel_values.log as string[] | undefined);
    if (!isDeepStrictEqual(completedAt.get(checkpoint.id), log)) problems.push(`${checkpoint.id} lacks its handoff`);
  }
  for (const event of events) {
    if (event.type !== "snapshot" && event.type !== "writes") continue;
    const save = event.type === "writes" ? `${event.checkpoint} ${event.task}` : event.checkpoint;
    if (!stored.has(save)) problems.push(`the acknowledged save ${save} is missing`);
  }
  return { snapshots: rows.length, violations: problems.map((problem) => `${thread}: ${problem}`) };
}

export async function check(saver: HandoffSaver, pool: pg.Pool, threads: string[], events: Event[]): Promise<Findings> {
  const tasks = events.flatMap((event) => (event.type === "node" ? [event.task] : []));
  const findings: Findings = {
    violations: [],
    snapshots: 0,
    acknowledgedSaves: events.filter(({ type }) => type === "snapshot" || type === "writes").length,
    nodeRuns: tasks.length,
    nodeReruns: tasks.length - new Set(tasks).size,
  };
  for (const thread of threads) {
    const own = events.filter((event) => event.thread === thread);
    const { snapshots, violations } = await checkThread(saver, pool, thread, own);
    findings.snapshots += snapshots;
    findings.violations.push(...violations);
  }
  return findings;
}
