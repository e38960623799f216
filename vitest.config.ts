import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path: string) => fileURLToPath(new URL(`src/${path}`, import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^langgraph-checkpoint-handoff$/, replacement: source("index.ts") },
      { find: /^langgraph-checkpoint-handoff\/schema$/, replacement: source("schema.ts") },
      { find: /^langgraph-checkpoint-handoff\/agent$/, replacement: source("agent/index.ts") },
    ],
  },
  test: {
    include: ["test/**/*.test.ts"],
    // LangGraph's validation suite calls `describe` and `it` without importing them.
    globals: true,
    globalSetup: "test/support/global-setup.ts",
    maxWorkers: 2,
    // A worker lives for seconds, too briefly for the optimising compilers to pay back the core that they take.
    execArgv: ["--no-opt", "--liftoff-only"],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    teardownTimeout: 60_000,
  },
});
