import type { PgSchema } from "drizzle-orm/pg-core";

export function memoryTables(_schema: PgSchema) {
  return {};
}
