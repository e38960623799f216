import type { PgSchema } from "drizzle-orm/pg-core";

export function claimTables(_schema: PgSchema) {
  return {};
}
