import { once } from "node:events";
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import pg from "pg";
import { HandoffSaver } from "../../src/index.js";

// Two savers, one on a lent pool with no error listener, whose runs wait halfway for a line of input.

const [url = "", schema = ""] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString: url });
const savers = [HandoffSaver.fromConnString(url, { schema }), new HandoffSaver(pool, undefined, { schema })];
const line = once(process.stdin, "data");

const runs = savers.map(async (saver, index) => {
  const graph = new StateGraph(Annotation.Root({ answer: Annotation<string> }))
    .addNode("wait", async () => {
      console.log("waiting");
      return { answer: String(await line).trim() };
    })
    .addEdge(START, "wait")
    .compile({ checkpointer: saver });
  const runner = saver.runner(graph, { name: "survivor" });
  void runner.watch();
  await runner.invoke({}, { configurable: { thread_id: `t${index}` } });
  console.log(`saved ${(await graph.getState({ configurable: { thread_id: `t${index}` } })).values.answer}`);
  await saver.end();
});
await Promise.all(runs);
await pool.end();
