/**
 * A private, immutable copy of a value. Successive copies share the nodes that did not change, so whatever is
 * cached on a node (its fingerprint, its stored form) is computed once.
 */
export type Tree = null | boolean | number | string | Node;

/** Strings from this length are nodes, and are stored as items of their own. */
export const LONG_TEXT = 128;
/** The most that one snapshot, or one task's writes, may hold: characters of text plus 8 for each entry. */
export const MAX_SIZE = 256 * 1024 * 1024;
export const MAX_DEPTH = 400;

export const NONE: readonly never[] = [];

/** Consecutive entries of a list or record that are stored as one item of the table whose token is `packedFor`. */
export interface Chunk {
  keys: readonly string[];
  children: readonly Tree[];
  item: number;
  packedFor: object;
}

export class Node {
  /** Roughly the value's length as JSON. */
  readonly size: number;
  /** How many nodes this one stands for, itself included. */
  readonly count: number;
  readonly depth: number;
  /** Whether a LangChain object inside needs the asynchronous loader. */
  readonly needsLoader: boolean;
  fingerprint: string | undefined = undefined;
  /** For a message: see `message-shape.ts`. */
  witness: unknown[] | undefined = undefined;
  /** For an entry that begins a stored run of its list or record: that run. */
  run: Chunk | undefined = undefined;
  /** For a long text: the chunks that it was cut into. Until it is packed, those of the text that it replaces. */
  textChunks: readonly Node[] = NONE;
  /** The stored form. It names items, so it holds only for the item table whose `token` is `packedFor`. */
  packed = "";
  packedFor: object | undefined = undefined;

  constructor(
    readonly kind: "list" | "record" | "text" | "tagged",
    /** A text's characters, or a tagged value's tag. */
    readonly label: string,
    readonly keys: readonly string[],
    readonly children: readonly Tree[],
  ) {
    let size = label.length + 8 * children.length;
    let count = 1;
    let depth = 0;
    let needsLoader = kind === "tagged" && label === "lc";
    for (const key of keys) size += key.length;
    for (const child of children) {
      if (typeof child === "string") size += child.length;
      else if (child instanceof Node) {
        size += child.size;
        count += child.count;
        if (child.depth > depth) depth = child.depth;
        needsLoader ||= child.needsLoader;
      }
    }
    this.size = size;
    this.count = count;
    this.depth = depth + 1;
    this.needsLoader = needsLoader;
  }
}

/** Whether an object is stored as the record of its keys, and nothing more. */
export function isRecord(value: object): value is Record<string, unknown> {
  return (
    Object.getPrototypeOf(value) === Object.prototype && typeof (value as { toJSON?: unknown }).toJSON !== "function"
  );
}

export function textNode(text: string): Tree {
  return text.length < LONG_TEXT ? text : new Node("text", text, NONE, NONE);
}

export function listNode(children: readonly Tree[]): Node {
  return new Node("list", "", NONE, children);
}

export function recordNode(entries: Iterable<readonly [string, Tree]>): Node {
  const keys: string[] = [];
  const children: Tree[] = [];
  for (const [key, child] of entries) {
    keys.push(key);
    children.push(child);
  }
  return new Node("record", "", keys, children);
}

export function taggedNode(tag: string, payload: Tree): Node {
  return new Node("tagged", tag, NONE, [payload]);
}

export function isKind(tree: Tree | undefined, kind: Node["kind"]): tree is Node & { kind: typeof kind } {
  return tree instanceof Node && tree.kind === kind;
}

export function isTagged(tree: Tree | undefined, tag: string): boolean {
  return tree instanceof Node && tree.kind === "tagged" && tree.label === tag;
}

export function childAt(record: Node, key: string): Tree | undefined {
  return record.children[record.keys.indexOf(key)];
}

export function entriesOf(record: Node): [string, Tree][] {
  return record.keys.map((key, index) => [key, record.children[index] as Tree]);
}

/** Whether `list` holds the very entries of `part`, from `start` on. */
export function hasAt(list: readonly Tree[], part: readonly Tree[], start: number): boolean {
  for (let at = 0; at < part.length; at++) if (part[at] !== list[start + at]) return false;
  return true;
}

export function sameTree(a: Tree | undefined, b: Tree | undefined): boolean {
  if (a === b) return true;
  if (!(a instanceof Node && b instanceof Node)) return false;
  return (
    a.size === b.size &&
    a.kind === b.kind &&
    a.label === b.label &&
    a.children.length === b.children.length &&
    a.keys.every((key, index) => key === b.keys[index]) &&
    a.children.every((child, index) => sameTree(child, b.children[index]))
  );
}
