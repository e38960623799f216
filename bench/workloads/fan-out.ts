import { Annotation, Send, START, StateGraph } from "@langchain/langgraph";
import { handoffChannel } from "langgraph-checkpoint-handoff";
import { Prose } from "../prose.js";
import { progressUpdates } from "./progress.js";
import { invokeOnce, scaled, type Workload } from "./workload.js";

export const fanOut: Workload = {
  name: "fan-out",
  description: "200 Sends in one step, each returning 200 characters",
  targets: { time: 1.8 },
  scenario(scale) {
    const prose = new Prose(6);
    const findings = Array.from({ length: scaled(200, scale) }, () => prose.text(200));
    const progress = progressUpdates(findings.length);
    const State = Annotation.Root({
      findings: Annotation<string[]>({ reducer: (current, added) => current.concat(added), default: () => [] }),
      handoff: handoffChannel(),
    });
    const builder = new StateGraph(State)
      .addNode("research", ({ task }: { task: number }) => ({
        findings: findings.slice(task, task + 1),
        ...progress[task],
      }))
      .addConditionalEdges(START, () => findings.map((_, task) => new Send("research", { task })));
    return invokeOnce((checkpointer) => builder.compile({ checkpointer }), { findings: [] });
  },
};
