import { ItemTable } from "../codec/item-table.js";
import type { DataKey } from "../codec/keys.js";
import { Node, type Tree } from "../codec/tree.js";
import type { HandoffDoc } from "../handoff/doc.js";
import type { Revision } from "../thread-state/revision.js";
import { docIn, type ThreadState } from "../thread-state/thread-state.js";
import { snapshotKey } from "./address.js";
import type { Counts, SnapshotBody } from "./body.js";
import { type EarlyWrites, EarlyWritesById } from "./early-writes.js";
import type { NewestItem } from "./statements.js";
import { commitTag, type ThreadRow } from "./thread-row.js";

/**
 * A handoff channel's value, and what it was parsed into. The tree shows that a later value is equal even if it is a
 * clone, or from another build of this package, which `parseChannelValue` would validate and hash again at each step.
 */
export interface ParsedHandoff {
  tree: Tree | undefined;
  doc: HandoffDoc;
}

export interface Snapshot extends Counts {
  nsKey: number;
  ns: string;
  id: string;
  parentId: string | null;
  body: SnapshotBody;
  revision: Revision | null;
  /** The items that its row names. */
  refs: number[];
  /** Whether it is the empty snapshot that an edit gave a thread that had none. */
  isPlaceholder: boolean;
  /** For one that was saved here: its handoff channel, which need not be parsed again while it stays the same. */
  handoff?: ParsedHandoff | undefined;
}

/** What a thread will be once a planned change is committed. */
export interface PlannedThread {
  /** A new thread has no key yet. */
  row: ThreadRow;
  threadState: ThreadState;
  dataKey: DataKey | undefined;
  /** What changes in `early`. Undefined takes an entry out. */
  earlyChanges: ReadonlyMap<string, EarlyWrites | undefined>;
  snapshots: Snapshot[];
  /** Tells the runs whose saves these were. */
  onApplied(row: ThreadRow): void;
}

/** Enough for a run's root and the subgraphs under it. Older ones are read again if a save needs them. */
const MAX_RECENT = 256;
const KEPT_RECENT = 2;
/** A run that is further behind the others on its thread pays one read. */
const MAX_ROW_VERSIONS = 32;
/** Items that no recent snapshot uses are forgotten when they outweigh the rest by this much. */
const GARBAGE_BYTES = 4 * 1024 * 1024;
/** Estimated heap bytes: of a thread with nothing in it, of a node, of a list's slot, and of a handoff entry. */
const BASE_BYTES = 12_000;
const NODE_BYTES = 240;
const ENTRY_BYTES = 500;

/** A thread is weighed after each save, and its handoff seldom changes. */
const docWeights = new WeakMap<HandoffDoc, number>();

function weighDoc(doc: HandoffDoc): number {
  let bytes = docWeights.get(doc);
  if (bytes !== undefined) return bytes;
  bytes = doc.removed.size * ENTRY_BYTES;
  for (const entries of Object.values(doc.fields)) {
    for (const { json } of entries.values()) bytes += ENTRY_BYTES + 2 * json.length;
  }
  docWeights.set(doc, bytes);
  return bytes;
}

/** What this process last saw of one thread. It is only a hint: the database checks it at each read and save. */
export class ThreadCache {
  /** Undefined until it is read. Null: no such thread. */
  stored: { row: ThreadRow; threadState: ThreadState } | null | undefined;
  /** For a thread that does not exist: the mark of its latest deletion, if any. */
  deletion: string | null = null;
  /** Of the thread whose items are in `items`. */
  cacheEpoch: number | undefined;
  dataKey: DataKey | undefined;
  items = new ItemTable();
  newestItem: NewestItem | null = null;
  /** The thread's latest row versions, with no unknown change between them. `stored` has all that they had. */
  rowVersions: number[] = [];
  readonly recent = new Map<string, Snapshot>();
  readonly early = new EarlyWritesById();
  /** No root snapshot has a greater id, and all writes under such ids are in `early`. Null if that is not known. */
  newAbove: string | null = "";
  /** What the cache of idle threads takes it to weigh. */
  enteredWeight = 0;
  #liveBytes = 0;

  constructor(readonly threadId: string) {}

  get head(): Snapshot | undefined {
    const headId = this.stored?.threadState.headId;
    return headId ? this.recent.get(snapshotKey(0, headId)) : undefined;
  }

  remember(snapshot: Snapshot): void {
    const key = snapshotKey(snapshot.nsKey, snapshot.id);
    this.recent.delete(key);
    this.recent.set(key, snapshot);
    if (this.recent.size > MAX_RECENT) this.recent.delete(this.recent.keys().next().value as string);
  }

  /** Takes in a plan whose change the database has committed. Nothing else moves the cache on without a read. */
  apply(plan: PlannedThread, threadKey: number): void {
    const row = { ...plan.row, key: threadKey };
    if (row.nextItem > (this.stored?.row.nextItem ?? 1)) {
      this.newestItem = { id: row.nextItem - 1, mark: commitTag(row.rowVersion) };
    }
    this.items.commit();
    this.stored = { row, threadState: plan.threadState };
    if (this.rowVersions.push(row.rowVersion) > MAX_ROW_VERSIONS) this.rowVersions.shift();
    this.cacheEpoch = row.cacheEpoch;
    this.dataKey = plan.dataKey;
    for (const [id, writes] of plan.earlyChanges) {
      if (writes) this.early.set(id, writes);
      else this.early.delete(id);
    }
    for (const snapshot of plan.snapshots) {
      this.remember(snapshot);
      if (snapshot.nsKey === 0 && this.newAbove !== null && snapshot.id > this.newAbove) this.newAbove = snapshot.id;
    }
    for (const { nsKey, parentId } of plan.snapshots) {
      if (parentId !== null) this.recent.delete(snapshotKey(nsKey, parentId));
    }
    plan.onApplied(row);
  }

  forgetItems(): void {
    this.items = new ItemTable();
    this.#liveBytes = 0;
    this.recent.clear();
  }

  /** Keeps what the next save is likely to need: the head, the latest other snapshots, and their items. */
  tidy(): void {
    const head = this.head;
    if (this.recent.size > KEPT_RECENT) {
      const isUnder = new Set(this.stored?.threadState.progress.subgraphs?.map(({ ns }) => ns));
      const older = [...this.recent].slice(0, -KEPT_RECENT);
      for (const [key, snapshot] of older) if (snapshot !== head && !isUnder.has(snapshot.ns)) this.recent.delete(key);
    }
    // Writes that are ahead of their snapshots hold the items that those will use.
    if (this.items.bytes < 2 * this.#liveBytes + GARBAGE_BYTES || this.early.size > 1) return;
    this.items.retain([...this.recent.values()].flatMap((snapshot) => snapshot.refs));
    this.#liveBytes = this.items.bytes;
  }

  /** Estimated heap bytes, on the high side. */
  weigh(): number {
    let bytes = BASE_BYTES + this.items.bytes + this.early.size * BASE_BYTES;
    const counted = new Set<Tree | HandoffDoc | undefined>();
    for (const { body, revision, handoff } of this.recent.values()) {
      for (const tree of [...body.values.children, body.versions, body.seen, body.metadata, handoff?.tree]) {
        if (tree instanceof Node && !counted.has(tree)) bytes += tree.count * NODE_BYTES + tree.size;
        counted.add(tree);
      }
      if (!counted.has(revision?.doc)) bytes += weighDoc(docIn(revision));
      counted.add(revision?.doc);
    }
    const current = docIn(this.stored?.threadState.current);
    return counted.has(current) ? bytes : bytes + weighDoc(current);
  }
}
