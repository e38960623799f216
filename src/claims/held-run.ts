import { setImmediate as nextTurn } from "node:timers/promises";
import { mergeConfigs } from "@langchain/core/runnables";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import type { Context } from "../context.js";
import { claimLost, HandoffError, hasCode, threadDeleted } from "../errors.js";
import { CLAIM_KEY, claimValue } from "../snapshots/address.js";
import { ActiveRuns, withSignals } from "./active-runs.js";
import type { CompiledGraph, RunConfig } from "./graph.js";
import type { Beating } from "./heartbeats.js";
import { type Begun, saveBegun } from "./run-store.js";
import { StepWitness } from "./step-witness.js";
import { clearClaim, expireClaim } from "./store.js";

export interface RunClaim {
  threadId: string;
  key: number;
  token: string;
  leaseMs: number;
}

function handedOver(threadId: string): HandoffError {
  return new HandoffError(
    "CLAIM_LOST",
    `The saver was ended during a run on thread ${JSON.stringify(threadId)}. ` +
      "A runner of the same name will recover it, so do not send the input again.",
  );
}

/** A run's claim, kept alive from now until `finish`. */
export class HeldRun {
  readonly #active: ActiveRuns;
  readonly #stopped = new AbortController();
  readonly #beating: Beating;
  readonly #onEnd = (): void => this.#stopped.abort(handedOver(this.claim.threadId));
  #isLeftToRecover = false;

  constructor(
    private readonly context: Context,
    readonly claim: RunClaim,
  ) {
    const onLost: Beating["onLost"] = (why) => {
      this.#stopped.abort((why === "deleted" ? threadDeleted : claimLost)(claim.threadId));
    };
    this.#beating = { ...claim, renewedAt: performance.now(), onLost };
    this.#active = ActiveRuns.of(context);
    this.#active.heartbeats.start(this.#beating);
    this.#active.tokens.add(claim.token);
    if (this.#active.ending.aborted) this.#onEnd();
    else this.#active.ending.addEventListener("abort", this.#onEnd);
  }

  get isLeftToRecover(): boolean {
    return this.#isLeftToRecover;
  }

  /** Makes `finish` let the lease run out, as a crash would, rather than release it. */
  leaveToRecover(): void {
    this.#isLeftToRecover = true;
  }

  /** Calls the graph under the claim, and settles after its last save. */
  async execute<T>(
    graph: CompiledGraph,
    config: RunConfig,
    begun: Begun,
    call: (config: RunConfig) => Promise<T>,
  ): Promise<T> {
    const { threadId, key, token } = this.claim;
    const witness = new StepWitness(graph, begun, {
      confirm: () => this.#confirm(),
      save: (steps) => saveBegun(this.context.db, key, token, steps),
      waitsForSave: config.durability === "sync",
    });
    const ambient: RunConfig | undefined = AsyncLocalStorageProviderSingleton.getRunnableConfig();
    const { callbacks } = mergeConfigs({ callbacks: config.callbacks ?? ambient?.callbacks }, { callbacks: [witness] });
    const configurable = { ...config.configurable, thread_id: threadId, [CLAIM_KEY]: claimValue(threadId, token) };
    try {
      return await withSignals([this.#stopped.signal, config.signal], (signal) => {
        signal.throwIfAborted();
        // Called from another graph's node, it is still the root of its own thread, as it will be when recovered.
        const storage = AsyncLocalStorageProviderSingleton.getInstance();
        return storage.run(undefined, () => call({ ...config, callbacks, configurable, signal })) as Promise<T>;
      });
    } catch (error) {
      const { aborted, reason } = this.#stopped.signal;
      if (aborted || hasCode(error, "DATABASE_UNAVAILABLE")) this.leaveToRecover();
      await this.#lastSave();
      throw aborted ? reason : error;
    }
  }

  /** Never rejects: a claim that could not be released runs out, and its recovery finds the work saved. */
  async finish(): Promise<void> {
    const { key, token } = this.claim;
    const { heartbeats, tokens, ending } = this.#active;
    heartbeats.stop(this.#beating);
    ending.removeEventListener("abort", this.#onEnd);
    if (!this.#isLeftToRecover) await clearClaim(this.context.db, key, token).catch(() => {});
    else if (ending.aborted) await expireClaim(this.context.db, key, token).catch(() => {});
    tokens.delete(token);
  }

  /** A process that was frozen or cut off for a whole lease must not start a node before it knows where it stands. */
  async #confirm(): Promise<void> {
    if (performance.now() - this.#beating.renewedAt > this.claim.leaseMs && !this.#stopped.signal.aborted) {
      await this.#active.heartbeats.renew([this.#beating]).catch((error: unknown) => this.#stopped.abort(error));
    }
    // Throwing would be saved as the node's own failure. The aborted run waits for nothing.
    if (this.#stopped.signal.aborted) await new Promise(() => {});
  }

  /** An aborted call rejects at once, while its loop may still chain one save on to another. */
  async #lastSave(): Promise<void> {
    for (let isQuiet = false; !isQuiet; ) {
      await nextTurn();
      const settled = this.context.lanes.settled(this.claim.threadId);
      isQuiet = await Promise.race([settled.then(() => true), Promise.resolve().then(afterMicrotasks)]);
      await settled;
    }
  }
}

function afterMicrotasks(): Promise<false> {
  return new Promise((resolve) => process.nextTick(resolve, false));
}
