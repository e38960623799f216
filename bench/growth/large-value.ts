import { Annotation } from "@langchain/langgraph";
import { spawnScript } from "../../test/support/process.js";
import { formatBytes } from "../format.js";
import { Prose } from "../prose.js";
import { Stage } from "../stage.js";
import { stateDigest } from "../state-digest.js";
import { loop } from "../workloads/loop.js";
import { scaled, THREAD_ID } from "../workloads/workload.js";
import type { GrowthCheck } from "./check.js";

const MOST_BYTES = 600e6;

/** The peak memory of a new process that reads a 50 MB value. */
export const largeValue: GrowthCheck = async function* (server, scale) {
  const prose = new Prose(10);
  const pages = Array.from({ length: scaled(50_000, scale) }, () => prose.text(1000));

  for (const [shape, document] of Object.entries({ string: pages.join(""), "list of 1 KB items": pages })) {
    const peak = await Stage.use(server, "handoff", async (stage) => {
      const scenario = loop({ steps: 1, channels: { document: Annotation() }, update: () => ({ document }) });
      await (await scenario.prepare(stage))();
      const reader = spawnScript(new URL("./large-value-reader.ts", import.meta.url), {
        args: [stage.schema, THREAD_ID],
        env: { DATABASE_URL: server.url },
      });
      const { peakBytes, digest } = JSON.parse(await reader.nextLine("peakBytes"));
      await reader.exited;
      if (digest !== stateDigest(document)) throw new Error(`The ${shape} came back changed.`);
      return peakBytes as number;
    });
    yield {
      met: peak < MOST_BYTES,
      text:
        `a process that reads a ${formatBytes(pages.length * 1000)} ${shape} peaks at ${formatBytes(peak)} ` +
        `resident, under ${formatBytes(MOST_BYTES)}`,
    };
  }
};
