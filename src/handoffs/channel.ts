import { BinaryOperatorAggregate, ReducedValue } from "@langchain/langgraph";
import type { HandoffPatch, HandoffState } from "./model.js";
import { emptyHandoff, reduceHandoff } from "./reducer.js";

type HandoffUpdate = HandoffPatch | HandoffState;

/** The handoff channel, for `Annotation.Root`. Nodes return patches for it. */
export function handoffChannel(): BinaryOperatorAggregate<HandoffState, HandoffUpdate> {
  return new BinaryOperatorAggregate<HandoffState, HandoffUpdate>(reduceHandoff, emptyHandoff);
}

/** A Standard Schema that lets everything through: the reducer validates, and never fails a run. */
function anySchema<T>(whenMissing?: () => T): ReducedValue<T, T>["valueSchema"] {
  const jsonSchema = (): Record<string, unknown> => ({ type: "object" });
  return {
    "~standard": {
      version: 1,
      vendor: "langgraph-checkpoint-handoff",
      validate: (value: unknown) => ({ value: (value ?? whenMissing?.()) as T }),
      jsonSchema: { input: jsonSchema, output: jsonSchema },
    },
  };
}

/** The handoff channel, for `StateSchema`. */
export const HandoffValue: ReducedValue<HandoffState, HandoffUpdate> = new ReducedValue<HandoffState, HandoffUpdate>(
  anySchema(emptyHandoff),
  { inputSchema: anySchema<HandoffUpdate>(), reducer: reduceHandoff },
);
