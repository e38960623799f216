import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Span, trace } from "@opentelemetry/api";
import { SQL, sql } from "drizzle-orm";
import { invalidInput } from "../errors.js";
import type { Connection, Driver } from "./driver.js";
import { DatabaseFailure, errorOf, failureOf } from "./failure.js";
import { checkSchema, migrate } from "./migrator.js";
import { build, type Statement } from "./statement.js";
import { defineTables, type Tables } from "./tables/index.js";

/** Somewhere to run statements: the database itself, or a transaction on it. */
export interface Session {
  readonly schema: string;
  readonly tables: Tables;
  query<Row>(statement: Statement): Promise<Row[]>;
}

/** An app's drizzle transaction, on the same database. */
export interface AppTransaction {
  execute(query: never): PromiseLike<unknown>;
}

export interface RequestOptions {
  /** For work that may keep the server busy, and so the connection silent, for minutes. */
  isSlow?: boolean;
  /** For a heartbeat: it takes the next free connection, ahead of the requests that wait for one. */
  isUrgent?: boolean;
  /** When the caller began to wait, by `performance.now()`. Retrying ends `retryForMs` after it. */
  since?: number;
  /** The spans that a retry is reported on. By default, the active one. */
  spans?: Span[];
}

const SLOW_SILENCE_MS = 15 * 60_000;
const MAX_BACKOFF_MS = 1000;
/** About one transaction in this many clears old rows out of `commits`. */
const COMMIT_SWEEP_ODDS = 200;

/** How long a connection may stay silent: short enough to leave time for more attempts. */
export function silenceFor(retryForMs: number): number {
  return retryForMs === 0 ? 10_000 : Math.min(Math.max(retryForMs / 3, 1000), 10_000);
}

/** The one boundary to Postgres. It retries what may pass, and turns the rest into coded errors. */
export class Database implements Session {
  readonly tables: Tables;
  #checked: Promise<void> | undefined;
  #closed: Promise<void> | undefined;
  readonly #inFlight = new Set<Promise<unknown>>();

  constructor(
    private readonly driver: Driver,
    readonly schema: string,
    readonly retryForMs: number,
  ) {
    this.tables = defineTables(schema);
  }

  /** Runs one statement. It may run twice, so it must be a read or be safe to repeat. */
  async query<Row>(statement: Statement, options: RequestOptions = {}): Promise<Row[]> {
    const { sql: text, params } = build(statement);
    await this.#ready();
    return (await this.#retry((ms) => this.driver.query(text, params, ms, options.isUrgent), options)) as Row[];
  }

  /**
   * Commits `work` exactly once, even if the reply to the commit is lost. It may be called again after a rollback,
   * so it should have no effect but through its session, and must not use the database otherwise: the pool may have
   * no second connection. The server ends a transaction that idles for seconds, so do slow work outside.
   */
  async transaction<T>(work: (session: Session) => Promise<T>, options: RequestOptions = {}): Promise<T> {
    await this.#ready();
    const id = randomUUID();
    const { commits } = this.tables;
    let finished: { result: T } | undefined;
    const attempt = async (session: Session, silenceMs: number): Promise<T> => {
      // A stopped process must not hold locks for long, and a wait for a lock must not look like silence.
      const marked = await session.query(sql`
        insert into ${commits} (id) select ${id}::uuid
        where set_config('idle_in_transaction_session_timeout', ${options.isSlow ? "60s" : "10s"}, true) is not null
          and set_config('lock_timeout', ${String(Math.min(Math.round(silenceMs / 2), 5000))}, true) is not null
        on conflict do nothing returning 1`);
      if (marked.length === 0 && finished) return finished.result;
      if (Math.random() * COMMIT_SWEEP_ODDS < 1) {
        await session.query(sql`
          delete from ${commits} where id in (
            select id from ${commits} where at < now() - interval '1 day' limit 5000 for update skip locked)`);
      }
      finished = { result: await work(session) };
      return finished.result;
    };
    return this.#retry((ms) => this.driver.transaction((link) => attempt(this.#sessionOn(link), ms), ms), options);
  }

  /** Runs `work` in the app's transaction if there is one, which is the app's to commit or retry; else in a new one. */
  async within<T>(tx: AppTransaction | undefined, work: (session: Session) => Promise<T>, options?: RequestOptions) {
    if (tx === undefined) return this.transaction(work, options);
    if (typeof tx?.execute !== "function") throw invalidInput("tx must be a drizzle transaction.");
    const query = async <Row>(statement: Statement): Promise<Row[]> => {
      try {
        return ((await tx.execute(asSql(statement) as never)) as { rows: Row[] }).rows;
      } catch (error) {
        // drizzle's own error lists every parameter.
        throw failureOf((error as Error).cause ?? new Error("the transaction failed"));
      }
    };
    const session = { schema: this.schema, tables: this.tables, query };
    try {
      if (!this.#checked) await checkSchema(session);
      return await work(session);
    } catch (error) {
      throw error instanceof DatabaseFailure ? errorOf(error, this.schema) : error;
    }
  }

  async setup(): Promise<void> {
    await this.#retry((ms) => this.driver.transaction((connection) => migrate(this.#sessionOn(connection)), ms), {
      isSlow: true,
    });
    this.#checked = Promise.resolve();
  }

