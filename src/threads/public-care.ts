export { type MigrateOptions, type MigrateProgress, type MigrateReport, migrateThreads } from "./move/migrate.js";
export type { ResealOptions, ResealReport } from "./reseal.js";
export type { PruneOptions, PruneReport } from "./retention/prune.js";
export type { VerifyOptions, VerifyReport } from "./verify.js";
