import type { RunnableConfig } from "@langchain/core/runnables";
import {
  type BaseCheckpointSaver,
  type Checkpoint,
  type CheckpointMetadata,
  emptyCheckpoint,
  uuid6,
} from "@langchain/langgraph-checkpoint";
import pg from "pg";
import { HandoffSaver, type HandoffSaverOptions } from "../../src/index.js";
import { afterTest } from "../support/cleanup.js";
import type { TestDatabase } from "../support/database.js";

export type Values = Record<string, unknown>;

export function thread(id: unknown, rest: Values = {}): RunnableConfig {
  return { configurable: { thread_id: id, ...rest } };
}

let version = 0;

/** Saves a checkpoint of `values` under `parent`, as a graph would after a step that wrote all of them. */
export function save(
  saver: BaseCheckpointSaver,
  parent: RunnableConfig,
  values: Values,
  { id = uuid6(0), metadata = {} }: { id?: string; metadata?: Values } = {},
): Promise<RunnableConfig> {
  const versions = Object.fromEntries(Object.keys(values).map((name) => [name, ++version]));
  const checkpoint: Checkpoint = { ...emptyCheckpoint(), id, channel_values: values, channel_versions: versions };
  const described = { source: "update", step: 0, parents: {}, ...metadata } as CheckpointMetadata;
  return saver.put(parent, checkpoint, described, versions);
}

export async function valuesAt(saver: BaseCheckpointSaver, config: RunnableConfig): Promise<Values | undefined> {
  return (await saver.getTuple(config))?.checkpoint.channel_values;
}

let threads = 0;

/** What a saver with nothing cached reads, after another has saved `value`. */
export async function roundTrip<T>(db: TestDatabase, value: T): Promise<T> {
  const saved = await save(db.saver(), thread(`round-trip-${++threads}`), { value });
  return (await valuesAt(db.saver(), saved))?.value as T;
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export async function tablesOf(db: TestDatabase): Promise<string[]> {
  const rows = await db.query<{ tablename: string }>("select tablename from pg_tables where schemaname = $1", [
    db.schema,
  ]);
  return rows.map(({ tablename }) => tablename);
}

/** The bytes of every row in the schema, whatever its tables are. */
export async function storedBytes(db: TestDatabase): Promise<number> {
  const sizes = (await tablesOf(db)).map((table) => `select pg_column_size(t.*) as size from $schema.${table} t`);
  const [row] = await db.query<{ bytes: number }>(
    `select sum(size)::int as bytes from (${sizes.join(" union all ")}) s`,
  );
  return row?.bytes ?? 0;
}

/** Text that differs with `seed`, and that compresses badly. */
export function noise(seed: number, length: number): string {
  const bytes = Buffer.alloc(length);
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  for (let at = 0; at < length; at++) {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    bytes[at] = state >>> 8;
  }
  return bytes.toString("base64").slice(0, length);
}

/** A saver on the server, with a pool of its own whose round trips are counted. */
export async function countingSaver(db: TestDatabase, options: HandoffSaverOptions = {}) {
  const pool = new pg.Pool({ connectionString: db.url });
  let count = 0;
  pool.on("connect", (client) => {
    client.query = new Proxy(client.query, {
      apply(query, self, args) {
        // Only on Citus, where a statement that names a thread is sent after a look-up of its key.
        if (!args[0]?.text?.includes(".handoff_key_of(")) count++;
        return Reflect.apply(query, self, args);
      },
    });
  });
  const saver = new HandoffSaver(pool, undefined, { schema: db.schema, ...options });
  afterTest(() => saver.end().then(() => pool.end()));
  await saver.setup();
  async function queriesOf(work: () => Promise<unknown>): Promise<number> {
    const before = count;
    await work();
    return count - before;
  }
  return { saver, pool, queriesOf };
}