  /** Waits for the requests in flight. */
  close(): Promise<void> {
    this.#closed ??= Promise.allSettled(this.#inFlight).then(() => this.driver.close());
    return this.#closed;
  }

  #sessionOn(connection: Pick<Connection, "query">): Session {
    const query = <Row>(statement: Statement): Promise<Row[]> => {
      const { sql: text, params } = build(statement);
      return connection.query(text, params) as Promise<Row[]>;
    };
    return { schema: this.schema, tables: this.tables, query };
  }

  #ready(): Promise<void> {
    this.#checked ??= this.#retry((ms) => {
      return checkSchema(this.#sessionOn({ query: (text, params) => this.driver.query(text, params, ms) }));
    }, {}).catch((error: unknown) => {
      this.#checked = undefined;
      throw error;
    });
    return this.#checked;
  }

  async #retry<T>(attempt: (silenceMs: number) => Promise<T>, options: RequestOptions): Promise<T> {
    if (this.#closed) throw invalidInput("This saver has ended. Create a new one.");
    const request = this.#attempts(attempt, options);
    this.#inFlight.add(request);
    try {
      return await request;
    } finally {
      this.#inFlight.delete(request);
    }
  }

  async #attempts<T>(attempt: (silenceMs: number) => Promise<T>, options: RequestOptions): Promise<T> {
    const deadline = (options.since ?? performance.now()) + this.retryForMs;
    for (let count = 1; ; count++) {
      try {
        return await attempt(options.isSlow ? SLOW_SILENCE_MS : silenceFor(this.retryForMs));
      } catch (error) {
        if (!(error instanceof DatabaseFailure)) throw error;
        const left = deadline - performance.now();
        if (!error.isTransient || left <= 0) throw errorOf(error, this.schema);
        for (const span of options.spans ?? [trace.getActiveSpan()]) {
          span?.addEvent("retry", { "handoff.attempt": count, "error.type": error.sqlState ?? "_OTHER" });
        }
        await sleep(Math.min(left, Math.min(10 * 2 ** count, MAX_BACKOFF_MS) * (0.5 + Math.random() / 2)));
      }
    }
  }
}

/** Turns a built statement back into drizzle's form. Its text is ours, so `$1` can only be a parameter or in a name. */
function asSql(statement: Statement): SQL {
  if (statement instanceof SQL) return statement;
  const parts = statement.sql.split(/("(?:[^"]|"")*"|\$\d+)/);
  return sql.join(
    parts.map((part) => (/^\$\d+$/.test(part) ? sql.param(statement.params[+part.slice(1) - 1]) : sql.raw(part))),
  );
}
