import type { Context } from "../context.js";
import type { AppTransaction } from "../db/database.js";
import { clearanceOf, fieldsOf, integerOf, nameOf, textOf, threadIdOf } from "../input.js";
import { editThread } from "../threads/edit.js";
import { getBrief } from "./brief.js";
import { currentHandoffOf, sheetIn } from "./ledger.js";
import type { Handoff, HandoffPatch, PrivacyTier } from "./model.js";
import { parsePatch } from "./patch.js";
import { type FoundHandoff, findHandoff, getHandoff, getHistory, type HandoffRevision } from "./read.js";
import { acceptanceOf } from "./transfer.js";

export interface ReadOptions {
  /** The reader's tier. A thread above it looks absent. Default: "private", which sees everything. */
  clearance?: PrivacyTier | undefined;
}

export interface GetHandoffOptions extends ReadOptions {
  /** Gives that snapshot's own handoff instead of the thread's current one. */
  checkpointId?: string | undefined;
}

export interface UpdateHandoffOptions {
  /** Who the history and the journal name. */
  agent?: string | undefined;
  /** The app's drizzle transaction, so that both commit or neither does. */
  tx?: AppTransaction | undefined;
}

export interface HistoryOptions extends ReadOptions {
  /** Default: all of them. */
  limit?: number | undefined;
  /** Only revisions before this one. */
  before?: number | undefined;
}

export interface BriefOptions extends ReadOptions {
  /** Default: 4,000. At least 200. */
  maxChars?: number | undefined;
}

/** `saver.handoffs`: reading and editing handoffs from outside a graph. */
export class Handoffs {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  /** The thread's current handoff, with its unanswered interrupts and its errors among the blockers. */
  async get(threadId: string | number, options: GetHandoffOptions = {}): Promise<Handoff | undefined> {
    fieldsOf(options, "the options", ["checkpointId", "clearance"]);
    return getHandoff(this.#context, threadIdOf(threadId), options.checkpointId, clearanceOf(options.clearance));
  }

  /**
   * Applies a patch and returns the current handoff. It adds no checkpoint, so a pending interrupt still resumes, and
   * it needs no claim. A thread that does not exist is created.
   */
  async update(threadId: string | number, patch: HandoffPatch, options: UpdateHandoffOptions = {}): Promise<Handoff> {
    const id = threadIdOf(threadId);
    fieldsOf(options, "the options", ["agent", "tx"]);
    const update = { patch: parsePatch(patch) };
    const agent = options.agent === undefined ? undefined : nameOf(options.agent, "agent");
    return editThread(this.#context, id, { agent, tx: options.tx, create: "snapshot" }, ({ draft }) => {
      draft.edit(update);
      return currentHandoffOf(draft.ledger, id);
    });
  }

  /** Each change of the thread's current handoff, newest first. Pruning leaves these alone. */
  async history(threadId: string | number, options: HistoryOptions = {}): Promise<HandoffRevision[]> {
    fieldsOf(options, "the options", ["limit", "before", "clearance"]);
    return getHistory(this.#context, threadIdOf(threadId), {
      clearance: clearanceOf(options.clearance),
      before: options.before === undefined ? undefined : integerOf(options.before, "before", 1),
      limit: integerOf(options.limit ?? Number.MAX_SAFE_INTEGER, "limit", 1),
    });
  }

  /** Records that `owner`, who must be the one that the blocker was transferred to, has taken it on. */
  async accept(threadId: string | number, key: string, options: { owner: string }): Promise<Handoff> {
    const id = threadIdOf(threadId);
    const blockerKey = textOf(key, "key");
    const owner = nameOf(fieldsOf(options, "the options", ["owner"]).owner, "owner");
    return editThread(this.#context, id, { agent: owner }, ({ draft }) => {
      draft.edit({ patch: acceptanceOf(sheetIn(draft.ledger.current), blockerKey, owner) });
      return currentHandoffOf(draft.ledger, id);
    });
  }

  /** The thread that started last among those with this dedupe key that the clearance may see. */
  async find(dedupeKey: string, options: ReadOptions = {}): Promise<FoundHandoff | undefined> {
    fieldsOf(options, "the options", ["clearance"]);
    return findHandoff(this.#context, textOf(dedupeKey, "dedupeKey"), clearanceOf(options.clearance));
  }

  /**
   * Markdown from which a fresh agent or a person can take the next step. What does not fit in `maxChars` is counted
   * at its end. Undefined if there is no such thread.
   */
  async brief(threadId: string | number, options: BriefOptions = {}): Promise<string | undefined> {
    fieldsOf(options, "the options", ["maxChars", "clearance"]);
    return getBrief(this.#context, threadIdOf(threadId), options);
  }
}
