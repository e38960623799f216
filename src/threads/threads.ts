import { ThreadCare } from "./care.js";
import { type ListThreadsOptions, listThreads, type ThreadPage } from "./list.js";

/** `saver.threads`: finding threads, and their life cycle. */
export class Threads extends ThreadCare {
  /** A page of threads with their current handoffs. It reads no graph state. */
  list(options: ListThreadsOptions = {}): Promise<ThreadPage> {
    return listThreads(this.context.db, options);
  }
}
