import { AsyncLocalStorage } from "node:async_hooks";
import type { Span } from "@opentelemetry/api";
import { LRUCache } from "lru-cache";
import { nextTurn, now } from "../../base/clock.js";
import { type HandoffError, hasCode } from "../../base/errors.js";
import { withTenant } from "../../base/tenant.js";
import type { TrackedRun } from "../run-tracker.js";
import type { Settings } from "../settings.js";
import { ThreadCache } from "../thread-cache.js";
import type { Waiting } from "./committer.js";
import type { PutSave, Save } from "./save.js";

/** Saves of one thread share a commit up to this much state. */
const MAX_BATCH_SIZE = 16 * 1024 * 1024;
const ROOM_TO_GROW = 1.05;

/** Commits saves of one thread together, and gives those that were refused. */
type CommitSaves = (cache: ThreadCache, saves: Save[], waiting: Waiting) => Promise<ReadonlyMap<Save, HandoffError>>;

class Queued {
  /** Undefined while a custom serde is still encoding it. It keeps its place in the meantime. */
  save: Save | undefined;
  encoded: Promise<unknown> | undefined;
  readonly since = now();
  resolve!: () => void;
  reject!: (error: unknown) => void;
  readonly saved = new Promise<void>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });

  constructor(
    readonly span: Span,
    /** Where commits are not shared: runs a function in the async context of the save's caller. */
    readonly asCaller: (<T>(work: () => T) => T) | undefined,
  ) {}
}

/** A thread that is in use. One read or one commit has its cache at a time, and saves go in the order they came. */
interface ThreadQueue {
  /** With its tenant. */
  name: string;
  cache: ThreadCache;
  /** The run that was last given the cache. */
  run: TrackedRun | undefined;
  /** While saves have the cache. */
  isSaving: boolean;
  queue: Queued[];
  committing: Queued[];
  /** While reads have the cache: the last of them. */
  lastRead: Promise<unknown> | undefined;
}

function isInUse({ isSaving, lastRead }: ThreadQueue): boolean {
  return isSaving || lastRead !== undefined;
}

function unsavedOf({ committing, queue }: ThreadQueue): Queued[] {
  return [...committing, ...queue];
}

function takeBatch(queue: Queued[]): Queued[] {
  if (queue[0]?.asCaller) return queue.splice(0, 1);
  let [count, size] = [0, 0];
  for (const { save } of queue) {
    size += save?.size ?? 0;
    if (!save || save.token !== queue[0]?.save?.token || (count > 0 && size > MAX_BATCH_SIZE)) break;
    count++;
  }
  return queue.splice(0, count);
}

/** What the queues of all tenants share. Threads are named with their tenants. */
class KnownThreads {
  readonly busy = new Map<string, ThreadQueue>();
  readonly idle: LRUCache<string, ThreadCache> | undefined;
  #turn: Promise<void> | undefined;

  constructor(cacheBytes: number) {
    this.idle = cacheBytes > 0 ? new LRUCache({ maxSize: cacheBytes }) : undefined;
  }

  /** Hands a thread over to the cache of idle ones. Its weight is entered with room to grow, so seldom anew. */
  release({ name, cache }: ThreadQueue): void {
    this.busy.delete(name);
    cache.tidy();
    if (!this.idle) return;
    const weight = cache.weigh();
    const isEntered = this.idle.get(name) === cache;
    if (isEntered && weight <= cache.enteredWeight && weight > cache.enteredWeight / 2) return;
    cache.enteredWeight = Math.max(weight, Math.min(Math.ceil(weight * ROOM_TO_GROW), this.idle.maxSize));
    this.idle.delete(name);
    this.idle.set(name, cache, { size: cache.enteredWeight });
  }

  /** A step's last writes and its snapshot come in one turn of the event loop, and so share a commit. */
  nextTurn(): Promise<void> {
    this.#turn ??= nextTurn().then(() => {
      this.#turn = undefined;
    });
    return this.#turn;
  }
}

/** Queues each thread's saves, and keeps the cache of idle threads within the cache's bound. */
export class SaveQueue {
  readonly #threads: KnownThreads;

  /** Given the `root`'s queue, it shares that one's cache. */
  constructor(
    private readonly settings: Pick<Settings, "tenant" | "cacheBytes" | "shareCommits">,
    private readonly commitSaves: CommitSaves,
    root?: SaveQueue,
  ) {
    this.#threads = root ? root.#threads : new KnownThreads(settings.cacheBytes);
  }

  /** What is remembered of a thread, to compare new values with. */
  peek(threadId: string, run: TrackedRun | undefined): ThreadCache | undefined {
    const name = this.#nameOf(threadId);
    return this.#threads.busy.get(name)?.cache ?? this.#threads.idle?.peek(name) ?? run?.cache;
  }

  /** The thread's latest snapshot that still waits for its commit: of this namespace if there is one. */
  lastQueuedPut(threadId: string, nsKey: number): PutSave | undefined {
    const queue = this.#threads.busy.get(this.#nameOf(threadId))?.queue ?? [];
    const puts = queue.flatMap(({ save }) => (save?.kind === "put" ? [save] : []));
    return puts.findLast((put) => put.nsKey === nsKey) ?? puts.at(-1);
  }

