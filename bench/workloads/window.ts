import { Annotation } from "@langchain/langgraph";
import { Prose } from "../prose.js";
import { loop } from "./loop.js";
import { scaled, type Workload } from "./workload.js";

export const window: Workload = {
  name: "window",
  description: "a list that keeps its newest 100 items of 1 KB, 500 steps",
  targets: { disk: 15 },
  scenario(scale) {
    const prose = new Prose(4);
    const items = Array.from({ length: scaled(500, scale) }, () => prose.text(1000));
    const recent = Annotation<string[]>({
      reducer: (current, added) => [...current, ...added].slice(-100),
      default: () => [],
    });
    return loop({ steps: items.length, channels: { recent }, update: (step) => ({ recent: [items[step]] }) });
  },
};
