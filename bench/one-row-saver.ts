import type { RunnableConfig } from "@langchain/core/runnables";
import type { Checkpoint, CheckpointMetadata } from "@langchain/langgraph-checkpoint";
import type pg from "pg";
import { FloorSaver } from "./floor-saver.js";

/**
 * The floor, plus a commit of each snapshot's id alone. On one thread, no saver that commits before it resolves can be
 * faster, so it shows how much of a target this machine allows.
 */
export class OneRowSaver extends FloorSaver {
  #pool: pg.Pool | undefined;

  constructor(private readonly schema: string) {
    super();
  }

  async connect(pool: pg.Pool): Promise<this> {
    this.#pool = pool;
    await pool.query(
      `create schema if not exists ${this.schema}; create table if not exists ${this.schema}.ids (id text)`,
    );
    return this;
  }

  override async put(config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata) {
    await this.#pool?.query(`insert into ${this.schema}.ids values ($1)`, [checkpoint.id]);
    return super.put(config, checkpoint, metadata);
  }
}
