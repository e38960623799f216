import { FIELDS, type PrivacyTier } from "./model.js";
import type { Sheet } from "./sheet.js";

/** Something in a field that must not be public. It names the kind, never the text. */
export interface Finding {
  field: string;
  kind: string;
  tier: PrivacyTier;
}

const PATTERNS: { kind: string; tier: PrivacyTier; pattern: RegExp }[] = [
  { kind: "a private key", tier: "private", pattern: /-----BEGIN [A-Z ]{0,30}PRIVATE KEY/ },
  { kind: "a credential", tier: "private", pattern: /:\/\/[^\s:/@]{0,200}:[^\s@]{1,200}@/ },
  { kind: "a credential", tier: "private", pattern: /\b(?:AKIA[0-9A-Z]{16}|gh[pousr]_\w{30}|sk-[\w-]{20})/ },
  { kind: "a home path", tier: "internal-operational", pattern: /\/(?:home|Users)\/\w/ },
  { kind: "an e-mail address", tier: "internal-operational", pattern: /\w@[\w-]{1,63}\.[a-z]{2}/i },
];

/** The most private finding in all that `public_handoffs` would show of a handoff, if there is one. */
export function screen(sheet: Sheet, threadId: string): Finding | undefined {
  const texts: [field: string, text: string][] = [["threadId", threadId]];
  for (const field of FIELDS) for (const { json } of sheet.fields[field].values()) texts.push([field, json]);
  for (const { kind, tier, pattern } of PATTERNS) {
    const hit = texts.find(([, text]) => pattern.test(text));
    if (hit) return { field: hit[0], kind, tier };
  }
  return undefined;
}
