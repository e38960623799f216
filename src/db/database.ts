import { randomUUID } from "node:crypto";
import type { Span } from "@opentelemetry/api";
import { sql } from "drizzle-orm";
import { now, sleep } from "../base/clock.js";
import { invalidInput } from "../base/errors.js";
import { DEFAULT_TENANT } from "../base/tenant.js";
import { activeSpan } from "../base/tracing.js";
import type { HandoffWarning } from "../base/warnings.js";
import { type AppTransaction, AppTransactionDriver } from "./app-transaction.js";
import { type Build, runBuilt } from "./builder.js";
import { CitusAdapter } from "./citus/adapter.js";
import type { Connection, Driver, Row, WaitPolicy } from "./driver.js";
import type { Executor } from "./executor.js";
import { DatabaseFailure, isLockTimeout, isServerTimeout, isUnsupported, toHandoffError } from "./failure.js";
import { LockTurns } from "./lock-turns.js";
import { checkSchema, migrate } from "./migrator.js";
import { AmbiguousTime } from "./parsers.js";
import { type Built, build, type Statement } from "./statement.js";
import { defineTables, type Tables } from "./tables/index.js";
import { Wakeups } from "./wakeups.js";

export type { AppTransaction };

export interface RequestOptions {
  /** For work that may keep the server busy for minutes. */
  isSlow?: boolean;
  /** For a heartbeat: it takes the next free connection, ahead of the requests that wait for one. */
  isUrgent?: boolean;
  /** When the caller began to wait, by the clock's `now()`. Retrying ends `retryForMs` after it. */
  since?: number;
  /** The spans that a retry is reported on. By default, the active one. */
  spans?: Span[];
  /** A lock or a timeout that ends the statement is not retried, since the caller will try it in parts. */
  isDivisible?: boolean;
  /** The longest pause before a request that met a lock tries again. */
  lockPauseMs?: number;
}

type Attempt<T> = (silenceMs: number, waitPolicy: WaitPolicy) => Promise<T>;

const SLOW_WORK_MS = 15 * 60_000;
const MIN_WORK_MS = 30_000;
/** Waiting for another writer is no fault, so it goes on this long even where faults are not retried. */
const MIN_LOCK_WAIT_MS = 5000;
const MAX_BACKOFF_MS = 1000;
const MAX_LOCK_BACKOFF_MS = 250;
/** Everyone waits while an upgrade waits for a lock, so they get most of the time between its attempts. */
const UPGRADE_PAUSE_MS = 3000;
/** About one transaction in this many clears old rows out of `commits`. */
const COMMIT_SWEEP_ODDS = 200;

/** How long a connection may stay silent before it is in doubt: short enough to leave time for more attempts. */
export function silenceFor(retryForMs: number): number {
  return retryForMs === 0 ? 10_000 : Math.min(Math.max(retryForMs / 3, 1000), 10_000);
}

/** What a database shares with its views for each tenant. */
interface Shared {
  readonly lockTurns: LockTurns;
  readonly citus: CitusAdapter;
  inFlight: number;
  /** Set by `close`. It is called when the last request in flight ends. */
  onIdle?: () => void;
  /** That the schema is this release's. */
  checked?: Promise<void> | undefined;
  isChecked?: boolean;
  closed?: Promise<void>;
  wakeups?: Wakeups;
}

type Scope = Pick<Executor, "tenant" | "coversAllTenants">;

/** The one boundary to Postgres. It retries what may pass, and turns the rest into coded errors. */
export class Database implements Executor {
  readonly tenant: string;
  readonly coversAllTenants: boolean;
  readonly #shared: Shared;

  constructor(
    private readonly driver: Driver,
    readonly schema: string,
    readonly retryForMs: number,
    /** If not, no caller's statement is sent in another's async context, which may decide what it is allowed to see. */
    readonly sharesWork = true,
    readonly tables: Tables = defineTables(schema),
    scope: Scope = { tenant: DEFAULT_TENANT, coversAllTenants: false },
    shared: Shared = { lockTurns: new LockTurns(), citus: new CitusAdapter(schema), inFlight: 0 },
  ) {
    this.tenant = scope.tenant;
    this.coversAllTenants = scope.coversAllTenants;
    this.#shared = shared;
  }

  /** The same connections, for one tenant's threads. */
  forTenant(tenant: string): Database {
    return this.#scoped({ tenant, coversAllTenants: false });
  }

  /** For finding what upkeep covers: on the root every tenant's threads, and on a tenant's its own. */
  forUpkeep(): Database {
    return this.#scoped({ tenant: this.tenant, coversAllTenants: this.tenant === DEFAULT_TENANT });
  }

  /** The app's pool or PGlite, if that has only one connection. */
  get soleClient(): object | undefined {
    return this.driver.soleClient;
  }

