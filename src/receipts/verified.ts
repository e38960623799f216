import type { Context } from "../context.js";
import type { Session } from "../db/database.js";
import { hasCode } from "../errors.js";
import type { PrivacyTier } from "../handoffs/model.js";
import { fetchSnapshots } from "../snapshots/fetch.js";
import { ThreadMemory } from "../snapshots/memory.js";
import { type BranchRow, readBranch } from "./branch.js";
import { type CheckRecord, isStateSubject, type StateSubject } from "./model.js";
import { isWithin, statusesOf } from "./rules.js";
import { digestsIn } from "./state.js";
import { readRecords } from "./store.js";

/** The whole state's digest is a column. A check on channels needs each snapshot's body, so its pages are smaller. */
const PAGE = { digests: 2000, bodies: 32 };

async function* pagesOfBranch(session: Session, threadId: string, size: number): AsyncGenerator<BranchRow[]> {
  const starts = new Set<string | null>();
  // Each page starts once, so that damaged parent ids cannot loop.
  for (let start: string | null = null; !starts.has(start); ) {
    starts.add(start);
    const page: BranchRow[] = await readBranch(session, threadId, start, size);
    yield page;
    start = page[size - 1]?.previous ?? null;
  }
}

/** The snapshots of the head's branch, newest first, each with the names of the checks that hold there. */
async function* checksAlongBranch(context: Context, session: Session, threadId: string, records: CheckRecord[]) {
  const needsBodies = records.some(({ subject }) => subject !== "state");
  const memory = new ThreadMemory(threadId);
  for await (const page of pagesOfBranch(session, threadId, needsBodies ? PAGE.bodies : PAGE.digests)) {
    const targets = page.map(({ id }) => ({ nsKey: 0, id, withBody: true, withWrites: false }));
    const fetched = needsBodies ? await fetchSnapshots(context, memory, targets, session) : undefined;
    for (const { id, digest } of page) {
      const body = fetched?.snapshots.find((snapshot) => snapshot.id === id)?.body;
      if (needsBodies && !body) continue;
      const digestOf = body && digestsIn({ body, writes: [], dataKey: memory.dataKey });
      const statuses = statusesOf(records, (record) =>
        digestOf ? digestOf(record, record.subject as StateSubject) : digest,
      );
      yield { id, holding: [...statuses].flatMap(([record, status]) => (status === "current" ? [record] : [])) };
    }
    if (fetched) memory.items.retain(fetched.snapshots.at(-1)?.refs ?? []);
  }
}

async function stateRecords(session: Session, threadId: string, names?: readonly string[]): Promise<CheckRecord[]> {
  return (await readRecords(session, threadId, names)).filter(({ subject }) => isStateSubject(subject));
}

/** The id of the newest snapshot on the head's branch where all of the named state checks hold. */
export async function lastVerifiedId(
  context: Context,
  threadId: string,
  names: readonly string[],
  clearance: PrivacyTier,
): Promise<string | undefined> {
  const hasAll = (records: CheckRecord[]): boolean => {
    return names.every((name) => records.some((one) => one.passed && one.name === name && isWithin(one, clearance)));
  };
  await context.lanes.settled(threadId);
  const records = await stateRecords(context.db, threadId, names);
  if (!hasAll(records)) return undefined;
  for await (const { id, holding } of checksAlongBranch(context, context.db, threadId, records)) {
    if (hasAll(holding)) return id;
  }
  return undefined;
}

/**
 * The root snapshots that `lastVerified` gives for some set of names, which pruning must keep. If the state cannot be
 * read to tell, that is the whole branch.
 */
export async function verifiedSnapshotIds(context: Context, session: Session, threadId: string): Promise<string[]> {
  const records = await stateRecords(session, threadId);
  const nameCount = new Set(records.filter(({ passed }) => passed).map(({ name }) => name)).size;
  if (nameCount === 0) return [];
  const kept = new Map<string, Set<string>>();
  try {
    for await (const { id, holding } of checksAlongBranch(context, session, threadId, records)) {
      const names = new Set(holding.map(({ name }) => name));
      const isCovered = [...kept.values()].some((newer) => [...names].every((name) => newer.has(name)));
      if (names.size > 0 && !isCovered) kept.set(id, names);
      if (names.size === nameCount) break;
    }
    return [...kept.keys()];
  } catch (error) {
    if (!hasCode(error, "WRONG_KEY", "CORRUPT_DATA")) throw error;
    const ids: string[] = [];
    for await (const page of pagesOfBranch(session, threadId, PAGE.digests)) ids.push(...page.map(({ id }) => id));
    return ids;
  }
}
