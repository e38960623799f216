import { hash } from "node:crypto";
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

/** A short text that is equal for equal values, whatever their key order or stored layout. */
export function fingerprint(tree: Tree): string {
  if (!(tree instanceof Node)) return shorten(JSON.stringify(tree));
  tree.fingerprint ??= shorten(canonicalText(tree));
  return tree.fingerprint;
}

/** Version 1 of the state digest, unkeyed, over a record of channels. */
export function digestOf(channels: Node): Buffer {
  return hash("sha256", `handoff-state-1\n${fingerprint(channels)}`, "buffer");
}
