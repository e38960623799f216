import type { RunnableConfig } from "@langchain/core/runnables";
import type { CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { claimLost, threadBusy } from "../../base/errors.js";
import { traced } from "../../base/tracing.js";
import { isFromRun, isOutsideNodes } from "../../langgraph/run-config.js";
import type { ClaimRow } from "../../thread-state/claim.js";
import { docIn } from "../../thread-state/thread-state.js";
import { claimTokenIn, parseAddress, snapshotKey } from "../address.js";
import type { Engine } from "../engine.js";
import { prunedError, wasPruned } from "../refusals.js";
import { MissingRowsCheck } from "../row-counts/missing-rows-check.js";
import { damagedHead } from "./damaged-head.js";
import { fetchSnapshots } from "./fetch.js";
import { decodeTuple } from "./tuple.js";

/** Its saves would be refused anyway, but by default LangGraph would first run every node. */
function checkClaim(
  config: RunnableConfig,
  tenant: string,
  threadId: string,
  claim: ClaimRow | null | undefined,
): void {
  const token = claimTokenIn(config, tenant, threadId);
  if (token !== null && token !== claim?.token) throw claimLost(threadId);
  if (token === null && claim?.isLive) throw threadBusy(threadId, claim.agent, new Date(claim.expiresAt));
}

export function getTuple(engine: Engine, config: RunnableConfig): Promise<CheckpointTuple | undefined> {
  return traced("handoff.load", {}, async (span) => {
    if (config?.configurable?.thread_id === undefined && !isFromRun(config)) return undefined;
    const { threadId, nsKey, checkpointId } = parseAddress(config);
    span.setAttribute("gen_ai.conversation.id", threadId);
    const run = engine.runs.of(config, engine.db.tenant, threadId, isOutsideNodes(config));
    const { fetched, stored, deletion } = await engine.saveQueue.read(threadId, run, async (cache) => {
      const found = await fetchSnapshots(engine, cache, [
        { nsKey, id: checkpointId, withBody: true, withWrites: true },
      ]);
      for (const snapshot of found?.snapshots ?? []) cache.remember(snapshot);
      return { fetched: found, stored: cache.stored, deletion: cache.stored ? undefined : cache.deletion };
    });
    const snapshot = fetched?.snapshots[0];
    if (run && isOutsideNodes(config)) {
      const reopens = stored?.threadState.status === "closed" || stored?.threadState.status === "abandoned";
      // LangGraph may read the head as well as the checkpoint that it starts from.
      const lastSeen = run.lastSeen?.filter(({ rowVersion }) => rowVersion === stored?.row.rowVersion);
      Object.assign(run, { threadKey: stored?.row.key, deletion, reopens, lastSeen });
      checkClaim(config, engine.db.tenant, threadId, fetched?.claim);
    }
    if (fetched) await new MissingRowsCheck(engine.db, fetched).checkAnswer(nsKey, checkpointId);
    // Given nothing, LangGraph would go on as if the thread were new.
    if (run && stored && !snapshot && checkpointId !== null && wasPruned(stored.row, checkpointId)) {
      throw prunedError(threadId, checkpointId);
    }
    if (!fetched || !stored || !snapshot) return undefined;
    engine.seenRows.noteRead(
      threadId,
      run,
      stored.row,
      snapshot,
      fetched.rows.get(snapshotKey(nsKey, snapshot.id)) ?? [],
    );
    const { headId } = stored.threadState;
    if (run && isOutsideNodes(config) && snapshot.id === headId) {
      run.position = { checkpointId: headId, handoff: snapshot.isPlaceholder ? undefined : docIn(snapshot.revision) };
    }
    span.setAttributes({
      "handoff.size": snapshot.body.values.size,
      "handoff.channels": snapshot.body.values.keys.length,
      "handoff.bytes_read": fetched.bytes,
    });
    return decodeTuple(engine, threadId, snapshot, fetched, stored.threadState);
  }).catch((error: unknown) => damagedHead(engine, config, error));
}
