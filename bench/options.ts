import { Command, InvalidArgumentError } from "commander";
import type { CompareOptions } from "./compare.js";
import { GROWTH_CHECKS } from "./growth/index.js";
import { SAVER_NAMES } from "./stage.js";
import { WORKLOADS } from "./workloads/index.js";

export interface Options extends CompareOptions {
  workloads?: string[];
  chart?: boolean;
  /** The growth checks to run in place of the comparison. */
  growth?: string[];
}

export function parseOptions(): Options {
  const workloads = WORKLOADS.map(({ name }) => name);
  const checks = Object.keys(GROWTH_CHECKS);
  let growth: string[] | undefined;

  const program = new Command("npm run bench --")
    .description("Compares savers on the Postgres at DATABASE_URL (its role must be allowed CHECKPOINT), or a new one.")
    .option("--workloads <names>", `some of ${workloads.join(",")}`, someOf(workloads))
    .option("--savers <names>", `some of ${SAVER_NAMES.join(",")}`, someOf(SAVER_NAMES), [...SAVER_NAMES])
    .option("--rounds <count>", "runs of each saver on each workload", (text) => Math.ceil(positive(text)), 3)
    .option("--scale <factor>", "shrinks or grows the work; the targets are set for 1", positive, 1)
    .option("--chart", "draws docs/performance.svg")
    .action(() => {});
  program
    .command("growth")
    .description("measures how this saver's costs grow at ten times the size")
    .argument("[checks]", `some of ${checks.join(",")}`, someOf(checks), checks)
    .action((names: string[]) => {
      growth = names;
    });
  return { ...program.parse().opts<Options>(), growth };
}

function someOf(known: readonly string[]): (text: string) => string[] {
  return (text) => {
    const names = [...new Set(text.split(","))];
    if (names.every((name) => known.includes(name))) return names;
    throw new InvalidArgumentError(`Choose from ${known.join(", ")}.`);
  };
}

function positive(text: string): number {
  const value = Number(text);
  if (Number.isFinite(value) && value > 0) return value;
  throw new InvalidArgumentError("It must be a number above zero.");
}
