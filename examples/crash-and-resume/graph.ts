import { Annotation, END, START, StateGraph } from "@langchain/langgraph";
import { type HandoffSaver, handoffChannel } from "langgraph-checkpoint-handoff";

const State = Annotation.Root({ rows: Annotation<number>(), handoff: handoffChannel() });

/** A table migration in four nodes. `work` stands for the slow part of each. */
export function migrationGraph(checkpointer: HandoffSaver, work: (node: string) => Promise<void>) {
  return new StateGraph(State)
    .addNode("plan", async () => {
      await work("plan");
      return {
        handoff: {
          project: "demo",
          focus: "Move the orders table to the new cluster",
          decisions: [{ decision: "Copy first, index afterwards", rationale: "A bulk load is faster with no indexes" }],
          nextSteps: ["Copy the rows"],
        },
      };
    })
    .addNode("copy", async ({ rows }) => {
      await work("copy");
      return {
        handoff: {
          completed: [`Copied ${rows} rows`],
          blockers: [{ key: "no-index", description: "The new table has no indexes yet" }],
          nextSteps: ["Build the indexes", "Switch the traffic over"],
        },
      };
    })
    .addNode("index", async () => {
      await work("index");
      return {
        handoff: { completed: ["Built the indexes"], resolve: ["no-index"], nextSteps: ["Switch the traffic over"] },
      };
    })
    .addNode("switch", async () => {
      await work("switch");
      return { handoff: { completed: ["Switched the traffic over"], nextSteps: ["Drop the old table"] } };
    })
    .addEdge(START, "plan")
    .addEdge("plan", "copy")
    .addEdge("copy", "index")
    .addEdge("index", "switch")
    .addEdge("switch", END)
    .compile({ checkpointer });
}
