import { once } from "node:events";
import { withSaver } from "./database.js";
import { migrationGraph } from "./graph.js";

const [mode, threadId] = process.argv.slice(2);

/** Tells the demo which node has started, and stays in that node until the demo answers. */
async function work(node: string): Promise<void> {
  process.send?.(node);
  await once(process, "message");
}

await withSaver((saver) => {
  // A null input resumes the thread. With "sync", each step is committed before the next one starts.
  const input = mode === "resume" ? null : { rows: 48_210 };
  return migrationGraph(saver, work).invoke(input, { configurable: { thread_id: threadId }, durability: "sync" });
});
process.disconnect?.();
