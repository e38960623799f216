import { advisedError, HandoffError, hasCode } from "../base/errors.js";
import { lostState } from "./citus/lost-states.js";

/** A driver's error, reduced to what is safe to show: the original may quote parameters. */
export class DatabaseFailure extends Error {
  constructor(
    message: string,
    readonly sqlState: string | undefined,
    /** Whether the same request may succeed later. */
    readonly isTransient: boolean,
  ) {
    super(message);
  }
}

/** What a driver, a pooler or the server reported. */
export interface Fault {
  /** An SQLSTATE, or the code of a socket's or a driver's error. */
  code?: unknown;
  message?: string;
  /** The function of Postgres that raised it. A pooler's own errors name none. */
  routine?: string | undefined;
}

const SQL_STATE = /^[0-9][0-9A-Z]{4}$|^(F0|HV|P0|XX)[0-9A-Z]{3}$/;
const TRANSIENT_STATES = new RegExp(
  `^(${[
    "08...", // a lost or refused connection
    "25006", // a primary that became a standby
    "25P0[34]", // an idle or long transaction timed out
    "40(000|001|003|P01)", // a conflict, also with a standby's recovery, or a deadlock
    "53[0-3]00", // out of disk, memory or connections
    "55P03", // a lock timed out
    "57(000|014|P0[1235])", // a statement timed out or was cancelled, a shutdown, a start, an idle session
    "58030", // an I/O error
    "72000", // a snapshot grew too old
  ].join("|")})$`,
);
const PASSING_SOCKET_CODES =
  /^(ECONN\w+|EPIPE|ETIMEDOUT|EHOST\w+|ENET\w+|ENOTFOUND|ENOENT|EAI_AGAIN|EADDRNOTAVAIL|E[MN]FILE|ENOBUFS|ERR_SOCKET_CONNECTION_TIMEOUT|CONNECTION_(CLOSED|DESTROYED)|CONNECT_TIMEOUT)$/;
/** pg gives these no code. */
const UNCODED_LOST_CONNECTION =
  /^(Connection terminated|timeout exceeded|timeout expired|Query read timeout|Client has encountered a connection error|There was an error establishing an SSL)/;

/** PgBouncer gives all of its own errors the first code, and Supavisor and Neon's proxy give most the second. */
const POOLER_STATES = new Set<unknown>(["08P01", "XX000"]);
const REFUSED_LOGIN =
  /authentication failed|authentication error|authentication failures|wrong password|login rejected|no such (database|user)|\b(tenant|user|endpoint|project|branch|role|database)\b.* (not (be )?found|does not exist)|no tenant identifier|invalid format|endpoint ID is not specified|(SSL|TLS).* required|connection is insecure|unsupported startup|not allowed|allow_list|banned/i;
const SUSPENDED = /exceeded the .*quota|quota exceeded|compute time.* exceeded|endpoint (is|has been) disabled/i;
/** Supavisor words a failed look-up of the password as a refused login, even when the database was only away. */
const LOOKUP_FAILED = /timeout|timed out|econnrefused|connection not available/i;

function isFromPooler({ code, routine }: Fault): boolean {
  return POOLER_STATES.has(code) && routine === undefined;
}

/**
 * The one rule for whether the same request may succeed later, with nothing changed by its sender. A pooler has too
 * many ways to say "not now" to list, so its errors pass unless they name a cause that lasts.
 */
export function isTransientFault(fault: Fault): boolean {
  const { code, message = "" } = fault;
  if (typeof code !== "string") return UNCODED_LOST_CONNECTION.test(message);
  if (SUSPENDED.test(message) && fault.routine === undefined) return false;
  if (isFromPooler(fault)) return !REFUSED_LOGIN.test(message) || LOOKUP_FAILED.test(message);
  // From Postgres itself, these are a malformed request and an internal error.
  if (POOLER_STATES.has(code)) return false;
  return TRANSIENT_STATES.test(code) || PASSING_SOCKET_CODES.test(code);
}

/** Classes of error whose messages name objects and settings, never values. */
const SAFE_MESSAGE_STATES = /^(08|0A|25|28|3D|3F|40|42|53|54|55|57|58)/;
const MISSING_OBJECT_STATES = new Set(["3F000", "42P01", "42703", "42883"]);

