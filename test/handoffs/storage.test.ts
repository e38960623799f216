import { Annotation, Command, interrupt, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { createAgent, FakeToolCallingModel, tool } from "langchain";
import { z } from "zod";
import { roles, unframe } from "../../src/codec/frame.js";
import { handoffChannel } from "../../src/index.js";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { current, DURABILITIES, newThread, State } from "./support.js";

async function tablesOf(db: TestDatabase): Promise<string[]> {
  const rows = await db.query<{ name: string }>("select tablename as name from pg_tables where schemaname = $1", [
    db.schema,
  ]);
  return rows.map(({ name }) => name);
}

async function storedBytes(db: TestDatabase): Promise<number> {
  const sums = (await tablesOf(db)).map(
    (name) => `(select coalesce(sum(pg_column_size(t.*)), 0) from $schema.${name} t)`,
  );
  const [row] = await db.query<{ bytes: number }>(`select (${sums.join(" + ")})::int as bytes`);
  return row?.bytes as number;
}

/** Every row as text, with the bytes of snapshots, writes and items decompressed. */
async function storedText(db: TestDatabase): Promise<string> {
  const parts: string[] = [];
  for (const name of await tablesOf(db)) {
    parts.push(JSON.stringify(await db.query(`select t::text from $schema.${name} t`)));
  }
  type Row = { id: number; ns_key: string; checkpoint_id: string; parent_id: string | null; body: Uint8Array };
  const roleOf = {
    items: (row: Row) => roles.item(row.id),
    writes: (row: Row) => roles.writes(Number(row.ns_key), row.checkpoint_id),
    snapshots: (row: Row) => roles.snapshot(Number(row.ns_key), row.checkpoint_id, row.parent_id),
  };
  for (const [name, role] of Object.entries(roleOf)) {
    for (const row of await db.query<Row>(`select * from $schema.handoff_${name}`)) {
      parts.push(unframe(Buffer.from(row.body), role(row), undefined).toString());
    }
  }
  return parts.join("\n");
}

it("a handoff that gains an item at each step costs as much in late steps as in early ones", async () => {
  const db = await testDatabase();
  const saver = db.saver();
  let step = 0;
  const graph = new StateGraph(State)
    .addNode("work", () => {
      const items = ["a", "b", "c"].map((part) => `Finished part ${part} of step ${step}`);
      const blockers = [`Waits for step ${++step}`];
      return {
        handoff: { focus: `Step ${step}`, completed: items, blockers, resolve: [`Waits for step ${step - 1}`] },
      };
    })
    .addEdge(START, "work")
    .addConditionalEdges("work", () => (step % 60 === 0 ? "__end__" : "work"))
    .compile({ checkpointer: saver });
  const { id, config } = newThread("sync");
  const costs: number[] = [];
  for (let before = await storedBytes(db); costs.length < 4; before += costs.at(-1) as number) {
    await graph.invoke({}, { ...config, recursionLimit: 100 });
    costs.push((await storedBytes(db)) - before);
  }
  expect(Math.max(...costs)).toBeLessThan(1.3 * (costs[0] as number));
  expect((await current(db, saver, id)).completed).toHaveLength(500);
});

it.each(DURABILITIES)("a secret in `configurable` or `context` reaches no table (%s)", async (durability) => {
  const db = await testDatabase();
  const ask = tool(() => interrupt("Go?"), { name: "ask", description: "Asks", schema: z.object({}) });
  const agentOf = (checkpointer?: ReturnType<typeof db.saver>) =>
    createAgent({
      model: new FakeToolCallingModel({ toolCalls: [[{ name: "ask", args: {}, id: "1" }], []] }),
      tools: [ask],
      contextSchema: z.object({ password: z.string() }),
      checkpointer,
    });
  const graph = new StateGraph(Annotation.Root({ ...MessagesAnnotation.spec, handoff: handoffChannel() }))
    .addNode("agent", agentOf().graph)
    .addConditionalEdges(START, (state) => [new Send("agent", state)])
    .compile({ checkpointer: db.saver() })
    .withConfig({ configurable: { bound: "SECRET bound" } });
  const configOf = (id: string) => ({
    configurable: { thread_id: id, plain: "SECRET plain", nested: { key: "SECRET nested" }, api_key: "SECRET key" },
    context: { password: "SECRET context" },
    metadata: { user: "visible metadata" },
    durability,
  });
  const input = { messages: [{ role: "user", content: "visible message ".repeat(500) }] };

  await graph.invoke(input, configOf("graph"));
  await graph.invoke(new Command({ resume: "yes" }), configOf("graph"));
  await graph.updateState(configOf("graph"), { handoff: { focus: "visible focus" } });
  const agent = agentOf(db.saver()).withConfig({ configurable: { bound: "SECRET bound" } });
  await agent.invoke(input, configOf("agent"));
  await agent.invoke(new Command({ resume: "yes" }), configOf("agent"));

  const text = await storedText(db);
  for (const visible of ["metadata", "message", "focus"]) expect(text).toContain(`visible ${visible}`);
  expect(text.match(/.{0,40}SECRET.{0,20}/g)).toBeNull();
  expect(text).not.toContain(Buffer.from("SECRET").toString("hex"));
});
