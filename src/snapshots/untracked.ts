import { TASKS } from "@langchain/langgraph-checkpoint";
import { capture } from "../codec/capture.js";
import { isPlainObject, truncate } from "../codec/text.js";
import type { Node, Tree } from "../codec/tree.js";
import type { Context } from "../context.js";
import { hasCode } from "../errors.js";

// LangGraph leaves an UntrackedValue, such as a client, in a graph's pending input and in a Send's arguments, and a
// saver cannot tell which keys are untracked. So in those two places a key that cannot be stored is left out, with a
// warning. If it is tracked after all, it reaches its own channel next, and is refused there.

function withoutUnstorable(state: unknown, leftOut: Set<string>): unknown {
  if (!isPlainObject(state)) return state;
  const isStorable = ([key, value]: [string, unknown]): boolean => {
    try {
      capture(value, key);
      return true;
    } catch (error) {
      if (!hasCode(error, "INVALID_INPUT")) throw error;
      leftOut.add(key);
      return false;
    }
  };
  return Object.fromEntries(Object.entries(state).filter(isStorable));
}

export function encodeChannel(
  context: Context,
  channel: string,
  value: unknown,
  previous: Tree | undefined,
  state: Node | undefined,
): Tree | Promise<Tree> {
  try {
    return context.codec.encode(value, channel, previous, state);
  } catch (error) {
    const sends = channel === TASKS && Array.isArray(value) ? value : undefined;
    if (!hasCode(error, "INVALID_INPUT") || !(sends || channel === "__start__")) throw error;
    const leftOut = new Set<string>();
    const storable =
      sends?.map(({ node, args, timeout }) => ({
        node,
        args: withoutUnstorable(args, leftOut),
        ...(timeout && { timeout }),
      })) ?? withoutUnstorable(value, leftOut);
    const tree = context.codec.encode(storable, channel, previous, state);
    for (const key of leftOut) {
      const message =
        `The input key ${JSON.stringify(truncate(key, 60))} holds a function or a cycle, so a resumed run will not ` +
        "have it. For an UntrackedValue that is as intended.";
      context.warnOnce({ code: "INPUT_NOT_SAVED", message });
    }
    return tree;
  }
}