  /** Resolves once the save is committed. */
  save(threadId: string, run: TrackedRun | undefined, save: Save | Promise<Save>, span: Span): Promise<void> {
    const thread = this.#enter(threadId, run);
    const queued = new Queued(span, this.settings.shareCommits ? undefined : AsyncLocalStorage.snapshot());
    if (save instanceof Promise) {
      const drop = (error: unknown): void => {
        thread.queue = thread.queue.filter((other) => other !== queued);
        queued.reject(error);
      };
      queued.encoded = save.then((ready) => Object.assign(queued, { save: ready }), drop);
    } else queued.save = save;
    thread.queue.push(queued);
    if (!isInUse(thread)) void this.#drain(thread);
    return queued.saved;
  }

  /**
   * Reads take turns with the cache. A read never waits behind a save, which may be waiting for a lock: it goes without
   * the cache instead.
   */
  async read<T>(threadId: string, run: TrackedRun | undefined, work: (cache: ThreadCache) => Promise<T>): Promise<T> {
    const busy = this.#threads.busy.get(this.#nameOf(threadId));
    if (busy && (busy.isSaving || busy.queue.length > 0)) return work(new ThreadCache(threadId));
    const thread = this.#enter(threadId, run);
    const start = (): Promise<T> => work(thread.cache);
    // A read behind one that waited out a fault has waited it out too.
    const afterFailure = (error: unknown) => (hasCode(error, "DATABASE_UNAVAILABLE") ? Promise.reject(error) : start());
    const read = (thread.lastRead ?? Promise.resolve()).then(start, afterFailure);
    thread.lastRead = read;
    try {
      return await read;
    } finally {
      if (thread.lastRead === read) {
        thread.lastRead = undefined;
        if (thread.queue.length > 0) void this.#drain(thread);
        else this.#threads.release(thread);
      }
    }
  }

  /** Waits until the saves that were asked for so far, of one thread or of all, are committed or have failed. */
  async settled(threadId?: string): Promise<boolean> {
    const { busy } = this.#threads;
    const threads = threadId === undefined ? [...busy.values()] : [busy.get(this.#nameOf(threadId)) ?? []].flat();
    const unsaved = threads.flatMap(unsavedOf);
    if (unsaved.length > 0) await Promise.allSettled(unsaved.map(({ saved }) => saved));
    return unsaved.length > 0;
  }

  /** Waits until no save is left, counting those that a graph chains on to the ones that finish. */
  async drained(): Promise<void> {
    await this.settled();
    do await this.#threads.nextTurn();
    while (await this.settled());
    this.#threads.idle?.clear();
  }

  forget(threadId: string): void {
    const name = this.#nameOf(threadId);
    const thread = this.#threads.busy.get(name);
    if (thread && !isInUse(thread)) this.#threads.busy.delete(name);
    this.#threads.idle?.delete(name);
  }

  #enter(threadId: string, run: TrackedRun | undefined): ThreadQueue {
    const name = this.#nameOf(threadId);
    let thread = this.#threads.busy.get(name);
    if (!thread) {
      const cache = this.peek(threadId, run) ?? new ThreadCache(threadId);
      thread = { name, cache, run: undefined, isSaving: false, queue: [], committing: [], lastRead: undefined };
      this.#threads.busy.set(name, thread);
    }
    if (run && run !== thread.run) [thread.run, run.cache] = [run, thread.cache];
    return thread;
  }

  #nameOf(threadId: string): string {
    return withTenant(this.settings.tenant, threadId);
  }

  async #drain(thread: ThreadQueue): Promise<void> {
    thread.isSaving = true;
    while (thread.queue.length > 0) {
      await this.#threads.nextTurn();
      const [first] = thread.queue;
      if (!first?.save) {
        await first?.encoded;
        continue;
      }
      const batch = takeBatch(thread.queue);
      thread.committing = batch;
      const saves: Save[] = [];
      const waiting: Waiting = { since: first.since, spans: [] };
      for (const { save, span } of batch) {
        saves.push(save as Save);
        waiting.spans.push(span);
      }
      try {
        const commit = () => this.commitSaves(thread.cache, saves, waiting);
        const refusals = await (first.asCaller?.(commit) ?? commit());
        for (const { save, resolve, reject } of batch) {
          const refusal = refusals.get(save as Save);
          if (refusal) reject(refusal);
          else resolve();
        }
      } catch (error) {
        // The saves behind these have waited out the same fault.
        const failed = hasCode(error, "DATABASE_UNAVAILABLE") ? [...batch, ...thread.queue.splice(0)] : batch;
        for (const { reject } of failed) reject(error);
      }
      thread.committing = [];
      thread.cache.tidy();
    }
    thread.isSaving = false;
    // The graph goes on first, and may well save again at once.
    await this.#threads.nextTurn();
    if (!isInUse(thread) && this.#threads.busy.get(thread.name) === thread) this.#threads.release(thread);
  }
}
