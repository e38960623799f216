import { isTagged, Node, type Tree } from "./tree.js";

function isSameList(list: unknown[], children: readonly Tree[]): boolean {
  if (list.length !== children.length) return false;
  for (let at = 0; at < list.length; at++) {
    // It may be a hole.
    if (list[at] === undefined || !isSameData(list[at], children[at] as Tree)) return false;
  }
  return true;
}

function isSameRecord(record: Record<string, unknown>, { keys, children }: Node): boolean {
  // Reading `constructor` is several times faster than asking for the prototype.
  if (record.constructor !== Object || record.toJSON !== undefined) return false;
  let at = 0;
  for (const key in record) if (key !== keys[at] || !isSameData(record[key], children[at++] as Tree)) return false;
  return at === keys.length;
}

/**
 * Whether a value is plain data of which `capture` would make this tree. It allocates nothing, and so is several times
 * faster than finding out by capturing. False for anything else, such as a date, even if that is unchanged.
 */
export function isSameData(value: unknown, tree: Tree): boolean {
  if (!(tree instanceof Node)) return value === tree && (value !== 0 || Object.is(value, tree));
  if (value === undefined) return isTagged(tree, "undefined");
  if (typeof value !== "object" || value === null) return tree.kind === "text" && value === tree.label;
  if (Array.isArray(value)) return tree.kind === "list" && isSameList(value, tree.children);
  return tree.kind === "record" && isSameRecord(value as Record<string, unknown>, tree);
}
