export type { Claim } from "./claims/claims.js";
export type { Recovery } from "./claims/recovery.js";
export type { Runner, RunnerOptions } from "./claims/runner.js";
export type { EncryptionOptions } from "./codec/keys.js";
export { HandoffError, type HandoffErrorCode, type HandoffErrorDetails } from "./errors.js";
export { HandoffValue, handoffChannel } from "./handoffs/channel.js";
export type { Gap } from "./handoffs/gaps.js";
export type { BriefOptions } from "./handoffs/handoffs.js";
export type {
  Blocker,
  Condition,
  Decision,
  Evidence,
  Handoff,
  HandoffPatch,
  HandoffState,
  Json,
  PrivacyTier,
  ReopenTrigger,
  RunState,
  ThreadStatus,
} from "./handoffs/model.js";
export type { FoundHandoff, HandoffRevision } from "./handoffs/read.js";
export type { Consolidation } from "./journal/consolidate.js";
export type { ConsolidateOptions, JournalQuery } from "./journal/journal.js";
export type { JournalEntry, JournalFile, JournalType, NewJournalEntry } from "./journal/model.js";
export type { SearchMemoriesOptions } from "./memories/memories.js";
export type { Memory, MemoryType, NewMemory } from "./memories/model.js";
export type { DeriveContext, HandoffSaverOptions } from "./options.js";
export type { DsseEnvelope, InTotoStatement } from "./receipts/attest.js";
export type { Check, CheckOutcome, Receipt, ReceiptStatus, Subject } from "./receipts/model.js";
export type { AttestOptions, CheckOptions, ListReceiptsOptions } from "./receipts/receipts.js";
export { HandoffSaver } from "./saver.js";
export type { AbandonOptions, CloseOptions } from "./threads/close.js";
export type { ListThreadsOptions, ThreadPage, ThreadSummary } from "./threads/list.js";
export {
  type MigrateOptions,
  type MigrateProgress,
  type MigrateReport,
  migrateThreads,
} from "./threads/move/migrate.js";
export type { ReopenOptions } from "./threads/reopen.js";
export type { ResealOptions, ResealReport } from "./threads/reseal.js";
export type { PruneOptions, PruneReport } from "./threads/retention/prune.js";
export type { Signal } from "./threads/signal.js";
export type { VerifyOptions, VerifyReport } from "./threads/verify.js";
export type { HandoffWarning, HandoffWarningCode } from "./warnings.js";
