import { hash } from "node:crypto";
import type { RunnableConfig } from "@langchain/core/runnables";
import { getCheckpointId } from "@langchain/langgraph-checkpoint";
import { invalidInput } from "../base/errors.js";
import { parseId, parseThreadId } from "../base/schemas.js";
import { DEFAULT_TENANT } from "../base/tenant.js";

const MAX_CHECKPOINT_ID_BYTES = 500;
const MAX_NAMESPACE_BYTES = 1_000_000;

/** The key in `configurable` that carries a claim. LangChain keeps keys that say "token" out of traces. */
export const CLAIM_KEY = "handoff_claim_token";

export interface Address {
  threadId: string;
  ns: string;
  nsKey: number;
  checkpointId: string | null;
}

/** A run passes the same ids in call after call. */
function unlessRepeated(parse: (value: unknown) => string): (value: unknown) => string {
  let last: string | undefined;
  return (value) => {
    if (last === undefined || value !== last) last = parse(value);
    return last;
  };
}

export const parseCheckpointId = unlessRepeated((value) => parseId(value, MAX_CHECKPOINT_ID_BYTES, "checkpoint_id"));
const parseOwnThreadId = unlessRepeated(parseThreadId);

export function parseNamespace(value: unknown): string {
  return value === undefined || value === null || value === ""
    ? ""
    : parseId(value, MAX_NAMESPACE_BYTES, "checkpoint_ns");
}

/** 0 for the root, else 52 bits of the namespace's SHA-256, plus one. */
export function toNsKey(ns: string): number {
  return ns === "" ? 0 : Number.parseInt(hash("sha256", ns).slice(0, 13), 16) + 1;
}

export function parseAddress(config: RunnableConfig): Address {
  if (config?.configurable?.thread_id === undefined) {
    throw invalidInput('A checkpointer needs a thread. Pass { configurable: { thread_id: "…" } } in the config.');
  }
  const ns = parseNamespace(config.configurable.checkpoint_ns);
  const checkpointId = getCheckpointId(config);
  return {
    threadId: parseOwnThreadId(config.configurable.thread_id),
    ns,
    nsKey: toNsKey(ns),
    checkpointId: checkpointId === "" ? null : parseCheckpointId(checkpointId),
  };
}

export function toConfig(threadId: string, ns: string, checkpointId: string): RunnableConfig {
  return { configurable: { thread_id: threadId, checkpoint_ns: ns, checkpoint_id: checkpointId } };
}

/** It names the tenant and the thread too: a graph that a node runs on another inherits the node's `configurable`. */
export function claimValue(tenant: string, threadId: string, token: string): string {
  const scope = tenant === DEFAULT_TENANT ? "" : `@${Buffer.from(tenant).toString("base64url")}`;
  return `${token}${scope}:${threadId}`;
}

export function claimTokenIn(config: RunnableConfig, tenant: string, threadId: string): string | null {
  const value: unknown = config.configurable?.[CLAIM_KEY];
  if (typeof value !== "string") return null;
  const token = value.slice(0, value.search(/[@:]/));
  return value === claimValue(tenant, threadId, token) ? token : null;
}

/** No id is empty or holds NUL. The root's key is the id itself, which has been hashed already. */
export function snapshotKey(nsKey: number, checkpointId: string): string {
  return nsKey === 0 ? checkpointId : `${nsKey}\0${checkpointId}`;
}
