import { readFileSync, writeFileSync } from "node:fs";
import { inspect } from "node:util";
import { Annotation, interrupt, START, StateGraph } from "@langchain/langgraph";
import { emptyCheckpoint } from "@langchain/langgraph-checkpoint";
import pg from "pg";
import { HandoffSaver, type HandoffSaverOptions, handoffChannel } from "../../src/index.js";
import { chain, eventually, gate, lifecycleOf, on, pass, threadRow } from "../claims/support.js";
import { afterTest } from "../support/cleanup.js";
import { type Cluster, findPostgresBinaries, startCluster } from "../support/cluster.js";
import { describeOnServer, isCitus, serverUrl, type TestDatabase, testDatabase } from "../support/database.js";
import { spawnScript } from "../support/process.js";
import { type Fault, startProxy } from "./proxy.js";

const FIRST = { source: "input", step: -1, parents: {} } as const;

function saverAt(url: string, options: HandoffSaverOptions): HandoffSaver {
  const saver = HandoffSaver.fromConnString(url, options);
  afterTest(() => saver.end());
  return saver;
}

async function behindProxy(options: HandoffSaverOptions = {}) {
  const db = await testDatabase();
  const proxy = await startProxy(db.url as string);
  const saver = saverAt(proxy.url, { schema: db.schema, ...options });
  return { db, proxy, saver, graph: chain({ a: pass, b: pass }).compile({ checkpointer: saver }) };
}

async function historyOf(db: TestDatabase, threadId: string) {
  const history = [];
  for await (const { metadata, checkpoint, pendingWrites } of db.saver().list(on(threadId))) {
    history.push([metadata?.step, checkpoint.channel_values.log, pendingWrites?.length]);
  }
  const seq = await db.query("select seq from $schema.handoff_threads where thread_id = $1", [threadId]);
  return { history, seq };
}

