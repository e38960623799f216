import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { nsKeyOf } from "../snapshots/address.js";
import { type CompiledGraph, graphAt } from "./graph.js";
import type { Begun } from "./run-store.js";

interface WitnessHooks {
  /** Resolves if the run may start a node. */
  confirm(): Promise<void>;
  save(begun: Begun): Promise<void>;
  /** Whether a step begins only once it is on record. */
  waitsForSave: boolean;
}

/**
 * Stands at the start of each node.
 *
 * A graph that a node or a tool calls may have breakpoints that the runner cannot see, and a snapshot that is paused
 * at one looks like any other. So this records each step that such a graph begins: recovery may go on from there.
 */
export class StepWitness extends BaseCallbackHandler {
  name = "handoff_step_witness";
  override awaitHandlers = true;
  #begun: Begun;
  #rootStep: unknown;
  readonly #nsKeyByRun = new Map<string, number>();
  #saved: Promise<void> = Promise.resolve();
  #isQueued = false;
  readonly #graph: CompiledGraph;
  readonly #hooks: WitnessHooks;

  constructor(graph: CompiledGraph, begun: Begun, hooks: WitnessHooks) {
    super();
    this.#graph = graph;
    this.#begun = { ...begun };
    this.#hooks = hooks;
  }

  override async handleChainStart(...[, , , parentRunId, tags, metadata]: unknown[]): Promise<void> {
    if (!(tags as string[] | undefined)?.some((tag) => tag.startsWith("graph:step:"))) return;
    const { langgraph_checkpoint_ns: taskNs, langgraph_step: step } = (metadata ?? {}) as Record<string, unknown>;
    if (typeof taskNs !== "string" || typeof step !== "number") return;
    const ns = taskNs.slice(0, Math.max(taskNs.lastIndexOf("|"), 0));
    if (ns === "") {
      // The subgraphs of an earlier step have all returned.
      if (this.#rootStep !== undefined && step !== this.#rootStep) this.#begun = {};
      this.#rootStep = step;
    }
    if (!graphAt(this.#graph, ns)) {
      this.#nsKeyByRun.set(String(parentRunId), nsKeyOf(ns));
      await this.#record(nsKeyOf(ns), step);
    }
    await this.#hooks.confirm();
  }

  /** A graph that returns is past a breakpoint after its last step, too. */
  override handleChainEnd(_outputs: unknown, runId: string): Promise<void> | undefined {
    const nsKey = this.#nsKeyByRun.get(runId);
    if (nsKey === undefined) return undefined;
    this.#nsKeyByRun.delete(runId);
    const last = this.#begun[nsKey];
    return last === undefined ? undefined : this.#record(nsKey, last + 1);
  }

  #record(nsKey: number, step: number): Promise<void> | undefined {
    if (this.#begun[nsKey] !== step && !this.#isQueued) {
      this.#isQueued = true;
      this.#saved = this.#saved.then(() => {
        this.#isQueued = false;
        // Without the record, a recovery would only stop where it could have gone on.
        return this.#hooks.save(this.#begun).catch(() => {});
      });
    }
    this.#begun[nsKey] = step;
    return this.#hooks.waitsForSave ? this.#saved : undefined;
  }
}
