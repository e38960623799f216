import { fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { databaseName, query, withSaver } from "./database.js";

const threadId = `orders-${randomUUID().slice(0, 8)}`;

const HANDOFFS = `select step, next_nodes, completed ->> -1 as last_completed, next_step
from handoff.snapshot_handoffs
where thread_id = '${threadId}' and step > 0
order by step`;

/** Runs the graph in a process of its own, and kills that process once it is inside the node `killIn`. */
async function runWorker(mode: "start" | "resume", killIn?: string): Promise<void> {
  const worker = fork(new URL("worker.ts", import.meta.url), [mode, threadId]);
  worker.on("message", (node) => {
    console.log(`   process ${worker.pid} runs ${node}`);
    if (node === killIn) worker.kill("SIGKILL");
    else worker.send("go on");
  });
  const [code, signal] = await once(worker, "exit");
  if (killIn ? signal !== "SIGKILL" : code !== 0) throw new Error(`The worker failed (${signal ?? code}).`);
  console.log(`   process ${worker.pid} ${killIn ? "was killed with SIGKILL" : "finished"}`);
}

async function showHandoff(): Promise<void> {
  const handoff = await withSaver((saver) => saver.handoffs.get(threadId));
  if (!handoff) throw new Error("The run left no handoff.");
  const fields = {
    focus: [handoff.focus],
    completed: handoff.completed,
    decisions: handoff.decisions.map(({ decision }) => decision),
    blockers: handoff.blockers.map(({ description, locality }) => `${description} (${locality})`),
    "next steps": handoff.nextSteps,
  };
  for (const [label, values] of Object.entries(fields)) console.log(`   ${label.padEnd(12)}${values.join("; ")}`);
}

async function showQuery(text: string): Promise<void> {
  const rows = await query(text);
  const table = [Object.keys(rows[0] ?? {}), ...rows.map(Object.values)].map((row) =>
    row.map((cell) => `${cell ?? ""}`),
  );
  const widthOf = (column: number) => Math.max(...table.map((row) => row[column]?.length ?? 0));
  const lines = table.map((row) => row.map((cell, column) => cell.padEnd(widthOf(column))).join(" | "));
  const [header = "", ...body] = lines;
  const rule = header.replace(/[^|]/g, "-").replaceAll("|", "+");
  for (const line of [...text.split("\n"), "", header, rule, ...body]) console.log(`   ${line}`.trimEnd());
}

console.log(`Thread ${threadId}, on ${databaseName}.`);

console.log("\n1. A graph starts, and its process is killed in the third of four nodes.\n");
await runWorker("start", "index");

console.log("\n2. This is the handoff that it left.\n");
await showHandoff();

console.log("\n3. A new process resumes the thread. The nodes that had finished do not run again.\n");
await runWorker("resume");

console.log("\n4. Every snapshot carries its handoff, and SQL can read them.\n");
await showQuery(HANDOFFS);
