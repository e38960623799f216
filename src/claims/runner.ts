import type { Context } from "../context.js";

export type RunnableGraph = object;

export interface RunnerOptions {
  name: string;
}

export class Runner<Graph extends RunnableGraph> {
  constructor(
    protected readonly context: Context,
    protected readonly graph: Graph,
    protected readonly options: RunnerOptions,
  ) {}
}