describeOnServer("connection faults", () => {
  it.each<Fault>(["silent request", "silent reply"])("a %s is given up and retried", async (fault) => {
    const { db, proxy, graph } = await behindProxy({ retryForMs: 6000 });
    proxy.spoil("handoff_save", fault, 1);
    await graph.invoke({}, { ...on("t"), durability: "sync" });
    await graph.invoke({}, { ...on("undisturbed"), durability: "sync" });
    expect(proxy.spoiled).toBe(1);
    expect(await historyOf(db, "t")).toEqual(await historyOf(db, "undisturbed"));
  });

  it("a pool full of silent connections costs one timeout, and does not hold up end()", async () => {
    const { proxy, saver, graph } = await behindProxy({ retryForMs: 4000 });
    const fillPool = () => Promise.all(Array.from({ length: 8 }, () => saver.threads.list()));
    await fillPool();
    proxy.silenceAll();
    expect((await graph.invoke({}, on("t"))).log).toEqual(["a", "b"]);
    await fillPool();
    proxy.silenceAll();
    await saver.end();
  });

  it.each<Fault>(["cut request", "cut reply"])("a %s at any save leaves no gap and no duplicate", async (fault) => {
    const { db, proxy, graph } = await behindProxy();
    await graph.invoke({}, { ...on("undisturbed"), durability: "sync" });
    for (const skip of [0, 1, 2]) {
      proxy.spoil("handoff_save", fault, skip);
      await graph.invoke({}, { ...on(`t${skip}`), durability: "sync" });
      expect(await historyOf(db, `t${skip}`)).toEqual(await historyOf(db, "undisturbed"));
    }
    expect(proxy.spoiled).toBe(3);
  });

  it("a save whose reply was lost is not repeated, though someone edits the thread before the retry", async () => {
    const { db, proxy, graph } = await behindProxy({ onConflict: "reject" });
    await graph.invoke({}, { ...on("undisturbed"), durability: "sync" });
    proxy.spoil("handoff_save", "cut reply", 1);
    proxy.isDown = true;
    const run = graph.invoke({}, { ...on("t"), durability: "sync" });
    await eventually(() => expect(proxy.spoiled).toBe(1));
    await db.saver().handoffs.update("t", { focus: "Edited" });
    proxy.isDown = false;
    await run;
    expect((await historyOf(db, "t")).history).toEqual((await historyOf(db, "undisturbed")).history);
  });

  it("a paused subgraph's blockers show, though its save's reply was lost and the thread was edited", async () => {
    const { db, proxy, saver } = await behindProxy();
    const Handed = Annotation.Root({ handoff: handoffChannel() });
    const inner = new StateGraph(Handed)
      .addSequence({ declare: () => ({ handoff: { blockers: ["Needs a window"] } }), ask: () => interrupt("When?") })
      .addEdge(START, "declare");
    const outer = new StateGraph(Handed).addNode("inner", inner.compile()).addEdge(START, "inner");
    await saver.threads.list();
    proxy.spoil("handoff_save", "cut reply");
    proxy.isDown = true;
    const run = outer.compile({ checkpointer: saver }).invoke({}, { ...on("t"), durability: "exit" });
    await eventually(async () => expect(await db.query("select from $schema.handoff_snapshots")).toHaveLength(1));
    await db.saver().handoffs.update("t", { focus: "Edited" });
    proxy.isDown = false;
    await run;
    const blockers = await db.query("select description from $schema.current_blockers order by 1");
    expect(blockers).toEqual([{ description: "Needs a window" }, { description: "When?" }]);
  });

  it.each<Fault>(["cut request", "cut reply"])("a transaction with a %s at its commit happens once", async (fault) => {
    const { db, proxy, saver, graph } = await behindProxy();
    proxy.spoil("commit\0", fault);
    const claim = await saver.claims.acquire("t", { agent: "ada" });
    proxy.spoil("commit\0", fault);
    await saver.claims.release("t", claim);
    proxy.spoil("commit\0", fault);
    expect((await saver.runner(graph, { name: "worker" }).invoke({}, on("t"))).log).toEqual(["a", "b"]);
    expect(proxy.spoiled).toBe(3);
    expect(await lifecycleOf(db, "t")).toEqual(["Claimed by ada", "Released by ada"]);
  });

  it("a long outage gives DATABASE_UNAVAILABLE, and the run is recovered after it", async () => {
    const { db, proxy, saver } = await behindProxy({ retryForMs: 200 });
    const slow = gate();
    const graph = chain({ a: pass, b: slow.step }).compile({ checkpointer: saver });
    const runner = saver.runner(graph, { name: "worker", leaseMs: 300 });
    const run = runner.invoke({}, on("t"));
    await slow.reached;
    proxy.isDown = true;
    proxy.cutAll();
    slow.open();
    await expect(run).rejects.toMatchObject({ code: "DATABASE_UNAVAILABLE" });
    proxy.isDown = false;
    const later = db.saver();
    const successor = later.runner(chain({ a: pass, b: pass }).compile({ checkpointer: later }), { name: "worker" });
    await eventually(async () => expect(await successor.recover()).toEqual([{ threadId: "t", outcome: "finished" }]));
    expect(await threadRow(db, "t")).toMatchObject({ run_state: "idle", claimed_by: null });
  });

  it("end() waits for a save that is being retried", async () => {
    const { db, proxy, saver } = await behindProxy();
    proxy.spoil("handoff_save", "cut request");
    const checkpoint = emptyCheckpoint();
    const saved = saver.put(on("t"), checkpoint, FIRST, {});
    await saver.end();
    expect((await db.saver().getTuple(on("t")))?.checkpoint.id).toBe(checkpoint.id);
    await saved;
  });

  it("a process outlives its idle and busy connections, on a lent pool too, and exits by itself", async () => {
    const { db, proxy } = await behindProxy();
    const script = spawnScript(new URL("survivor.ts", import.meta.url), { args: [proxy.url, db.schema] });
    await script.nextLine("waiting");
    await script.nextLine("waiting");
    proxy.cutAll();
    proxy.spoil("handoff_save", "cut reply");
    script.child.stdin.end("yes\n");
    expect([await script.exited, script.stderr()]).toEqual([{ code: 0, signal: null }, ""]);
    expect(script.lines.slice(2)).toEqual(["saved yes", "saved yes"]);
  });

  it("a deadlock with the app's transaction is retried", async () => {
    const db = await testDatabase();
    const saver = db.saver();
    await saver.handoffs.update("t", { focus: "First" });
    const table = (name: string) => `${pg.escapeIdentifier(db.schema)}.handoff_${name}`;
    const app = await (db.client as pg.Pool).connect();
    afterTest(() => app.release());
    await app.query("begin; set local citus.propagate_set_commands = 'local'");
    // The victim is whoever checks first.
    await app.query("set local deadlock_timeout = '1min'");
    await app.query(`update ${table("thread_states")} set tier = tier`);
    const [self, blocked] = isCitus
      ? ["citus_backend_gpid()", "citus_lock_waits where blocking_gpid = $1"]
      : ["pg_backend_pid()", "pg_stat_activity where $1 = any(pg_blocking_pids(pid))"];
    const { pid } = (await app.query(`select ${self} as pid`)).rows[0];
    const update = saver.handoffs.update("t", { focus: "Second" });
    await eventually(async () => expect(await db.query(`select from ${blocked}`, [pid])).toHaveLength(1));
    await app.query(`update ${table("threads")} set seq = seq; commit`);
    await update;
    expect((await saver.handoffs.history("t")).map(({ focus }) => focus)).toEqual(["Second", "First"]);
  });

  it.each(["Max client connections reached", "Couldn't connect to compute node"])(
    "a run rides out a pooler that says %j",
    async (message) => {
      const { proxy, saver } = await behindProxy();
      const blip = () => {
        proxy.refusal = { code: "XX000", message };
        proxy.cutAll();
        setTimeout(() => (proxy.refusal = undefined), 200);
      };
      const graph = chain({ blip, b: pass }).compile({ checkpointer: saver });
      expect((await graph.invoke({}, on("t"))).log).toEqual(["blip", "b"]);
    },
  );

  it("a pooler that does not know the user fails at once, and is quoted", async () => {
    const { proxy, saver } = await behindProxy({ retryForMs: 3_600_000 });
    proxy.refusal = { code: "XX000", message: "Tenant or user not found" };
    await expect(saver.setup()).rejects.toMatchObject({
      code: "DATABASE_ERROR",
      message: expect.stringMatching(/Tenant or user not found.*connection string/),
    });
  });

  it("a statement timeout is retried, and gives DATABASE_UNAVAILABLE if it lasts", async () => {
    const db = await testDatabase();
    const url = `${db.url}?options=${encodeURIComponent("-c statement_timeout=150")}`;
    const [hasty, patient] = [
      saverAt(url, { schema: db.schema, retryForMs: 400 }),
      saverAt(url, { schema: db.schema }),
    ];
    const app = await (db.client as pg.Pool).connect();
    afterTest(() => app.release());
    await app.query(`begin; lock ${db.schema}.handoff_threads`);
    const saved = patient.put(on("t"), emptyCheckpoint(), FIRST, {});
    const error = await hasty.getTuple(on("t")).catch((thrown) => thrown);
    await app.query("commit");
    expect(error).toMatchObject({ code: "DATABASE_UNAVAILABLE", details: { sqlState: "57014" } });
    expect(await db.saver().getTuple(await saved)).toBeDefined();
  });

  it("a wrong database name fails at once", async () => {
    const url = Object.assign(new URL((await testDatabase({ setup: false })).url as string), { pathname: "/absent" });
    await expect(saverAt(url.href, { retryForMs: 3_600_000 }).setup()).rejects.toMatchObject({
      code: "DATABASE_ERROR",
      details: { sqlState: "3D000" },
    });
  });
});

