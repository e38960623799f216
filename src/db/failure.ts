import { HandoffError } from "../errors.js";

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

const SQL_STATE = /^[0-9A-Z]{5}$/;
/** Lost connections, shutdowns, full servers, deadlocks, lock timeouts, and a primary that became a replica. */
const TRANSIENT_STATES = /^(08...|57P0[1235]|53300|40001|40P01|55P03|25P03|25006)$/;
const TRANSIENT_SOCKET_CODES = /^(ECONN\w+|EPIPE|ETIMEDOUT|EHOST\w+|ENET\w+|ENOTFOUND|ENOENT|EAI_AGAIN|EADDRNOTAVAIL)$/;
/** Classes of error whose messages name objects and settings, never values. */
const SAFE_MESSAGE_STATES = /^(08|0A|25|28|3D|3F|40|42|53|54|55|57|58)/;
const MISSING_OBJECT_STATES = new Set(["3F000", "42P01", "42703", "42883"]);

/** pg gives these no code, and PgBouncer gives a refused login the same code as a lost server. */
const UNCODED_LOST_CONNECTION = /^(Connection terminated|timeout exceeded|timeout expired|Query read timeout)/;
const POOLER_REFUSED_LOGIN = /authentication failed|no such (database|user)|database ".*" does not exist/;

export function failureOf(error: unknown, isConnectionLost = false): DatabaseFailure {
  if (error instanceof DatabaseFailure) return error;
  const { code, message = "" } = (error ?? {}) as { code?: unknown; message?: string };
  if (typeof code === "string" && TRANSIENT_SOCKET_CODES.test(code)) return new DatabaseFailure(code, code, true);
  if (typeof code !== "string" || !SQL_STATE.test(code)) {
    return new DatabaseFailure(message, undefined, isConnectionLost || UNCODED_LOST_CONNECTION.test(message));
  }
  const isTransient = TRANSIENT_STATES.test(code) && !POOLER_REFUSED_LOGIN.test(message);
  return new DatabaseFailure(
    SAFE_MESSAGE_STATES.test(code) ? `${message} (${code})` : `error ${code}`,
    code,
    isTransient,
  );
}

export function notSetUp(schema: string): HandoffError {
  return new HandoffError(
    "NOT_SET_UP",
    `The schema ${JSON.stringify(schema)} is not set up for this release. Call saver.setup(), or run "handoff setup".`,
  );
}

export function isMissingObject(failure: DatabaseFailure): boolean {
  return MISSING_OBJECT_STATES.has(failure.sqlState ?? "");
}

/** The error that a caller gets once retrying is over. */
export function errorOf(failure: DatabaseFailure, schema: string): HandoffError {
  if (isMissingObject(failure)) return notSetUp(schema);
  const details = failure.sqlState ? { sqlState: failure.sqlState } : {};
  if (failure.isTransient) {
    const message = `The database stayed unavailable: ${failure.message}. What was saved before is safe; try again later.`;
    return new HandoffError("DATABASE_UNAVAILABLE", message, details);
  }
  const message = `The database refused the request: ${failure.message}. Check the connection settings and the role's grants.`;
  return new HandoffError("DATABASE_ERROR", message, details);
}
