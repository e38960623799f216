import { type Fault, toFailure, toHandoffError } from "../../src/db/failure.js";

const postgres = (code: string, message = ""): Fault => ({ code, message, routine: "ProcessInterrupts" });
const pgBouncer = (message: string): Fault => ({ code: "08P01", message });
const hosted = (message: string): Fault => ({ code: "XX000", message });
const citus = (routine: string, message: string): Fault => ({ code: "XX000", message, routine });
const reported = (fault: Fault) => toHandoffError(toFailure(fault), "handoff");

const PASSING: Record<string, Fault[]> = {
  Postgres: [
    ...["08006", "57P01", "57P02", "57P03", "57P05", "53300", "25006"],
    ...["57014", "25P03", "25P04", "55P03", "40001", "40P01", "53100", "53200", "58030"],
  ].map((code) => postgres(code)),
  Citus: [
    citus("MarkRemoteTransactionFailed", "failure on connection marked as essential: worker-1:5432"),
    citus("ReportResultError", "server closed the connection unexpectedly\n\tThis probably means"),
    citus("ReportResultError", "SSL SYSCALL error: EOF detected"),
    citus("InitializeCopyShardState", "could not connect to any active placements"),
    citus("ReportCopyError", "canceling statement due to lock timeout"),
    citus("ReportCopyError", "terminating connection due to administrator command"),
    citus("ReportCopyError", 'could not extend file "base/5/16384": No space left on device'),
  ],
  PgBouncer: [
    "no more connections allowed (max_client_conn)",
    "query_wait_timeout",
    "client_login_timeout (server down)",
    "server login has been failing, try again later (server_login_retry)",
    'database "app" is disabled',
    "server conn crashed?",
  ].map(pgBouncer),
  Supavisor: [
    "Max client connections reached",
    "MaxClientsInSessionMode: max clients reached - in Session mode max clients are limited to pool_size",
    "(ECHECKOUTTIMEOUT) unable to check out connection from the pool after 5000ms in Transaction mode",
    "DbHandler exited. Check logs for more information.",
    "Connection to database closed. Check logs for more information",
    "Failed to subscribe to tenant after multiple retries. Terminating.",
    "Authentication error, reason: :timeout, context: Handshake",
  ].map(hosted),
  Neon: [
    "Couldn't connect to compute node",
    "Control plane request failed",
    "Too many connections attempts",
    "You have exceeded the limit of concurrently active endpoints",
  ].map(hosted),
  "a driver": [
    ...["ECONNREFUSED", "ECONNRESET", "EPIPE", "EAI_AGAIN", "CONNECTION_CLOSED"].map((code) => ({ code })),
    { message: "Connection terminated unexpectedly" },
    { message: "timeout exceeded when trying to connect" },
  ],
};

const LASTING: [Fault, advice: string][] = [
  [postgres("42501", "permission denied for table handoff_threads"), "grants"],
  [postgres("28P01"), "password"],
  [postgres("3D000"), "database's name"],
  [postgres("22P05"), "UTF8"],
  [postgres("23514"), "constraint"],
  [postgres("25P02"), "Roll it back"],
  [postgres("53400"), "limits"],
  [postgres("54000"), "limits"],
  [postgres("XX001"), "backup"],
  [postgres("XX000", "cache lookup failed"), "server's log"],
  [citus("ReportCopyError", 'new row for relation "a" violates check constraint "b"'), "constraint"],
  [citus("ReportCopyError", "the app's trigger says: lock timeout"), "server's log"],
  [citus("ReportResultError", "cache lookup failed"), "server's log"],
  [postgres("08P01", "invalid message format"), "server's log"],
  ...[
    "password authentication failed",
    "no such user",
    "no such database: absent",
    "SSL required",
    "unsupported startup parameter: options",
  ].map((message): [Fault, string] => [pgBouncer(message), "connection string"]),
  ...[
    "Tenant or user not found",
    "(ENOTFOUND) tenant/user postgres.abc not found",
    "SSL connection is required",
    "Address not in tenant allow_list: {10, 0, 0, 1}",
    'Authentication error, reason: "Invalid format for user or db_name"',
    "password authentication failed for user 'ada'",
    "The endpoint ID is not specified.",
  ].map((message): [Fault, string] => [hosted(message), "connection string"]),
  [hosted("Your account or project has exceeded the compute time quota. Upgrade your plan."), "provider"],
  [hosted("The endpoint has been disabled. Enable it using Neon API and retry."), "provider"],
  [{ code: "DEPTH_ZERO_SELF_SIGNED_CERT", message: "self-signed certificate" }, "connection settings"],
  [{ message: "Cannot use a pool after calling end on the pool" }, "still open"],
];

it.each(Object.entries(PASSING))("what may pass at %s is DATABASE_UNAVAILABLE", (_, faults) => {
  expect(faults.filter((fault) => reported(fault).code !== "DATABASE_UNAVAILABLE")).toEqual([]);
});

it.each(LASTING)("%j is DATABASE_ERROR, with advice about %s", (fault, advice) => {
  const { code, message } = reported(fault);
  expect([code, message]).toEqual(["DATABASE_ERROR", expect.stringContaining(advice)]);
  expect(message.includes("grants")).toBe(advice === "grants");
});

it("does not quote a message of Postgres that may hold a value", () => {
  for (const code of ["22P02", "23505", "XX000"]) {
    expect(reported(postgres(code, "the secret")).message).not.toContain("secret");
  }
});
