import { randomUUID } from "node:crypto";
import { Annotation, type BaseCheckpointSaver, Command, interrupt, START, StateGraph } from "@langchain/langgraph";
import { type Handoff, type HandoffPatch, type HandoffSaver, handoffChannel } from "../../src/index.js";
import type { TestDatabase } from "../support/database.js";

export const DURABILITIES = ["sync", "async", "exit"] as const;
export type Durability = (typeof DURABILITIES)[number];

export const State = Annotation.Root({ handoff: handoffChannel() });
type Action = (state: typeof State.State) => unknown;
export type Step = Action | { invoke(...args: never[]): unknown };

export function newThread(durability: Durability = "async") {
  const id = randomUUID();
  return { id, config: { configurable: { thread_id: id }, durability } };
}

export function resume(value: unknown = "yes") {
  return new Command<unknown, never, never>({ resume: value });
}

export function sends(patch: HandoffPatch): Action {
  return () => ({ handoff: patch });
}

export function asks(question: unknown, patch: HandoffPatch = {}): Action {
  return () => {
    interrupt(question);
    return { handoff: patch };
  };
}

export function failsOnce(message: string): Action {
  let hasFailed = false;
  return () => {
    if (hasFailed) return {};
    hasFailed = true;
    throw new Error(message);
  };
}

/** A graph of stages, one after another. The nodes of a stage run in parallel. */
export function stages(list: Record<string, Step>[], checkpointer?: BaseCheckpointSaver | true) {
  const builder = new StateGraph(State).addNode(list.flatMap(Object.entries) as [string, () => object][]);
  let before = [START as string];
  for (const names of list.map(Object.keys)) {
    for (const name of names) builder.addEdge(before.length > 1 ? before : (before[0] as string), name);
    before = names;
  }
  return builder.compile({ checkpointer });
}

/** A node that holds its run until `open` is called. */
export function gate(patch: HandoffPatch = {}) {
  let [open, arrive] = [() => {}, () => {}];
  const opened = new Promise<void>((resolve) => (open = resolve));
  const reached = new Promise<void>((resolve) => (arrive = resolve));
  const node: Action = async () => {
    arrive();
    await opened;
    return { handoff: patch };
  };
  return { node, reached, open };
}

export function eventually(check: () => Promise<void>): Promise<void> {
  return vi.waitFor(check, { timeout: 20_000, interval: 10 });
}

export function descriptions({ blockers }: Pick<Handoff, "blockers">): string[] {
  return blockers.map(({ description }) => description);
}

const AS_HANDOFF = `json_build_object('focus', focus, 'summary', summary, 'project', project, 'branch', branch,
  'completed', completed, 'decisions', decisions, 'evidence', evidence, 'blockers', blockers, 'nextSteps', next_steps,
  'reopenTriggers', reopen_triggers, 'memoryIds', memory_ids, 'privacyTier', privacy_tier, 'dedupeKey', dedupe_key)`;

type Current = Handoff & { status: string; runState: string; nextNodes: string[] };

/** A thread's current handoff, after checking that the API and every view say the same of it. */
export async function current(db: TestDatabase, saver: HandoffSaver, id: string): Promise<Current> {
  const handoff = (await saver.handoffs.get(id)) as Handoff;
  const select = <Row>(what: string) => db.query<Row>(`select ${what} where thread_id = $1`, [id]);
  const [row] = await select<Omit<Current, keyof Handoff> & { handoff: Handoff; next_step: string | null }>(
    `${AS_HANDOFF} as handoff, next_step, status, run_state as "runState", next_nodes as "nextNodes"
     from $schema.current_handoffs`,
  );
  if (!row) throw new Error("The thread is not in current_handoffs.");
  expect(row.handoff).toEqual(handoff);
  expect(row.next_step).toBe(handoff.nextSteps[0] ?? null);

  const blockers = await select<{ blocking: boolean }>(
    "key, locality, description, owner, accepted, blocking from $schema.current_blockers",
  );
  expect(blockers).toHaveLength(handoff.blockers.length);
  for (const blocker of handoff.blockers) {
    const { key, locality, description } = blocker;
    const { owner = null, accepted = null } = blocker.locality === "transferred" ? blocker : {};
    const blocking = locality === "thread-local" || accepted === false;
    expect(blockers).toContainEqual({ key, locality, description, owner, accepted, blocking });
  }
  expect(row.status).toBe(blockers.some(({ blocking }) => blocking) ? "blocked" : "open");

  const triggers = await select("key, description, condition from $schema.reopen_triggers");
  expect(triggers).toHaveLength(handoff.reopenTriggers.length);
  for (const { on, ...trigger } of handoff.reopenTriggers) {
    expect(triggers).toContainEqual({ ...trigger, condition: on ?? null });
  }
  return { ...handoff, status: row.status, runState: row.runState, nextNodes: row.nextNodes };
}

/** The root snapshots' own handoffs, oldest first, after checking that the API says the same of each. */
export async function snapshots(db: TestDatabase, saver: HandoffSaver, id: string) {
  const rows = await db.query<{ checkpoint_id: string; revision: number; next_nodes: string[]; handoff: Handoff }>(
    `select checkpoint_id, revision, next_nodes, ${AS_HANDOFF} as handoff from $schema.snapshot_handoffs
     where thread_id = $1 and checkpoint_ns = '' order by checkpoint_id`,
    [id],
  );
  for (const row of rows)
    expect(await saver.handoffs.get(id, { checkpointId: row.checkpoint_id })).toEqual(row.handoff);
  return rows;
}
