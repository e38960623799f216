import type { Context } from "../context.js";
import { threadIdOf } from "../input.js";
import { copyThread } from "./move/copy.js";
import { type ResealOptions, type ResealReport, reseal } from "./reseal.js";
import { type PruneOptions, type PruneReport, prune } from "./retention/prune.js";
import { type VerifyOptions, type VerifyReport, verifyThread } from "./verify.js";

/** The part of `saver.threads` that looks after stored data. All of it is safe beside live runs. */
export class ThreadCare {
  constructor(protected readonly context: Context) {}

  /**
   * Makes an independent thread that resumes where `from` would, with its snapshots, handoff history and status, and
   * without its receipts, journal or claim. Rejects with `THREAD_CONFLICT` if `to` exists.
   */
  async copy(from: string | number, to: string | number): Promise<void> {
    await copyThread(this.context, threadIdOf(from), threadIdOf(to));
  }

  /**
   * Drops old snapshots and deletes idle threads, in short transactions. It keeps all that a resume needs, and the
   * handoff history, journal and receipts. Without `threadIds`, it also clears old tombstones and unfinished imports.
   */
  prune(options: PruneOptions = {}): Promise<PruneReport> {
    return prune(this.context, options);
  }

  /** Reads every snapshot of a thread from the database and recomputes its digest. Damage is reported, not thrown. */
  async verify(threadId: string | number, options: VerifyOptions = {}): Promise<VerifyReport> {
    return verifyThread(this.context, threadIdOf(threadId), options);
  }

  /**
   * Moves every thread to the current key, and encrypts those that are not sealed yet. If some cannot be opened, it
   * does the others and then rejects with `WRONG_KEY` or `CORRUPT_DATA`.
   */
  reseal(options: ResealOptions = {}): Promise<ResealReport> {
    return reseal(this.context, options);
  }
}
