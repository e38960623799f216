import { METRICS, type Measurement, measure, median } from "./measure.js";
import type { Server } from "./server.js";
import { type SaverName, Stage } from "./stage.js";
import { stateDigest } from "./state-digest.js";
import { type Scenario, threadConfig, type Workload } from "./workloads/workload.js";

export interface Result {
  label: string;
  saver: SaverName;
  medians: Measurement;
  times: number[];
}

export interface Comparison {
  workload: Workload;
  results: Result[];
}

export interface CompareOptions {
  savers: SaverName[];
  rounds: number;
  scale: number;
}

interface Entrant {
  label: string;
  saver: SaverName;
  scenario(scale: number): Scenario;
  runs: Measurement[];
  /** The stage of a read-only scenario, which is filled once. */
  filled?: Stage;
}

const WARM_UP_SCALE = 0.2;
const READS_PER_ROUND = 5;

/** Runs a workload on each saver in turn, and throws unless every run leaves the same state. */
export async function compare(server: Server, workload: Workload, options: CompareOptions): Promise<Comparison> {
  const entrants: Entrant[] = options.savers.flatMap((saver) => [
    { label: saver, saver, scenario: workload.scenario, runs: [] },
    ...(saver === "handoff" && workload.variant ? [{ ...workload.variant, saver, runs: [] }] : []),
  ]);
  for (const entrant of entrants) await warmUp(server, entrant, options.scale * WARM_UP_SCALE);

  let expected: string | undefined;
  try {
    const rounds = options.rounds * (workload.scenario(options.scale).fill ? READS_PER_ROUND : 1);
    for (let round = 0; round < rounds; round++) {
      // Each round starts with another saver, so that none always goes first.
      const first = round % entrants.length;
      for (const entrant of [...entrants.slice(first), ...entrants.slice(0, first)]) {
        showProgress(`${workload.name}: ${entrant.label}, run ${round + 1} of ${rounds}`);
        const digest = await takeTurn(server, entrant, entrant.scenario(options.scale));
        expected ??= digest;
        if (digest !== expected) {
          throw new Error(`${workload.name}: ${entrant.label} ended with another state than ${entrants[0]?.label}.`);
        }
      }
    }
  } finally {
    showProgress("");
    for (const { filled } of entrants) await filled?.close();
  }
  return { workload, results: entrants.map(summarize) };
}

async function warmUp(server: Server, entrant: Entrant, scale: number): Promise<void> {
  const scenario = entrant.scenario(scale);
  await Stage.use(server, entrant.saver, async (stage) => {
    await scenario.fill?.(stage);
    await (await scenario.prepare(stage))();
  });
}

/** Adds a measurement to the entrant's runs, and returns the digest of the state that a new saver then reads. */
async function takeTurn(server: Server, entrant: Entrant, scenario: Scenario): Promise<string> {
  const runOn = async (stage: Stage) => {
    entrant.runs.push(await measure(stage, await scenario.prepare(stage)));
    const graph = scenario.compile(await stage.saver());
    const states = await Promise.all(scenario.threadIds.map((id) => graph.getState(threadConfig(id))));
    await stage.disconnect();
    return stateDigest(states.map(({ values, next }) => ({ values, next })));
  };
  if (!scenario.fill) return Stage.use(server, entrant.saver, runOn);
  if (!entrant.filled) {
    entrant.filled = await Stage.open(server, entrant.saver);
    await scenario.fill(entrant.filled);
  }
  return runOn(entrant.filled);
}

function summarize({ label, saver, runs }: Entrant): Result {
  const medians = Object.fromEntries(METRICS.map((metric) => [metric, median(runs.map((run) => run[metric]))]));
  return { label, saver, medians: medians as Measurement, times: runs.map((run) => run.time) };
}

function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
}
