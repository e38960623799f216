import type { HandoffPatch } from "langgraph-checkpoint-handoff";
import { Prose } from "../prose.js";

const STEPS_PER_PATCH = 10;

/** What each step adds to its update: every tenth reports progress, and raises or resolves a blocker. */
export function progressUpdates(steps: number): { handoff?: HandoffPatch }[] {
  const prose = new Prose(1);
  return Array.from({ length: steps }, (_, step) => {
    if (step % STEPS_PER_PATCH !== 0) return {};
    const progress = { completed: [prose.sentence()], nextSteps: [prose.sentence()] };
    if ((step / STEPS_PER_PATCH) % 2 === 1) return { handoff: { ...progress, resolve: ["review"] } };
    const blocker = { key: "review", description: prose.sentence(), locality: "thread-local" as const };
    return { handoff: { ...progress, blockers: [blocker] } };
  });
}
