import { hash } from "node:crypto";
import { eq, sql } from "drizzle-orm";
import { withTenant } from "../../base/tenant.js";
import type { Executor } from "../../db/executor.js";
import { snapshotKey } from "../address.js";
import type { Backend } from "../backend.js";
import type { Fetched } from "../fetched.js";
import { isStillThere, type LastSeenRow } from "../last-seen-row.js";
import { wasPruned } from "../refusals.js";
import type { ThreadCache } from "../thread-cache.js";
import type { SnapshotsRead } from "./plan.js";
import type { Save } from "./save.js";

/** Whether it takes a read to know that all that these saves build on is still there. */
export function mayHaveLostRows(backend: Backend, cache: ThreadCache, saves: Save[]): boolean {
  for (const save of saves) {
    for (const seen of backend.seenRows.neededBy(save)) if (!cache.rowVersions.includes(seen.rowVersion)) return true;
  }
  return false;
}

/** A read tells of a deletion only while no thread has the id. */
async function readDeletion(executor: Executor, threadId: string): Promise<string | null> {
  const [row] = await executor.run((q, { tombstones }) =>
    q
      .select({ deletion: sql<string>`xmin::text` })
      .from(tombstones)
      .where(eq(tombstones.idHash, hash("sha256", withTenant(executor.tenant, threadId), "buffer"))),
  );
  return row?.deletion ?? null;
}

/** Sets `isLost` on each save that builds on what is gone, given what was under each and a read of all of that. */
export async function markLosses(
  executor: Executor,
  cache: ThreadCache,
  needed: ReadonlyMap<Save, LastSeenRow[]>,
  { fetched, read }: { fetched: Fetched | undefined; read: SnapshotsRead },
): Promise<void> {
  const row = cache.stored?.row;
  const isGone = (seen: LastSeenRow): boolean => {
    const key = snapshotKey(seen.nsKey, seen.id);
    const snapshot = read.get(key);
    if (row && !snapshot && wasPruned(row, seen.id)) return false;
    return !isStillThere(seen, fetched?.rows.get(key) ?? [], Boolean(snapshot));
  };
  let deletion = row ? undefined : cache.deletion;
  for (const [save, lastSeen] of needed) {
    const { run } = save;
    const seenKey = run?.threadKey ?? lastSeen[0]?.threadKey;
    if (seenKey !== undefined && seenKey !== row?.key) {
      if (deletion === undefined) deletion = await readDeletion(executor, cache.threadId);
      if (deletion !== null && deletion !== run?.deletion) continue;
      save.isLost = run?.threadKey !== undefined;
    }
    save.isLost ||= lastSeen.some(isGone);
    if (run && save.isLost) run.hasLostSaves = true;
  }
}
