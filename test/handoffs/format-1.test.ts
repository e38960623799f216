import { emptyHandoff, reducerWith } from "../../src/handoff/reducer.js";
import type { HandoffPatch, HandoffSaver, HandoffState } from "../../src/index.js";
import { restoreDump } from "../care/restore-dump.js";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { asks, current, descriptions, resume, sends, stages } from "./support.js";

describe("a value with the `_rev` of format 1", () => {
  function stored(fields: object, keys: string[], _rev: object): HandoffState {
    const blockers = keys.map((key) => ({ key, description: key, locality: "thread-local" }));
    return { ...emptyHandoff(), ...fields, blockers, _rev } as HandoffState;
  }

  // What format 1's reducer gave, one patch after another.
  const first = stored({ focus: "old", completed: ["one"] }, ["a", "b"], { handoff: 1, counts: {}, removed: {} });
  const resolved = stored({ focus: "new" }, ["b"], {
    handoff: 1,
    counts: { focus: 2 },
    removed: { "cSen8-1YXqtMy": 2, kypeBEsobvcr6: 2 },
  });
  const declaredAgain = stored({ focus: "new" }, ["b", "a"], {
    handoff: 1,
    counts: { focus: 2, kypeBEsobvcr6: 3 },
    removed: { "cSen8-1YXqtMy": 2 },
  });

  const reduced = (writer: string, ...updates: (HandoffState | HandoffPatch)[]) =>
    updates.reduce<HandoffState>(
      reducerWith(() => writer),
      emptyHandoff(),
    );
  const said = (state: HandoffState) => [state.focus, state.completed, descriptions(state).sort()];

  it.each([
    ["a removal", first, resolved, ["new", [], ["b"]]],
    ["a blocker that was declared again", resolved, declaredAgain, ["new", [], ["a", "b"]]],
  ])("merges with an older one in either order, and keeps %s", (_, older, newer, expected) => {
    expect(said(reduced("wRoot", older, newer))).toEqual(expected);
    expect(said(reduced("wRoot", newer, older))).toEqual(expected);
  });

  it("cannot undo a change that saw it", () => {
    const changed = reduced("wSub", first, { resolve: ["b"], focus: "newest", clear: ["completed"] });
    expect(said(reduced("wRoot", first, changed))).toEqual(["newest", [], ["a"]]);
    expect(said(reduced("wRoot", changed, first))).toEqual(["newest", [], ["a"]]);
  });

  it("does not swallow a blocker from a subgraph that never saw its removal", () => {
    const fresh = reduced("wSub", { blockers: ["a"] });
    expect(descriptions(reducerWith(() => "wRoot")(resolved, fresh)).sort()).toEqual(["a", "b"]);
  });
});

describe("a thread that format 1 left paused", () => {
  let db: TestDatabase;
  let saver: HandoffSaver;

  // The graphs that wrote the rows. In "edited", an edit then resolved three blockers, added one and set the focus.
  const nested = () => {
    const inner = sends({ blockers: ["inner"], completed: ["inner"] });
    const sub = stages([
      { saved: sends({ blockers: ["saved"], resolve: ["b"] }) },
      { inner, ask: asks("Go?", { completed: ["answered"] }) },
    ]);
    const done = sends({ blockers: ["finished"], focus: "new" });
    return stages([{ first: sends({ blockers: ["a", "b"], focus: "old" }) }, { done, sub }], saver);
  };
  const names = Array.from({ length: 34 }, (_, index) => `n${index}`);
  const wide = () => {
    const nodes = Object.fromEntries(names.map((name) => [name, sends({ completed: [name] })]));
    return stages([{ ...nodes, ask: asks("Go?", { blockers: ["answered"] }) }], saver);
  };

  beforeEach(async () => {
    db = await testDatabase({ setup: false });
    await restoreDump(db, new URL("./format-1-paused.json", import.meta.url));
    saver = db.saver();
    await saver.setup();
  });

  const on = (id: string) => ({ configurable: { thread_id: id } });
  async function said(id: string) {
    const handoff = await current(db, db.saver(), id);
    return [handoff.focus, handoff.completed.toSorted(), descriptions(handoff).sort()];
  }

  it("keeps the finished patches of the root and of a subgraph, and an edit can overrule them", async () => {
    expect(await said("paused")).toEqual(["new", ["inner"], ["Go?", "a", "finished", "inner", "saved"]]);
    await saver.handoffs.update("paused", { resolve: ["finished", "inner"] });
    expect(await said("paused")).toEqual(["new", ["inner"], ["Go?", "a", "saved"]]);
    await nested().invoke(resume(), on("paused"));
    expect(await said("paused")).toEqual(["new", ["answered", "inner"], ["a", "saved"]]);
  });

  it("lists their interrupts", async () => {
    const { interrupts } = await saver.interrupts.list();
    expect(interrupts.map(({ threadId, node, value }) => [threadId, node, value])).toEqual([
      ["paused", "sub", "Go?"],
      ["edited", "sub", "Go?"],
      ["wide", "ask", "Go?"],
    ]);
    expect(await db.query("select id, description from $schema.interrupts order by since")).toEqual(
      interrupts.map(({ id }) => ({ id, description: "Go?" })),
    );
  });

  it("keeps an edit that format 1 made over finished patches", async () => {
    expect(await said("edited")).toEqual(["edited", ["inner"], ["Go?", "a", "edit"]]);
    const { handoff } = await nested().invoke(resume(), on("edited"));
    expect(descriptions(handoff).sort()).toEqual(["a", "edit"]);
    expect(await said("edited")).toEqual(["edited", ["answered", "inner"], ["a", "edit"]]);
  });

  it.each([false, true])("keeps every patch of a wide step (edited after the upgrade: %s)", async (isEdited) => {
    expect(await said("wide")).toEqual([null, names.toSorted(), ["Go?"]]);
    if (isEdited) await saver.handoffs.update("wide", { clear: ["completed"], completed: ["edit"] });
    await wide().invoke(resume(), on("wide"));
    expect(await said("wide")).toEqual([null, isEdited ? ["edit"] : names.toSorted(), ["answered"]]);
  });
});
