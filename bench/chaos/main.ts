import { Command, InvalidArgumentError } from "commander";
import { type ChaosOptions, runChaos } from "./chaos.js";

function whole(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number of at least 1.");
}

const options = new Command("npm run chaos --")
  .description("Runs threads on three workers and a Postgres of its own, breaks them, and checks that nothing is lost.")
  .option("--seed <number>", "decides the faults' order and victims", whole, 1)
  .option("--threads <count>", "threads to run", whole, 200)
  .option("--rounds <count>", "times that each of SIGKILL, SIGSTOP, a cut and a restart is inflicted", whole, 5)
  .parse()
  .opts<ChaosOptions>();

const { violations, ...counts } = await runChaos(options);
console.table({ ...options, ...counts, violations: violations.length });
for (const violation of violations) console.error(violation);
process.exitCode = violations.length > 0 ? 1 : 0;
