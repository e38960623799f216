import { setTimeout as sleep } from "node:timers/promises";
import { Command, interrupt, START, StateGraph, StateSchema, UntrackedValue } from "@langchain/langgraph";
import { drizzle } from "drizzle-orm/node-postgres";
import pg from "pg";
import { describe, expect, it } from "vitest";
import { HandoffSaver } from "../../src/index.js";
import { chain, crashAt, eventually, gate, lifecycleOf, on, pass } from "../claims/support.js";
import { pgbouncerBinary, startPgBouncer } from "../faults/pgbouncer.js";
import { afterTest } from "../support/cleanup.js";
import { describeOnServer, testDatabase } from "../support/database.js";
import { caughtUp, countingSaver, logOf, obeying, runnerOf, send, statusesOf, workerOf } from "./support.js";

describe("the queue", () => {
  it("runs a thread's input in the order of its commits, whichever worker takes it", async () => {
    const db = await testDatabase();
    const client = db.saver();
    const runners = [workerOf(db.saver(), { a: pass }), workerOf(db.saver(), { a: pass })];
    let last = "";
    for (let n = 1; n <= 6; n++) ({ runId: last } = await runners[n % 2].enqueue({ log: [n] }, on("t")));
    expect(await client.runs.wait("t", last)).toMatchObject({ status: "finished", runner: "worker", error: null });
    expect(await logOf(client, "t")).toEqual([1, "a", 2, "a", 3, "a", 4, "a", 5, "a", 6, "a"]);
    expect(db.warnings).toEqual([]);
  });

  it("takes one id for one run, however often and from wherever it is sent", async () => {
    const db = await testDatabase();
    const [one, two] = [db.saver(), db.saver()];
    await Promise.all([one, two, one, two].map((saver) => send(saver, "t", "hello", { id: "m1" })));
    workerOf(one, { a: pass });
    await one.runs.wait("t", "m1");
    expect(await send(two, "t", "hello", { id: "m1", whenBusy: "cancel" })).toBe("m1");
    expect([await statusesOf(one, "t"), await logOf(one, "t")]).toEqual([["finished"], ["hello", "a"]]);
  });

  it("starts a run no sooner than its time, and lets later ones pass it", async () => {
    const saver = (await testDatabase()).saver();
    const at = new Date(Date.now() + 2000);
    const [far, soon] = [
      await send(saver, "t", "far", { at: new Date(2999, 0) }),
      await send(saver, "t", "soon", { at }),
    ];
    await send(saver, "t", "now");
    workerOf(saver, { a: pass });
    expect((await saver.runs.wait("t", soon)).startedAt?.getTime()).toBeGreaterThanOrEqual(at.getTime());
    expect((await saver.runs.get("t", far))?.status).toBe("queued");
    expect(await logOf(saver, "t")).toEqual(["now", "a", "soon", "a"]);
  });

  it("gives each of a thread's runs to the runner that it names", async () => {
    const saver = (await testDatabase()).saver();
    await send(saver, "t", "1", { runner: "other" });
    const last = await send(saver, "t", "2");
    workerOf(saver, { a: pass });
    await caughtUp(saver);
    expect(await statusesOf(saver, "t")).toEqual(["queued", "queued"]);
    workerOf(saver, { b: pass }, { name: "other" });
    await saver.runs.wait("t", last);
    expect(await logOf(saver, "t")).toEqual(["1", "b", "2", "a"]);
  });

  it("keeps metadata and breakpoints, rebuilds the rest, and refuses what it would drop", async () => {
    const saver = (await testDatabase()).saver();
    const config = (_: string, { metadata }: { metadata: object }) => ({ context: metadata });
    const runner = runnerOf(
      saver,
      { a: (_, { context, metadata }) => [context?.user, metadata?.user].join(), b: pass },
      { config },
    );
    await runner.enqueue({}, { ...on("t"), metadata: { user: "ada" } });
    const { runId } = await runner.enqueue({}, { ...on("t"), metadata: { user: "bob" }, interruptBefore: ["b"] });
    void runner.watch();
    expect((await saver.runs.wait("t", runId)).status).toBe("pending");
    expect(await logOf(saver, "t")).toEqual(["ada,ada", "b", "bob,bob"]);
    for (const extra of [{ context: {} }, { callbacks: [] }, { configurable: { thread_id: "u", apiKey: "k" } }]) {
      await expect(runner.enqueue({}, { ...on("u"), ...extra })).rejects.toMatchObject({ code: "INVALID_INPUT" });
    }
    for (const options of [
      { at: new Date(Number.NaN) },
      { at: "2030" },
      { id: "" },
      { whenbusy: "reject" },
      { runner: "" },
    ]) {
      await expect(send(saver, "u", "x", options)).rejects.toMatchObject({ code: "INVALID_INPUT" });
    }
    const graph = new StateGraph(new StateSchema({ key: new UntrackedValue() }))
      .addNode("a", () => ({}))
      .addEdge(START, "a");
    const untracked = saver.runner(graph.compile({ checkpointer: saver }), { name: "untracked" });
    await expect(untracked.enqueue({ key: "k" }, on("u"))).rejects.toThrow(/untracked value "key"/);
    expect(await saver.threads.get("u")).toBeUndefined();
  });

  it.each([1, 300_000])(
    "gives no run the metadata of one that still waits, with an input of %i characters",
    async (length) => {
      const db = await testDatabase();
      const [dying, saver, stop] = [db.saver(), db.saver(), gate()];
      await saver.runs.enqueue("t", {}, { runner: "worker", metadata: { user: "ada" }, id: "first" });
      await crashAt(dying, stop.reached, runnerOf(dying, { a: stop.step }).watch());
      await send(saver, "t", "x".repeat(length), { metadata: { user: "bob", topic: "tax" } });
      expect((await saver.threads.get("t"))?.metadata).toEqual({ user: "ada", topic: "tax" });
      const config = (_: string, { metadata }: { metadata: object }) => ({ context: metadata });
      await runnerOf(saver, { a: (_, { context }) => context?.user }, { config }).recover();
      expect(await logOf(saver, "t")).toEqual(["ada"]);
    },
  );

  it("recovers a crashed run first, under its own id", async () => {
    const db = await testDatabase();
    const [dying, saver, stop] = [db.saver(), db.saver(), gate()];
    const [first, second] = [await send(saver, "t", "1"), await send(saver, "t", "2")];
    await crashAt(dying, stop.reached, runnerOf(dying, { a: pass, b: stop.step }).watch());
    expect(await statusesOf(saver, "t")).toEqual(["crashed", "queued"]);
    workerOf(saver, { a: pass, b: pass });
    await saver.runs.wait("t", second);
    expect((await saver.runs.list("t")).map(({ runId, status }) => [runId, status])).toEqual([
      [second, "finished"],
      [first, "finished"],
    ]);
    expect(await logOf(saver, "t")).toEqual(["1", "a", "b", "2", "a", "b"]);
  });

  it("warns when it recovers a run that had a context, and has no way to rebuild it", async () => {
    const db = await testDatabase();
    for (const [threadId, config] of [
      ["with", () => ({})],
      ["without", undefined],
    ] as const) {
      const [dying, stop] = [db.saver(), gate()];
      await crashAt(
        dying,
        stop.reached,
        runnerOf(dying, { a: stop.step }).invoke({}, { ...on(threadId), context: { key: "k" } }),
      );
      await runnerOf(db.saver(), { a: pass }, { config }).recover();
    }
    expect(db.warnings).toMatchObject([{ code: "CONTEXT_MISSING", threadId: "without" }]);
  });

  it("reopens a closed thread, and runs what comes after an abandoned one's queue was cancelled", async () => {
    const db = await testDatabase();
    const saver = db.saver();
    workerOf(saver, obeying);
    await saver.runs.wait("closed", await send(saver, "closed", "1"));
    await saver.threads.close("closed");
    await saver.runs.wait("closed", await send(saver, "closed", "2"));
    expect(await lifecycleOf(db, "closed")).toEqual(["Closed", "Reopened: new input"]);

    await saver.runs.wait("t", await send(saver, "t", "ask"));
    await send(saver, "t", "dropped");
    await saver.threads.abandon("t", { reason: "Spam" });
    await saver.runs.wait("t", await send(saver, "t", "again"));
    expect(await statusesOf(saver, "t")).toEqual(["interrupted", "cancelled", "finished"]);

    const abandon = () => saver.threads.abandon("live", { reason: "Spam" });
    await runnerOf(saver, { abandon, a: () => interrupt("Unseen?") }).invoke({}, on("live"));
    expect((await saver.runs.wait("live", await send(saver, "live", "again"))).status).toBe("finished");
  });

  it("lets tenants take turns, each on its own threads, and keeps a tenant's worker to its own", async () => {
    const root = (await testDatabase()).saver();
    const [big, small] = [root.forTenant("big"), root.forTenant("small")];
    const ids = await Promise.all(Array.from({ length: 8 }, (_, n) => send(big, `${n}`, "big")));
    for (const n of ["0", "1"]) await send(small, n, "small");
    workerOf(root.forTenant("third"), { a: pass });
    await caughtUp(root.forTenant("third"));
    const order: unknown[] = [];
    workerOf(root, { a: ({ log }) => void order.push(log[0]) }, { concurrency: 1 });
    await Promise.all(ids.map((id, n) => big.runs.wait(`${n}`, id)));
    expect(order.slice(0, 5)).toEqual(["big", "small", "big", "small", "big"]);
    expect([await logOf(small, "0"), await logOf(root, "0")]).toEqual([["small", "a"], undefined]);
  });

  it("works on the embedded database", async () => {
    const saver = (await testDatabase({ pglite: true })).saver();
    workerOf(saver, obeying);
    const ids = [await send(saver, "t", "1"), await send(saver, "t", "fail"), await send(saver, "t", "3")];
    expect((await saver.runs.wait("t", ids[1])).error).toMatchObject({ node: "a", message: "It failed" });
    expect((await saver.stats()).queue).toMatchObject({ depth: 1, held: 1, watchedRunners: ["worker"] });
    await saver.runs.cancel("t");
    const steps = [];
    for await (const step of saver.runs.follow("t", ids[2])) steps.push(step);
    expect(steps).toMatchObject([{ node: "a", update: { log: ["a"] } }]);
  });
});

