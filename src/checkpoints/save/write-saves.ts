import { claimLost, type HandoffError, threadBusy } from "../../base/errors.js";
import { recoveryCancelled } from "../../base/warnings.js";
import type { Executor } from "../../db/executor.js";
import { snapshotKey } from "../address.js";
import type { Backend } from "../backend.js";
import { showsBlockerText } from "../backend.js";
import type { WritesCall } from "../body.js";
import type { LastSeenRow } from "../last-seen-row.js";
import { fetchSnapshots } from "../load/fetch.js";
import { wasPruned } from "../refusals.js";
import { type Change, type ReadTarget, type SaveOutcome, saveLocked } from "../statements.js";
import type { Snapshot, ThreadCache } from "../thread-cache.js";
import { lockThread } from "../thread-row.js";
import type { Committer, Waiting } from "./committer.js";
import { findCopiedSnapshot } from "./copied-snapshot.js";
import { markLosses, mayHaveLostRows } from "./lost-saves.js";
import { planSave, type SavePlan } from "./plan.js";
import { planStep } from "./plan-step.js";
import type { Save } from "./save.js";
import { toTaskEvent } from "./task-event.js";

function hasParents(cache: ThreadCache, saves: Save[]): boolean {
  const coming = new Set<string>();
  return saves.every((save) => {
    if (!cache.stored) return save.checkpointId === null || save.run !== undefined;
    if (save.kind === "writes") return true;
    coming.add(snapshotKey(save.nsKey, save.id));
    if (save.checkpointId === null) return save.ns !== "" || cache.stored.threadState.headId === null;
    const parentKey = snapshotKey(save.nsKey, save.checkpointId);
    return cache.recent.has(parentKey) || coming.has(parentKey);
  });
}

/** Undefined if the saves cannot be planned with no read. The database still checks that `cache` is current. */
function planOnCache(backend: Backend, cache: ThreadCache, saves: Save[]): SavePlan | undefined {
  if (cache.stored === undefined || mayHaveLostRows(backend, cache, saves)) return undefined;
  return planStep(backend, cache, saves) ?? (hasParents(cache, saves) ? planSave(backend, cache, saves) : undefined);
}

function toReadTargets(needed: ReadonlyMap<Save, LastSeenRow[]>): ReadTarget[] {
  const targets = new Map<string, ReadTarget>();
  const want = (nsKey: number, id: string | null, withWrites: boolean): void => {
    const key = id === null ? "" : snapshotKey(nsKey, id);
    if (withWrites || !targets.has(key)) targets.set(key, { nsKey, id, withBody: true, withWrites });
  };
  for (const [save, lastSeen] of needed) {
    // Reading what a save follows on is what lets it share those items.
    if (save.checkpointId !== null || save.ns === "") want(save.nsKey, save.checkpointId, false);
    if (save.kind === "put") want(save.nsKey, save.id, save.ns === "");
    for (const { nsKey, id, rows } of lastSeen) want(nsKey, id, rows > 0);
  }
  return [...targets.values()];
}

/** Writes that another process made ahead of a snapshot count for its handoff just as our own do. */
async function adoptEarlyWrites(backend: Backend, cache: ThreadCache, id: string, rows: WritesCall[][]): Promise<void> {
  const known = cache.early.get(id);
  if (known?.rows === rows.length) return;
  const events = known?.events.filter((event) => event.ns !== "") ?? [];
  for (const { taskId, path, writes: stored } of rows.flat()) {
    const writes = await Promise.all(
      stored.map(async ([channel, tree]): Promise<[string, unknown]> => [channel, await backend.codec.decode(tree)]),
    );
    const task = { ns: "", checkpointId: id, taskId, path, writes };
    events.push(toTaskEvent(task, backend.handoffChannels, showsBlockerText(backend)));
  }
  cache.early.set(id, { events, rows: rows.length });
}

async function planAfresh(backend: Backend, cache: ThreadCache, saves: Save[], executor?: Executor): Promise<SavePlan> {
  cache.items.rollBack();
  const needed = new Map(saves.map((save) => [save, backend.seenRows.neededBy(save)]));
  const targets = toReadTargets(needed);
  // A thread that a run has already used is not imported again: it was deleted or lost.
  const isUsed = saves.some(({ run }) => run?.threadKey !== undefined);
  const fetched = await fetchSnapshots(backend, cache, targets, executor ?? (isUsed ? backend.db : undefined));
  const read = new Map<string, Snapshot | null>();
  for (const { nsKey, id } of targets) if (id !== null) read.set(snapshotKey(nsKey, id), null);
  for (const snapshot of fetched?.snapshots ?? []) {
    read.set(snapshotKey(snapshot.nsKey, snapshot.id), snapshot);
    cache.remember(snapshot);
  }
  await markLosses(executor ?? backend.db, cache, needed, { fetched, read });
  for (const { id, withWrites } of targets) {
    const rows = withWrites && id !== null ? fetched?.writes.get(snapshotKey(0, id)) : undefined;
    if (rows && !read.get(snapshotKey(0, id as string))) await adoptEarlyWrites(backend, cache, id as string, rows);
  }
  for (const save of saves) {
    if (!fetched || save.kind !== "put" || save.source !== "fork" || save.checkpointId === null) continue;
    if (read.get(snapshotKey(save.nsKey, save.checkpointId)) || !wasPruned(fetched.thread, save.checkpointId)) continue;
    save.copyOf = await findCopiedSnapshot(backend, executor ?? backend.db, fetched.thread.key, save);
  }
  return planSave(backend, cache, saves, read);
}

/** Applies a plan that was saved. False if it must be made again. Throws if the thread's claim refused it. */
function settle({ settings }: Backend, cache: ThreadCache, plan: SavePlan, outcome: SaveOutcome | undefined): boolean {
  const { threadId } = cache;
  if (outcome?.outcome === "lost") throw claimLost(threadId);
  if (outcome?.outcome === "busy") throw threadBusy(threadId, outcome.holder, new Date(outcome.expiresAt));
  if (outcome?.outcome !== "saved") return outcome === undefined;
  cache.apply(plan, outcome.key);
  if (outcome.cancelledRunner !== undefined) {
    settings.warn(recoveryCancelled(threadId, outcome.cancelledRunner, "the thread was saved to without a claim"));
  }
  return true;
}

/**
 * Commits one thread's saves, and returns those that were refused. They are planned on the cache, which makes a save
 * one round trip; if that was out of date, on a fresh read; and if another writer wins again, under the thread's lock.
 */
export async function writeSaves(
  backend: Backend,
  committer: Committer,
  cache: ThreadCache,
  saves: Save[],
  waiting: Waiting,
): Promise<ReadonlyMap<Save, HandoffError>> {
  try {
    const cached = planOnCache(backend, cache, saves);
    if (
      cached?.refusals.size === 0 &&
      settle(backend, cache, cached, await committer.submit(cached.change as Change, waiting))
    ) {
      return cached.refusals;
    }
    const fresh = await planAfresh(backend, cache, saves);
    if (settle(backend, cache, fresh, fresh.change && (await committer.submit(fresh.change, waiting))))
      return fresh.refusals;
    for (;;) {
      const [plan, outcome] = await backend.db.transaction(async (executor) => {
        await lockThread(executor, backend.stagedAs ?? cache.threadId);
        const locked = await planAfresh(backend, cache, saves, executor);
        return [locked, locked.change && (await saveLocked(executor, locked.change))] as const;
      }, waiting);
      // It can be stale only if the thread was created at this very moment.
      if (settle(backend, cache, plan, outcome)) return plan.refusals;
    }
  } finally {
    cache.items.rollBack();
  }
}
