// One incident from start to relapse: blocked, transferred, accepted, closed, signalled, reopened.
// It runs on DATABASE_URL if that is set, and else on an embedded database in a temporary directory.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { HandoffError, HandoffSaver, handoffChannel } from "langgraph-checkpoint-handoff";

const directory = await mkdtemp(join(tmpdir(), "incident-"));
const url = process.env.DATABASE_URL;
const saver = url ? HandoffSaver.fromConnString(url) : HandoffSaver.embedded(directory);
const threadId = `incident-${Date.now()}`;

const State = Annotation.Root({ alert: Annotation<string>(), handoff: handoffChannel() });
const graph = new StateGraph(State)
  .addNode("mitigate", ({ alert }) => ({
    handoff: {
      focus: alert,
      project: "checkout",
      decisions: [{ decision: "Roll back rather than patch", rationale: "The release held nothing urgent" }],
      completed: ["Rolled back release 412"],
      evidence: [{ claim: "p99 latency is back at 180 ms", ref: "dashboard checkout-latency" }],
      blockers: [{ key: "index", description: "The orders table needs an index on customer_id" }],
      nextSteps: ["Ask the database team to build the index"],
    },
  }))
  .addEdge(START, "mitigate")
  .compile({ checkpointer: saver });

async function report(step: string): Promise<void> {
  console.log(`${step}: the thread is ${(await saver.handoffs.find(threadId))?.status}`);
}

async function tryToClose(): Promise<void> {
  try {
    await saver.threads.close(threadId, { agent: "on-call" });
  } catch (error) {
    if (!(error instanceof HandoffError) || error.code !== "NOT_CLOSABLE") throw error;
    for (const reason of error.details.reasons ?? []) console.log(`  cannot close: ${reason}`);
  }
}

try {
  await saver.setup();

  await graph.invoke({ alert: "Checkout is timing out" }, { configurable: { thread_id: threadId } });
  await report("Mitigated");
  await tryToClose();

  await saver.handoffs.update(threadId, {
    blockers: [{ key: "index", description: "Index orders.customer_id", locality: "transferred", owner: "dba" }],
    nextSteps: ["If checkout slows again, check whether the index was built"],
    reopenTriggers: [
      { key: "slow", description: "Checkout is slow again", on: { event: "alert", where: { incident: threadId } } },
    ],
  });
  await report("Transferred");
  await tryToClose();

  await saver.handoffs.accept(threadId, "index", { owner: "dba" });
  await report("Accepted");

  await tryToClose();
  await report("Closed");

  const alert = { event: "alert", id: `${threadId}-page-1`, data: { incident: threadId, p99: 2400 } };
  console.log(`Signalled: reopened ${(await saver.threads.signal(alert)).length}`);
  console.log(`Signalled with the same id: reopened ${(await saver.threads.signal(alert)).length}`);
  await report("Reopened");

  console.log(`\n${await saver.handoffs.brief(threadId)}`);
} finally {
  await saver.end();
  await rm(directory, { recursive: true });
}
