import type pg from "pg";
import { isCitus, type TestDatabase } from "./database.js";

export interface PlanNode {
  "Relation Name"?: string;
  "Actual Rows": number;
  "Actual Loops": number;
  "Rows Removed by Filter"?: number;
  "Shared Hit Blocks": number;
  "Shared Read Blocks": number;
  Plans?: PlanNode[];
}

function plansIn(part: unknown): PlanNode[] {
  if (typeof part !== "object" || part === null) return [];
  return Object.entries(part).flatMap(([key, value]) => [...(key === "Plan" ? [value] : []), ...plansIn(value)]);
}

/** Runs a query, and gives its plan. On Citus, it also gives the plan of each part that ran on a shard. */
export async function plansOf(db: TestDatabase, query: string, params?: unknown[]): Promise<PlanNode[]> {
  const client = await (db.client as pg.Pool).connect();
  try {
    if (isCitus) await client.query("set citus.explain_all_tasks = on");
    const text = query.replaceAll("$schema", db.schema);
    return plansIn((await client.query(`explain (analyze, buffers, format json) ${text}`, params)).rows);
  } finally {
    client.release();
  }
}

/** A query for a page reads up to a page from each shard. Plain Postgres counts as one. */
export async function shardCount(db: TestDatabase): Promise<number> {
  if (!isCitus) return 1;
  const shards = "select from pg_dist_shard where logicalrelid = $1::regclass";
  return (await db.query(shards, [`${db.schema}.handoff_threads`])).length;
}
