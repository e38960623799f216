import { createHash, type Hash, hash } from "node:crypto";
import { hasAt, NONE, Node, type Tree } from "./tree.js";

/** A canonical text up to this long stands for itself; a longer one is replaced by its hash. */
const MAX_INLINE = 128;

type SortedKeys = { label: string; at: number }[];

/** Successive copies of a record share its list of keys. Sorting fewer than this again costs less than remembering. */
const MANY_KEYS = 16;
const sortedByKeys = new WeakMap<readonly string[], SortedKeys>();

function sortedKeys(keys: readonly string[]): SortedKeys {
  const known = keys.length >= MANY_KEYS && sortedByKeys.get(keys);
  if (known) return known;
  const sorted = keys.map((key, at) => ({ label: `${JSON.stringify(key)}:`, at }));
  sorted.sort((a, b) => (a.label < b.label ? -1 : 1));
  if (keys.length >= MANY_KEYS) sortedByKeys.set(keys, sorted);
  return sorted;
}

function canonicalText(node: Node): string {
  switch (node.kind) {
    case "text":
      return JSON.stringify(node.label);
    case "list":
      return `[${node.children.map(fingerprint).join(",")}]`;
    case "tagged":
      return `${node.label}(${fingerprint(node.children[0] as Tree)})`;
    case "record":
      return `{${sortedKeys(node.keys).map(({ label, at }) => label + fingerprint(node.children[at] as Tree))}}`;
  }
}

function shorten(text: string): string {
  return text.length > MAX_INLINE ? `#${hash("sha256", text, "base64")}` : text;
}

/** From this length a list's hash is resumed, rather than started again, when the list has only grown. */
const LONG_LIST = 64;
/** The last entries are often edited or read again, so the hash is kept from at least this many before the end. */
const UNSETTLED = 16;
/** By a long list's first entry: how it began when it was last hashed, and the hash after those entries. */
const hashedLists = new WeakMap<Node, { start: readonly Tree[]; state: Hash }>();

function entriesText(children: readonly Tree[], from: number, to: number): string {
  let text = "";
  for (let at = from; at < to; at++) text += (at === 0 ? "[" : ",") + fingerprint(children[at] as Tree);
  return text;
}

function fingerprintLongList({ children }: Node, first: Node): string {
  let known = hashedLists.get(first);
  if (!known || !hasAt(children, known.start, 0)) known = { start: NONE, state: createHash("sha256") };
  const settled = children.length - UNSETTLED;
  if (settled - known.start.length >= UNSETTLED) {
    // An entry may hold a list that begins with the same node, so the hash that is kept is never changed.
    const text = entriesText(children, known.start.length, settled);
    known = { start: children.slice(0, settled), state: known.state.copy().update(text) };
    hashedLists.set(first, known);
  }
  const rest = entriesText(children, known.start.length, children.length);
  return `#${known.state.copy().update(`${rest}]`).digest("base64")}`;
}

/** A short text that is equal for equal values, whatever their key order or stored layout. */
export function fingerprint(tree: Tree): string {
  if (!(tree instanceof Node)) return shorten(JSON.stringify(tree));
  if (tree.fingerprint !== undefined) return tree.fingerprint;
  const first = tree.kind === "list" && tree.children.length >= LONG_LIST ? tree.children[0] : undefined;
  tree.fingerprint = first instanceof Node ? fingerprintLongList(tree, first) : shorten(canonicalText(tree));
  return tree.fingerprint;
}

/** Version 1 of the state digest, unkeyed and in hex, over a record of channels. */
export function digestOf(channels: Node): string {
  return hash("sha256", `handoff-state-1\n${fingerprint(channels)}`);
}
