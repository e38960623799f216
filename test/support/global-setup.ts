import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import pg from "pg";
import type { TestProject } from "vitest/node";
import { bundleBoard } from "../../scripts/bundle-board.mjs";
import { findPostgresBinaries, startCluster } from "./cluster.js";

declare module "vitest" {
  interface ProvidedContext {
    serverUrl: string | undefined;
    pgvectorUrl: string | undefined;
    isCitus: boolean;
    /** Of the schemas that tests borrow. */
    schemaPrefix: string;
  }
}

const HOW_TO_GET_A_SERVER = "Set TEST_DATABASE_URL, start Docker, or install Postgres.";

export default async function setup(project: TestProject) {
  bundleBoard();
  const server = await findServer();
  if (!server) {
    if (process.env.CI === "true") throw new Error(`CI must test on a Postgres server. ${HOW_TO_GET_A_SERVER}`);
    console.warn(`No Postgres server: tests run on PGlite, and some are skipped. ${HOW_TO_GET_A_SERVER}`);
  }
  project.provide("serverUrl", server?.url);
  project.provide("isCitus", server !== undefined && (await hasCitus(server.url)));
  const pgvector = await findPgvectorServer();
  project.provide("pgvectorUrl", pgvector?.url);
  const prefix = `test_${randomBytes(4).toString("hex")}_`;
  project.provide("schemaPrefix", prefix);
  return async () => {
    for (const used of [server, pgvector]) if (used) await (used.stop?.() ?? dropSchemas(used.url, prefix));
  };
}

async function dropSchemas(url: string, prefix: string): Promise<void> {
  const pool = new pg.Pool({ connectionString: url });
  const { rows } = await pool.query("select nspname from pg_namespace where starts_with(nspname, $1)", [prefix]);
  for (const { nspname } of rows) await pool.query(`drop schema ${nspname} cascade`);
  await pool.end();
}

async function hasCitus(url: string): Promise<boolean> {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query("select from pg_extension where extname = 'citus'")).rows.length > 0;
  } finally {
    await client.end();
  }
}

async function findPgvectorServer(): Promise<{ url: string; stop?(): Promise<unknown> } | undefined> {
  const { TEST_PGVECTOR_URL: url, PGVECTOR_BIN: binaries } = process.env;
  if (url) return { url };
  return binaries ? startCluster({ fsync: "off" }, binaries) : undefined;
}

async function findServer(): Promise<{ url: string; stop?(): Promise<unknown> } | undefined> {
  const url = process.env.TEST_DATABASE_URL;
  if (url) return url === "pglite" ? undefined : { url };
  if (spawnSync("docker", ["info"], { stdio: "ignore", timeout: 10_000 }).status === 0) {
    const { PostgreSqlContainer } = await import("@testcontainers/postgresql");
    const container = await new PostgreSqlContainer("postgres:17").start();
    return { url: container.getConnectionUri(), stop: () => container.stop() };
  }
  return findPostgresBinaries() ? startCluster({ fsync: "off", max_connections: 300 }) : undefined;
}
