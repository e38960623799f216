import type { Context } from "../context.js";
import { invalidInput } from "../errors.js";
import { PRIVACY_TIERS, type PrivacyTier } from "../handoffs/model.js";
import { choiceOf, clearanceOf, fieldsOf, ifGiven, integerOf, itemsOf, nameOf, textOf } from "../input.js";
import { screenRecord } from "../journal/tier.js";
import type { HandoffWarning } from "../warnings.js";
import { MEMORY_LIMITS, MEMORY_TYPES, type Memory, type MemoryType, type NewMemory } from "./model.js";
import { deleteMemories, memoriesById, searchMemories, upsertMemories, type ValidMemory } from "./store.js";

export interface SearchMemoriesOptions {
  project?: string | undefined;
  type?: MemoryType | undefined;
  /** Default: 10. */
  limit?: number | undefined;
  /** Memories above it look absent. Default: "private", which sees everything. */
  clearance?: PrivacyTier | undefined;
}

function parseMemory(given: NewMemory, what: string, defaultTier: PrivacyTier): [ValidMemory, HandoffWarning?] {
  const memory = fieldsOf(given, what, ["type", "text", "project", "privacyTier", "dedupeKey"]);
  const type = choiceOf(memory.type, `${what}.type`, MEMORY_TYPES);
  const fields = {
    text: textOf(memory.text, `${what}.text`),
    project: ifGiven(memory.project, `${what}.project`, nameOf) ?? null,
    dedupeKey: ifGiven(memory.dedupeKey, `${what}.dedupeKey`, nameOf) ?? null,
  };
  const asked = ifGiven(memory.privacyTier, `${what}.privacyTier`, (tier, at) => choiceOf(tier, at, PRIVACY_TIERS));
  const { tier, warning } = screenRecord("memory", asked ?? defaultTier, fields);
  return [{ type, ...fields, privacyTier: tier, isTierSet: asked !== undefined }, warning];
}

function idsOf(ids: readonly string[]): string[] {
  return itemsOf(ids, "ids", MEMORY_LIMITS.batch, nameOf);
}

/** `saver.memories`: single facts that belong to no thread. */
export class Memories {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Stores all of them or none, and returns them in order. One that exists is updated, and keeps its id. */
  async store(memories: readonly NewMemory[]): Promise<Memory[]> {
    const { db, settings } = this.#context;
    const parsed = itemsOf(memories, "memories", MEMORY_LIMITS.batch, (memory, what) => {
      return parseMemory(memory, what, settings.defaultTier);
    });
    if (parsed.length === 0) return [];
    const valid = parsed.map(([memory]) => memory);
    const stored = await db.transaction((session) => upsertMemories(session, valid));
    for (const [, warning] of parsed) if (warning) settings.warn(warning);
    return stored;
  }

  /** The memories with these ids, such as a handoff's `memoryIds`, in order. Unknown ids are left out. */
  async get(ids: readonly string[], options: { clearance?: PrivacyTier | undefined } = {}): Promise<Memory[]> {
    const { clearance } = fieldsOf(options, "the options", ["clearance"]);
    return memoriesById(this.#context.db, idsOf(ids), clearanceOf(clearance));
  }

  /** The memories that share words with `query`, best first. Any text is a query, and none of it is syntax. */
  async search(query: string, options: SearchMemoriesOptions = {}): Promise<Memory[]> {
    if (typeof query !== "string") throw invalidInput("query must be a string.");
    const { project, type, limit, clearance } = fieldsOf(options, "the options", [
      "project",
      "type",
      "limit",
      "clearance",
    ]);
    return searchMemories(this.#context.db, query, {
      project: ifGiven(project, "project", nameOf),
      type: type === undefined ? undefined : choiceOf(type, "type", MEMORY_TYPES),
      limit: integerOf(limit ?? 10, "limit", 1, MEMORY_LIMITS.batch),
      clearance: clearanceOf(clearance),
    });
  }

  /** Returns how many were deleted. Ids that are unknown or above the clearance are ignored. */
  async delete(ids: readonly string[], options: { clearance?: PrivacyTier | undefined } = {}): Promise<number> {
    const clearance = clearanceOf(fieldsOf(options, "the options", ["clearance"]).clearance);
    const valid = idsOf(ids);
    return this.#context.db.transaction((session) => deleteMemories(session, valid, clearance));
  }
}
