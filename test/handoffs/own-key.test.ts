import { Annotation, Command, interrupt, START, StateGraph } from "@langchain/langgraph";
import { testDatabase } from "../support/database.js";

// This file builds no handoff channel, like an app that has only changed its import.

const own = { focus: "billing", blockers: ["theirs"], _rev: { counts: {} } };

it.each([
  ["a plain key", Annotation<unknown>(), undefined, own],
  ["a reducer", Annotation<unknown[], unknown>({ reducer: (all, one) => [...all, one], default: () => [] }), [], [own]],
])(
  "an app's own `handoff`, as %s, is left alone, also on a thread that an edit created",
  async (_, key, empty, last) => {
    const saver = (await testDatabase()).saver();
    const seen: unknown[] = [];
    const graph = new StateGraph(Annotation.Root({ handoff: key }))
      .addNode("route", ({ handoff }) => {
        seen.push(handoff);
        return { handoff: own };
      })
      .addNode("ask", () => interrupt("Go?") && {})
      .addEdge(START, "route")
      .addEdge(START, "ask")
      .compile({ checkpointer: saver });

    await saver.handoffs.update("edited", { summary: "before" });
    for (const id of ["plain", "edited"]) {
      const config = { configurable: { thread_id: id } };
      await graph.invoke({}, config);
      expect(await saver.handoffs.update(id, { project: "during" })).toMatchObject({
        focus: null,
        blockers: [{ description: "Go?" }],
      });
      await graph.invoke(new Command({ resume: true }), config);
      expect((await graph.getState(config)).values.handoff).toEqual(last);
      expect(await saver.handoffs.get(id)).toMatchObject({ focus: null, blockers: [], project: "during" });
    }
    expect(seen).toEqual([empty, empty]);
    expect((await saver.handoffs.get("edited"))?.summary).toBe("before");
  },
);