describe("a hold", () => {
  it("keeps input behind an interrupt until that is answered, through the queue or by a plain run", async () => {
    const saver = (await testDatabase()).saver();
    const runner = workerOf(saver, obeying);
    const resumes = {
      queued: () => runner.enqueue(new Command({ resume: "yes" }), on("queued")),
      plain: () =>
        chain(obeying)
          .compile({ checkpointer: saver })
          .invoke(new Command({ resume: "yes" }), on("plain")),
    };
    for (const [threadId, resume] of Object.entries(resumes)) {
      const [first, second] = [await send(saver, threadId, "ask"), await send(saver, threadId, "next")];
      await saver.runs.wait(threadId, first);
      await caughtUp(saver);
      expect(await statusesOf(saver, threadId)).toEqual(["interrupted", "queued"]);
      await expect(send(saver, threadId, "x", { whenBusy: "reject" })).rejects.toMatchObject({ code: "THREAD_BUSY" });
      await resume();
      await saver.runs.wait(threadId, second);
      expect(await logOf(saver, threadId)).toEqual(["ask", "yes", "next", "a"]);
    }
  });

  it("lets no second resume answer a question that its sender has not seen", async () => {
    const saver = (await testDatabase()).saver();
    const runner = runnerOf(saver, { a: () => interrupt("First?"), b: () => interrupt("Second?") });
    await runner.invoke({}, on("t"));
    await runner.enqueue(new Command({ resume: "yes" }), on("t"));
    const { runId } = await runner.enqueue(new Command({ resume: "yes" }), on("t"));
    void runner.watch();
    expect(await saver.runs.wait("t", runId)).toMatchObject({
      status: "cancelled",
      error: { code: "THREAD_CONFLICT" },
    });
    expect(await logOf(saver, "t")).toEqual(["yes"]);
  });

  it("keeps input behind a claim until that is released, or runs out", async () => {
    const saver = (await testDatabase()).saver();
    const { token } = await saver.claims.acquire("released", { agent: "ada" });
    await saver.claims.acquire("expired", { agent: "ada", leaseMs: 300 });
    const [released, expired] = [await send(saver, "released", "1"), await send(saver, "expired", "1")];
    workerOf(saver, { a: pass });
    expect((await saver.runs.wait("expired", expired)).status).toBe("finished");
    expect(await statusesOf(saver, "released")).toEqual(["queued"]);
    await saver.claims.release("released", { token });
    expect((await saver.runs.wait("released", released)).status).toBe("finished");
  });

  it("keeps input behind a failure until a retry, which goes first and is queued once", async () => {
    const saver = (await testDatabase()).saver();
    let isDown = true;
    const fetchOrder = (): void => {
      if (isDown)
        throw new Error("No order", { cause: Object.assign(new TypeError("No route"), { code: "ECONNREFUSED" }) });
    };
    const stop = new AbortController();
    const runner = runnerOf(saver, { a: pass, fetchOrder });
    const watching = runner.watch({ signal: stop.signal });
    const [first, second] = [await send(saver, "t", "1"), await send(saver, "t", "2")];
    const failed = await saver.runs.wait("t", first);
    stop.abort();
    await watching;
    const cause = { name: "TypeError", message: "No route", code: "ECONNREFUSED" };
    expect(failed.error).toEqual({ name: "Error", message: "No order", node: "fetchOrder", cause });
    isDown = false;
    const retry = await saver.runs.retry("t", { by: "ada" });
    expect(await saver.runs.retry("t", { by: "bob" })).toEqual(retry);
    void runner.watch();
    await saver.runs.wait("t", second);
    expect(await logOf(saver, "t")).toEqual(["1", "a", "fetchOrder", "2", "a", "fetchOrder"]);
    expect(await saver.runs.get("t", first)).toEqual(failed);
    expect(await saver.runs.get("t", retry.runId)).toMatchObject({ status: "finished", by: "ada" });
    await expect(saver.runs.retry("t")).rejects.toThrow(/nothing to retry/);
  });

  it("keeps the input of a run that failed before it saved, for a retry", async () => {
    const saver = (await testDatabase()).saver();
    let recursionLimit = 0;
    workerOf(saver, { a: pass }, { config: () => ({ recursionLimit }) });
    const [first, second] = [await send(saver, "t", "1"), await send(saver, "t", "2")];
    expect((await saver.runs.wait("t", first)).status).toBe("failed");
    expect((await saver.runs.wait("t", (await saver.runs.retry("t")).runId)).status).toBe("failed");
    recursionLimit = 10;
    await saver.runs.retry("t");
    await saver.runs.wait("t", second);
    expect(await logOf(saver, "t")).toEqual(["1", "a", "2", "a"]);
  });

  it("stops a retry at the breakpoints of the run that it goes on from", async () => {
    const saver = (await testDatabase()).saver();
    const runner = workerOf(saver, { a: pass, b: pass, c: pass });
    await runner.invoke({}, { ...on("t"), interruptBefore: ["b", "c"] });
    expect((await saver.runs.wait("t", (await saver.runs.retry("t")).runId)).status).toBe("pending");
    expect(await logOf(saver, "t")).toEqual(["a", "b"]);
  });
});

