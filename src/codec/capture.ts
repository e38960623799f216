import { HandoffError } from "../base/errors.js";
import { detach, MIN_SHARED_TEXT } from "../base/text.js";
import type { MessageType } from "../langgraph/messages.js";
import { classNameOf, LOSES_PROPERTIES, losesClass, partsOf } from "./instances.js";
import { matchesShape, toMessageShape } from "./message-shape.js";
import { Budget, bulkOf, checkSize, ENTRY_SIZE } from "./size.js";
import type { ErrorData } from "./tags.js";
import { MAX_TEXT_CHUNK } from "./text-chunks.js";
import {
  childAt,
  entriesOf,
  isKind,
  isRecord,
  isTagged,
  LONG_TEXT,
  listNode,
  MAX_DEPTH,
  NONE,
  Node,
  recordNode,
  sameTree,
  type Tree,
  taggedNode,
  textNode,
} from "./tree.js";
import { DROPPED, type Loss, Unstorable, Walk } from "./walk.js";

type Previous = Tree | undefined;

const UNDEFINED = taggedNode("undefined", null);
const HOLE = taggedNode("hole", null);
const NOT_STORED = "[not stored]";
/** Roughly what a node takes of the heap. */
const NODE_BYTES = 160;
/** Down to this depth a record may be a copy of the whole state: a `Send`'s arguments, or a subgraph's input. */
const STATE_DEPTH = 4;
/** How often a list is searched in vain for an item that may have moved. */
const MAX_SEARCHES = 4;
/** How far it is searched, for each item that is still to come. Further would cost more than copying them. */
const SEARCH_REACH = 32;

function newChildren(length: number, walk: Walk, like?: readonly Tree[]): Tree[] {
  walk.budget.spend(NODE_BYTES + ENTRY_SIZE * length);
  return like ? like.slice() : new Array<Tree>(length);
}

function orPrevious(tree: Node, previous: Previous): Node {
  return sameTree(tree, previous) ? (previous as Node) : tree;
}

function captureList(values: readonly unknown[], previous: Previous, walk: Walk): Node {
  const before = isKind(previous, "list") ? previous.children : undefined;
  const level = walk.ancestors.length - 1;
  // Made at the first difference, so that a list that did not change costs no memory.
  let children = before?.length === values.length ? undefined : newChildren(values.length, walk);
  let shift = 0;
  let searches = 0;
  for (let index = 0; index < values.length; index++) {
    walk.steps[level] = index;
    const expected = before?.[index + shift];
    const value = values[index];
    let child = value === undefined && !(index in values) ? HOLE : captureAny(value, expected, walk);
    if (child !== expected) {
      children ??= newChildren(values.length, walk, before);
      // After a removal, the rest of the list is further on in the previous one.
      if (before && expected !== undefined && child instanceof Node && searches < MAX_SEARCHES) {
        let found = index + shift;
        const end = Math.min(before.length, found + SEARCH_REACH * (values.length - index));
        while (found < end && !sameTree(before[found], child)) found++;
        if (found === end) searches++;
        else [shift, child] = [found - index, child === DROPPED ? child : (before[found] as Tree)];
      }
    }
    if (children) children[index] = child;
  }
  return children ? listNode(children) : (previous as Node);
}

function captureRecord(record: Record<string, unknown>, previous: Previous, walk: Walk): Node {
  const before = isKind(previous, "record") ? previous : undefined;
  const level = walk.ancestors.length - 1;
  const keys = Object.keys(record);
  let hasSameKeys = before?.keys.length === keys.length;
  let children = hasSameKeys ? undefined : newChildren(keys.length, walk);
  let positions: Map<string, number> | undefined;
  for (let index = 0; index < keys.length; index++) {
    const key = keys[index] as string;
    walk.steps[level] = key;
    let expected = before?.children[index];
    if (before && before.keys[index] !== key) {
      hasSameKeys = false;
      positions ??= new Map(before.keys.map((name, position) => [name, position]));
      expected = before.children[positions.get(key) ?? -1];
    }
    const value = record[key];
    const mayBeChannel = expected === undefined && typeof value === "object" && level < STATE_DEPTH;
    const child = captureAny(value, mayBeChannel && walk.channels ? childAt(walk.channels, key) : expected, walk);
    if (child !== expected || !hasSameKeys) children ??= newChildren(keys.length, walk, before?.children);
    if (children) children[index] = child;
  }
  if (!children) return before as Node;
  const node = new Node("record", "", before && hasSameKeys ? before.keys : keys, children);
  if (!walk.drops || !children.includes(DROPPED)) return node;
  return orPrevious(recordNode(entriesOf(node).filter(([, child]) => child !== DROPPED)), previous);
}

function captureTagged(tag: string, data: unknown, previous: Previous, walk: Walk): Node {
  const expected = isTagged(previous, tag) ? (previous as Node).children[0] : undefined;
  const payload = captureAny(data, expected, walk);
  if (payload === expected) return previous as Node;
  walk.budget.spend(NODE_BYTES);
  return taggedNode(tag, payload);
}

