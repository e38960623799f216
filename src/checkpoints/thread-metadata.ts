import type { RunnableConfig } from "@langchain/core/runnables";
import { EXCLUDED_METADATA_KEYS } from "@langchain/langgraph-checkpoint";
import type { Json } from "../base/json.js";
import { setOwn, toSqlJson } from "../base/text.js";
import { checkSize } from "../codec/size.js";

export function toThreadMetadata(config: RunnableConfig): Record<string, Json> {
  const metadata: Record<string, Json> = {};
  const given = config.metadata ?? {};
  const entries: [string, unknown][] = [];
  for (const key of Object.keys(given)) {
    if (!EXCLUDED_METADATA_KEYS.has(key) && !key.startsWith("ls_") && key !== "run_id") entries.push([key, given[key]]);
  }
  if (entries.length > 0) checkSize(entries);
  for (const [key, value] of entries) {
    try {
      const plain = JSON.stringify(value, (_, inner) => (typeof inner === "bigint" ? String(inner) : inner));
      if (plain !== undefined) setOwn(metadata, key, JSON.parse(toSqlJson(JSON.parse(plain))));
    } catch {
      // It is the tracer's metadata too, where a cycle is harmless, so it must not fail a save.
      setOwn(metadata, key, "[not JSON]");
    }
  }
  return metadata;
}
