import { expect, it } from "vitest";
import { WORKLOADS } from "../bench/workloads/index.js";
import { testDatabase } from "./support/database.js";

it.each(WORKLOADS)("the benchmark's workload $name runs its threads to their ends", async (workload) => {
  const db = await testDatabase();
  const stage = { saver: async () => db.saver() };
  const scenario = workload.scenario(0.01);
  await scenario.fill?.(stage);
  await (await scenario.prepare(stage))();
  for (const threadId of scenario.threadIds) {
    expect(await db.saver().threads.get(threadId)).toMatchObject({ runState: "idle", nextNodes: [] });
  }
});
