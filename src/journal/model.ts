export const JOURNAL_TYPES = [
  "plan",
  "decision",
  "deliverable",
  "context-switch",
  "blocker",
  "subagent",
  "note",
  "attempt",
  "lifecycle",
] as const;

export type JournalType = (typeof JOURNAL_TYPES)[number];

export interface JournalLine {
  type: JournalType;
  text: string;
}
