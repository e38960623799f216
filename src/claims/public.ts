export type { Claim } from "./claims.js";
export type { Recovery } from "./recovery.js";
export type { Runner, RunnerOptions } from "./runner.js";
