import { threadIdOf } from "../input.js";
import { ThreadCare } from "./care.js";
import { type AbandonOptions, abandonThread, type CloseOptions, closeThread } from "./close.js";
import type { LifecycleOptions } from "./lifecycle.js";
import { type ListThreadsOptions, listThreads, type ThreadPage } from "./list.js";
import { type ReopenOptions, reopenThread } from "./reopen.js";
import { deliverSignal, type Signal, sweepDueTriggers } from "./signal.js";

/** `saver.threads`: finding threads, and their life cycle. */
export class Threads extends ThreadCare {
  /** A page of threads with their current handoffs. It reads no graph state. */
  list(options: ListThreadsOptions = {}): Promise<ThreadPage> {
    return listThreads(this.context.db, options);
  }

  /**
   * Closes a thread, or rejects with `NOT_CLOSABLE` and every reason in `details.reasons`: a thread-local blocker, a
   * transfer that is not accepted, a required check with no current receipt, a crashed or pending run, or another's
   * claim. A new blocker or new input reopens it.
   */
  async close(threadId: string | number, options: CloseOptions = {}): Promise<void> {
    await closeThread(this.context, threadIdOf(threadId), options);
  }

  /** Gives a thread up, whatever holds it open. Its blockers stay on record, and its triggers no longer fire. */
  async abandon(threadId: string | number, options: AbandonOptions): Promise<void> {
    await abandonThread(this.context, threadIdOf(threadId), options);
  }

  /** Reopens a closed or abandoned thread. Any other keeps its status. */
  async reopen(threadId: string | number, options: ReopenOptions): Promise<void> {
    await reopenThread(this.context, threadIdOf(threadId), options);
  }

  /**
   * Reopens each closed thread that has a matching trigger, with a thread-local blocker that says why, and gives their
   * ids. If it rejects part of the way through, sending it again with the same `id` reaches the rest.
   */
  signal(signal: Signal): Promise<string[]> {
    return deliverSignal(this.context, signal);
  }

  /**
   * Reopens each closed thread with an `after` trigger that is due by the database's clock, and gives their ids. Each
   * trigger fires once, however many processes sweep.
   */
  sweep(options: LifecycleOptions = {}): Promise<string[]> {
    return sweepDueTriggers(this.context, options);
  }
}
