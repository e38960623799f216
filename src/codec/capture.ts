import { types } from "node:util";
import { HandoffError } from "../errors.js";
import { type MessageType, messageToData, messageTypeOf } from "./messages.js";
import { dataProperties, tagBuiltIn } from "./tags.js";
import { truncate } from "./text.js";
import {
  childAt,
  isKind,
  isTagged,
  LONG_TEXT,
  listOf,
  MAX_DEPTH,
  NONE,
  Node,
  sameTree,
  type Tree,
  taggedOf,
} from "./tree.js";
import { matchesWitness, witnessOf } from "./witness.js";

type Previous = Tree | undefined;

interface Walk {
  ancestors: object[];
  channels: Node | undefined;
  capture(value: object, previous: Previous): Tree;
}

const UNDEFINED = taggedOf("undefined", null);
const HOLE = taggedOf("hole", null);
/** Cycles are looked for only from this depth, which every cycle reaches and ordinary state does not. */
const CYCLE_CHECK_DEPTH = 24;
/** Down to this depth a record may be a copy of the whole state: a `Send`'s arguments, or a subgraph's input. */
const STATE_DEPTH = 4;
/** How often a list is searched in vain for an item that may have moved. */
const MAX_SEARCHES = 4;
/** How far it is searched, for each item that is still to come. Further would cost more than copying them. */
const SEARCH_REACH = 32;

class Unstorable extends Error {
  readonly path: (string | number)[] = [];

  constructor(
    reason: string,
    readonly code: "INVALID_INPUT" | "LIMIT_EXCEEDED" = "INVALID_INPUT",
    /** For a cycle, how many steps of the path lead to where it first closes. */
    readonly keep = Number.POSITIVE_INFINITY,
  ) {
    super(reason);
  }
}

function within(error: unknown, step: string | number): unknown {
  if (error instanceof Unstorable) error.path.unshift(step);
  return error;
}

function captureList(values: readonly unknown[], previous: Previous, walk: Walk): Node {
  const before = isKind(previous, "list") ? previous.children : undefined;
  // Made at the first difference, so that a list that did not change costs no memory.
  let children = before?.length === values.length ? undefined : new Array<Tree>(values.length);
  let shift = 0;
  let searches = 0;
  let index = 0;
  try {
    for (; index < values.length; index++) {
      const expected = before?.[index + shift];
      const value = values[index];
      let child = value === undefined && !(index in values) ? HOLE : captureAny(value, expected, walk);
      if (child !== expected) {
        children ??= (before as Tree[]).slice();
        // After a removal, the rest of the list is further on in the previous one.
        if (before && expected !== undefined && child instanceof Node && searches < MAX_SEARCHES) {
          let found = index + shift;
          const end = Math.min(before.length, found + SEARCH_REACH * (values.length - index));
          while (found < end && !sameTree(before[found], child)) found++;
          if (found === end) searches++;
          else [shift, child] = [found - index, before[found] as Tree];
        }
      }
      if (children) children[index] = child;
    }
  } catch (error) {
    throw within(error, index);
  }
  return children ? listOf(children) : (previous as Node);
}

function captureRecord(record: Record<string, unknown>, previous: Previous, walk: Walk): Node {
  const before = isKind(previous, "record") ? previous : undefined;
  const keys = Object.keys(record);
  let hasSameKeys = before?.keys.length === keys.length;
  let children = hasSameKeys ? undefined : new Array<Tree>(keys.length);
  let positions: Map<string, number> | undefined;
  let index = 0;
  try {
    for (; index < keys.length; index++) {
      const key = keys[index] as string;
      let expected = before?.children[index];
      if (before && before.keys[index] !== key) {
        hasSameKeys = false;
        positions ??= new Map(before.keys.map((name, position) => [name, position]));
        expected = before.children[positions.get(key) ?? -1];
      }
      const value = record[key];
      const mayBeChannel = expected === undefined && typeof value === "object" && walk.ancestors.length <= STATE_DEPTH;
      const child = captureAny(value, mayBeChannel && walk.channels ? childAt(walk.channels, key) : expected, walk);
      if (child !== expected || !hasSameKeys) children ??= (before as Node).children.slice();
      if (children) children[index] = child;
    }
  } catch (error) {
    throw within(error, keys[index] as string);
  }
  if (!children) return before as Node;
  return new Node("record", "", before && hasSameKeys ? before.keys : keys, children);
}

function captureTagged(tag: string, data: unknown, previous: Previous, walk: Walk): Node {
  const expected = isTagged(previous, tag) ? (previous as Node).children[0] : undefined;
  const payload = captureAny(data, expected, walk);
  return payload === expected ? (previous as Node) : taggedOf(tag, payload);
}

function captureMessage(message: object, type: MessageType, previous: Previous, walk: Walk): Node {
  const node = captureTagged(type.tag, messageToData(message, type), previous, walk);
  const payload = node.children[0];
  const fields = isKind(payload, "list") ? payload.children[0] : payload;
  node.witness = witnessOf(
    message,
    (key) => (isKind(fields, "record") ? childAt(fields, key) : undefined),
    walk.capture,
  );
  return node;
}

