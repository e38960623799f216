import { HandoffError, type HandoffErrorCode, type HandoffErrorDetails } from "../errors.js";
import { withoutPasswords } from "./redact.js";

export const EXIT = { ok: 0, no: 1, usage: 2, notFound: 3, busy: 4, database: 5, data: 6, internal: 70 } as const;

const EXIT_BY_CODE: Record<HandoffErrorCode, number> = {
  NOT_CLOSABLE: EXIT.no,
  INVALID_INPUT: EXIT.usage,
  INVALID_HANDOFF: EXIT.usage,
  LIMIT_EXCEEDED: EXIT.usage,
  NOT_FOUND: EXIT.notFound,
  THREAD_DELETED: EXIT.notFound,
  THREAD_BUSY: EXIT.busy,
  CLAIM_LOST: EXIT.busy,
  THREAD_CONFLICT: EXIT.busy,
  NOT_SET_UP: EXIT.database,
  DATABASE_LOCKED: EXIT.database,
  DATABASE_UNAVAILABLE: EXIT.database,
  DATABASE_ERROR: EXIT.database,
  CORRUPT_DATA: EXIT.data,
  WRONG_KEY: EXIT.data,
};

/** The library's advice names its methods and options. */
const COMMAND_TERMS: [string, string][] = [
  ['Call saver.setup(), or run "handoff setup"', 'Run "handoff setup"'],
  [
    "Wait for the claim to end, or pass the claim's config",
    "Wait for the claim to end, or for its holder to release it",
  ],
  ["pass the claim's token", "have its holder close it"],
  ["Raise maxChars", "Raise --max-chars"],
  ["copy them with migrateThreads()", 'copy them with "handoff import --from-schema"'],
  ["handoffs.accept()", '"handoff accept"'],
  ["handoffs.get()", '"handoff show"'],
  ["handoffs.update()", '"handoff set"'],
  ["journal.read()", '"handoff log"'],
  ["memories.get()", '"handoff memory search"'],
  ["receipts.list()", '"handoff show"'],
  ["threads.abandon()", '"handoff abandon"'],
  ["threads.list()", '"handoff show"'],
  ["threads.verify()", '"handoff verify"'],
  ["encryption.allowUnsealed", "HANDOFF_ALLOW_UNSEALED=1"],
  ["encryption.keys", "HANDOFF_KEYS"],
];

export function inCommandTerms(message: string): string {
  return COMMAND_TERMS.reduce((result, [library, command]) => result.replaceAll(library, command), message);
}

export interface Failure {
  code: HandoffErrorCode | "INTERNAL";
  message: string;
  details: HandoffErrorDetails;
  /** Which database it was, where that may be the mistake. */
  database?: string | undefined;
}

export function exitCodeOf({ code }: Failure): number {
  return code === "INTERNAL" ? EXIT.internal : EXIT_BY_CODE[code];
}

export function failureFrom(error: unknown, database: string | undefined): Failure {
  if (!(error instanceof HandoffError)) {
    const message = withoutPasswords(error instanceof Error ? (error.stack ?? error.message) : String(error));
    return { code: "INTERNAL", message, details: {} };
  }
  const { code, details } = error;
  const isAboutDatabase = code === "NOT_FOUND" || EXIT_BY_CODE[code] === EXIT.database;
  return {
    code,
    message: withoutPasswords(inCommandTerms(error.message)),
    details: { ...details, ...(details.reasons && { reasons: details.reasons.map(inCommandTerms) }) },
    database: isAboutDatabase ? database : undefined,
  };
}
