import { setMaxListeners } from "node:events";
import { Command, interrupt, Overwrite } from "@langchain/langgraph";
import { testDatabase } from "../support/database.js";
import { db, now, other, saver } from "./savers.js";
import {
  asks,
  DURABILITIES,
  descriptions,
  eventually,
  failsOnce,
  gate,
  newThread,
  resume,
  sends,
  snapshots,
  stages,
} from "./support.js";

// LangGraph listens to one abort signal once for each task of a wide step.
setMaxListeners(200);

describe.each(DURABILITIES)("with durability %s", (durability) => {
  describe("attached", () => {
    it("each snapshot has the handoff of its own state, and shares a revision if it changed nothing", async () => {
      const { id, config } = newThread(durability);
      const graph = stages(
        [{ a: sends({ completed: ["a"] }), b: sends({ completed: ["b"] }) }, { c: () => ({}) }],
        saver,
      );
      await graph.invoke({}, config);
      await stages([{ idle: () => ({}) }], saver).invoke({}, config);
      const rows = await snapshots(db, other, id);
      for (const { checkpoint_id, handoff } of rows) {
        const { values } = await graph.getState({ configurable: { thread_id: id, checkpoint_id } });
        expect(values.handoff.completed).toEqual(handoff.completed);
      }
      expect(rows.at(-1)?.handoff).toMatchObject({ completed: ["a", "b"], privacyTier: "private", dedupeKey: id });
      expect(new Set(rows.filter((row) => row.handoff.completed.length > 0).map((row) => row.revision)).size).toBe(1);
    });

    it("a fork sees the handoff of its own branch, and the other branch keeps its own", async () => {
      const { id, config } = newThread(durability);
      let turn = 0;
      const graph = stages(
        [{ work: () => ({ handoff: { completed: [`turn ${++turn}`], blockers: [`b${turn}`] } }) }],
        saver,
      );
      await graph.invoke({}, config);
      const first = await graph.getState(config);
      await graph.invoke({}, config);
      const checkpointId = (await graph.getState(config)).config.configurable?.checkpoint_id;
      await graph.invoke({}, { ...first.config, durability });
      const forked = await now(id);
      expect([forked.completed, descriptions(forked)]).toEqual([
        ["turn 1", "turn 3"],
        ["b1", "b3"],
      ]);
      expect((await other.handoffs.get(id, { checkpointId }))?.completed).toEqual(["turn 1", "turn 2"]);
      await graph.updateState(first.config, { handoff: { resolve: ["b1"] } });
      expect(await now(id)).toMatchObject({ completed: ["turn 1"], blockers: [], status: "open" });
    });
  });

  describe("never empty", () => {
    it("an interrupt blocks until it is answered, and the node's next question takes its place", async () => {
      const { id, config } = newThread(durability);
      const graph = stages([{ ask: () => void [interrupt("First?"), interrupt({ second: true })] }], saver);
      await graph.invoke({}, config);
      expect(await now(id)).toMatchObject({
        blockers: [{ description: "First?" }],
        runState: "interrupted",
        nextNodes: ["ask"],
      });
      await graph.invoke(resume(), config);
      expect(descriptions(await now(id))).toEqual(['{"second":true}']);
      await graph.invoke(resume(), config);
      expect(await now(id)).toMatchObject({ blockers: [], runState: "idle", nextNodes: [] });
    });

    it("of two parallel interrupts only the unanswered one blocks, however often the run is resumed", async () => {
      const { id, config } = newThread(durability);
      const graph = stages([{ a: asks("A?", { completed: ["a"] }), b: asks("B?") }], saver);
      await graph.invoke({}, config);
      const first = (await graph.getState(config)).tasks[0]?.interrupts[0]?.id as string;
      for (const input of [resume({ [first]: "yes" }), null]) {
        await graph.invoke(input, config);
        expect(await now(id)).toMatchObject({ blockers: [{ description: "B?" }], completed: ["a"], nextNodes: ["b"] });
      }
    });

    it("an error blocks until its node succeeds, even while another node still waits", async () => {
      const { id, config } = newThread(durability);
      const graph = stages([{ flaky: failsOnce("disk full"), ask: asks("Go?") }], saver);
      await expect(graph.invoke({}, config)).rejects.toThrow("disk full");
      await eventually(async () => expect(descriptions(await now(id))).toContain("Error: disk full"));
      for (const _ of [1, 2]) {
        await graph.invoke(null, config);
        expect(await now(id)).toMatchObject({ blockers: [{ description: "Go?" }], runState: "interrupted" });
      }
    });

    it("a failed run is `failed`, and new input gets past its error", async () => {
      const { id, config } = newThread(durability);
      const graph = stages([{ flaky: failsOnce("disk full") }], saver);
      await expect(graph.invoke({}, config)).rejects.toThrow("disk full");
      expect(await now(id)).toMatchObject({
        blockers: [{ key: "error:flaky" }],
        runState: "failed",
        nextNodes: ["flaky"],
      });
      await graph.invoke({}, config);
      expect(await now(id)).toMatchObject({ blockers: [], runState: "idle" });
    });
  });

  describe("current", () => {
    it("holds the patches of finished tasks during a pause, in the order in which the graph will apply them", async () => {
      const { id, config } = newThread(durability);
      const slow = gate({ focus: "a", completed: ["a"], blockers: ["Needs a window"] });
      const quick = () => {
        setImmediate(slow.open);
        return { handoff: { focus: "b", completed: ["b"] } };
      };
      const graph = stages([{ a: slow.node, b: quick, c: asks("Go?") }], saver);
      await graph.invoke({}, config);
      const paused = await now(id);
      expect(paused).toMatchObject({ focus: "b", completed: ["a", "b"] });
      expect(descriptions(paused)).toEqual(["Needs a window", "Go?"]);
      expect((await snapshots(db, other, id)).at(-1)?.handoff).toMatchObject({ focus: null, blockers: [] });
      await graph.invoke(resume(), config);
      expect(await now(id)).toMatchObject({ focus: "b", completed: ["a", "b"], blockers: [{ key: "Needs a window" }] });
    });

    it.each([false, true])("holds every patch of a wide step (edited: %s)", async (isEdited) => {
      const { id, config } = newThread(durability);
      const names = Array.from({ length: 70 }, (_, index) => `n${100 + index}`);
      const nodes = Object.fromEntries(names.map((name) => [name, sends({ completed: [name], blockers: [name] })]));
      const graph = stages([{ ...nodes, ask: asks("Go?") }], saver);
      await graph.invoke({}, config);
      if (isEdited) await other.handoffs.update(id, { resolve: names.slice(1) });
      await graph.invoke(null, config);
      const left = isEdited ? names.slice(0, 1) : names;
      const paused = await now(id);
      expect([paused.completed.toSorted(), descriptions(paused).toSorted()]).toEqual([names, ["Go?", ...left]]);
      await graph.invoke(resume(), config);
      const ended = await now(id);
      expect([ended.completed.toSorted(), descriptions(ended).toSorted()]).toEqual([names, left]);
    });

    it("holds a patch that came with the resume command", async () => {
      const { id, config } = newThread(durability);
      const graph = stages([{ ask: () => void [interrupt("First?"), interrupt("Second?")] }], saver);
      await graph.invoke({}, config);
      await graph.invoke(new Command({ resume: "yes", update: { handoff: { decisions: ["Approved"] } } }), config);
      expect((await now(id)).decisions).toEqual([{ decision: "Approved" }]);
    });
  });

  describe("never fatal", () => {
    it("an invalid patch is dropped whole and becomes a blocker, in a pause and after it", async () => {
      const { id, config } = newThread(durability);
      const bad = () => ({ handoff: { focus: "lost", completed: [7] } });
      const graph = stages([{ bad, good: sends({ summary: "kept" }), ask: asks("Go?") }], saver);
      const invalid = { key: "invalid-handoff", description: expect.stringContaining("completed[0]") };
      await graph.invoke({}, config);
      expect(await now(id)).toMatchObject({
        focus: null,
        summary: "kept",
        blockers: [invalid, { description: "Go?" }],
      });
      await graph.invoke(resume(), config);
      expect((await graph.getState(config)).values.handoff.blockers).toMatchObject([invalid]);
      expect((await other.handoffs.update(id, { resolve: ["invalid-handoff"] })).blockers).toEqual([]);
    });

    it("an Overwrite of the channel fails nothing and loses nothing", async () => {
      const { id, config } = newThread(durability);
      await stages([{ a: sends({ blockers: ["k"] }) }], saver).invoke({}, config);
      const overwrite = () => ({ handoff: new Overwrite({ focus: "raw" }) });
      await stages([{ overwrite }, { b: sends({ completed: ["b"] }) }], saver).invoke({}, config);
      expect(await now(id)).toMatchObject({ focus: "raw", completed: ["b"], blockers: [{ key: "k" }] });
    });

    it("items that leave the current handoff stay in its history", async () => {
      const { id, config } = newThread(durability);
      const items = (from: number) => Array.from({ length: 300 }, (_, index) => `item ${from + index}`);
      for (const from of [0, 300]) await stages([{ a: sends({ completed: items(from) }) }], saver).invoke({}, config);
      expect((await now(id)).completed).toEqual([...items(0).slice(100), ...items(300)]);
      expect((await other.handoffs.history(id)).map(({ completed }) => completed[0])).toEqual(["item 100", "item 0"]);
    });
  });
});

it("a snapshot whose handoff cannot be stored is not stored either", async () => {
  const own = await testDatabase();
  await own.query(`alter table $schema.handoff_entries add check (value <> '"refused"')`);
  const graph = stages([{ a: sends({ focus: "refused" }) }], own.saver());
  await expect(graph.invoke({}, newThread("exit").config)).rejects.toMatchObject({ code: "DATABASE_ERROR" });
  expect(await own.query("select * from $schema.snapshot_handoffs")).toEqual([]);
});

it("an interrupt's text is cut to fit, and is left out under encryption", async () => {
  const sealed = db.saver({ encryption: { keys: { k: new Uint8Array(32).fill(7) }, current: "k" } });
  const shown = [];
  for (const checkpointer of [saver, sealed]) {
    const { id, config } = newThread();
    await stages([{ ask: asks("\0?".repeat(5000)) }], checkpointer).invoke({}, config);
    shown.push(...descriptions(await now(id)));
  }
  expect(shown).toEqual([`${"\uFFFD?".repeat(500).slice(0, 999)}…`, "An interrupt is waiting for an answer"]);
});