function captureInstance(value: object, previous: Previous, walk: Walk): Tree {
  const messageType = messageTypeOf(value);
  if (messageType) return captureMessage(value, messageType, previous, walk);
  const builtIn = tagBuiltIn(value);
  if (builtIn) return captureTagged(builtIn[0], builtIn[1], previous, walk);
  if (types.isPromise(value)) throw new Unstorable("is a Promise. Await it first");
  if (types.isWeakMap(value) || types.isWeakSet(value)) throw new Unstorable("is a weak collection. Use a Map or Set");

  const instance = value as Record<string, unknown>;
  if (instance.lg_name === "DeltaSnapshot") return captureTagged("delta", instance.value, previous, walk);
  if (instance.lg_name === "Send") {
    const { node, args, timeout } = instance;
    return captureRecord(timeout === undefined ? { node, args } : { node, args, timeout }, previous, walk);
  }
  const json: unknown = typeof instance.toJSON === "function" ? instance.toJSON() : value;
  if (json === value) return captureRecord(dataProperties(value), previous, walk);
  if (instance.lc_serializable === true) return captureTagged("lc", json, previous, walk);
  return captureAny(json, previous, walk);
}

function checkNesting(ancestors: object[]): void {
  if (ancestors.indexOf(ancestors.at(-1) as object) < ancestors.length - 1) {
    const closesAt = ancestors.findIndex((ancestor, depth) => ancestors.indexOf(ancestor) < depth);
    throw new Unstorable("refers to an object that holds it. Break the cycle", "INVALID_INPUT", closesAt);
  }
  if (ancestors.length > MAX_DEPTH) {
    throw new Unstorable(`is nested more than ${MAX_DEPTH} levels deep. Flatten it`, "LIMIT_EXCEEDED", 8);
  }
}

function captureObject(value: object, previous: Previous, walk: Walk): Tree {
  const { ancestors } = walk;
  if (ancestors.push(value) > CYCLE_CHECK_DEPTH) checkNesting(ancestors);
  const prototype = Object.getPrototypeOf(value);
  let tree: Tree;
  if (Array.isArray(value)) tree = captureList(value, previous, walk);
  else if (prototype === null) tree = captureTagged("bare", { ...value }, previous, walk);
  else if (prototype === Object.prototype && typeof (value as { toJSON?: unknown }).toJSON !== "function") {
    tree = captureRecord(value as Record<string, unknown>, previous, walk);
  } else tree = captureInstance(value, previous, walk);
  ancestors.pop();
  return tree;
}

function isSameMessage(value: object, previous: Previous, walk: Walk): boolean {
  if (!(previous instanceof Node && previous.witness)) return false;
  const depth = walk.ancestors.length;
  try {
    return matchesWitness(value, previous.witness, walk.capture);
  } catch {
    // Taking it apart will meet the same fault, and name its path.
    walk.ancestors.length = depth;
    return false;
  }
}

function captureAny(value: unknown, previous: Previous, walk: Walk): Tree {
  switch (typeof value) {
    case "string":
      if (value.length < LONG_TEXT) return value;
      return isKind(previous, "text") && previous.label === value ? previous : new Node("text", value, NONE, NONE);
    case "object":
      if (value === null) return null;
      return isSameMessage(value, previous, walk) ? (previous as Node) : captureObject(value, previous, walk);
    case "number":
      if (Object.is(value, -0)) return captureTagged("number", "-0", previous, walk);
      return Number.isFinite(value) ? value : captureTagged("number", String(value), previous, walk);
    case "boolean":
      return value;
    case "undefined":
      return isTagged(previous, "undefined") ? (previous as Node) : UNDEFINED;
    case "bigint":
      return captureTagged("bigint", value.toString(), previous, walk);
    default:
      throw new Unstorable(`is a ${typeof value}. Keep it in the run's context, or in an UntrackedValue`);
  }
}

function describePath(name: string, path: (string | number)[]): string {
  const steps = path.map((step) => {
    if (typeof step === "number") return `[${step}]`;
    return /^[\w$]{1,40}$/.test(step) ? `.${step}` : `[${JSON.stringify(truncate(step, 40))}]`;
  });
  return name + steps.join("");
}

/**
 * Copies a value as it is now. Every part is compared with `previous`, whatever its identity, since nodes mutate
 * in place; the parts that are equal are shared. `name` is what an error calls the value. A record's key with no
 * counterpart in `previous` is compared with the channel of that name in `channels`.
 */
export function capture(value: unknown, name: string, previous?: Tree, channels?: Node): Tree {
  const walk: Walk = { ancestors: [], channels, capture: (part, before) => captureAny(part, before, walk) };
  try {
    return captureAny(value, previous, walk);
  } catch (error) {
    if (error instanceof Unstorable) {
      const path = describePath(name, error.path.slice(0, error.keep));
      throw new HandoffError(error.code, `Nothing was saved: ${path} ${error.message}.`);
    }
    if ((error as { code?: unknown } | undefined)?.code === "ERR_STRING_TOO_LONG") {
      throw new HandoffError("LIMIT_EXCEEDED", `Nothing was saved: ${name} is too large. Store a reference to it.`);
    }
    const thrown = error instanceof Error ? error.name : "an exception";
    throw new HandoffError("INVALID_INPUT", `Nothing was saved: a getter or toJSON() in ${name} threw ${thrown}.`);
  }
}