describe("cancelling", () => {
  it("stops another saver's run in mid-node, keeps its steps, and lets the queue go on", async () => {
    const db = await testDatabase();
    const [saver, other, stop] = [db.saver(), db.saver(), gate()];
    let signal: AbortSignal | undefined;
    const b = ({ log }: { log: unknown[] }, config: { signal?: AbortSignal }) => {
      signal ??= config.signal;
      return log.includes("2") ? undefined : stop.step();
    };
    const running = workerOf(saver, { a: pass, b }).invoke({ log: ["1"] }, on("t"));
    running.catch(() => {});
    await stop.reached;
    const next = await send(other, "t", "2");
    expect(await other.runs.cancel("t", { by: "ada" })).toEqual({ runIds: [expect.any(String)], liftedHold: false });
    await expect(running).rejects.toMatchObject({ code: "RUN_CANCELLED" });
    expect(signal?.aborted).toBe(true);
    await other.runs.wait("t", next);
    expect(await logOf(other, "t")).toEqual(["1", "a", "2", "a", "b"]);
    expect(await statusesOf(other, "t")).toEqual(["cancelled", "finished"]);
    expect((await other.journal.read({ threadId: "t" })).find(({ agent }) => agent === "ada")?.text).toMatch(
      /^Cancelled/,
    );
    expect(db.warnings).toEqual([]);
  });

  it("refuses what a run saves before it has heard of the cancel", async () => {
    const db = await testDatabase();
    const [saver, other] = [db.saver(), db.saver()];
    const runner = runnerOf(saver, { a: pass, b: () => other.runs.cancel("t").then(pass), c: pass });
    for (const durability of ["sync", "async", "exit"] as const) {
      await expect(runner.invoke({}, { ...on("t"), durability })).rejects.toMatchObject({ code: "RUN_CANCELLED" });
      expect((await logOf(other, "t")) ?? []).not.toContain("b");
    }
    expect(await runner.recover()).toEqual([]);
  });

  it("ends a queued run, a crashed one or a hold, and nothing else", async () => {
    const db = await testDatabase();
    const [saver, dying, stop] = [db.saver(), db.saver(), gate()];
    await crashAt(dying, stop.reached, runnerOf(dying, { a: stop.step }).invoke({}, on("t")));
    const [dropped, asking, last] = [
      await send(saver, "t", "x"),
      await send(saver, "t", "ask"),
      await send(saver, "t", "y"),
    ];
    await saver.runs.cancel("t", { runId: dropped });
    expect(await statusesOf(saver, "t")).toEqual(["crashed", "cancelled", "queued", "queued"]);
    await saver.runs.cancel("t");
    workerOf(saver, obeying);
    await saver.runs.wait("t", asking);
    expect(await saver.runs.cancel("t", { runId: dropped })).toEqual({ runIds: [], liftedHold: false });
    expect(await saver.runs.cancel("t", { runId: asking })).toEqual({ runIds: [], liftedHold: true });
    await saver.runs.wait("t", last);
    expect(await logOf(saver, "t")).toEqual(["ask", "y", "a"]);
    expect(await saver.runs.cancel("t")).toEqual({ runIds: [], liftedHold: false });
    await expect(saver.runs.cancel("t", { runId: "none" })).rejects.toMatchObject({ code: "NOT_FOUND" });
  });

  it('comes first with whenBusy "cancel"', async () => {
    const [saver, stop] = [(await testDatabase()).saver(), gate()];
    workerOf(saver, { a: ({ log }) => (log.at(-1) === "1" ? stop.step() : undefined) });
    await send(saver, "t", "1");
    await stop.reached;
    await send(saver, "t", "2");
    await expect(send(saver, "t", "x", { whenBusy: "reject" })).rejects.toMatchObject({
      details: { holder: "worker" },
    });
    await saver.runs.wait("t", await send(saver, "t", "3", { whenBusy: "cancel" }));
    expect(await statusesOf(saver, "t")).toEqual(["cancelled", "cancelled", "finished"]);
    expect(await logOf(saver, "t")).toEqual(["1", "3", "a"]);
  });
});

