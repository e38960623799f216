import { HandoffError } from "../errors.js";
import { applyPatch } from "./apply.js";
import { mergeSheets } from "./merge.js";
import type { HandoffPatch, HandoffState } from "./model.js";
import { type Patch, parsePatch } from "./patch.js";
import { EMPTY_SHEET, isHandoffState, originOf, parseState, type Sheet, stateOf } from "./sheet.js";

/** A valid update: a whole handoff to merge, if one was sent, and then a patch. */
export interface Update {
  sheet?: Sheet;
  patch: Patch;
}

/** Throws `INVALID_HANDOFF` or `LIMIT_EXCEEDED`. */
export function parseUpdate(input: unknown): Update {
  return isHandoffState(input) ? parseState(input) : { patch: parsePatch(input) };
}

/** Inside a graph nothing may throw: LangGraph saves a write first, and would reduce it again at every read. */
export function readUpdate(input: unknown): Update {
  if (input === undefined || input === null) return { patch: {} };
  try {
    return parseUpdate(input);
  } catch (error) {
    const problem = error instanceof HandoffError ? error.message : "It could not be read.";
    const description = `An invalid handoff patch was dropped. ${problem}`;
    return { patch: { blockers: [{ key: "invalid-handoff", description, locality: "thread-local" }] } };
  }
}

export function applyUpdate(sheet: Sheet, update: Update): Sheet {
  return applyPatch(update.sheet ? mergeSheets(sheet, update.sheet) : sheet, update.patch);
}

/** A value that a node has made invalid in place counts as it was before, with the blocker that says so. */
export function readSheet(value: unknown): Sheet {
  const update = readUpdate(value);
  return applyPatch(update.sheet ?? originOf(value) ?? EMPTY_SHEET, update.patch);
}

export function emptyHandoff(): HandoffState {
  return stateOf(EMPTY_SHEET);
}

/** The channel's reducer. Pure, and it never throws. */
export function reduceHandoff(current: HandoffState, update: HandoffPatch | HandoffState): HandoffState {
  return stateOf(applyUpdate(readSheet(current), readUpdate(update)));
}
