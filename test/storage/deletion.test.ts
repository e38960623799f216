import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { testDatabase } from "../support/database.js";

test("a thread deleted before its first run has saved anything does not come back, and its id can be used again", async () => {
  const db = await testDatabase();
  const [saver, other] = [db.saver(), db.saver()];
  const graph = new StateGraph(Annotation.Root({ deletes: Annotation<boolean> }))
    .addNode("work", async ({ deletes }) => {
      if (deletes) await other.deleteThread("t");
      return {};
    })
    .addEdge(START, "work")
    .compile({ checkpointer: saver });
  const config = { configurable: { thread_id: "t" }, durability: "exit" as const };

  for (let round = 0; round < 2; round++) {
    await expect(graph.invoke({ deletes: true }, config)).rejects.toMatchObject({ code: "THREAD_DELETED" });
    expect(await saver.getTuple(config)).toBeUndefined();
  }
  await graph.invoke({ deletes: false }, config);
  expect((await graph.getState(config)).values).toEqual({ deletes: false });
});
