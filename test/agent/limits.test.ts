import { AIMessage } from "@langchain/core/messages";
import { describe, expect, it } from "vitest";
import { testDatabase } from "../support/database.js";
import { agentOn, DURABILITIES, thread } from "./rig.js";
import { ask, calls, close, repliesIn, update } from "./scripted.js";

const outcomes = (replies: string[]) => replies.map((reply) => reply.split(":")[0]);
const transfer = { key: "dns", description: "Fix DNS", locality: "transferred", owner: "netops" } as const;

it("a model cannot make a thread less private", async () => {
  const saver = (await testDatabase()).saver();
  const patches = [{ privacyTier: "public-safe" }, { clear: ["privacyTier"] }, { privacyTier: null }, { _rev: {} }];
  const { agent } = agentOn(saver, patches.map(update));
  const replies = repliesIn(await agent.invoke(ask(), { ...thread, durability: "exit" }));
  expect(outcomes(replies)).toEqual(["error", "error", "success", "error"]);
  expect(replies[0]).toContain("This thread is private");
  expect((await saver.handoffs.get("t"))?.privacyTier).toBe("private");
});

describe.each(DURABILITIES)("with durability %s", (durability) => {
  it("what a model stores as it raises the tier is never public, and it cannot lower it again", async () => {
    const saver = (await testDatabase()).saver({ defaultPrivacyTier: "public-safe" });
    const seen: unknown[] = [];
    const look = async () => {
      const clearance = "internal-operational";
      seen.push(
        ...(await saver.journal.read({ clearance })),
        ...(await saver.memories.search("salary", { clearance })),
      );
      return update({ privacyTier: "internal-operational" });
    };
    const raise = calls(
      ["write_journal", { type: "note", text: "A salary" }],
      ["store_memories", { memories: [{ type: "context", text: "A salary" }] }],
      ["update_handoff", { privacyTier: "private" }],
      ["update_handoff", { privacyTier: "internal-operational" }],
    );
    const replies = repliesIn(await agentOn(saver, [raise, look]).agent.invoke(ask(), { ...thread, durability }));
    expect(outcomes(replies.slice(0, 3))).toEqual(["success", "success", "success"]);
    expect(replies.at(-1)).toContain("This thread is private");
    expect(seen).toEqual([]);
    expect((await saver.handoffs.get("t"))?.privacyTier).toBe("private");
  });
});

it("a public thread's model neither reads a private memory nor publishes it by storing it again", async () => {
  const saver = (await testDatabase()).saver({ defaultPrivacyTier: "public-safe" });
  const memory = { type: "context", text: "The merger closes in May" } as const;
  const [stored] = await saver.memories.store([{ ...memory, privacyTier: "private" }]);
  const { agent, model } = agentOn(saver, [
    update({ focus: "merger", memoryIds: [stored?.id] }),
    calls(["store_memories", { memories: [memory] }]),
    calls(["search_memories", { query: "merger" }]),
  ]);
  expect(repliesIn(await agent.invoke(ask(), thread))[2]).toBe("success: No memory matches.");
  expect(model.prompts.join()).not.toContain("May");
  expect(await saver.memories.search("merger")).toMatchObject([{ privacyTier: "private" }]);
});

it("clearance hides memories even from a private thread", async () => {
  const saver = (await testDatabase()).saver();
  await saver.memories.store([
    { type: "context", text: "The merger closes in May" },
    { type: "context", text: "The merger was announced", privacyTier: "public-safe" },
  ]);
  const turns = [update({ focus: "merger" }), calls(["search_memories", { query: "merger" }]), new AIMessage("Ok")];
  const { agent, model } = agentOn(saver, turns, { clearance: "public-safe" });
  expect(repliesIn(await agent.invoke(ask(), thread))[1]).toContain("announced");
  expect(JSON.stringify(model.requests)).not.toContain("in May");
});

it("a model can neither accept a transfer nor shed it", async () => {
  const saver = (await testDatabase()).saver();
  const tries = [
    { blockers: [{ ...transfer, accepted: true }] },
    { resolve: ["dns"] },
    { clear: ["blockers"] },
    { blockers: [{ key: "dns", description: "Mine after all" }] },
    { reopenTriggers: [{ key: "dns", description: "If it recurs" }] },
  ];
  const { agent } = agentOn(saver, [update({ blockers: [transfer] }), ...tries.map(update), close()]);
  const replies = repliesIn(await agent.invoke(ask(), thread));
  expect(outcomes(replies)).toEqual(["success", ...tries.map(() => "error"), "error"]);
  expect((await saver.handoffs.get("t"))?.blockers).toEqual([{ ...transfer, accepted: false }]);
});

it("an owner's acceptance counts at once, and covers only what they accepted", async () => {
  const saver = (await testDatabase()).saver();
  await saver.handoffs.update("t", { blockers: [transfer] });
  const acceptFirst = async () => {
    await saver.handoffs.accept("t", "dns", { owner: "netops" });
    return update({ blockers: [{ ...transfer, description: "Fix everything" }] });
  };
  const { agent } = agentOn(saver, [acceptFirst, update({ blockers: [transfer] }), close()]);
  expect(outcomes(repliesIn(await agent.invoke(ask(), thread)))).toEqual(["error", "success", "success"]);
  expect((await saver.handoffs.get("t"))?.blockers).toEqual([{ ...transfer, accepted: true }]);
});
