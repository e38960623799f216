import type { Context } from "../context.js";
import { clearanceOf, integerOf } from "../input.js";
import { importIfAbsent } from "../threads/edit.js";
import { selectThreads } from "../threads/list.js";
import { type BriefSection, layOutBrief, MIN_BRIEF_CHARS } from "./brief-layout.js";
import { readBriefRecords } from "./brief-records.js";
import { briefSectionsOf, statusLineOf } from "./brief-sections.js";
import type { BriefOptions } from "./handoffs.js";
import { hasThreadId } from "./store.js";

const DEFAULT_BRIEF_CHARS = 4000;

/** `extraSections` come last, and share `maxChars` and the escaping with the rest. */
export async function getBrief(
  context: Context,
  threadId: string,
  options: BriefOptions,
  extraSections: BriefSection[] = [],
): Promise<string | undefined> {
  const maxChars = integerOf(options.maxChars ?? DEFAULT_BRIEF_CHARS, "maxChars", MIN_BRIEF_CHARS);
  const clearance = clearanceOf(options.clearance);
  await importIfAbsent(context, threadId);
  const [found] = await selectThreads(context.db, hasThreadId(threadId), clearance, 1);
  if (!found) return undefined;
  const records = await readBriefRecords(context, found.summary, clearance);
  const sections = [...briefSectionsOf(found.summary, records), ...extraSections];
  return layOutBrief(threadId, statusLineOf(found.summary), sections, maxChars);
}