describe.runIf(serverUrl && findPostgresBinaries())("on a server of its own", () => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await startCluster();
    afterTest(() => cluster.stop());
  });

  it("a run rides out a restart and a crash", async () => {
    const saver = saverAt(cluster.url, {});
    await saver.setup();
    let restarted: Promise<void> | undefined;
    const restart = (mode: "fast" | "immediate") => async () => {
      await restarted;
      restarted = cluster.restart(mode);
    };
    const graph = chain({ a: restart("fast"), b: restart("immediate"), c: () => restarted }).compile({
      checkpointer: saver,
    });
    await graph.invoke({}, { ...on("t"), durability: "sync" });
    const logs = [];
    for await (const { values } of graph.getStateHistory(on("t"))) logs.push(values.log.join(""));
    expect(logs).toEqual(["abc", "ab", "a", "", ""]);
  });

  it("a wrong password fails at once, and is not in the error", async () => {
    const admin = new pg.Client(cluster.url);
    await admin.connect();
    const { hba_file } = (await admin.query("show hba_file").finally(() => admin.end())).rows[0];
    writeFileSync(hba_file, `host all app 127.0.0.1/32 scram-sha-256\n${readFileSync(hba_file, "utf8")}`);
    await cluster.restart("fast");
    const wrong = Object.assign(new URL(cluster.url), { username: "app", password: "not-the-password" });
    const error = await saverAt(wrong.href, { retryForMs: 3_600_000 })
      .setup()
      .catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "DATABASE_ERROR", details: { sqlState: "28P01" } });
    expect(inspect(error)).not.toContain("not-the-password");
  });
});
