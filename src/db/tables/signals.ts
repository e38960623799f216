import type { PgSchema } from "drizzle-orm/pg-core";

export function signalTables(_schema: PgSchema) {
  return {};
}
