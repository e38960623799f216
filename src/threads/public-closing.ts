export type { BriefOptions } from "../handoffs/handoffs.js";
export type { FoundHandoff } from "../handoffs/read.js";
export type { AbandonOptions, CloseOptions } from "./close.js";
export type { ReopenOptions } from "./reopen.js";
export type { Signal } from "./signal.js";
