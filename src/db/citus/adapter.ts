import { sql } from "drizzle-orm";
import type { Connection } from "../driver.js";
import type { Executor } from "../executor.js";
import { isConflict, isUnsupported } from "../failure.js";
import type { Built } from "../statement.js";
import { routed } from "./routing.js";

/** What `Database` does differently once its schema is distributed. Until then it changes nothing. */
export class CitusAdapter {
  /** Undefined until the schema has been checked. */
  isDistributed: boolean | undefined;

  constructor(private readonly schema: string) {}

  route(connection: Connection): Connection {
    return this.isDistributed ? routed(connection, this.schema) : connection;
  }

  /** Locks are waited for on the workers, which hear only of settings that are made in this way. */
  async passOnLockTimeout(transaction: Executor): Promise<void> {
    if (!this.isDistributed) return;
    const waitMs = Math.ceil(transaction.lockWaitMs as number);
    await transaction.query(sql`set local citus.propagate_set_commands = 'local'`);
    await transaction.query(sql`set local lock_timeout = ${sql.raw(String(waitMs))}`);
  }

  /** The setting of a transaction under which a statement that failed so would succeed, if there is one. */
  settingAgainst(error: unknown, statement: Built): string | undefined {
    const wasOvertaken = statement.isOfOneInstant && isConflict(error);
    return wasOvertaken ? "set transaction isolation level repeatable read" : undefined;
  }

  /**
   * Whether a request that was sent as to plain Postgres failed because another process has distributed the schema
   * since it was checked. Citus then refuses what was not routed.
   */
  async explains(error: unknown, checkAgain: () => Promise<void>): Promise<boolean> {
    if (!isUnsupported(error)) return false;
    await checkAgain();
    return this.isDistributed === true;
  }
}
