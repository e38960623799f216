import { truncate } from "../codec/text.js";
import { HandoffError, invalidInput } from "../errors.js";

/** An object with only these keys. A misspelt `clearance` must not read as none. */
export function fieldsOf<T extends object>(value: T, what: string, keys: readonly string[]): T {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw invalidInput(`${what} must be an object with any of ${keys.join(", ")}.`);
  }
  const unknown = Object.entries(value).find(([key, given]) => given !== undefined && !keys.includes(key));
  if (!unknown) return value;
  throw invalidInput(`${JSON.stringify(truncate(unknown[0], 60))} is not a field of ${what}. Use ${keys.join(", ")}.`);
}

export function itemsOf<Given, Item>(
  value: readonly Given[],
  what: string,
  maxItems: number,
  parse: (item: Given, what: string) => Item,
): Item[] {
  if (!Array.isArray(value)) throw invalidInput(`${what} must be a list.`);
  if (value.length > maxItems)
    throw new HandoffError("LIMIT_EXCEEDED", `${what} must not have more than ${maxItems} items.`);
  return Array.from(value, (item, index) => parse(item, `${what}[${index}]`));
}

export function ifGiven<T>(value: unknown, what: string, parse: (value: unknown, what: string) => T): T | undefined {
  return value === undefined || value === null ? undefined : parse(value, what);
}
