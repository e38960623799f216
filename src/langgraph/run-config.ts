import type { RunnableConfig } from "@langchain/core/runnables";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import { type BaseCheckpointSaver, getCheckpointId } from "@langchain/langgraph-checkpoint";

// What LangGraph adds to the config that it passes to a saver and to a node.

/** A saver hears of no run's start or end, but this is one object throughout a run. Undefined outside a run. */
export function runIdentity(config: RunnableConfig): object | undefined {
  const { control } = config as { control?: unknown };
  return typeof control === "object" && control !== null ? control : undefined;
}

/** Whether a run passed this config, rather than an app that calls the saver itself. */
export function isFromRun(config: RunnableConfig | undefined): boolean {
  return Boolean(config && "control" in config);
}

/** An object of one graph's own, which lives while that graph runs. An app can give one identity to many runs. */
export function graphLifetime({ metadata }: RunnableConfig): object | undefined {
  return typeof metadata === "object" && metadata !== null ? metadata : undefined;
}

/** An object that LangGraph makes for each run, and that its nodes and subgraphs inherit, unless the app replaces it. */
export function runLifetime(config: RunnableConfig): object | undefined {
  const { writer } = config as { writer?: unknown };
  return typeof writer === "function" ? writer : undefined;
}

/** A config that a saver takes for that of a new run. */
export function asNewRun({ configurable }: RunnableConfig): RunnableConfig {
  return { configurable, control: {} } as RunnableConfig;
}

/** The checkpoint that the caller told the run to start from. `configurable.checkpoint_id` moves on at each step. */
export function requestedCheckpointId(config: RunnableConfig): string | undefined {
  return config.metadata?.checkpoint_id as string | undefined;
}

export function withRequestedCheckpoint({ configurable }: RunnableConfig, checkpointId: string): RunnableConfig {
  return { configurable, metadata: { checkpoint_id: checkpointId } };
}

/** By namespace, the checkpoint at which each graph around this task or subgraph stands. */
export function enclosingCheckpoints(config: RunnableConfig | undefined): Record<string, string> | undefined {
  return config?.configurable?.checkpoint_map;
}

export function withEnclosingCheckpoints(
  config: RunnableConfig,
  ids: Record<string, string> | undefined,
): RunnableConfig {
  return { configurable: { ...config.configurable, checkpoint_map: ids } };
}

/** In a node: the root graph's checkpoint from which the present step started. */
export function rootCheckpointId(config: RunnableConfig | undefined): string | undefined {
  return enclosingCheckpoints(config)?.[""];
}

/** The keys of `configurable` that tell a run where to start. */
export type StartPoint = { checkpoint_id?: string; checkpoint_ns?: string; checkpoint_map?: Record<string, string> };

export function splitStartPoint(config: RunnableConfig | undefined): { start: StartPoint; rest: object } {
  const { checkpoint_id, checkpoint_ns, checkpoint_map, ...rest } = config?.configurable ?? {};
  return { start: { checkpoint_id, checkpoint_ns, checkpoint_map }, rest };
}

/** Whether this config is a root graph's own, rather than one that a node was given. */
export function isOutsideNodes(config: RunnableConfig): boolean {
  return config.configurable?.__pregel_read === undefined && !config.configurable?.checkpoint_ns;
}

/** Takes from a node's config all that would make a graph that is called with it a subgraph of that node. */
export function asRootConfig<Config extends RunnableConfig>(config: Config): Config {
  if (config?.configurable?.__pregel_read === undefined) return config;
  const without = (pattern: RegExp, record: object = {}) => {
    return Object.fromEntries(Object.entries(record).filter(([key]) => !pattern.test(key)));
  };
  return {
    ...without(/^(control|writer|executionInfo)$/, config),
    configurable: without(/^(__pregel_|checkpoint_)/, config.configurable),
    metadata: without(/^(__pregel_|checkpoint_|langgraph_|thread_id$)/, config.metadata),
  } as Config;
}

/** A channel's value as the task's step began. A node's input may lack it: a `Send` carries only part of the state. */
export function readChannel<T>(config: RunnableConfig, name: string, { withOwnWrites = false } = {}): T | undefined {
  return config.configurable?.__pregel_read?.([name], withOwnWrites)[name];
}

/** Adds to the task's writes, whatever its node goes on to return. */
export function writeChannel(config: RunnableConfig, name: string, value: unknown): void {
  config.configurable?.__pregel_send([[name, value]]);
}

/** In a node: the saver of its run. */
export function saverIn(config: RunnableConfig): BaseCheckpointSaver | undefined {
  return config.configurable?.__pregel_checkpointer;
}

/** What `configurable` needs for a run and its subgraphs to use this saver in place of the graph's own. */
export function usingSaver(saver: BaseCheckpointSaver): Record<string, unknown> {
  return { __pregel_checkpointer: saver };
}

/** The config of the node or tool that the calling code runs in. */
export function ambientConfig(): RunnableConfig | undefined {
  return AsyncLocalStorageProviderSingleton.getRunnableConfig();
}

/** Runs `work` as if outside any node, so that a graph that it calls inherits nothing. */
export function withoutAmbientConfig<T>(work: () => T): T {
  return AsyncLocalStorageProviderSingleton.getInstance().run(undefined, work);
}

/** LangGraph asks for the head in this way when it only compares the head's id with the requested checkpoint's. */
export function hasBlankCheckpointId({ configurable = {} }: RunnableConfig): boolean {
  return "checkpoint_id" in configurable && !getCheckpointId({ configurable });
}