/** A map's entry or a set's member that was dropped leaves no `undefined` in its place. */
function captureCollection(tag: "map" | "set", entries: unknown, previous: Previous, walk: Walk): Node {
  const { lossCount } = walk;
  const node = captureTagged(tag, entries, previous, walk);
  if (!walk.drops || walk.lossCount === lossCount) return node;
  const isKept = (entry: Tree): boolean =>
    entry !== DROPPED && (tag === "set" || !(entry as Node).children.includes(DROPPED));
  return orPrevious(taggedNode(tag, listNode((node.children[0] as Node).children.filter(isKept))), previous);
}

function captureMessage(message: object, type: MessageType, data: unknown, previous: Previous, walk: Walk): Node {
  const node = captureTagged(type.tag, data, previous, walk);
  const payload = node.children[0];
  const fields = isKind(payload, "list") ? payload.children[0] : payload;
  const { isMuted } = walk;
  walk.isMuted = true;
  node.witness = toMessageShape(
    message,
    (key) => (isKind(fields, "record") ? childAt(fields, key) : undefined),
    walk.capture,
  );
  walk.isMuted = isMuted;
  return node;
}

/** Libraries hang sockets and callbacks on their errors. Those must not fail the node that records the error. */
function captureErrorFields(fields: Record<string, unknown>, walk: Walk): Node {
  const { isInError, isMuted, ancestors, losses } = walk;
  const depth = ancestors.push(fields);
  const entries = Object.entries(fields).map(([key, value]): [string, Tree] => {
    const known = losses.length;
    walk.steps[depth - 1] = key;
    walk.isInError = true;
    try {
      return [key, captureAny(value, undefined, walk)];
    } catch (error) {
      if (!(error instanceof Unstorable)) throw error;
      [ancestors.length, walk.isMuted] = [depth, isMuted];
      walk.forgetLosses(known);
      walk.lose(`cannot be stored, and comes back as the text ${NOT_STORED}`);
      return [key, NOT_STORED];
    } finally {
      walk.isInError = isInError;
    }
  });
  ancestors.pop();
  return recordNode(entries);
}

function captureError(data: ErrorData, previous: Previous, walk: Walk): Node {
  const [className, hidden, properties] = data;
  walk.budget.spend(4 * NODE_BYTES);
  walk.steps[walk.ancestors.push(data) - 1] = undefined;
  const payload = listNode([className, captureErrorFields(hidden, walk), captureErrorFields(properties, walk)]);
  walk.ancestors.pop();
  return orPrevious(taggedNode("error", payload), previous);
}

function captureInstance(value: object, previous: Previous, walk: Walk): Tree {
  walk.budget.spend(2 * bulkOf(value));
  // Such an error is put through JSON.stringify, which no budget can stop.
  if (value instanceof Error && "toJSON" in value) checkSize([value]);
  const parts = partsOf(value);
  if (parts.form === "refused") return walk.refuse(parts.reason);
  if (parts.loss) walk.lose(parts.loss);
  if (parts.form === "message") return captureMessage(value, parts.type, parts.data, previous, walk);
  if (parts.form !== "tagged") {
    // A client that an error points to is left out whole, since its data may hold credentials.
    if (walk.isInError && Object.values(value).some((part) => typeof part === "function")) walk.refuse("has methods");
    return parts.form === "json" ? captureAny(parts.data, previous, walk) : captureRecord(parts.data, previous, walk);
  }
  const { tag, data } = parts;
  if (tag === "error") return captureError(data as ErrorData, previous, walk);
  if (tag === "map" || tag === "set") return captureCollection(tag, data, previous, walk);
  // Base64 is new text, which holds on to no other.
  if (tag === "bytes") return orPrevious(taggedNode(tag, listNode((data as string[]).map(textNode))), previous);
  return captureTagged(tag, data, previous, walk);
}

/** zod hides its validator under `~standard` in each JSON Schema that it makes, such as an interrupt's. That is no data. */
function isHiddenData(value: object, name: string): boolean {
  return name !== "~standard" && !Object.prototype.propertyIsEnumerable.call(value, name);
}

/** Looks for what copying a list's entries or a record's keys leaves behind. */
function noteLeftovers(value: object, copy: Node, walk: Walk): void {
  const depth = walk.ancestors.length - 1;
  let loss: string | undefined;
  if (!Array.isArray(value)) {
    const names = Object.getOwnPropertyNames(value);
    const isWhole = names.length === copy.keys.length || names.every((name) => !isHiddenData(value, name));
    if (!isWhole || Object.getOwnPropertySymbols(value).length > 0) loss = LOSES_PROPERTIES;
  } else if (Object.getPrototypeOf(value) !== Array.prototype && classNameOf(value) !== "Array") {
    loss = losesClass(value, "a plain Array");
  } else {
    const hasExtras = Object.values(value).length > value.reduce((count: number) => count + 1, 0);
    if (hasExtras || Object.getOwnPropertySymbols(value).length > 0) loss = LOSES_PROPERTIES;
  }
  if (loss) walk.lose(loss, "VALUE_CHANGED", depth);
}

