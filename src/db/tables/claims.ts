import { integer, type PgSchema, text } from "drizzle-orm/pg-core";
import { bytea, idText, threadKey } from "./columns.js";

export function claimTables(schema: PgSchema) {
  /** What it takes to resume a runner's run. It counts only while `token` is the thread's claim token. */
  const runs = schema.table("handoff_runs", {
    thread: threadKey().primaryKey(),
    token: text("token").notNull(),
    /** The thread's `seq` when the run began. While it is still that, the run has committed nothing. */
    startSeq: integer("start_seq").notNull(),
    startHeadId: idText("start_head_id"),
    /** JSON: the starting checkpoint, breakpoints, durability and recursion limit. */
    settings: text("settings").notNull(),
    /** Framed in the role "run-input". Null for a null input. */
    input: bytea("input"),
    /** JSON: for each subgraph whose breakpoints the runner cannot see, the last step that it is known to have begun. */
    begun: text("begun").notNull().default("{}"),
    /** Recoveries begun since the run last made progress. */
    recoveries: integer("recoveries").notNull().default(0),
    /** The thread's `seq`, and a digest of how far the run had come, at the last recovery. */
    recoveredSeq: integer("recovered_seq"),
    recoveredMark: text("recovered_mark"),
  });

  return { runs };
}
