import { Annotation, END, type LangGraphRunnableConfig, START, StateGraph } from "@langchain/langgraph";
import { vi } from "vitest";
import { type HandoffSaver, handoffChannel } from "../../src/index.js";
import type { TestDatabase } from "../support/database.js";

export const State = Annotation.Root({
  log: Annotation<unknown[]>({ reducer: (all, added) => all.concat(added), default: () => [] }),
  handoff: handoffChannel(),
});

type Step = (state: typeof State.State, config: LangGraphRunnableConfig) => unknown;

/** Nodes in a row. Each logs what its step returns, or else its own name. */
export function chain(steps: Record<string, Step>) {
  const builder = new StateGraph(State) as StateGraph<
    typeof State.spec,
    typeof State.State,
    typeof State.Update,
    string
  >;
  let last: string = START;
  for (const [name, step] of Object.entries(steps)) {
    builder.addNode(name, async (state, config) => ({ log: [(await step(state, config)) ?? name] }));
    builder.addEdge(last, name);
    last = name;
  }
  return builder.addEdge(last, END);
}

export const pass = (): void => {};

export function on(threadId: string) {
  return { configurable: { thread_id: threadId } };
}

/** A step that says when it has been reached, and waits until it is opened. */
export function gate() {
  let [arrive, open] = [pass, pass];
  const reached = new Promise<void>((resolve) => (arrive = resolve));
  const opened = new Promise<void>((resolve) => (open = resolve));
  const step = (): Promise<void> => {
    arrive();
    return opened;
  };
  return { reached, open, step };
}

export function eventually<T>(check: () => T | Promise<T>): Promise<T> {
  return vi.waitFor(check, { timeout: 60_000, interval: 20 });
}

export async function threadRow(db: TestDatabase, threadId: string) {
  const [row] = await db.query<{ status: string; run_state: string; claimed_by: string | null }>(
    "select status, run_state, claimed_by from $schema.current_handoffs where thread_id = $1",
    [threadId],
  );
  return row;
}

export async function lifecycleOf(db: TestDatabase, threadId: string): Promise<string[]> {
  const rows = await db.query<{ text: string }>(
    "select text from $schema.journal where thread_id = $1 and type = 'lifecycle' order by id",
    [threadId],
  );
  return rows.map(({ text }) => text);
}

export async function expireLeases(db: TestDatabase): Promise<void> {
  await db.query("update $schema.handoff_threads set claim_expires_at = now() where claim_token is not null");
}

/** Ends the saver once `moment` comes, which leaves its runs just as a dead process would, their leases run out. */
export async function crashAt(saver: HandoffSaver, moment: Promise<unknown>, run: Promise<unknown>): Promise<boolean> {
  const hasCrashed = await Promise.race([moment.then(() => true), run.then(() => false)]);
  await saver.end();
  await run.catch(pass);
  return hasCrashed;
}

/** Lets `count` saves through, and resolves once they are committed. Neither the last nor any later one returns. */
export function stallAfterSaves(saver: HandoffSaver, count: number): Promise<unknown> {
  const never = new Promise<never>(pass);
  const made: Promise<unknown>[] = [];
  return new Promise((resolve) => {
    const stalling =
      <Args extends unknown[], Result>(save: (...args: Args) => Promise<Result>) =>
      (...args: Args): Promise<Result> => {
        const saved = made.length < count ? save(...args) : undefined;
        if (saved && made.push(saved) < count) return saved;
        resolve(Promise.all(made));
        return never;
      };
    saver.put = stalling(saver.put.bind(saver));
    saver.putWrites = stalling(saver.putWrites.bind(saver));
  });
}
