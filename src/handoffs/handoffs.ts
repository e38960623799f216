import type { Context } from "../context.js";
import type { AppTransaction } from "../db/database.js";
import { clearanceOf, integerOf, nameOf, threadIdOf } from "../input.js";
import { editThread } from "../threads/edit.js";
import { currentHandoffOf } from "./ledger.js";
import type { Handoff, HandoffPatch, PrivacyTier } from "./model.js";
import { parsePatch } from "./patch.js";
import { getHandoff, getHistory, type HandoffRevision } from "./read.js";

export interface ReadOptions {
  /** The reader's tier. A thread above it looks absent. Default: "private", which sees everything. */
  clearance?: PrivacyTier;
}

export interface GetHandoffOptions extends ReadOptions {
  /** Gives that snapshot's own handoff instead of the thread's current one. */
  checkpointId?: string;
}

export interface UpdateHandoffOptions {
  /** Who the history and the journal name. */
  agent?: string;
  /** The app's drizzle transaction, so that both commit or neither does. */
  tx?: AppTransaction;
}

export interface HistoryOptions extends ReadOptions {
  /** Default: all of them. */
  limit?: number;
  /** Only revisions before this one. */
  before?: number;
}

/** `saver.handoffs`: reading and editing handoffs from outside a graph. */
export class Handoffs {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  /** The thread's current handoff, with its unanswered interrupts and its errors among the blockers. */
  async get(threadId: string | number, options: GetHandoffOptions = {}): Promise<Handoff | undefined> {
    return getHandoff(this.#context, threadIdOf(threadId), options.checkpointId, clearanceOf(options.clearance));
  }

  /**
   * Applies a patch and returns the current handoff. It adds no checkpoint, so a pending interrupt still resumes, and
   * it needs no claim. A thread that does not exist is created.
   */
  async update(threadId: string | number, patch: HandoffPatch, options: UpdateHandoffOptions = {}): Promise<Handoff> {
    const id = threadIdOf(threadId);
    const update = { patch: parsePatch(patch) };
    const agent = options.agent === undefined ? undefined : nameOf(options.agent, "agent");
    return editThread(this.#context, id, { agent, tx: options.tx, create: "snapshot" }, ({ draft }) => {
      draft.edit(update);
      return currentHandoffOf(draft.ledger, id);
    });
  }

  /** Each change of the thread's current handoff, newest first. Pruning leaves these alone. */
  async history(threadId: string | number, options: HistoryOptions = {}): Promise<HandoffRevision[]> {
    return getHistory(this.#context, threadIdOf(threadId), {
      clearance: clearanceOf(options.clearance),
      before: options.before === undefined ? undefined : integerOf(options.before, "before", 1),
      limit: integerOf(options.limit ?? Number.MAX_SAFE_INTEGER, "limit", 1),
    });
  }
}