  get wakeups(): Wakeups {
    this.#shared.wakeups ??= new Wakeups(this.driver, this.schema);
    return this.#shared.wakeups;
  }

  /** As `query`, through drizzle's builder. */
  run<Result>(build: Build<Result>, options?: RequestOptions): Promise<Result> {
    return runBuilt(build, this.tables, (built) => this.query(built, options));
  }

  /** Runs one statement. It may run twice, so it must be a read or be safe to repeat. */
  query<Row>(statement: Statement, options: RequestOptions = {}): Promise<Row[]> {
    const send = () => this.#retry((ms, waitPolicy) => this.#send(build(statement), ms, waitPolicy), options);
    return (this.#shared.isChecked ? send() : this.#ready().then(send)) as Promise<Row[]>;
  }

  /** As `query`, for a statement that is known to meet a lock. It is made with how long each attempt may wait for that. */
  async queryLocked<Row>(make: (waitMs: number) => Statement, options: RequestOptions): Promise<Row[]> {
    await this.#ready();
    const attempt: Attempt<unknown> = (ms, waitPolicy) =>
      this.#send(build(make(this.#shared.lockTurns.waitMs)), ms, waitPolicy);
    return (await this.#retry(attempt, options, true)) as Row[];
  }

  /**
   * Commits `work` exactly once, even if the reply to the commit is lost. It may be called again after a rollback,
   * so it should have no effect but through its session, and must not use the database otherwise: the pool may have
   * no second connection. The server ends a transaction that idles for seconds, so do slow work outside.
   */
  async transaction<T>(work: (executor: Executor) => Promise<T>, options: RequestOptions = {}): Promise<T> {
    await this.#ready();
    if (this.#isInsideApp) return this.#transact(work, options);
    const id = randomUUID();
    const { commits } = this.tables;
    let finished: { result: T } | undefined;
    const attempt = async (executor: Executor): Promise<T> => {
      // A stopped process must not hold locks for long, and a wait for a lock must not take up the connection.
      const marked = await executor.query(sql`
        insert into ${commits} (transaction_id) select ${id}::uuid
        where set_config('idle_in_transaction_session_timeout', ${options.isSlow ? "60s" : "10s"}, true) is not null
          and set_config('lock_timeout', ${String(executor.lockWaitMs)}, true) is not null
          and set_config('DateStyle', 'ISO', true) is not null
        on conflict do nothing returning 1`);
      if (marked.length === 0 && finished) return finished.result;
      await this.#shared.citus.passOnLockTimeout(executor);
      if (Math.random() * COMMIT_SWEEP_ODDS < 1) {
        await executor.query(sql`
          delete from ${commits} where transaction_id in (
            select transaction_id from ${commits} where at < now() - interval '1 day' limit 5000 for update skip locked)`);
      }
      finished = { result: await work(executor) };
      return finished.result;
    };
    return this.#transact(attempt, options);
  }

  /** Runs `work` in the app's transaction if there is one, which is the app's to commit or retry; else in a new one. */
  async within<T>(tx: AppTransaction | undefined, work: (executor: Executor) => Promise<T>, options?: RequestOptions) {
    if (tx === undefined) return this.transaction(work, options);
    return work(this.inside(tx));
  }

  /** This database as the app's transaction sees it. It never uses the pool, whose last connection the app may hold. */
  inside(tx: AppTransaction): Database {
    const inner = new Database(new AppTransactionDriver(tx), this.schema, 0, this.sharesWork, this.tables, this);
    // A check that is under way may be waiting for that connection.
    const { isChecked, citus } = this.#shared;
    if (isChecked) Object.assign(inner.#shared, { checked: Promise.resolve(), isChecked, citus });
    return inner;
  }

  /** Gives what the app should be warned of. */
  async setup(distribute = false): Promise<HandoffWarning[]> {
    const options = { isSlow: true, lockPauseMs: UPGRADE_PAUSE_MS };
    const { warnings, isDistributed } = await this.#transact((executor) => migrate(executor, distribute), options);
    this.#shared.citus.isDistributed = isDistributed;
    this.#shared.checked = Promise.resolve();
    this.#shared.isChecked = true;
    return warnings;
  }

  /** Waits for the requests in flight. */
  close(): Promise<void> {
    const idle = () =>
      new Promise<void>((resolve) => {
        this.#shared.onIdle = resolve;
        if (this.#shared.inFlight === 0) resolve();
      });
    this.#shared.closed ??= Promise.allSettled([idle(), this.wakeups.close()]).then(() => this.driver.close());
    return this.#shared.closed;
  }

  #scoped(scope: Scope): Database {
    return new Database(this.driver, this.schema, this.retryForMs, this.sharesWork, this.tables, scope, this.#shared);
  }

  get #isInsideApp(): boolean {
    return this.driver instanceof AppTransactionDriver;
  }

  #send(built: Built, silenceMs: number, waitPolicy: WaitPolicy): Promise<Row[]> {
    const { citus } = this.#shared;
    const send = (connection: Connection) => citus.route(connection).query(built.sql, built.params, built.rowMode);
    const alone: Connection = {
      query: (text, params, mode) => this.driver.query(text, params, silenceMs, waitPolicy, mode),
    };
    return send(alone).catch((error: unknown) => {
      const forCitus = this.#isInsideApp ? undefined : citus.settingAgainst(error, built);
      const setting = error instanceof AmbiguousTime ? "set local DateStyle = ISO" : forCitus;
      if (!setting) throw error;
      // Behind a pooler, a setting can be relied on only within a transaction.
      const withSetting = async (connection: Connection): Promise<Row[]> => {
        await connection.query(setting, []);
        return send(connection);
      };
      return this.driver.transaction(withSetting, silenceMs, waitPolicy);
    });
  }

  #transact<T>(work: (executor: Executor) => Promise<T>, options: RequestOptions): Promise<T> {
    const onConnection = (connection: Connection): Promise<T> => work(this.#executorOn(connection));
    return this.#retry((ms, waitPolicy) => this.driver.transaction(onConnection, ms, waitPolicy), options);
  }

  #executorOn(connection: Pick<Connection, "query">): Executor {
    const query = <Row>(statement: Statement): Promise<Row[]> => {
      const { sql: text, params, rowMode } = build(statement);
      return this.#shared.citus.route(connection).query(text, params, rowMode) as Promise<Row[]>;
    };
    const run = <Result>(built: Build<Result>): Promise<Result> => runBuilt(built, this.tables, query);
    const { schema, tables, tenant, coversAllTenants } = this;
    return { schema, tables, tenant, coversAllTenants, lockWaitMs: this.#shared.lockTurns.waitMs, run, query };
  }

  #ready(): Promise<void> {
    if (!this.sharesWork && !this.#shared.isChecked) this.#shared.checked = undefined;
    this.#shared.checked ??= this.#check().catch((error: unknown) => {
      this.#shared.checked = undefined;
      throw error;
    });
    return this.#shared.checked;
  }

  #check(): Promise<void> {
    const attempt = async (silenceMs: number): Promise<void> => {
      const executor = this.#executorOn({ query: (text, params) => this.driver.query(text, params, silenceMs) });
      const state = await checkSchema(executor).catch((error: unknown) => {
        // As a failure that Citus might explain, this would lead to one check after another.
        throw isUnsupported(error) ? toHandoffError(error, this.schema) : error;
      });
      this.#shared.citus.isDistributed = state.isDistributed;
      this.#shared.isChecked = true;
    };
    return this.#retry(attempt, {});
  }