export function toFailure(error: unknown, isConnectionLost = false): DatabaseFailure {
  if (error instanceof DatabaseFailure) return error;
  const { code: given, message = "", routine } = (error ?? {}) as Fault;
  const code = (given === "XX000" && lostState(routine, message)) || given;
  const fault = { code, message, routine };
  if (typeof code === "string" && SQL_STATE.test(code)) {
    const isSafe = SAFE_MESSAGE_STATES.test(code) || isFromPooler(fault);
    return new DatabaseFailure(isSafe ? `${message} (${code})` : `error ${code}`, code, isTransientFault(fault));
  }
  if (typeof code === "string" && isTransientFault(fault)) return new DatabaseFailure(code, code, true);
  return new DatabaseFailure(message, undefined, isConnectionLost || isTransientFault(fault));
}

/** Whether the request was given up because it waited too long for a lock. */
export function isLockTimeout(sqlState: string | undefined): boolean {
  return sqlState === "55P03";
}

export function isConflict(error: unknown): boolean {
  return error instanceof DatabaseFailure && error.sqlState === "40001";
}

/** Whether the server lacks a feature that the statement needs. */
export function isUnsupported(error: unknown): error is DatabaseFailure {
  return error instanceof DatabaseFailure && error.sqlState === "0A000";
}

/** Whether the server ended a statement for taking too long, on a lock or otherwise. */
export function isServerTimeout(sqlState: string | undefined): boolean {
  return isLockTimeout(sqlState) || sqlState === "57014";
}

/** Whether each of the requests that shared a statement would have failed so alone. If not, one's trouble failed all. */
export function failsEachAlone(error: unknown, requestCount: number): boolean {
  return hasCode(error, "DATABASE_UNAVAILABLE") ? !isServerTimeout(error.details.sqlState) : requestCount === 1;
}

/** Whether a passing fault is one statement's, and leaves the connection sound. */
export function isOfOneStatement(sqlState: string | undefined): boolean {
  return isServerTimeout(sqlState) || /^40...$/.test(sqlState ?? "");
}

/** For a connection that the app gave back to its pool, or left on its PGlite, with a transaction open. */
export function insideAppTransaction(): DatabaseFailure {
  return new DatabaseFailure("the connection is inside a transaction that the app left open", "25001", false);
}

export function notSetUp(schema: string): HandoffError {
  return advisedError("NOT_SET_UP", [
    `The schema ${JSON.stringify(schema)} is not set up for this release. `,
    { advice: "setUp" },
  ]);
}

export const USE_UTF8 = "Use a database that was created with ENCODING 'UTF8'; migrateThreads() copies threads to it.";

const ADVICE_BY_STATE: [RegExp, string][] = [
  [/^42501/, "Check the role's grants."],
  [/^28/, "Check the user, the password and the server's rules for logins."],
  [/^3D/, "Check the database's name."],
  [/^25001/, "Commit or roll it back first. Begin a transaction on a client of its own, not on the pool."],
  [/^25P02/, "An earlier statement of this transaction failed. Roll it back."],
  [/^22P05/, `The database's encoding lacks a character of this text. ${USE_UTF8}`],
  [/^(23|P0)/, "A constraint or a trigger refused it. Check any that were added to the saver's tables."],
  [/^(53|54)/, "It is past one of the server's limits."],
  [/^XX00[12]/, "The server found its own files damaged. Check its log, and restore a backup."],
];

function adviceFor({ sqlState, message }: DatabaseFailure): string {
  if (SUSPENDED.test(message)) return "Check the project's plan and state with its provider.";
  if (POOLER_STATES.has(sqlState) && REFUSED_LOGIN.test(message)) {
    return "Check the connection string against what the pooler expects.";
  }
  if (sqlState === undefined) return "Check the connection settings, and that the pool or database is still open.";
  return ADVICE_BY_STATE.find(([states]) => states.test(sqlState))?.[1] ?? "The server's log has the details.";
}

/** The error that a caller gets once retrying is over. */
export function toHandoffError(failure: DatabaseFailure, schema: string): HandoffError {
  if (MISSING_OBJECT_STATES.has(failure.sqlState ?? "")) return notSetUp(schema);
  const details = failure.sqlState ? { sqlState: failure.sqlState } : {};
  if (failure.isTransient) {
    const message = `The database stayed unavailable: ${failure.message}. What was saved before is safe; try again later.`;
    return new HandoffError("DATABASE_UNAVAILABLE", message, details);
  }
  const message = `The database refused the request: ${failure.message}. ${adviceFor(failure)}`;
  return new HandoffError("DATABASE_ERROR", message, details);
}
