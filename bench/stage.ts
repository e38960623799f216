import { randomBytes } from "node:crypto";
import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { HandoffSaver } from "langgraph-checkpoint-handoff";
import pg from "pg";
import { FloorSaver } from "./floor-saver.js";
import { OneRowSaver } from "./one-row-saver.js";
import type { Server } from "./server.js";

export const SAVER_NAMES = ["handoff", "official", "one-row", "floor"] as const;
export type SaverName = (typeof SAVER_NAMES)[number];

/** pg's default, and so what either saver has when made from a connection string. */
const POOL_SIZE = 10;

/** A fresh schema for one kind of saver. It makes savers on that schema, and counts their queries. */
export class Stage {
  readonly schema = `bench_${randomBytes(6).toString("hex")}`;
  queries = 0;
  readonly #floor = new FloorSaver();
  readonly #oneRow = new OneRowSaver(this.schema);
  readonly #pools: pg.Pool[] = [];
  #emptyBytes = 0;

  private constructor(
    readonly server: Server,
    readonly saverName: SaverName,
  ) {}

  static async open(server: Server, saverName: SaverName): Promise<Stage> {
    const stage = new Stage(server, saverName);
    await stage.saver();
    await stage.disconnect();
    // Autovacuum would wake during some runs and not others, and add its time and WAL to theirs.
    for (const table of await stage.tables()) {
      await server.admin.query(`alter table ${table} set (autovacuum_enabled = off, toast.autovacuum_enabled = off)`);
    }
    stage.#emptyBytes = await stage.diskBytes();
    return stage;
  }

  static async use<T>(server: Server, saverName: SaverName, work: (stage: Stage) => Promise<T>): Promise<T> {
    const stage = await Stage.open(server, saverName);
    try {
      return await work(stage);
    } finally {
      await stage.close();
    }
  }

  /** A new saver with default options, set up, on a connected pool of its own. */
  async saver(): Promise<BaseCheckpointSaver> {
    if (this.saverName === "floor") return this.#floor;
    if (this.saverName === "one-row") return this.#oneRow.connect(await this.#connect());
    if (this.saverName === "handoff") return this.handoffSaver();
    const saver = new PostgresSaver(await this.#connect(), undefined, { schema: this.schema });
    await saver.setup();
    return saver;
  }

  async handoffSaver(options: { cacheBytes?: number } = {}): Promise<HandoffSaver> {
    const saver = new HandoffSaver(await this.#connect(), undefined, { schema: this.schema, ...options });
    await saver.setup();
    return saver;
  }

  /** Tables, indexes and TOAST, dead rows included, less those of the empty schema. */
  async diskBytes(): Promise<number> {
    const { rows } = await this.server.admin.query(
      "select coalesce(sum(pg_total_relation_size(name::regclass)), 0) as bytes from unnest($1::text[]) as name",
      [await this.tables()],
    );
    return Number(rows[0].bytes) - this.#emptyBytes;
  }

  async tables(): Promise<string[]> {
    const { rows } = await this.server.admin.query(
      "select oid::regclass::text as name from pg_class where relnamespace = to_regnamespace($1) and relkind = 'r'",
      [this.schema],
    );
    return rows.map((row) => row.name);
  }

  /** Ends the connections of every saver made so far. */
  async disconnect(): Promise<void> {
    await Promise.all(this.#pools.splice(0).map((pool) => pool.end()));
  }

  async close(): Promise<void> {
    await this.disconnect();
    await this.server.admin.query(`drop schema if exists ${this.schema} cascade`);
  }

  async #connect(): Promise<pg.Pool> {
    const pool = new pg.Pool({ connectionString: this.server.url, max: POOL_SIZE, idleTimeoutMillis: 0 });
    this.#pools.push(pool);
    pool.on("connect", (client) => {
      client.query = new Proxy(client.query, {
        apply: (query, self, args) => {
          this.queries += 1;
          return Reflect.apply(query, self, args);
        },
      });
    });
    const clients = await Promise.all(Array.from({ length: POOL_SIZE }, () => pool.connect()));
    for (const client of clients) client.release();
    return pool;
  }
}
