// The committed dump of format 2 was written with these, so their nodes and channels keep their names.
import { Annotation, type BaseCheckpointSaver, interrupt, Send, START, StateGraph } from "@langchain/langgraph";
import type { HandoffSaver } from "../../src/index.js";
import { ConceptEmbeddings } from "../search/concepts.js";

export const DUMP_FILE = new URL("./format-2.json", import.meta.url);
export const INDEX = { embeddings: new ConceptEmbeddings(32), dims: 32 };
/** Enough waiting tasks for the thread's progress to take rows of its own. */
export const WIDTH = 24;

const State = Annotation.Root({
  log: Annotation<string[]>({ reducer: (log, more) => [...log, ...more], default: () => [] }),
});

export function wideGraph(checkpointer: BaseCheckpointSaver) {
  return new StateGraph(State)
    .addNode("ask", ({ log }) => ({ log: [String(interrupt(`Approve part ${log}?`))] }))
    .addConditionalEdges(START, () => Array.from({ length: WIDTH }, (_, part) => new Send("ask", { log: [part] })))
    .compile({ checkpointer });
}

/** It asks or fails if its input says so, unless it `isMended`. */
export function jobRunner(saver: HandoffSaver, isMended = false) {
  const graph = new StateGraph(State)
    .addNode("work", ({ log }) => {
      if (log.at(-1) === "fail" && !isMended) throw new Error("The job failed");
      return { log: [log.at(-1) === "ask" ? String(interrupt("Go on?")) : "done"] };
    })
    .addEdge(START, "work")
    .compile({ checkpointer: saver });
  return Object.assign(saver.runner(graph, { name: "jobs" }), { compiled: graph });
}
