import { roles, unframe } from "../../codec/frame.js";
import { toSqlText } from "../../codec/text.js";
import type { Context } from "../../context.js";
import { hasCode } from "../../errors.js";
import { hasValue } from "../../snapshots/body.js";
import { fetchSnapshots } from "../../snapshots/fetch.js";
import { ThreadMemory } from "../../snapshots/memory.js";
import { pagesOf } from "../rows.js";
import { chunksOf, type SnapshotLink } from "../snapshot-links.js";
import { replayEnds } from "./keep.js";

type PackedCall = [taskId: string, path: string, ...writes: [channel: string, value: unknown][]];

const SEEDS_PER_READ = 16;

/** Takes out of `unseen` each channel that the thread has a write or a value of. */
async function strikeSeen(context: Context, threadId: string, links: SnapshotLink[], unseen: Map<number, Set<string>>) {
  const { db } = context;
  const memory = new ThreadMemory(threadId);
  await fetchSnapshots(context, memory, [], db);
  if (!memory.stored) return;
  for await (const page of pagesOf(db, db.tables.writes, memory.stored.row.key, { limit: 500 })) {
    for (const row of page) {
      const channels = unseen.get(row.ns_key as number);
      if (!channels?.size) continue;
      const role = roles.writes(row.ns_key as number, row.checkpoint_id as string);
      // Channel names are in the row itself, so its items are not needed.
      const calls: PackedCall[] = JSON.parse(unframe(row.body as Buffer, role, memory.dataKey).toString());
      for (const [, , ...writes] of calls) for (const [channel] of writes) channels.delete(toSqlText(channel));
    }
    if ([...unseen.values()].every((channels) => channels.size === 0)) return;
  }
  const names = new Set([...unseen.values()].flatMap((channels) => [...channels]));
  const ends = new Set([...names].flatMap((channel) => replayEnds(links, channel)));
  for (const chunk of chunksOf([...ends], SEEDS_PER_READ)) {
    const targets = chunk.map(({ nsKey, id }) => ({ nsKey, id, withBody: true, withWrites: false }));
    for (const { nsKey, body } of (await fetchSnapshots(context, memory, targets, db))?.snapshots ?? []) {
      const held = [...body.values.keys.filter((name) => hasValue(body.values, name)), body.handoffChannel ?? ""];
      for (const name of held) unseen.get(nsKey)?.delete(toSqlText(name));
    }
    memory.items.retain([]);
  }
}

/**
 * Tells the channels that are rebuilt from ancestors from those that only look it, having a version and never a stored
 * value, as an `UntrackedValue` does. Where the thread cannot be read to tell, all of them count.
 */
export async function channelHistoryOf(context: Context, threadId: string, links: SnapshotLink[]) {
  const unseen = new Map<number, Set<string>>();
  for (const { nsKey, replayed } of links) {
    for (const channel of replayed) unseen.set(nsKey, (unseen.get(nsKey) ?? new Set<string>()).add(channel));
  }
  try {
    if (unseen.size > 0) await strikeSeen(context, threadId, links, unseen);
  } catch (error) {
    if (!hasCode(error, "WRONG_KEY", "CORRUPT_DATA")) throw error;
    unseen.clear();
  }
  return (nsKey: number, channel: string): boolean => !unseen.get(nsKey)?.has(channel);
}
