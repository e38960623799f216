import type { Stage } from "./stage.js";

export const METRICS = ["time", "disk", "wal", "queries"] as const;
export type Metric = (typeof METRICS)[number];

/** Time is in milliseconds; disk and WAL are in bytes. */
export type Measurement = Record<Metric, number>;

/** What `work` costs, starting from a Postgres checkpoint and a collected heap. */
export async function measure(stage: Stage, work: () => Promise<unknown>): Promise<Measurement> {
  const { admin } = stage.server;
  const diskBefore = await stage.diskBytes();
  await admin.query("checkpoint");
  collectGarbage();
  const walBefore = (await admin.query("select pg_current_wal_insert_lsn() as lsn")).rows[0].lsn;
  const queriesBefore = stage.queries;

  const time = await timeOf(work);

  const { rows } = await admin.query("select pg_current_wal_insert_lsn() - $1::pg_lsn as bytes", [walBefore]);
  return {
    time,
    disk: (await stage.diskBytes()) - diskBefore,
    // The log is the whole server's, and the floor writes none of it.
    wal: stage.saverName === "floor" ? 0 : Number(rows[0].bytes),
    queries: stage.queries - queriesBefore,
  };
}

export async function timeOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

/** The bytes of heap and buffers that are still reachable. */
export function retainedBytes(): number {
  // Buffers are freed one collection after their owners.
  collectGarbage();
  collectGarbage();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

function collectGarbage(): void {
  if (!globalThis.gc) throw new Error("The benchmark needs node's --expose-gc. Run it with `npm run bench`.");
  globalThis.gc();
}
