import type { RunnableConfig } from "@langchain/core/runnables";
import { withTenant } from "../base/tenant.js";
import type { HandoffDoc } from "../handoff/doc.js";
import { runIdentity, runLifetime } from "../langgraph/run-config.js";
import type { LastSeenRow } from "./last-seen-row.js";
import type { ThreadCache } from "./thread-cache.js";

/** The root snapshot that a run last saved, or read as the head, and the handoff that its state had there. */
export interface RunHead {
  checkpointId: string;
  handoff: HandoffDoc | undefined;
}

/** What is known of one run of a graph on one thread. */
export interface TrackedRun {
  /** The thread that it read or started. If the id leads elsewhere later, that thread was deleted. */
  threadKey: number | undefined;
  /** If it found no thread: the deletion that it saw, or null. A later one ends it even before its first save. */
  deletion?: string | null | undefined;
  /** The row that it saved last, and those that it has read since. */
  lastSeen?: LastSeenRow[] | undefined;
  /** One of its saves was refused with `SAVES_LOST`, so all the later ones are. */
  hasLostSaves?: boolean;
  /** By `snapshotKey`: the rows of writes that it has saved ahead of their snapshots. */
  earlyRows?: Map<string, number> | undefined;
  hasForked: boolean;
  position?: RunHead;
  /** What agents inside it made of their handoffs, by the root snapshot of that step, until a later one is saved. */
  unsavedHandoffs?: Map<string, HandoffDoc>;
  /** It began on a closed or abandoned thread, which its first snapshot reopens. */
  reopens: boolean;
  /** Held for as long as the run lives, so that a thread too large for the cache still saves only its changes. */
  cache: ThreadCache | undefined;
}

interface Held {
  cache?: ThreadCache | undefined;
}

function weakCacheProperty(held: WeakMap<TrackedRun, WeakRef<Held>>): PropertyDescriptor & ThisType<TrackedRun> {
  return {
    get() {
      return held.get(this)?.deref()?.cache;
    },
    set(cache: ThreadCache | undefined) {
      Object.assign(held.get(this)?.deref() ?? {}, { cache });
    },
  };
}

/** Finds the run that a call to the saver belongs to. */
export class RunTracker {
  readonly #byIdentity = new WeakMap<object, Map<string, TrackedRun>>();
  readonly #held = new WeakMap<TrackedRun, WeakRef<Held>>();
  readonly #cacheProperty = weakCacheProperty(this.#held);
  readonly #holders = new WeakMap<object, Set<Held>>();
  /** By the object that lives as long as a run: what its last call came to. */
  readonly #lastFound = new WeakMap<object, { identity: object; name: string; run: TrackedRun }>();

  of(config: RunnableConfig, tenant: string, threadId: string): TrackedRun | undefined {
    const identity = runIdentity(config);
    if (!identity) return undefined;
    const name = withTenant(tenant, threadId);
    const holder = runLifetime(config) ?? identity;
    const last = this.#lastFound.get(holder);
    if (last?.identity === identity && last.name === name) return last.run;
    let run = this.#byIdentity.get(identity)?.get(name);
    if (!run) {
      run = { threadKey: undefined, hasForked: false, reopens: false, cache: undefined };
      this.#byIdentity.set(identity, (this.#byIdentity.get(identity) ?? new Map()).set(name, run));
    }
    this.#holdCache(run, holder);
    this.#lastFound.set(holder, { identity, name, run });
    return run;
  }

  /** An identity may outlive its run, so the cache hangs on `holder`, and the run only points at it weakly. */
  #holdCache(run: TrackedRun, holder: object): void {
    // workerd lacks it before May 2025. A saver there lasts for one request.
    if (typeof WeakRef === "undefined") return;
    let held = this.#held.get(run)?.deref();
    if (!held) {
      held = {};
      this.#held.set(run, new WeakRef(held));
      Object.defineProperty(run, "cache", this.#cacheProperty);
    }
    if (!this.#holders.get(holder)?.add(held)) this.#holders.set(holder, new Set([held]));
  }
}

/** A run's first read starts it afresh, since one `RunControl` may serve many. LangGraph may then read the head too. */
export function restartRun(run: TrackedRun, rowVersion: number | undefined): void {
  run.lastSeen = run.lastSeen?.filter((known) => known.rowVersion === rowVersion);
  run.hasLostSaves = false;
  run.earlyRows = undefined;
}
