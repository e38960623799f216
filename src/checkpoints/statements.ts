import { sql } from "drizzle-orm";
import { hasCode } from "../base/errors.js";
import type { Json } from "../base/json.js";
import { replaceUnstorable, toSqlJson } from "../base/text.js";
import type { Executor } from "../db/executor.js";
import { numbersLiteral, textLiteral, textsLiteral } from "../db/literal.js";
import { type Built, build, perSchema, template } from "../db/statement.js";
import type { ThreadStatus } from "../handoff/model.js";
import type { ClaimRow } from "../thread-state/claim.js";
import type { Spans } from "../thread-state/revision.js";
import type { NewSnapshot, SaveRequest } from "./save/save-request.js";
import type { StoredProgress } from "./stored-progress.js";
import type { ThreadRow } from "./thread-row.js";

export interface ThreadStateRow extends StoredProgress {
  status: ThreadStatus;
  statusReason: string | null;
  tier: number;
  isTierSet: boolean;
  title: string | null;
  metadata: Record<string, Json>;
  fixedKeys: string[] | null;
  headId: string | null;
  head: number | null;
  current: number | null;
  lastRevision: number;
  entryCounts: number[];
}

export interface SnapshotRow {
  nsKey: number;
  ns: string;
  id: string;
  parentId: string | null;
  revision: number | null;
  createdAt: string;
  /** Whether it has the place that is reserved for the empty snapshot. */
  isFirst: boolean;
  /** Hex. */
  digest: string;
  /** Base64. */
  body: string;
}

/** A snapshot to read. With no id, its namespace's head. */
export interface ReadTarget {
  nsKey: number;
  id: string | null;
  withBody: boolean;
  withWrites: boolean;
}

/** A thread's newest item at some time. While it is there, every earlier item is as it was then. */
export interface NewestItem {
  id: number;
  mark: number;
}

export interface ReadRequest {
  targets: ReadTarget[];
  /** What the caller has cached, which is not sent again if it still holds. */
  rowVersion?: number;
  cacheEpoch?: number;
  newestItem?: NewestItem | null;
  revisions?: number[];
  alsoRevisions?: number[];
  asBytes?: true;
  withRecords?: true | undefined;
}

/** Enough of a thread's records to tell whether they need to be read. */
export interface RecordMarks {
  /** It differs whenever the journal's entries do. Null if there are none. */
  journal: string | null;
  hasReceipts: boolean;
}

export interface FoundThread {
  thread: ThreadRow;
  claim: ClaimRow | null;
  knowsItems: boolean;
  /** This and `anchor` are null when the request's row version is still the thread's. */
  threadState: ThreadStateRow | null;
  newestItem: NewestItem | null;
  snapshots: SnapshotRow[];
  writes: { nsKey: number; id: string; body: string }[];
  revisions: (Spans & { id: number; tier: number })[] | null;
  entries: [field: number, number: number, value: unknown][] | null;
  records: RecordMarks | null;
}

export interface AbsentThread {
  thread?: undefined;
  /** Null unless a thread with this id was deleted. It differs after each deletion. */
  deletion: string | null;
  /** The thread is there, but an app's row security policy hides it from this caller. */
  isHidden: boolean;
}

export interface ItemRow {
  item: number;
  /** The first five bytes, in hex. */
  head: string;
  /** The rest: JSON, or "=" and base64. */
  part: string;
}

export type ReadReply = (FoundThread | AbsentThread) & { items: ItemRow[] };

/** One thread's part of a commit, and the bytes that its rows point into. */
export interface Change {
  /** The thread's, with its tenant. */
  name: string;
  request: SaveRequest;
  bytes: Buffer[];
  /** Whether it is an ordinary step, which `handoff_save_step` can take too. */
  isStep: boolean;
}

export type SaveOutcome =
  | { outcome: "saved"; key: number; cancelledRunner?: string }
  | { outcome: "busy"; holder: string; expiresAt: string }
  | { outcome: "stale" | "locked" | "lost" };

/** An item is not valid text: it is damaged, or the database's encoding lacks one of its characters. */
const NOT_TEXT_STATES = new Set<string | undefined>(["22021", "22P05"]);

