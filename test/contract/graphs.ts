import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { HandoffError, type HandoffPatch, type HandoffSaver, handoffChannel } from "../../src/index.js";
import { type TestDatabase, testDatabase } from "../support/database.js";

const State = Annotation.Root({ note: Annotation<string>(), handoff: handoffChannel() });
type Work = (state: typeof State.State) => HandoffPatch | Promise<HandoffPatch>;

/** A graph of one node, `work`, that sends the patch that it returns. */
export function graphOf(saver: HandoffSaver, work: Work = () => ({}), options: { interruptBefore?: ["work"] } = {}) {
  return new StateGraph(State)
    .addNode("work", async (state) => ({ handoff: await work(state) }))
    .addEdge(START, "work")
    .compile({ checkpointer: saver, ...options });
}

export function on(threadId: string, configurable: object = {}) {
  return { configurable: { thread_id: threadId, ...configurable } };
}

export interface Stage {
  db: TestDatabase;
  saver: HandoffSaver;
  statusOf(threadId: string): Promise<string | undefined>;
  /** The thread's `lifecycle` entries, as "agent: text". */
  lifecycleOf(threadId: string): Promise<string[]>;
}

export async function stage(options?: Parameters<TestDatabase["saver"]>[0]): Promise<Stage> {
  const db = await testDatabase();
  return {
    db,
    saver: db.saver(options),
    async statusOf(threadId) {
      const text = "select status from $schema.current_handoffs where thread_id = $1";
      return (await db.query<{ status: string }>(text, [threadId]))[0]?.status;
    },
    async lifecycleOf(threadId) {
      const rows = await db.query<{ agent: string | null; text: string }>(
        `select agent, text from $schema.handoff_journal j join $schema.handoff_threads t on t.key = j.thread
         where thread_id = $1 and type = 'lifecycle' order by id`,
        [threadId],
      );
      return rows.map(({ agent, text }) => (agent ? `${agent}: ${text}` : text));
    },
  };
}

/** The reasons with which a close is refused. */
export async function refusalOf(closing: Promise<void>): Promise<string[]> {
  const error = await closing.catch((reason: unknown) => reason);
  expect(error).toMatchObject({ code: "NOT_CLOSABLE" });
  return (error instanceof HandoffError && error.details.reasons) || [];
}

/** A point at which a node waits for the test. */
export function gate() {
  let [open, arrive] = [() => {}, () => {}];
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  const reached = new Promise<void>((resolve) => {
    arrive = resolve;
  });
  const pass = (): Promise<void> => {
    arrive();
    return opened;
  };
  return { open, reached, pass };
}
