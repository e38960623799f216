import { interrupt } from "@langchain/langgraph";
import fc from "fast-check";
import type { HandoffPatch } from "../../src/index.js";
import { patches } from "./arbitraries.js";
import { db, now, other, saver } from "./savers.js";
import { asks, DURABILITIES, descriptions, gate, newThread, resume, sends, snapshots, stages } from "./support.js";

describe.each(DURABILITIES)("with durability %s", (durability) => {
  describe.each(["the same", "another"])("edited from outside by %s saver", (who) => {
    const edit = (id: string, patch: HandoffPatch) => (who === "another" ? other : saver).handoffs.update(id, patch);

    it("during a pause, it adds no checkpoint, the interrupt resumes, and the node sees the edit", async () => {
      const { id, config } = newThread(durability);
      const graph = stages(
        [
          { a: sends({ blockers: ["old"], focus: "run" }) },
          { ask: ({ handoff }) => ({ handoff: { completed: [`${interrupt("Go?")} to ${handoff.focus}`] } }) },
        ],
        saver,
      );
      await graph.invoke({}, config);
      const before = await snapshots(db, other, id);
      await edit(id, { resolve: ["old"], focus: "edited" });
      const edited = await snapshots(db, other, id);
      expect(edited.map((row) => row.checkpoint_id)).toEqual(before.map((row) => row.checkpoint_id));
      expect(edited.at(-1)?.handoff.focus).toBe("edited");
      await graph.invoke(resume(), config);
      expect(await now(id)).toMatchObject({ completed: ["yes to edited"], blockers: [], focus: "edited" });
    });

    it("during a pause, it outlasts the patches of tasks that had finished", async () => {
      const { id, config } = newThread(durability);
      const graph = stages(
        [{ a: sends({ blockers: ["k"], focus: "run", completed: ["a"] }), ask: asks("Go?") }],
        saver,
      );
      await graph.invoke({}, config);
      await edit(id, { resolve: ["k"], focus: "edited" });
      const expected = { blockers: [], focus: "edited", completed: ["a"] };
      expect((await graph.getState(config)).values.handoff).toMatchObject(expected);
      expect((await graph.invoke(resume(), config)).handoff).toMatchObject(expected);
      expect(await now(id)).toMatchObject(expected);
    });

    it("during a pause, it outlasts a finished task's patch that changed nothing at the time", async () => {
      const { id, config } = newThread(durability);
      const graph = stages([{ a: sends({ clear: ["blockers"] }), ask: asks("Go?") }], saver);
      await graph.invoke({}, config);
      await edit(id, { blockers: ["new"] });
      await graph.invoke(resume(), config);
      expect(descriptions(await now(id))).toEqual(["new"]);
    });

    it("during a live run, it merges with the run's later saves, and the next run sees it", async () => {
      const { id, config } = newThread(durability);
      await stages([{ first: sends({ blockers: ["old"], privacyTier: "public-safe" }) }], saver).invoke({}, config);
      const held = gate({ completed: ["held"] });
      const run = stages([{ held: held.node }, { last: sends({ completed: ["last"] }) }], saver).invoke({}, config);
      await held.reached;
      await edit(id, { resolve: ["old"], blockers: ["new"], completed: ["edit"], privacyTier: "private" });
      held.open();
      await run;
      const expected = { completed: ["edit", "held", "last"], blockers: [{ key: "new" }], privacyTier: "private" };
      expect(await now(id)).toMatchObject(expected);
      expect((await stages([{ next: sends({}) }], saver).invoke({}, config)).handoff).toMatchObject(expected);
    });

    it("during a thread's first run, it is kept", async () => {
      const { id, config } = newThread(durability);
      const held = gate({ completed: ["held"] });
      const run = stages([{ held: held.node }], saver).invoke({}, config);
      await held.reached;
      await edit(id, { blockers: ["new"] });
      held.open();
      await run;
      expect(await now(id)).toMatchObject({ completed: ["held"], blockers: [{ key: "new" }] });
    });

    it("a thread that had no snapshot gets one, and a graph starts from it", async () => {
      const { id, config } = newThread(durability);
      await edit(id, { focus: "planned", blockers: ["k"] });
      expect(await snapshots(db, other, id)).toMatchObject([{ handoff: { focus: "planned" } }]);
      const graph = stages([{ a: ({ handoff }) => ({ handoff: { summary: handoff.focus, resolve: ["k"] } }) }], saver);
      await graph.invoke({}, config);
      expect(await now(id)).toMatchObject({ focus: "planned", summary: "planned", blockers: [] });
    });
  });

  it("random patches, subgraphs and edits leave the state, the API and SQL agreeing, in a pause and after it", async () => {
    const property = fc.asyncProperty(fc.array(patches, { minLength: 6, maxLength: 6 }), async (all) => {
      const [first, left, inner, right, edited, again] = all.map((patch) => ({ ...patch, privacyTier: undefined }));
      const { id, config } = newThread(durability);
      const graph = stages(
        [
          { first: sends({ ...first }) },
          {
            a: sends({ ...left }),
            b: stages([{ inner: sends({ ...inner }) }]),
            c: sends({ ...right }),
            d: asks("Go?"),
          },
        ],
        saver,
      );
      const declared = async () => {
        const { status, runState, nextNodes, privacyTier, dedupeKey, blockers, ...rest } = await now(id);
        return { ...rest, blockers: blockers.filter(({ key }) => !key.startsWith("interrupt:")) };
      };
      await graph.invoke({}, config);
      expect(sorted((await graph.getState(config)).values.handoff)).toMatchObject(sorted(await declared()));
      await other.handoffs.update(id, { ...edited });
      await saver.handoffs.update(id, { ...again });
      const paused = sorted(await declared());
      expect(sorted((await graph.invoke(resume(), config)).handoff)).toMatchObject(paused);
      expect(sorted(await declared())).toEqual(paused);
      await snapshots(db, other, id);
    });
    await fc.assert(property, { seed: 77 + durability.length, numRuns: 6, endOnFailure: true });
  });
});