  async #retry<T>(attempt: Attempt<T>, options: RequestOptions, hasMetLock = false): Promise<T> {
    const shared = this.#shared;
    if (shared.closed) throw invalidInput("This saver has ended. Create a new one.");
    const { since = now(), isSlow, isUrgent, lockPauseMs = MAX_LOCK_BACKOFF_MS } = options;
    const workMs = isSlow ? SLOW_WORK_MS : isUrgent ? 0 : Math.max(this.retryForMs, MIN_WORK_MS);
    const waitPolicy = { isSlow, isUrgent, workMs, isRepeat: false };
    const run = (): Promise<T> => attempt(silenceFor(this.retryForMs), waitPolicy);
    shared.inFlight++;
    try {
      for (let count = 1, isLocked = hasMetLock; ; count++) {
        const wasPlain = shared.citus.isDistributed === false && !this.#isInsideApp;
        try {
          return await (isLocked ? shared.lockTurns.take(waitPolicy, run) : run());
        } catch (error) {
          if (!(error instanceof DatabaseFailure)) throw error;
          if (wasPlain && (await shared.citus.explains(error, () => this.#check()))) continue;
          isLocked = isLockTimeout(error.sqlState);
          const left = since + Math.max(this.retryForMs, isLocked ? MIN_LOCK_WAIT_MS : 0) - now();
          const isCallers = this.#isInsideApp || (options.isDivisible && isServerTimeout(error.sqlState));
          if (!error.isTransient || isCallers || left <= 0) throw toHandoffError(error, this.schema);
          for (const span of options.spans ?? [activeSpan()]) {
            span?.addEvent("retry", { "handoff.attempt": count, "error.type": error.sqlState ?? "_OTHER" });
          }
          waitPolicy.isRepeat = true;
          const backoffMs = Math.min(10 * 2 ** count, isLocked ? lockPauseMs : MAX_BACKOFF_MS);
          await sleep(Math.min(left, backoffMs * (0.5 + Math.random() / 2)));
        }
      }
    } finally {
      shared.lockTurns.leave(waitPolicy);
      if (--shared.inFlight === 0) shared.onIdle?.();
    }
  }
}
