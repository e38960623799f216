import type { Span } from "@opentelemetry/api";
import { type Database, silenceFor } from "../db/database.js";
import { hasCode } from "../errors.js";
import { type Change, type Outcome, outcomesIn, saveStatement } from "./store.js";

/** Enough to keep the client and the server both busy. More would only make commits smaller. */
const MAX_IN_FLIGHT = 4;
const MAX_BATCH_THREADS = 16;
const MAX_BATCH_BYTES = 4 * 1024 * 1024;

export interface Waiting {
  /** When its caller began to wait, by `performance.now()`. */
  since: number;
  spans: Span[];
}

interface Submitted extends Waiting {
  change: Change;
  resolve(outcome: Outcome | Promise<Outcome>): void;
  reject(error: unknown): void;
}

/** Lets the changes of different threads that wait together share a commit. */
export class Committer {
  #queue: Submitted[] = [];
  #inFlight = 0;
  #isScheduled = false;

  constructor(private readonly db: Database) {}

  submit(change: Change, waiting: Waiting): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ change, resolve, reject, ...waiting });
      if (this.#isScheduled) return;
      this.#isScheduled = true;
      // After the other threads that were woken by the same turn of the event loop have submitted theirs.
      process.nextTick(() => {
        this.#isScheduled = false;
        this.#flush();
      });
    });
  }

  #flush(): void {
    while (this.#queue.length > 0 && this.#inFlight < MAX_IN_FLIGHT) {
      let [count, bytes] = [0, 0];
      for (const { change } of this.#queue) {
        bytes += change.byteCount;
        if (count === MAX_BATCH_THREADS || (count > 0 && bytes > MAX_BATCH_BYTES)) break;
        count++;
      }
      this.#inFlight++;
      this.#commit(this.#queue.splice(0, count)).finally(() => {
        this.#inFlight--;
        this.#flush();
      });
    }
  }

  async #commit(batch: Submitted[]): Promise<void> {
    // Two batches that create the same threads then wait for each other in one order, and cannot deadlock.
    batch.sort((a, b) => (a.change.rowId < b.change.rowId ? -1 : 1));
    try {
      const outcomes = await this.#send(batch, 0);
      for (const [index, submitted] of batch.entries()) {
        const outcome = outcomes[index] as Outcome;
        submitted.resolve(outcome.outcome === "locked" ? this.#alone(submitted) : outcome);
      }
    } catch (error) {
      // One thread's trouble must not fail the others.
      const isShared =
        batch.length === 1 || (hasCode(error, "DATABASE_UNAVAILABLE") && error.details.sqlState !== "55P03");
      for (const submitted of batch) {
        if (isShared) submitted.reject(error);
        else submitted.resolve(this.#alone(submitted));
      }
    }
  }

  /** Waits for the thread's lock, for less time than would make the connection look silent. */
  async #alone(submitted: Submitted): Promise<Outcome> {
    const waitMs = Math.round(Math.min(silenceFor(this.db.retryForMs) / 2, 1000));
    return (await this.#send([submitted], waitMs))[0] as Outcome;
  }

  async #send(batch: Submitted[], waitMs: number): Promise<Outcome[]> {
    const changes = batch.map(({ change }) => change);
    const options = {
      since: Math.min(...batch.map(({ since }) => since)),
      spans: batch.flatMap(({ spans }) => spans),
      isSlow: changes.some(({ byteCount }) => byteCount > MAX_BATCH_BYTES),
    };
    return outcomesIn(await this.db.query(saveStatement(this.db, changes, waitMs), options));
  }
}