describeOnServer("on a server", () => {
  it("a run that is queued in the app's transaction exists only if that commits, on a pool of one too", async () => {
    const db = await testDatabase();
    const pool = new pg.Pool({ connectionString: db.url, max: 1 });
    const saver = new HandoffSaver(pool, undefined, { schema: db.schema });
    afterTest(() => saver.end().then(() => pool.end()));
    workerOf(saver, { a: pass });
    const undone = drizzle(pool).transaction((tx) => send(saver, "t", "lost", { tx }).then(() => tx.rollback()));
    await expect(undone).rejects.toThrow("Rollback");
    await saver.runs.wait("t", await drizzle(pool).transaction((tx) => send(saver, "t", "kept", { tx })));
    expect(await logOf(saver, "t")).toEqual(["kept", "a"]);
  });

  it("a thread that the app's transaction holds keeps no other thread's run from being queued or run", async () => {
    const db = await testDatabase();
    const saver = db.saver();
    workerOf(saver, { a: pass });
    let second!: Promise<string>;
    await drizzle(db.client as pg.Pool).transaction(async (tx) => {
      await send(saver, "held", "1", { tx });
      second = send(saver, "held", "2");
      await saver.runs.wait("free", await send(saver, "free", "x"));
    });
    await saver.runs.wait("held", await second);
    expect(await logOf(saver, "held")).toEqual(["1", "a", "2", "a"]);
  });

  it.runIf(pgbouncerBinary)("behind PgBouncer, a worker finds another saver's runs by polling", async () => {
    const db = await testDatabase();
    const [client, worker] = [
      db.saver(),
      HandoffSaver.fromConnString(await startPgBouncer(db.url as string), { schema: db.schema }),
    ];
    workerOf(worker, { a: pass });
    await caughtUp(worker);
    await send(client, "t", "1");
    await client.runs.wait("t", await send(client, "t", "2")).finally(() => worker.end());
    expect(await logOf(client, "t")).toEqual(["1", "a", "2", "a"]);
  });

  it("a runner's one-node turn takes six queries, on a new thread and on one that this process has not seen", async () => {
    const db = await testDatabase();
    await runnerOf(db.saver(), { a: pass }).invoke({}, on("old"));
    const { saver, queries } = countingSaver(db);
    await saver.stats();
    const runner = runnerOf(saver, { a: pass });
    for (const [turn, threadId] of ["new", "new", "old"].entries()) {
      queries.length = 0;
      await runner.invoke({ log: ["hi"] }, { ...on(threadId), metadata: { turn } });
      expect(queries.length).toBeLessThanOrEqual(6);
      expect((await db.saver().threads.get(threadId))?.metadata).toEqual({ turn });
    }
  });

  it("an idle saver asks at most twice a second, whatever it watches and however short its leases", async () => {
    const { saver, queries } = countingSaver(await testDatabase());
    for (const name of ["one", "two", "three"]) workerOf(saver, { a: pass }, { name, leaseMs: 300 });
    await saver.events.subscribe("notices", {}, pass);
    await eventually(async () => expect((await saver.stats()).queue.watchedRunners).toHaveLength(3));
    await sleep(500);
    queries.length = 0;
    const start = performance.now();
    await sleep(2000);
    expect(queries.length).toBeLessThanOrEqual(Math.ceil((2 * (performance.now() - start)) / 1000));
  });
});
