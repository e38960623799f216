import { isPlainObject, truncate } from "../codec/text.js";
import { invalidInput } from "../errors.js";
import { nameOf } from "../input.js";

export interface LifecycleOptions {
  /** Who the journal names. */
  agent?: string;
}

export function agentOf({ agent }: LifecycleOptions): string | undefined {
  return agent === undefined ? undefined : nameOf(agent, "agent");
}

/** A misspelt `requiredChecks` or `id` would switch a guarantee off, so an unknown option is refused. */
export function optionsOf<T extends object>(options: T, known: readonly (keyof T & string)[]): T {
  if (!isPlainObject(options)) throw invalidInput(`The options must be an object: { ${known.join(", ")} }.`);
  const unknown = Object.keys(options).find((key) => !known.some((name) => name === key));
  if (unknown === undefined) return options;
  throw invalidInput(`${JSON.stringify(truncate(unknown, 60))} is not an option here. Use ${known.join(", ")}.`);
}
