import type { Span } from "@opentelemetry/api";
import type { Database, RequestOptions } from "../../db/database.js";
import { failsEachAlone } from "../../db/failure.js";
import { type Change, parseOutcomes, type SaveOutcome, saveStatement, stepStatement } from "../statements.js";

/** Enough to keep the client and the server both busy. More would only make commits smaller. */
const MAX_IN_FLIGHT = 4;
const MAX_BATCH_THREADS = 16;
const MAX_BATCH_BYTES = 4 * 1024 * 1024;

export interface Waiting {
  /** When its caller began to wait, by the clock's `now()`. */
  since: number;
  spans: Span[];
}

interface Submitted {
  change: Change;
  waiting: Waiting;
  resolve(outcome: SaveOutcome | Promise<SaveOutcome>): void;
  reject(error: unknown): void;
}

function optionsFor(batch: Submitted[], isDivisible: boolean): RequestOptions {
  const options = { since: Number.POSITIVE_INFINITY, spans: [] as Span[], isSlow: false, isDivisible };
  for (const { waiting, change } of batch) {
    options.since = Math.min(options.since, waiting.since);
    options.spans = options.spans.concat(waiting.spans);
    options.isSlow ||= change.request.byte_count > MAX_BATCH_BYTES;
  }
  return options;
}

/** Lets the changes of different threads that wait together share a commit. */
export class Committer {
  #queue: Submitted[] = [];
  #inFlight = 0;

  constructor(private readonly db: Database) {}

  submit(change: Change, waiting: Waiting): Promise<SaveOutcome> {
    return new Promise((resolve, reject) => {
      const submitted = { change, waiting, resolve, reject };
      if (!this.db.sharesWork) return void this.#commit([submitted]);
      // After the other threads that were woken by the same turn of the event loop have submitted theirs.
      if (this.#queue.push(submitted) === 1) void Promise.resolve().then(() => this.#flush());
    });
  }

  #flush(): void {
    while (this.#queue.length > 0 && this.#inFlight < MAX_IN_FLIGHT) {
      let [count, bytes] = [0, 0];
      for (const { change } of this.#queue) {
        bytes += change.request.byte_count;
        if (count === MAX_BATCH_THREADS || (count > 0 && bytes > MAX_BATCH_BYTES)) break;
        count++;
      }
      void this.#commit(this.#queue.splice(0, count));
    }
  }

  async #commit(batch: Submitted[]): Promise<void> {
    this.#inFlight++;
    try {
      const options = optionsFor(batch, true);
      const { change, resolve } = batch[0] as Submitted;
      if (batch.length === 1 && change.isStep) {
        const saved = await this.db.query(stepStatement(this.db, change), options);
        if (saved.length > 0) return resolve({ outcome: "saved", key: change.request.key as number });
      }
      // Two batches that create the same threads then wait for each other in one order, and cannot deadlock.
      batch.sort((a, b) => (a.change.name < b.change.name ? -1 : 1));
      const changes = batch.map((submitted) => submitted.change);
      const outcomes = parseOutcomes(await this.db.query(saveStatement(this.db, changes, 0), options));
      for (const [index, submitted] of batch.entries()) {
        const outcome = outcomes[index] as SaveOutcome;
        submitted.resolve(outcome.outcome === "locked" ? this.#alone(submitted) : outcome);
      }
    } catch (error) {
      const isShared = failsEachAlone(error, batch.length);
      for (const submitted of batch) {
        if (isShared) submitted.reject(error);
        else submitted.resolve(this.#alone(submitted));
      }
    } finally {
      this.#inFlight--;
      this.#flush();
    }
  }

  /** Waits for the thread's lock, and takes up none of the commits in flight meanwhile. */
  async #alone(submitted: Submitted): Promise<SaveOutcome> {
    const statement = (waitMs: number) => saveStatement(this.db, [submitted.change], waitMs);
    return parseOutcomes(await this.db.queryLocked(statement, optionsFor([submitted], false)))[0] as SaveOutcome;
  }
}
