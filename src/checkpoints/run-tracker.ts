import type { RunnableConfig } from "@langchain/core/runnables";
import { withTenant } from "../base/tenant.js";
import type { HandoffDoc } from "../handoff/doc.js";
import { graphLifetime, runIdentity, runLifetime } from "../langgraph/run-config.js";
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

/** A run, with the identity and the thread that it has. The thread is named with its tenant. */
interface Known {
  identity: object;
  name: string;
  run: TrackedRun;
}

type ByName = Map<string, WeakRef<Known>>;

/** workerd lacks it, and `WeakRef`, before May 2025. */
const ended =
  typeof FinalizationRegistry === "undefined"
    ? undefined
    : new FinalizationRegistry<[ByName, string]>(([latest, name]) => latest.get(name)?.deref() ?? latest.delete(name));

/**
 * Finds the run that a call to the saver belongs to. One identity may serve many runs and outlive them all, so a run
 * hangs on the objects of its config that live as long as it does.
 */
export class RunTracker {
  readonly #byHolder = new WeakMap<object, Known>();
  /** By identity, for a graph whose config has none of those objects. */
  readonly #latest = new WeakMap<object, ByName>();

  /** With `mayStart`, for a root graph's read: a graph that is new here begins a new run. */
  of(config: RunnableConfig, tenant: string, threadId: string, mayStart = false): TrackedRun | undefined {
    const identity = runIdentity(config);
    if (!identity) return undefined;
    const name = withTenant(tenant, threadId);
    const [graph, whole] = [graphLifetime(config) ?? identity, runLifetime(config)];
    const own = this.#heldBy(graph, identity, name);
    if (own) return own.run;
    const around = whole && this.#heldBy(whole, identity, name);
    const joined = mayStart ? undefined : (around ?? this.#latest.get(identity)?.get(name)?.deref());
    const known = joined ?? this.#start(identity, name);
    if (!this.#byHolder.has(graph)) this.#byHolder.set(graph, known);
    // A graph that a node runs on another thread inherits it, and must not take it from that node's run.
    if (whole && (around || !this.#byHolder.has(whole))) this.#byHolder.set(whole, known);
    return known.run;
  }

  #heldBy(holder: object, identity: object, name: string): Known | undefined {
    const known = this.#byHolder.get(holder);
    return known?.identity === identity && known.name === name ? known : undefined;
  }

  #start(identity: object, name: string): Known {
    const known = { identity, name, run: { threadKey: undefined, hasForked: false, reopens: false, cache: undefined } };
    if (!ended) return known;
    const latest: ByName = this.#latest.get(identity) ?? new Map();
    this.#latest.set(identity, latest.set(name, new WeakRef(known)));
    ended.register(known, [latest, name]);
    return known;
  }
}
