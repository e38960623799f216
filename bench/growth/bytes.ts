import { Annotation } from "@langchain/langgraph";
import { formatBytes, formatCount, formatRatio } from "../format.js";
import { Prose } from "../prose.js";
import { Stage } from "../stage.js";
import { CHAT_TURNS, chatScenario } from "../workloads/chat.js";
import { loop } from "../workloads/loop.js";
import { type Scenario, scaled } from "../workloads/workload.js";
import type { GrowthCheck } from "./check.js";

const MOST_GROWTH = 12;

const SUBJECTS = [
  { name: "chat", unit: "turns", size: CHAT_TURNS, scenario: chatScenario },
  { name: "a handoff that gains a completed item per step", unit: "steps", size: 250, scenario: growingHandoff },
  { name: "a list inside a channel's object", unit: "steps", size: 250, scenario: nestedList },
];

/** Ten times the work takes at most twelve times the bytes. */
export const bytes: GrowthCheck = async function* (server, scale) {
  const bytesOf = (scenario: Scenario) =>
    Stage.use(server, "handoff", async (stage) => {
      await (await scenario.prepare(stage))();
      return stage.diskBytes();
    });

  for (const { name, unit, size, scenario } of SUBJECTS) {
    const count = scaled(size, scale);
    const small = await bytesOf(scenario(count));
    const large = await bytesOf(scenario(count * 10));
    yield {
      met: large / small <= MOST_GROWTH,
      text:
        `${name}: ${formatBytes(small)} at ${formatCount(count)} ${unit}, ${formatBytes(large)} at ` +
        `${formatCount(count * 10)}; ${formatRatio(large / small)}, at most ${formatRatio(MOST_GROWTH)}`,
    };
  }
};

function growingHandoff(steps: number): Scenario {
  const prose = new Prose(7);
  return loop({ steps, update: () => ({ handoff: { completed: [prose.sentence()] } }) });
}

function nestedList(steps: number): Scenario {
  const prose = new Prose(8);
  const research = Annotation<{ topic: string; notes: string[] }, string>({
    reducer: (current, note) => ({ ...current, notes: [...current.notes, note] }),
    default: () => ({ topic: "Harbor traffic", notes: [] }),
  });
  return loop({ steps, channels: { research }, update: () => ({ research: prose.text(1000) }) });
}
