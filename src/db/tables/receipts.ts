import type { PgSchema } from "drizzle-orm/pg-core";

export function receiptTables(_schema: PgSchema) {
  return {};
}
