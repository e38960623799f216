export * from "./claims/public.js";
export type { EncryptionOptions } from "./codec/keys.js";
export { HandoffError, type HandoffErrorCode, type HandoffErrorDetails } from "./errors.js";
export { HandoffValue, handoffChannel } from "./handoffs/channel.js";
export type { Gap } from "./handoffs/gaps.js";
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
export type { HandoffRevision } from "./handoffs/read.js";
export * from "./journal/public.js";
export type { DeriveContext, HandoffSaverOptions } from "./options.js";
export { HandoffSaver } from "./saver.js";
export type { ListThreadsOptions, ThreadPage, ThreadSummary } from "./threads/list.js";
export * from "./threads/public-care.js";
export * from "./threads/public-closing.js";
export type { HandoffWarning, HandoffWarningCode } from "./warnings.js";
