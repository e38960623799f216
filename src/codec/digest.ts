import { createHash, type Hash, hash } from "node:crypto";
import { Node, type Tree } from "./tree.js";

/** A canonical text up to this long stands for itself; a longer one is replaced by its hash. */
const MAX_INLINE = 128;

function canonicalText(node: Node): string {
  switch (node.kind) {
    case "text":
      return JSON.stringify(node.label);
    case "list":
      return `[${node.children.map(fingerprint).join(",")}]`;
    case "tagged":
      return `${node.label}(${fingerprint(node.children[0] as Tree)})`;
    case "record": {
      const entries = node.keys.map((key, at) => `${JSON.stringify(key)}:${fingerprint(node.children[at] as Tree)}`);
      return `{${entries.sort().join(",")}}`;
    }
  }
}

function shorten(text: string): string {
  return text.length > MAX_INLINE ? `#${hash("sha256", text, "base64")}` : text;
}

/** From this length a list's hash is resumed, rather than started again, when the list has only grown. */
const LONG_LIST = 64;
/** By a long list's first entry: the entries when it was last hashed, and the hash after them. */
const hashedLists = new WeakMap<Node, { children: readonly Tree[]; state: Hash }>();

function fingerprintLongList({ children }: Node, first: Node): string {
  const known = hashedLists.get(first);
  const resumed = known?.children.every((child, index) => child === children[index]) ? known : undefined;
  const rest = children.slice(resumed?.children.length).map((child) => `,${fingerprint(child)}`);
  const state = resumed?.state.update(rest.join("")) ?? createHash("sha256").update(`[${rest.join("").slice(1)}`);
  hashedLists.set(first, { children, state });
  return `#${state.copy().update("]").digest("base64")}`;
}

/** A short text that is equal for equal values, whatever their key order or stored layout. */
export function fingerprint(tree: Tree): string {
  if (!(tree instanceof Node)) return shorten(JSON.stringify(tree));
  if (tree.fingerprint !== undefined) return tree.fingerprint;
  const first = tree.kind === "list" && tree.children.length >= LONG_LIST ? tree.children[0] : undefined;
  tree.fingerprint = first instanceof Node ? fingerprintLongList(tree, first) : shorten(canonicalText(tree));
  return tree.fingerprint;
}

/** Version 1 of the state digest, unkeyed, over a record of channels. */
export function digestOf(channels: Node): Buffer {
  return hash("sha256", `handoff-state-1\n${fingerprint(channels)}`, "buffer");
}
