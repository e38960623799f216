import { Annotation } from "@langchain/langgraph";
import { Prose } from "../prose.js";
import { loop } from "./loop.js";
import { scaled, type Workload } from "./workload.js";

export const files: Workload = {
  name: "files",
  description: "a record of 200 files of 5 KB, one rewritten per step, 200 steps",
  targets: { time: 10, disk: 30 },
  scenario(scale) {
    const prose = new Prose(3);
    const count = scaled(200, scale);
    const file = (index: number) => [`notes/chapter-${index}.md`, prose.text(5000)] as const;
    const initial = Object.fromEntries(Array.from({ length: count }, (_, index) => file(index)));
    const rewrites = Array.from({ length: count }, () => Object.fromEntries([file(prose.below(count))]));
    const channel = Annotation<Record<string, string>>({
      reducer: (current, changed) => ({ ...current, ...changed }),
      default: () => ({}),
    });
    return loop({
      steps: count,
      channels: { files: channel },
      input: { files: initial },
      update: (step) => ({ files: rewrites[step] }),
    });
  },
};
