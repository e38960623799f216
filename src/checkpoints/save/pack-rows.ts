import { frame, roles } from "../../codec/frame.js";
import { type ItemTable, jsonOf, referencesIn } from "../../codec/item-table.js";
import type { DataKey } from "../../codec/keys.js";
import type { Revision } from "../../thread-state/revision.js";
import type { Counts, Place, WritesCall } from "../body.js";
import { packCounts, packSnapshot, packWrites, replayedChannels, toChangedAt, toStateDigest } from "../body.js";
import { sumReplayedRows } from "../row-counts/open-counts.js";
import type { Snapshot } from "../thread-cache.js";
import { commitTag, noteCheckpointId, type ThreadRow } from "../thread-row.js";
import type { PutSave } from "./save.js";
import {
  type ByteRange,
  type NewItem,
  type NewSnapshot,
  type NewWrites,
  toBytea,
  unlessEmpty,
} from "./save-request.js";

interface Lineage extends Pick<Counts, "closed"> {
  parentId: string | null;
  parent: Snapshot | undefined;
  revision: Revision | null;
  /** The snapshot itself, if it was saved before. */
  existing?: Snapshot | undefined;
  /** It is known that no snapshot of its namespace has a greater id. */
  isLast?: boolean;
}

/** The rows that one change adds to a thread, with their bodies in the order in which they were added. */
export class NewRows {
  readonly snapshots: (NewSnapshot & ByteRange)[] = [];
  readonly writes: (NewWrites & ByteRange)[] = [];
  readonly items: (NewItem & ByteRange)[] = [];
  readonly bytes: Buffer[] = [];
  byteCount = 0;

  add<Row extends ByteRange>(list: Row[], row: Row, body: Buffer): void {
    row.start = this.byteCount;
    row.length = body.length;
    list.push(row);
    this.bytes.push(body);
    this.byteCount += body.length;
  }
}

/** Turns saves into rows, and moves the counters of the thread's `row` on as it does. */
export class RowPacker {
  readonly rows = new NewRows();

  constructor(
    private readonly row: ThreadRow,
    private readonly items: ItemTable,
    private readonly dataKey: DataKey | undefined,
  ) {
    items.rollBack();
    items.begin(row.nextItem);
  }

  addSnapshot(save: PutSave, { parentId, parent, revision, closed, existing, isLast }: Lineage): Snapshot {
    const { nsKey, ns, id, due, handoff } = save;
    const { header, versions, seen, values, metadata, handoffChannel } = save.body;
    const replayed = replayedChannels(save.body);
    const changedAt = toChangedAt(save.body, id, parent?.body, replayed);
    const body = { header, versions, seen, values, metadata, changedAt, handoffChannel };
    const replayedRows = existing ? existing.replayedRows : sumReplayedRows(replayed, parent, closed);
    const json = packSnapshot(body, this.items, packCounts({ closed, replayedRows }, nsKey, parentId));
    const refs = referencesIn(json);
    const digest = toStateDigest(body);
    const { greatestId } = this.row;
    noteCheckpointId(this.row, id);
    const row = {
      ns_key: nsKey,
      ns,
      seq: existing ? undefined : ++this.row.seq,
      may_be_out_of_order: (!isLast && (greatestId === null || id < greatestId)) || undefined,
      checkpoint_id: id,
      parent_id: parentId,
      step: save.step,
      source: save.source,
      size: save.size,
      revision_id: revision?.id,
      next_nodes: unlessEmpty(due.sends.concat(due.nodes)),
      rebuilt: unlessEmpty(replayed),
      digest: this.dataKey ? toBytea(this.dataKey.keyed(Buffer.from(digest, "hex"))) : (`\\x${digest}` as const),
      trace_id: save.traceId,
      refs: unlessEmpty(refs),
      start: 0,
      length: 0,
    };
    this.rows.add(this.rows.snapshots, row, frame(json, roles.snapshot(nsKey, id, parentId), this.dataKey));
    return { nsKey, ns, id, parentId, body, revision, closed, replayedRows, refs, isPlaceholder: false, handoff };
  }

  addWrites({ nsKey, id }: Place, calls: WritesCall[]): void {
    const json = packWrites({ calls, mark: commitTag(this.row.rowVersion) }, this.items);
    const refs = referencesIn(json);
    noteCheckpointId(this.row, id);
    const literal = refs.length > 0 ? `{${refs}}` : undefined;
    const row = { ns_key: nsKey, seq: ++this.row.seq, id, refs: literal, start: 0, length: 0 };
    this.rows.add(this.rows.writes, row, frame(json, roles.writes(nsKey, id), this.dataKey));
  }

  /** Call it last: the other rows make the items. */
  addItems(): void {
    for (const item of this.items.draft()) {
      const id = this.row.nextItem++;
      const row = { id, refs: unlessEmpty(referencesIn(item.json ?? "")), start: 0, length: 0 };
      this.rows.add(this.rows.items, row, frame(jsonOf(item), roles.item(id), this.dataKey));
    }
  }
}
