import { nextTurn } from "../base/clock.js";
import type { Database, RequestOptions } from "../db/database.js";
import { failsEachAlone } from "../db/failure.js";
import type { Tables } from "../db/tables/index.js";

const MAX_IN_FLIGHT = 4;
const MAX_BATCH = 32;

interface Waiting<Request, Reply> {
  db: Database;
  request: Request;
  resolve(reply: Reply | Promise<Reply>): void;
  reject(error: unknown): void;
}

interface Line<Request, Reply> {
  waiting: Waiting<Request, Reply>[];
  inFlight: number;
}

/**
 * Lets the requests that one saver makes together, in any of its tenants, share a statement and a commit. `send` gives a
 * reply for each, and must be safe to repeat.
 */
export function shared<Request, Reply>(
  send: (db: Database, requests: Request[], options?: RequestOptions) => Promise<Reply[]>,
) {
  const lines = new WeakMap<Tables, Line<Request, Reply>>();
  const alone = async (db: Database, request: Request) => (await send(db, [request]))[0] as Reply;

  async function sendBatch(batch: Waiting<Request, Reply>[]): Promise<void> {
    try {
      const requests = batch.map(({ request }) => request);
      const replies = await send(batch[0]?.db as Database, requests, { isDivisible: true });
      for (const [index, { resolve }] of batch.entries()) resolve(replies[index] as Reply);
    } catch (error) {
      const isShared = failsEachAlone(error, batch.length);
      for (const { db, request, resolve, reject } of batch) {
        if (isShared) reject(error);
        else resolve(alone(db, request));
      }
    }
  }

  function flush(line: Line<Request, Reply>): void {
    while (line.waiting.length > 0 && line.inFlight < MAX_IN_FLIGHT) {
      line.inFlight++;
      void sendBatch(line.waiting.splice(0, MAX_BATCH)).then(() => {
        line.inFlight--;
        flush(line);
      });
    }
  }

  return (db: Database, request: Request): Promise<Reply> => {
    if (!db.sharesWork) return alone(db, request);
    const line = lines.get(db.tables) ?? { waiting: [], inFlight: 0 };
    lines.set(db.tables, line);
    if (line.waiting.length === 0) void nextTurn().then(() => flush(line));
    return new Promise((resolve, reject) => line.waiting.push({ db, request, resolve, reject }));
  };
}
