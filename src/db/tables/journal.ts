import { index, type PgSchema, primaryKey, smallint, text } from "drizzle-orm/pg-core";
import { idText, int8, threadKey, timeNow } from "./columns.js";

export function journalTables(schema: PgSchema) {
  const journal = schema.table(
    "handoff_journal",
    {
      thread: threadKey(),
      id: int8("id").generatedAlwaysAsIdentity(),
      at: timeNow("at"),
      /** The thread's tier when the entry was written. */
      tier: smallint("tier").notNull(),
      type: text("type").notNull(),
      text: text("text").notNull(),
      agent: text("agent"),
      project: text("project"),
      checkpointId: idText("checkpoint_id"),
    },
    (table) => [
      primaryKey({ name: "handoff_journal_pk", columns: [table.thread, table.id] }),
      index("handoff_journal_by_time").on(table.at),
    ],
  );

  return { journal };
}
