import { START, StateGraph } from "@langchain/langgraph";
import { SpanStatusCode } from "@opentelemetry/api";
import type { ReadableSpan } from "@opentelemetry/sdk-trace-base";
import type { HandoffSaver } from "../../src/index.js";
import { testDatabase } from "../support/database.js";
import { startTracing, textOf } from "../support/tracing.js";
import { on, plainGraph, State } from "./support.js";

function runnerOf(saver: HandoffSaver, work: () => unknown) {
  const node = async () => {
    await work();
    return { label: "planted", handoff: { focus: "planted" } };
  };
  const graph = new StateGraph(State).addNode("work", node).addEdge(START, "work").compile({ checkpointer: saver });
  return saver.runner(graph, { name: "biller", leaseMs: 600_000 });
}

it.each(["invoke", "stream"] as const)("traces a runner's %s, and leads from SQL to the trace", async (method) => {
  const db = await testDatabase();
  const [saver, spans] = [db.saver(), startTracing()];
  const runner = runnerOf(saver, () =>
    saver.receipts.check("t", "planted", () => ({ passed: true, result: "planted" })),
  );
  if (method === "invoke") await runner.invoke({ label: "planted" }, on("t"));
  else for await (const _ of await runner.stream({ label: "planted" }, on("t")));

  const [run, ...others] = spans("invoke_agent biller");
  const { traceId, spanId } = (run as ReadableSpan).spanContext();
  expect(others).toEqual([]);
  expect(run?.attributes).toEqual({
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.agent.name": "biller",
    "gen_ai.conversation.id": "t",
  });
  const children = spans().filter((span) => span !== run);
  expect(new Set(children.map(({ name }) => name))).toEqual(
    new Set(["handoff.load", "handoff.put", "handoff.put_writes", "handoff.check", "node work"]),
  );
  expect(new Set(children.map((span) => span.parentSpanContext?.spanId))).toEqual(new Set([spanId]));
  expect(spans("handoff.put").at(-1)?.attributes["handoff.size"]).toBeGreaterThan(0);
  expect(spans("handoff.check")[0]?.attributes).toMatchObject({
    "handoff.subject": "state",
    "handoff.parts": 1,
    "handoff.outcome": "passed",
  });
  expect(textOf(spans())).not.toContain("planted");
  for (const view of ["snapshot_handoffs where step >= -1", "receipts"]) {
    expect(await db.query(`select distinct trace_id from $schema.${view}`)).toEqual([{ trace_id: traceId }]);
  }
});

it("gives a failed run its error's type, and not its message", async () => {
  const [saver, spans] = [(await testDatabase()).saver(), startTracing()];
  await expect(runnerOf(saver, () => Promise.reject(new RangeError("planted"))).invoke({}, on("t"))).rejects.toThrow(
    "planted",
  );
  expect(spans("invoke_agent biller")).toMatchObject([
    { attributes: { "error.type": "RangeError" }, status: { code: SpanStatusCode.ERROR } },
  ]);
  expect(textOf(spans())).not.toContain("planted");
});

it("traces a recovery, with the run and its saves under it", async () => {
  const db = await testDatabase();
  const rescuer = runnerOf(db.saver(), () => {});
  let spans: ReturnType<typeof startTracing> = () => [];
  const stalled = runnerOf(db.saver(), async () => {
    await db.query("update $schema.handoff_threads set claim_expires_at = now() - interval '1 second'");
    spans = startTracing();
    wake();
    await recovered;
  });
  let wake = (): void => {};
  const recovered = new Promise<void>((resolve) => {
    wake = resolve;
  }).then(async () => [await rescuer.recover(), spans()] as const);
  await expect(stalled.invoke({}, on("t"))).rejects.toMatchObject({ code: "CLAIM_LOST" });
  const [recoveries, traced] = await recovered;
  expect(recoveries).toMatchObject([{ threadId: "t" }]);
  const recovery = traced.find(({ name }) => name === "handoff.recover");
  expect(recovery?.attributes).toMatchObject({ "gen_ai.conversation.id": "t", "handoff.outcome": "finished" });
  const names = traced
    .filter((span) => span.spanContext().traceId === recovery?.spanContext().traceId)
    .map(({ name }) => name);
  expect(names).toEqual(expect.arrayContaining(["invoke_agent biller", "node work", "handoff.load", "handoff.put"]));
});

it("reports a retry as an event, and the retried save writes its journal entry once", async () => {
  const db = await testDatabase();
  await db.query("create sequence $schema.tries");
  // The save fails once its entry is written. A trigger would run on a worker of Citus, which has its own sequence.
  await db.query("alter function $schema.handoff_save rename to save_as_usual");
  await db.query(`create function $schema.handoff_save(changes text, bytes bytea, wait_ms integer) returns text
    language plpgsql as $$ declare outcomes text := $schema.save_as_usual(changes, bytes, wait_ms); begin
    if exists (select 1 from $schema.handoff_journal) then
      if nextval('${db.schema}.tries') = 1 then raise serialization_failure; end if;
    end if;
    return outcomes; end $$`);
  const [saver, spans] = [db.saver(), startTracing()];
  await plainGraph(saver).invoke({ handoff: { focus: "Bill" } }, { ...on("t"), durability: "sync" });
  const events = spans().flatMap((span) => span.events);
  expect(events[0]).toMatchObject({ name: "retry", attributes: { "handoff.attempt": 1, "error.type": "40001" } });
  expect(await saver.journal.read()).toMatchObject([{ text: "Focus: Bill" }]);
});

it("records no trace id when no SDK is registered", async () => {
  const db = await testDatabase();
  const saver = db.saver();
  await plainGraph(saver).invoke({}, on("t"));
  expect((await saver.receipts.check("t", "x", () => true)).receipt?.traceId).toBeNull();
  expect(await db.query("select distinct trace_id from $schema.snapshot_handoffs")).toEqual([{ trace_id: null }]);
});
