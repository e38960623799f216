import { defineConfig } from "drizzle-kit";

export default defineConfig({ dialect: "postgresql", schema: "./scripts/placeholder-schema.ts", out: "./migrations" });
