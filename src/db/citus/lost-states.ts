// Citus reports some faults as internal errors, so that a dead worker would look like a bug and not be retried.

/** By the function of Citus that raises the error. */
const BY_ROUTINE = new Map([
  ...[
    "CheckRemoteTransactionsHealth",
    "ErrorIfPostCommitFailedShardPlacements",
    "FetchRemoteIntermediateResult",
    "fetch_intermediate_results",
    "FinishRemoteTransactionPrepare",
    "InitializeCopyShardState",
    "MarkRemoteTransactionFailed",
    "ScheduleNextPlacementExecution",
  ].map((routine) => [routine, "08006"] as const),
  ["CopyGetPlacementConnection", "53300"],
  // A shard has moved since the statement was planned.
  ["LoadGroupShardPlacement", "40001"],
]);

/** An `INSERT ... SELECT` sends its rows to a worker by `COPY`. Of an error there, Citus keeps only the words. */
const BY_WORDS_OF_COPY: [RegExp, string][] = [
  [/^canceling statement due to lock timeout/, "55P03"],
  [/^canceling statement due to/, "57014"],
  [/^terminating connection/, "57P01"],
  [/^deadlock detected|^canceling the transaction since it was involved in a distributed deadlock/, "40P01"],
  [/^could not serialize access/, "40001"],
  [/^cannot execute .* in a read-only transaction/, "25006"],
  [/^could not (extend|write to) file .*No space left/, "53100"],
  [/^out of (shared )?memory/, "53200"],
  [/^permission denied|^new row violates row-level security/, "42501"],
  [/^duplicate key value/, "23505"],
  [/^new row for relation .* violates check constraint/, "23514"],
  [/^null value in column/, "23502"],
  [/^index row (size|requires)/, "54000"],
];

/** What the coordinator's libpq says of a connection that broke under a statement or a commit. It gives no code. */
const LOST_CONNECTION =
  /^(server closed the connection|could not (receive|send) data|SSL (SYSCALL )?error|SSL connection has been closed|no connection to the server|connection not open|lost synchronization with server)/;

/** The SQLSTATE that an internal error stands for, if Citus raised it for a fault that has one. */
export function lostState(routine: string | undefined, message: string): string | undefined {
  if (routine === "ReportResultError") return LOST_CONNECTION.test(message) ? "08006" : undefined;
  if (routine === "ReportCopyError") return BY_WORDS_OF_COPY.find(([words]) => words.test(message))?.[1];
  return BY_ROUTINE.get(routine ?? "");
}
