/** Characters of a name, such as an agent's or a project's, and of any other text. */
export const TEXT_LIMITS = { name: 500, text: 20_000 } as const;

/** V8 copies a shorter slice, and makes a longer one a view of the whole text. */
export const MIN_SHARED_TEXT = 13;

/**
 * The same text, holding on to no larger one that it was sliced from. A property's key is always text of its own, and
 * V8 points the given string at it too, so the two still compare by address.
 */
export function detach(text: string): string {
  if (text.length < MIN_SHARED_TEXT) return text;
  const holder: Record<string, null> = Object.create(null);
  holder[text] = null;
  return Object.keys(holder)[0] as string;
}

/** Postgres text holds neither NUL nor half a surrogate pair. */
export function isSqlText(text: string): boolean {
  return !text.includes("\0") && text.isWellFormed();
}

export function replaceUnstorable(text: string): string {
  return isSqlText(text) ? text : text.toWellFormed().replaceAll("\0", "\uFFFD");
}

/** For text that is kept. */
export function toSqlText(text: string): string {
  return detach(replaceUnstorable(text));
}

/** JSON that `jsonb` accepts: NUL and half a surrogate pair become U+FFFD, in keys too. */
export function toSqlJson(value: unknown): string {
  const json = JSON.stringify(value);
  if (!json.includes("\\u")) return json;
  // An escaped backslash is matched first, so that the text "\u0000" stays as it is.
  return json.replace(/\\\\|\\u0000|\\ud[89a-f][0-9a-f]{2}/g, (found) => (found === "\\\\" ? found : "\uFFFD"));
}

/** Cuts text to at most `length` characters, and marks the cut. */
export function truncate(text: string, length: number): string {
  if (text.length <= length) return detach(text);
  return detach(`${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, "")}…`);
}

/** Sets a key as data, even `__proto__`. */
export function setOwn(target: Record<string, unknown>, key: string, value: unknown): void {
  if (key === "__proto__") {
    Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true });
  } else target[key] = value;
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

const MAX_QUOTED = 200;

export function quoted(text: string): string {
  return JSON.stringify(truncate(text, MAX_QUOTED));
}
