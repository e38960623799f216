import { Annotation, type BaseCheckpointSaver, START, StateGraph } from "@langchain/langgraph";

export const DUMP_FILE = new URL("./format-1.json", import.meta.url);
export const DUMP_KEYS = { encryption: { keys: { first: new Uint8Array(32).fill(7) }, current: "first" } };

export interface Dump {
  /** How many migrations the release that wrote it had. */
  migrations: number;
  /** Each row is JSON text. */
  tables: Record<string, string[]>;
}

export const RICH_VALUES = {
  typed: [2n ** 70n, new Date(0), new Map([["a", new Set([1])]]), Buffer.from("ab"), -0, Number.NaN, undefined],
  $escaped: { $: 1, text: "nul \0 and half \ud83d" },
  pieces: "deflated ".repeat(4000),
  chunks: Array.from({ length: 600 }, (_, index) => index),
};

export function valuesGraph(checkpointer: BaseCheckpointSaver) {
  return new StateGraph(Annotation.Root({ value: Annotation<unknown> }))
    .addNode("keep", () => ({}))
    .addEdge(START, "keep")
    .compile({ checkpointer });
}
