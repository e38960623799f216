import { isSqlText, toSqlText } from "./codec/text.js";
import { HandoffError, invalidInput } from "./errors.js";
import { HANDOFF_LIMITS, PRIVACY_TIERS, type PrivacyTier } from "./handoffs/model.js";

/** Within what an index entry can hold. */
const MAX_THREAD_ID_BYTES = 2000;

/** An id must be stored exactly, or two of them would become one. */
export function idOf(value: unknown, what: string, maxBytes: number): string {
  if (typeof value !== "string" || value === "") throw invalidInput(`${what} must be a non-empty string.`);
  if (!isSqlText(value)) throw invalidInput(`${what} must not hold NUL or half of a surrogate pair.`);
  if (Buffer.byteLength(value) > maxBytes) throw invalidInput(`${what} must not be longer than ${maxBytes} bytes.`);
  return value;
}

/** The number 42 is the same thread as "42". */
export function threadIdOf(value: unknown): string {
  const isNumber = typeof value === "bigint" || Number.isFinite(value);
  return idOf(isNumber ? String(value) : value, "thread_id", MAX_THREAD_ID_BYTES);
}

/** Text for people to read, as SQL can hold it. */
export function textOf(value: unknown, what: string, maxLength: number = HANDOFF_LIMITS.text): string {
  if (typeof value !== "string" || value.trim() === "") throw invalidInput(`${what} must be a non-empty string.`);
  if (value.length > maxLength) {
    throw new HandoffError("LIMIT_EXCEEDED", `${what} must not be longer than ${maxLength} characters.`);
  }
  return toSqlText(value);
}

/** The name of an agent, a project, a check or the like. */
export function nameOf(value: unknown, what: string): string {
  return textOf(value, what, HANDOFF_LIMITS.name);
}

export function integerOf(value: unknown, what: string, min: number, max = Number.MAX_SAFE_INTEGER): number {
  if (Number.isInteger(value) && (value as number) >= min && (value as number) <= max) return value as number;
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  throw invalidInput(`${what} must be a whole number ${range}.`);
}

export function choiceOf<T extends string>(value: unknown, what: string, choices: readonly T[]): T {
  if (choices.includes(value as T)) return value as T;
  throw invalidInput(`${what} must be one of ${choices.join(", ")}.`);
}

/** A read with no clearance sees everything. */
export function clearanceOf(value: unknown): PrivacyTier {
  return value === undefined ? "private" : choiceOf(value, "clearance", PRIVACY_TIERS);
}
