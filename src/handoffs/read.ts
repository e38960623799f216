import type { Context } from "../context.js";
import { checkpointIdOf } from "../snapshots/address.js";
import { ledgerFrom, revisionsOf } from "../snapshots/fetch.js";
import { readThread } from "../snapshots/store.js";
import { importIfAbsent } from "../threads/edit.js";
import { selectThreads, type ThreadSummary } from "../threads/list.js";
import { currentHandoffOf, handoffOf, type Ledger, sheetIn } from "./ledger.js";
import { type Handoff, mostPrivate, type PrivacyTier, tierRank } from "./model.js";
import type { Revision } from "./revision.js";
import { hasDedupeKey, listRevisions, olderThreadIds, revisionOfSnapshot } from "./store.js";

/** The current handoff as it was after one change. It leaves out interrupts and errors, which the journal has. */
export interface HandoffRevision extends Handoff {
  /** Rises with each change. Pass it as `before` for the next page. */
  revision: number;
  createdAt: Date;
  /** Who sent the patch or held the claim, if known. Names are not screened, so a public reader gets null. */
  agent: string | null;
  /** The thread's head at the time. */
  checkpointId: string | null;
}

/** The newest thread with a dedupe key. */
export interface FoundHandoff extends ThreadSummary {
  /** The older threads with that key, newest first. */
  olderThreadIds: string[];
}

/** Undefined for a thread above the clearance, just as for one that does not exist. */
async function readVisible(
  context: Context,
  threadId: string,
  clearance: PrivacyTier,
  alsoRevisions: number[] = [],
): Promise<{ ledger: Ledger; revisions: Map<number, Revision> } | undefined> {
  const reply = await readThread(context.db, threadId, { targets: [], alsoRevisions });
  if (!reply.thread) return undefined;
  const revisions = revisionsOf(reply);
  const ledger = ledgerFrom(reply.ledger, revisions);
  return tierRank(ledger.tier) <= tierRank(clearance) ? { ledger, revisions } : undefined;
}

export async function getHandoff(
  context: Context,
  threadId: string,
  checkpointId: string | undefined,
  clearance: PrivacyTier,
): Promise<Handoff | undefined> {
  await importIfAbsent(context, threadId);
  if (checkpointId === undefined) {
    const found = await readVisible(context, threadId, clearance);
    return found && currentHandoffOf(found.ledger, threadId, clearance);
  }
  const snapshot = await revisionOfSnapshot(context.db, threadId, checkpointIdOf(checkpointId));
  const found = snapshot && (await readVisible(context, threadId, clearance, [snapshot.revision ?? 0]));
  if (!found) return undefined;
  const revision = found.revisions.get(snapshot.revision ?? 0);
  const tier = mostPrivate(found.ledger.tier, revision?.tier);
  return tierRank(tier) <= tierRank(clearance) ? handoffOf(sheetIn(revision), threadId, tier) : undefined;
}

export async function getHistory(
  context: Context,
  threadId: string,
  { clearance, before, limit }: { clearance: PrivacyTier; before: number | undefined; limit: number },
): Promise<HandoffRevision[]> {
  await importIfAbsent(context, threadId);
  const rows = await listRevisions(context.db, threadId, { maxTier: tierRank(clearance), before, limit });
  const found = await readVisible(
    context,
    threadId,
    clearance,
    rows.map(({ id }) => id),
  );
  return rows.flatMap(({ id, created_at, agent, checkpoint_id }) => {
    const revision = found?.revisions.get(id);
    const tier = found && mostPrivate(found.ledger.tier, revision?.tier);
    if (!revision || !tier || tierRank(tier) > tierRank(clearance)) return [];
    const handoff = handoffOf(revision.sheet, threadId, tier);
    const author = clearance === "public-safe" ? null : agent;
    return [{ ...handoff, revision: id, createdAt: created_at, agent: author, checkpointId: checkpoint_id }];
  });
}

export async function findHandoff(
  { db }: Context,
  dedupeKey: string,
  clearance: PrivacyTier,
): Promise<FoundHandoff | undefined> {
  const [newest] = await selectThreads(db, hasDedupeKey(dedupeKey), clearance, 1);
  if (!newest) return undefined;
  return { ...newest.summary, olderThreadIds: await olderThreadIds(db, dedupeKey, newest.key, tierRank(clearance)) };
}
