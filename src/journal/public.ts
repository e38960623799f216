export type { SearchMemoriesOptions } from "../memories/memories.js";
export type { Memory, MemoryType, NewMemory } from "../memories/model.js";
export type { DsseEnvelope, InTotoStatement } from "../receipts/attest.js";
export type { Check, CheckOutcome, Receipt, ReceiptStatus, Subject } from "../receipts/model.js";
export type { AttestOptions, CheckOptions, ListReceiptsOptions } from "../receipts/receipts.js";
export type { Consolidation } from "./consolidate.js";
export type { ConsolidateOptions, JournalQuery } from "./journal.js";
export type { JournalEntry, JournalFile, JournalType, NewJournalEntry } from "./model.js";