it("outside a graph, an invalid patch is refused and creates no thread", async () => {
  const { id } = newThread();
  await expect(saver.handoffs.update(id, { focus: 1 as never })).rejects.toMatchObject({ code: "INVALID_HANDOFF" });
  expect(await saver.handoffs.get(id)).toBeUndefined();
});

it("history lists each change once, newest first, with its author", async () => {
  const { id, config } = newThread("sync");
  await stages(
    [{ a: sends({ focus: "one" }) }, { b: sends({ focus: "one" }) }, { c: sends({ focus: "two" }) }],
    saver,
  ).invoke({}, config);
  for (const _ of [1, 2]) await other.handoffs.update(id, { focus: "three" }, { agent: "operator" });
  const history = await saver.handoffs.history(id);
  expect(history.map(({ focus, agent }) => [focus, agent])).toEqual([
    ["three", "operator"],
    ["two", null],
    ["one", null],
  ]);
  expect(await saver.handoffs.history(id, { before: history[0]?.revision, limit: 1 })).toEqual([history[1]]);
});

it("a thread that an edit created can be read and updated through a graph before any run", async () => {
  const { id, config } = newThread();
  await other.handoffs.update(id, { focus: "planned", blockers: ["k"] });
  const graph = stages([{ a: sends({ completed: ["a"] }) }], saver);
  expect(await graph.getState(config)).toMatchObject({ values: { handoff: { focus: "planned" } }, next: [] });
  await graph.updateState(config, { handoff: { resolve: ["k"] } }, "a");
  expect(await now(id)).toMatchObject({ focus: "planned", blockers: [] });
});

/** A merge keeps every item, but promises no order between those of parallel branches. */
function sorted(handoff: object): object {
  const inOrder = (list: unknown[]) => list.map((item) => JSON.stringify(item)).sort();
  return Object.fromEntries(
    Object.entries(handoff).map(([name, value]) => [name, Array.isArray(value) ? inOrder(value) : value]),
  );
}
