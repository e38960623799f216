import { Command, interrupt, START, StateGraph } from "@langchain/langgraph";
import type { HandoffSaverOptions } from "../../src/index.js";
import { testDatabase } from "../support/database.js";
import { encryption, on, plainGraph, State } from "./support.js";

async function thread(options?: HandoffSaverOptions) {
  const saver = (await testDatabase()).saver(options);
  const graph = plainGraph(saver);
  return {
    saver,
    graph,
    set: (total: number, label = "a") => graph.invoke({ total, label }, on("t")),
    check: (name: string, passed = true, channels?: string[]) =>
      saver.receipts.check("t", name, () => passed, { subject: channels && { channels } }),
    async verified(...names: string[]) {
      const config = await saver.receipts.lastVerified("t", names);
      const values = config && (await graph.getState(config)).values;
      return values && `${values.total}${values.label}`;
    },
  };
}

it("gives the newest snapshot where all of the checks hold, and a run goes on from it", async () => {
  const { saver, graph, set, check, verified } = await thread();
  await set(1);
  await check("sums");
  await check("lint");
  await set(2);
  await check("sums");
  await set(3);
  expect([await verified("sums"), await verified("sums", "lint"), await verified("sums", "other")]).toEqual([
    "2a",
    "1a",
    undefined,
  ]);
  await set(2);
  await check("sums", false);
  expect(await verified("sums")).toBe("1a");
  const config = await saver.receipts.lastVerified("t", ["sums"]);
  expect(await graph.invoke({ label: "b" }, config)).toMatchObject({ total: 1, label: "b" });
  await expect(saver.receipts.lastVerified("t", [])).rejects.toMatchObject({ code: "INVALID_INPUT" });
});

it("resumes a run from its verified step, and runs the step after it again", async () => {
  const saver = (await testDatabase()).saver();
  const [ran, factors]: [string[], number[]] = [[], [-1, 2]];
  const graph = new StateGraph(State)
    .addNode("count", () => ({ total: ran.push("count") * 10 }))
    .addNode("verify", async () => ({
      handoff: { summary: `${(await saver.receipts.check("t", "sums", () => true)).passed}` },
    }))
    .addNode("scale", ({ total }) => ({ total: total * (factors.shift() ?? 0) }))
    .addEdge(START, "count")
    .addEdge("count", "verify")
    .addEdge("verify", "scale")
    .compile({ checkpointer: saver });
  expect(await graph.invoke({}, on("t"))).toMatchObject({ total: -10 });
  const resumed = await graph.invoke(null, await saver.receipts.lastVerified("t", ["sums"]));
  expect(resumed).toMatchObject({ total: 20, handoff: { evidence: [{ claim: "Check passed: sums" }] } });
  expect(ran).toEqual(["count"]);
});

it("passes over a snapshot that a resume has updated since it was checked", async () => {
  const saver = (await testDatabase()).saver();
  const graph = new StateGraph(State)
    .addNode("ask", async ({ total }) => {
      interrupt("Go on?");
      await saver.receipts.check("t", "edited", () => total === -1);
      return { label: "done" };
    })
    .addEdge(START, "ask")
    .compile({ checkpointer: saver });
  await graph.invoke({ total: 1 }, on("t"));
  await saver.receipts.check("t", "sums", () => true);
  await graph.invoke(new Command({ resume: true, update: { total: -1 } }), on("t"));
  expect(await saver.receipts.lastVerified("t", ["sums"])).toBeUndefined();
  expect((await graph.getState((await saver.receipts.lastVerified("t", ["edited"])) ?? {})).values.total).toBe(-1);
});

it("ignores a branch that the head has left", async () => {
  const { graph, set, check, verified } = await thread();
  await set(1);
  await check("sums");
  const { config } = await graph.getState(on("t"));
  await set(2);
  await check("sums");
  await graph.updateState(config, { total: 3 });
  expect(await verified("sums")).toBe("1a");
});

it("follows a check on channels far back through a sealed thread", async () => {
  const { set, check, verified } = await thread({ encryption });
  await set(1);
  await check("sums", true, ["total"]);
  await set(1, "b");
  for (let total = 2; total < 26; total++) await set(total);
  expect(await verified("sums")).toBe("1b");
});

it("gives the same snapshots after each pruning, also once a run has gone back to one", async () => {
  const { saver, graph, set, check, verified } = await thread();
  for (const [total, name] of [
    [1, "lint"],
    [3, "sums"],
  ] as const) {
    await set(total);
    await check(name);
    await set(total + 1);
    await set(total + 10);
    await saver.threads.prune({ keepLast: 1 });
  }
  expect([await verified("lint"), await verified("sums")]).toEqual(["1a", "3a"]);
  await graph.updateState((await saver.receipts.lastVerified("t", ["sums"])) ?? {}, { total: 5 });
  await saver.threads.prune({ keepLast: 1 });
  expect([await verified("lint"), await verified("sums")]).toEqual(["1a", "3a"]);
});
