import { DeltaChannel } from "@langchain/langgraph";
import { formatCount } from "../format.js";
import { Prose } from "../prose.js";
import { Stage } from "../stage.js";
import { loop } from "../workloads/loop.js";
import { scaled, threadConfig } from "../workloads/workload.js";
import type { GrowthCheck } from "./check.js";

const MOST_QUERIES = 4;

/** A new saver rebuilds a `DeltaChannel` in a fixed number of queries, however far back its writes go. */
export const delta: GrowthCheck = async function* (server, scale) {
  for (const steps of [scaled(50, scale), scaled(500, scale)]) {
    const prose = new Prose(9);
    const append = (current: string[], added: string[][]) => current.concat(...added);
    const notes = new DeltaChannel(append, { snapshotFrequency: steps * 2 });
    const scenario = loop({ steps, channels: { notes }, update: () => ({ notes: [prose.sentence()] }) });

    const queries = await Stage.use(server, "handoff", async (stage) => {
      await (await scenario.prepare(stage))();
      const graph = scenario.compile(await stage.saver());
      const before = stage.queries;
      const { values } = await graph.getState(threadConfig());
      if (values.notes.length !== steps) throw new Error(`Read ${values.notes.length} of ${steps} notes.`);
      return stage.queries - before;
    });
    yield {
      met: queries <= MOST_QUERIES,
      text: `getState ${formatCount(steps)} steps into a DeltaChannel: ${queries} queries, at most ${MOST_QUERIES}`,
    };
  }
};
