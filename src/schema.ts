import { PgSchema } from "drizzle-orm/pg-core";
import { idOf } from "./input.js";
import { handoffViews } from "./schema-handoffs.js";
import { recordViews } from "./schema-records.js";

/** The public views of a saver with this `schema` option, for the app's own drizzle queries. */
export function viewsIn(schemaName: string) {
  // `pgSchema("public")` throws.
  const schema = new PgSchema(idOf(schemaName, "schema", 63));
  return { ...handoffViews(schema), ...recordViews(schema) };
}

/** The views in the default schema, `handoff`. */
export const {
  snapshotHandoffs,
  currentHandoffs,
  currentBlockers,
  reopenTriggers,
  latestByDedupeKey,
  internalHandoffs,
  publicHandoffs,
  journal,
  receipts,
} = viewsIn("handoff");
