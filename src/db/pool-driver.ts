import type { Socket } from "node:net";
import pg from "pg";
import type { Connection, Driver, Row } from "./driver.js";
import { DatabaseFailure, failureOf } from "./failure.js";

const { builtins } = pg.types;

/** The app may have changed pg's global parsers, so the types that matter here are parsed by a set of our own. */
const types = new pg.TypeOverrides();
types.setTypeParser(builtins.INT8, Number);
types.setTypeParser(builtins.JSON, JSON.parse);
types.setTypeParser(builtins.JSONB, JSON.parse);
types.setTypeParser(builtins.TIMESTAMPTZ, (text: string) => new Date(text));

/** Without a listener, the error of a connection that was cut would end the process. */
function ignoreError(): void {}

function silence(): DatabaseFailure {
  return new DatabaseFailure("the connection went silent", "ETIMEDOUT", true);
}

/** A polite goodbye on a silent connection would never be answered, and would keep the process alive. */
function discard(client: pg.PoolClient): void {
  client.on("error", ignoreError);
  socketOf(client)?.destroy();
  client.release(true);
}

/** Undefined with pg-native. */
function socketOf(client: pg.PoolClient): Socket | undefined {
  return client.connection?.stream as Socket | undefined;
}

/** Rejects once the connection has passed no bytes for `silenceMs`. */
function untilSilent<T>(request: Promise<T>, client: pg.PoolClient, silenceMs: number): Promise<T> {
  const socket = socketOf(client);
  const traffic = (): number => (socket ? socket.bytesRead + socket.bytesWritten - socket.writableLength : 0);
  return new Promise((resolve, reject) => {
    let seen = traffic();
    // The verdict waits for a turn of the event loop: if this process was stalled, the reply is there but unread.
    const check = (): void => {
      if (traffic() === seen) reject(silence());
      seen = traffic();
    };
    const timer = setInterval(() => setImmediate(check), silenceMs).unref();
    request.then(resolve, reject).finally(() => clearInterval(timer));
  });
}

type Taker = (error: Error | undefined, client: pg.PoolClient | undefined) => void;

/** A checked-out client. Once it has failed in a way that leaves it in doubt, it does not go back to the pool. */
class Lease implements Connection {
  hasTimedOut = false;
  #isBroken = false;
  readonly #onError = (): void => {
    this.#isBroken = true;
  };

  constructor(
    readonly client: pg.PoolClient,
    private readonly silenceMs: number,
  ) {
    client.on("error", this.#onError);
  }

  async query(text: string, values: unknown[] = []): Promise<Row[]> {
    try {
      if (this.#isBroken) throw new DatabaseFailure("the connection was lost", "ECONNRESET", true);
      return (await untilSilent(this.client.query({ text, values, types }), this.client, this.silenceMs)).rows;
    } catch (error) {
      const failure = failureOf(error, this.#isBroken);
      const isContention = /^(40|55)/.test(failure.sqlState ?? "");
      if (failure.isTransient && !isContention) this.#isBroken = true;
      if (failure.sqlState === "ETIMEDOUT") this.hasTimedOut = true;
      throw failure;
    }
  }

  async rollBack(): Promise<void> {
    await this.query("rollback").catch(this.#onError);
  }

  /** Gives a sound client to `next`, if there is one, rather than to the pool. */
  release(next: Taker | undefined): void {
    this.client.off("error", this.#onError);
    if (this.#isBroken) discard(this.client);
    else if (next) next(undefined, this.client);
    else this.client.release();
  }
}

export class PoolDriver implements Driver {
  readonly #urgent = new Set<Taker>();
  #timeouts = 0;
  /** For each client, the count of timeouts when it was last known to work. */
  readonly #workedAt = new WeakMap<pg.PoolClient, number>();

  constructor(
    private readonly pool: pg.Pool,
    private readonly isOwn = false,
  ) {
    if (!pool.listeners("error").includes(ignoreError)) pool.on("error", ignoreError);
  }

  static open(connectionString: string | undefined, connectionTimeoutMillis: number): PoolDriver {
    const options = { connectionString, connectionTimeoutMillis, keepAlive: true, allowExitOnIdle: true };
    return new PoolDriver(new pg.Pool(options), true);
  }

  async query(text: string, params: unknown[], silenceMs: number, isUrgent = false): Promise<Row[]> {
    const lease = await this.#checkOut(silenceMs, isUrgent);
    try {
      return await lease.query(text, params);
    } finally {
      this.#checkIn(lease);
    }
  }

  async transaction<T>(work: (connection: Connection) => Promise<T>, silenceMs: number): Promise<T> {
    const lease = await this.#checkOut(silenceMs);
    try {
      await lease.query("begin isolation level read committed");
      const result = await work(lease);
      await lease.query("commit");
      return result;
    } catch (error) {
      await lease.rollBack();
      throw error;
    } finally {
      this.#checkIn(lease);
    }
  }

  async close(): Promise<void> {
    if (this.isOwn) await this.pool.end();
  }

  #checkIn(lease: Lease): void {
    if (lease.hasTimedOut) this.#timeouts++;
    this.#workedAt.set(lease.client, this.#timeouts);
    lease.release(this.#urgent.values().next().value);
  }

  #checkOut(silenceMs: number, isUrgent = false): Promise<Lease> {
    return new Promise((resolve, reject) => {
      let isSettled = false;
      const timer = setTimeout(() => {
        onClient(new DatabaseFailure("no connection became available", "ETIMEDOUT", true), undefined);
      }, silenceMs);
      // The callback form, so that the client has its error listener before any other event can reach it.
      const onClient: Taker = (error, client) => {
        clearTimeout(timer);
        this.#urgent.delete(onClient);
        if (!client) reject(failureOf(error));
        else if (isSettled) client.release();
        else resolve(new Lease(client, silenceMs));
        isSettled = true;
      };
      if (isUrgent) this.#urgent.add(onClient);
      this.#connect(onClient);
    });
  }

  /** What silenced one connection may have silenced the idle ones, and finding out would cost a timeout for each. */
  #connect(take: Taker): void {
    try {
      this.pool.connect((error, client) => {
        if (!client || (this.#workedAt.get(client) ?? this.#timeouts) === this.#timeouts) return take(error, client);
        discard(client);
        this.#connect(take);
      });
    } catch (error) {
      take(error as Error, undefined);
    }
  }
}
