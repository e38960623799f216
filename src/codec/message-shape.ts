import { detach } from "../base/text.js";
import { constructorFields } from "../langgraph/messages.js";
import { isBookkeeping } from "../langgraph/own-fields.js";
import { isSameData } from "./same-data.js";
import { listNode, NONE, recordNode, type Tree } from "./tree.js";

// A long chat is compared with its copy at every step, and taking a message apart costs far more than looking at it.
// So a message's node keeps a witness: each property as it was, in order. While they all match, so does the node.

/** Pairs of a key and what its value was: a primitive, a mark, or a tree. The message's own, then its constructor's. */
export type MessageShape = unknown[];

type Fields = Record<string, unknown>;
type Capture = (value: object, previous: Tree | undefined) => Tree;

const IGNORED = Symbol("a value that is not stored");
const UNMATCHED = Symbol("a function, which is lost");
const END = Symbol("end of an object");
/** Most messages have several of each, which their nodes leave out. */
const EMPTY = [listNode(NONE), recordNode([])];

/** `stored` gives the tree that the message's node has for a field, so that the witness shares it. */
export function toMessageShape(
  message: object,
  stored: (key: string) => Tree | undefined,
  capture: Capture,
): MessageShape {
  const witness: MessageShape = [message.constructor];
  for (const fields of [message, constructorFields(message)] as Fields[]) {
    for (const key in fields) {
      const value = fields[key];
      const isIgnored = isBookkeeping(key) || (fields !== message && Object.hasOwn(message, key));
      if (isIgnored) witness.push(key, IGNORED);
      else if (typeof value === "function") witness.push(key, UNMATCHED);
      else if (typeof value === "string") witness.push(key, detach(value));
      else if (typeof value !== "object" || value === null) witness.push(key, value);
      else witness.push(key, EMPTY.find((empty) => isSameData(value, empty)) ?? capture(value, stored(key)));
    }
    witness.push(END);
  }
  return witness;
}

/** The place after this object's part of the witness, or -1 if it differs. */
function matchFields(fields: Fields, witness: MessageShape, start: number, capture: Capture): number {
  let at = start;
  for (const key in fields) {
    if (witness[at] !== key) return -1;
    const value = fields[key];
    const seen = witness[at + 1];
    at += 2;
    if (seen === IGNORED) continue;
    if (typeof value !== "object" || value === null) {
      if (value !== seen || (value === 0 && !Object.is(value, seen))) return -1;
    } else if (typeof seen !== "object" || seen === null) return -1;
    else if (!isSameData(value, seen as Tree) && capture(value, seen as Tree) !== seen) return -1;
  }
  return witness[at] === END ? at + 1 : -1;
}

export function matchesShape(message: object, witness: MessageShape, capture: Capture): boolean {
  if (message.constructor !== witness[0]) return false;
  const next = matchFields(message as Fields, witness, 1, capture);
  return next > 0 && matchFields(constructorFields(message), witness, next, capture) > 0;
}