function refuseCycle(value: object, walk: Walk): Tree {
  const closesAt = [...walk.ancestors, value].findIndex((ancestor, depth, all) => all.indexOf(ancestor) < depth);
  return walk.refuse("refers to an object that holds it", closesAt);
}

function captureObject(value: object, previous: Previous, walk: Walk): Tree {
  const { ancestors } = walk;
  if (walk.looksForCycles && ancestors.includes(value)) return refuseCycle(value, walk);
  const depth = ancestors.push(value);
  if (depth > MAX_DEPTH) {
    throw new Unstorable(`${walk.path(8)} is nested more than ${MAX_DEPTH} levels deep. Flatten it`, "LIMIT_EXCEEDED");
  }
  walk.steps[depth - 1] = undefined;
  let tree: Tree;
  let isPlain = true;
  if (Array.isArray(value)) tree = captureList(value, previous, walk);
  else if (isRecord(value)) tree = captureRecord(value, previous, walk);
  else if (Object.getPrototypeOf(value) === null) {
    tree = captureTagged("bare", Object.fromEntries(Object.entries(value)), previous, walk);
  } else [tree, isPlain] = [captureInstance(value, previous, walk), false];
  // Looking costs more than comparing, so a part that is as it was at the last save is not looked at again.
  if (isPlain && (tree !== previous || depth === 1)) noteLeftovers(value, tree as Node, walk);
  ancestors.pop();
  return tree;
}

/** A message that has a fault or a loss is taken apart, which meets the same again and names its path. */
function isSameMessage(value: object, previous: Previous, walk: Walk): boolean {
  if (!(previous instanceof Node && previous.witness)) return false;
  const { lossCount, isMuted } = walk;
  const depth = walk.ancestors.length;
  walk.isMuted = true;
  try {
    return matchesShape(value, previous.witness, walk.capture) && walk.lossCount === lossCount;
  } catch {
    walk.ancestors.length = depth;
    return false;
  } finally {
    walk.isMuted = isMuted;
  }
}

function captureText(text: string, previous: Previous, walk: Walk): Tree {
  const isLong = text.length >= LONG_TEXT;
  if (isLong ? isKind(previous, "text") && previous.label === text : previous === text) return previous as Tree;
  walk.budget.spend(isLong ? NODE_BYTES + text.length : text.length);
  if (!isLong) return detach(text);
  const node = new Node("text", detach(text), NONE, NONE);
  if (text.length > MAX_TEXT_CHUNK && previous instanceof Node) node.textChunks = previous.textChunks;
  return node;
}

function captureAny(value: unknown, previous: Previous, walk: Walk): Tree {
  switch (typeof value) {
    case "string":
      return value.length < MIN_SHARED_TEXT ? value : captureText(value, previous, walk);
    case "object":
      if (value === null) return null;
      return isSameMessage(value, previous, walk) ? (previous as Node) : captureObject(value, previous, walk);
    case "number":
      if (Object.is(value, -0)) return captureTagged("number", "-0", previous, walk);
      return Number.isFinite(value) ? value : captureTagged("number", String(value), previous, walk);
    case "boolean":
      return value;
    case "undefined":
      return previous !== DROPPED && isTagged(previous, "undefined") ? (previous as Node) : UNDEFINED;
    case "bigint":
      return captureTagged("bigint", value.toString(), previous, walk);
    default:
      return walk.refuse(`is a ${typeof value}`);
  }
}

/** Most of a step's values are such, and need no walk. */
function isOwnTree(value: unknown): value is null | boolean | number {
  return value === null || typeof value === "boolean" || (Number.isFinite(value) && !Object.is(value, -0));
}

export interface CaptureOptions {
  /** A record's key with no counterpart in `previous` is compared with the channel of that name here. */
  channels?: Node | undefined;
  /** Shared by all the values of one save. */
  budget?: Budget | undefined;
  /** Whether what cannot be stored is left out, rather than refused. */
  drops?: boolean;
  /** Called once the whole value has been copied. */
  onLoss?: (loss: Loss) => void;
}

/**
 * Copies a value as it is now. Every part is compared with `previous`, whatever its identity, since nodes mutate
 * in place; the parts that are equal are shared. `name` is what an error or a warning calls the value.
 */
export function capture(value: unknown, name: string, previous?: Tree, options: CaptureOptions = {}): Tree {
  if (isOwnTree(value)) return value;
  const { channels, drops = false, budget = new Budget([value], drops), onLoss } = options;
  const walk: Walk = new Walk(name, drops, budget, channels, (part, before) => captureAny(part, before, walk));
  let tree: Tree;
  try {
    tree = captureAny(value, previous, walk);
  } catch (error) {
    if (error instanceof Unstorable) throw new HandoffError(error.code, `Nothing was saved: ${error.message}.`);
    if (error instanceof HandoffError) throw error;
    const thrown = error instanceof Error ? error.name : "an exception";
    throw new HandoffError(
      "INVALID_INPUT",
      `Nothing was saved: a getter or toJSON() at ${walk.path()} threw ${thrown}.`,
    );
  }
  if (onLoss) for (const loss of walk.losses) onLoss(loss);
  return tree;
}
