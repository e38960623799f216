import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { HandoffSaver } from "../../src/index.js";
import { type Cluster, startCluster } from "../../test/support/cluster.js";
import { type Script, spawnScript } from "../../test/support/process.js";
import { check, type Findings } from "./check.js";
import { readEvents } from "./events.js";
import { seededRandom } from "./random.js";

const WORKERS = 3;
const LEASE_MS = 1000;
/** The longest wait for any one thing. */
const PATIENCE_MS = 90_000;
const FAULTS = ["kill", "freeze", "cut", "restart"] as const;

export interface ChaosOptions {
  /** Decides the order of the faults, their victims, and how far the runs get before each. */
  seed: number;
  threads: number;
  /** Each round has each kind of fault once. */
  rounds: number;
}

export interface ChaosReport extends Findings {
  recoveries: number;
}

async function until(what: string, isDone: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await isDone())) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting until ${what}.`);
    await sleep(20);
  }
}

class Chaos {
  readonly #random: () => number;
  readonly #threads: string[];
  readonly #workers: Script[] = [];
  readonly #everyWorker: Script[] = [];
  readonly #killed = new Set<Script>();
  readonly #sentTo = new Map<string, Script>();

  constructor(
    private readonly options: ChaosOptions,
    private readonly cluster: Cluster,
    private readonly pool: pg.Pool,
    private readonly eventFile: string,
  ) {
    this.#random = seededRandom(String(options.seed));
    this.#threads = Array.from({ length: options.threads }, (_, index) => `thread-${index}`);
  }

  async run(saver: HandoffSaver): Promise<ChaosReport> {
    await Promise.all(Array.from({ length: WORKERS }, (_, slot) => this.#startWorker(slot)));
    const faults = Array.from({ length: this.options.rounds }, () => this.#shuffled(FAULTS)).flat();
    for (const [index, fault] of faults.entries()) {
      const wave = this.#threads.filter((_, number) => number % faults.length === index);
      const victim = Math.floor(this.#random() * WORKERS);
      const nodes = Math.ceil(wave.length * (1 + this.#random() * 3));
      for (const [place, thread] of wave.entries()) this.#send(thread, (victim + place) % WORKERS);
      await until("the runs are under way", () => this.#nodesRunIn(wave) >= nodes);
      await this.#inflict(fault, victim);
    }
    await this.#resendLostRequests();
    await until("every thread has finished", async () => {
      return (await this.#count("current_handoffs where run_state = 'idle'")) === this.#threads.length;
    });
    const misbehaviour = await this.#endWorkers();
    const findings = await check(saver, this.pool, this.#threads, readEvents(this.eventFile));
    const recoveries = await this.#count("journal where type = 'lifecycle' and text like 'Recovering%'");
    return { ...findings, violations: [...misbehaviour, ...findings.violations], recoveries };
  }

  async killWorkers(): Promise<void> {
    await Promise.all(this.#everyWorker.map((worker) => worker.kill()));
  }

  async #inflict(fault: (typeof FAULTS)[number], slot: number): Promise<void> {
    const worker = this.#workers[slot] as Script;
    if (fault === "kill") {
      this.#killed.add(worker);
      await worker.kill("SIGKILL");
      await this.#startWorker(slot);
    } else if (fault === "freeze") {
      worker.child.kill("SIGSTOP");
      await sleep(LEASE_MS * 2);
      worker.child.kill("SIGCONT");
    } else if (fault === "cut") {
      await this.pool.query(`select pg_terminate_backend(pid) from pg_stat_activity
        where backend_type = 'client backend' and pid <> pg_backend_pid()`);
    } else await this.cluster.restart("immediate");
  }

  /** A request that died with its worker before the thread was claimed is the client's to send again. */
  async #resendLostRequests(): Promise<void> {
    await sleep(LEASE_MS);
    const { rows } = await this.pool.query<{ thread_id: string }>("select thread_id from handoff.current_handoffs");
    const known = new Set(rows.map((row) => row.thread_id));
    for (const [thread, worker] of this.#sentTo)
      if (this.#killed.has(worker) && !known.has(thread)) this.#send(thread, 0);
  }

  /** Each worker that was not killed must still be alive, and must exit by itself. */
  async #endWorkers(): Promise<string[]> {
    for (const { child } of this.#workers) child.stdin.end();
    await until("the workers have exited", () => this.#workers.every(({ child }) => child.exitCode !== null));
    return this.#everyWorker.flatMap(({ child, lines, stderr }) => [
      ...(child.exitCode ? [`a worker died: ${stderr()}`] : []),
      ...(lines.includes("warning THREAD_FORKED") ? ["two runs saved to one thread"] : []),
    ]);
  }

  async #startWorker(slot: number): Promise<void> {
    const args = [
      this.cluster.url,
      this.eventFile,
      String(LEASE_MS),
      `${this.options.seed}:${this.#everyWorker.length}`,
    ];
    const worker = spawnScript(new URL("worker.ts", import.meta.url), { args });
    // A worker that has died is reported at the end, with its output.
    worker.child.stdin.on("error", () => {});
    this.#everyWorker.push(worker);
    this.#workers[slot] = worker;
    await worker.nextLine("ready");
  }

  #send(thread: string, slot: number): void {
    const worker = this.#workers[slot] as Script;
    this.#sentTo.set(thread, worker);
    worker.child.stdin.write(`${thread}\n`);
  }

  #nodesRunIn(threads: string[]): number {
    return readEvents(this.eventFile).filter(({ type, thread }) => type === "node" && threads.includes(thread)).length;
  }

  async #count(rows: string): Promise<number> {
    return Number((await this.pool.query(`select count(*) from handoff.${rows}`)).rows[0].count);
  }

  #shuffled<T>(list: readonly T[]): T[] {
    const ranked = list.map((item) => ({ item, rank: this.#random() }));
    return ranked.sort((a, b) => a.rank - b.rank).map(({ item }) => item);
  }
}

/** Runs threads on a Postgres and workers of its own, on loopback, while it breaks both. Then it checks the result. */
export async function runChaos(options: ChaosOptions): Promise<ChaosReport> {
  const cluster = await startCluster();
  const directory = mkdtempSync(join(tmpdir(), "handoff-chaos-"));
  const eventFile = join(directory, "events.jsonl");
  // With a new connection for each query, the faults do not reach the checks.
  const pool = new pg.Pool({ connectionString: cluster.url, maxUses: 1 }).on("error", () => {});
  const saver = HandoffSaver.fromConnString(cluster.url);
  const chaos = new Chaos(options, cluster, pool, eventFile);
  try {
    writeFileSync(eventFile, "");
    await saver.setup();
    return await chaos.run(saver);
  } finally {
    await Promise.all([chaos.killWorkers(), saver.end(), pool.end()]);
    await cluster.stop();
    rmSync(directory, { recursive: true, force: true });
  }
}