function buildStatements(schema: string) {
  const [name, given] = [sql.identifier(schema), sql.placeholder];
  const bytes = given("bytes");
  return {
    read: template<{ tenant: string; id: string; request: string; known: string }>(
      sql`select * from ${name}.handoff_read(${given("tenant")}, ${given("id")}, ${given("request")}, ${given("known")})`,
    ),
    save: template<{ changes: string; bytes: Buffer; waitMs: number }>(
      sql`select ${name}.handoff_save(${given("changes")}, ${bytes}, ${given("waitMs")}) as outcomes`,
    ),
    step: build(sql`select where ${name}.handoff_save_step(${given("step")}, ${bytes}, ${bytes}, ${bytes})`).sql,
  };
}

const cachedStatements = perSchema(({ schema }: Executor) => buildStatements(schema));

/** `known` is a multirange of the items that need not be sent. */
export async function readThread(
  executor: Executor,
  rowId: string,
  request: ReadRequest,
  known = "{}",
): Promise<ReadReply> {
  const statement = cachedStatements(executor).read({
    tenant: executor.tenant,
    id: rowId,
    request: toSqlJson(request),
    known,
  });
  try {
    const rows = await executor.query<ItemRow>({ ...statement, isOfOneInstant: true });
    return { items: rows.slice(1), ...JSON.parse(rows[0]?.part as string) };
  } catch (error) {
    const sqlState = hasCode(error, "DATABASE_ERROR") ? error.details.sqlState : undefined;
    if (request.asBytes || !NOT_TEXT_STATES.has(sqlState)) throw error;
    return readThread(executor, rowId, { ...request, asBytes: true }, known);
  }
}

/** With `waitMs` 0, a thread that another transaction has locked is skipped. */
export function saveStatement(executor: Executor, changes: Change[], waitMs: number): Built {
  return cachedStatements(executor).save({
    changes: toSqlJson(changes.map((change) => change.request)),
    bytes: Buffer.concat(changes.flatMap((c) => c.bytes)),
    waitMs,
  });
}

/** The fields `item_refs` and `item_ends`. An app's `array_nulls` could turn a NULL in an array into text. */
function itemsLiteral(items: NonNullable<SaveRequest["items"]>): string {
  const ends = [0];
  for (const { length } of items) ends.push((ends.at(-1) as number) + length);
  return `${textsLiteral(items.map(({ refs = [] }) => `{${refs}}`))},${numbersLiteral(ends)}`;
}

/** For a change that `isStep`. It gives a row if that was saved. */
export function stepStatement(executor: Executor, { request, bytes }: Change): Built {
  const snapshot = request.snapshots?.[0] as NewSnapshot;
  const writes = request.writes?.[0];
  const fields = [
    request.key,
    request.planned_on,
    request.stamp,
    textLiteral(request.claim_token),
    request.seq,
    textLiteral(request.greatest_id),
    textLiteral(request.progress),
    textsLiteral(request.next_nodes),
    textLiteral(snapshot.parent_id),
    textLiteral(snapshot.checkpoint_id),
    textsLiteral(snapshot.next_nodes),
    snapshot.step,
    textLiteral(snapshot.source),
    snapshot.size,
    snapshot.revision_id,
    textsLiteral(snapshot.rebuilt),
    `\\${snapshot.digest}`,
    textLiteral(snapshot.trace_id),
    numbersLiteral(snapshot.refs),
    textLiteral(writes?.id),
    textLiteral(writes?.refs),
    request.next_item,
    request.items ? itemsLiteral(request.items) : ",",
  ];
  const items = request.items && Buffer.concat(bytes.slice(writes ? 2 : 1));
  const params = [replaceUnstorable(`(${fields})`), bytes[0], writes && bytes[1], items];
  return { sql: cachedStatements(executor).step, params, rowMode: "array" };
}

export function parseOutcomes(rows: { outcomes: string }[]): SaveOutcome[] {
  return JSON.parse(rows[0]?.outcomes as string);
}

/** Saves within a transaction that has locked the thread, if it exists. */
export async function saveLocked(executor: Executor, change: Change): Promise<SaveOutcome> {
  return parseOutcomes(
    await executor.query(saveStatement(executor, [change], executor.lockWaitMs ?? 2000)),
  )[0] as SaveOutcome;
}
