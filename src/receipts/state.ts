import { hash } from "node:crypto";
import {
  emptySnapshotBody,
  hasValue,
  type SnapshotBody,
  type StoredWrite,
  toStateDigest,
} from "../checkpoints/body.js";
import type { SnapshotReader } from "../checkpoints/checkpoints.js";
import { toStoredWrites } from "../checkpoints/fetched.js";
import { fingerprint } from "../codec/digest.js";
import type { DataKey } from "../codec/keys.js";
import type { Executor } from "../db/executor.js";
import { isRoutingChannel, NULL_TASK_ID } from "../langgraph/due-nodes.js";
import { isTaskRecord } from "../langgraph/writes.js";
import type { Uses } from "../threads/services.js";
import type { CheckRecord, StateSubject } from "./model.js";

/** A thread's state at one moment. */
export interface State {
  /** Null for a thread that has no snapshot, whose state is empty. */
  checkpointId: string | null;
  body: SnapshotBody;
  /** What finished tasks have written on top of the snapshot. `getState` shows these, so they count. */
  writes: StoredWrite[];
  dataKey: DataKey | undefined;
  /** Whether no graph has saved to the thread yet. */
  isEmpty: boolean;
}

/**
 * What `getState` shows: the head with its pending writes, or the snapshot `checkpointId` with only those that a
 * `Command` sent from outside. Undefined if there is no such thread, or no such snapshot.
 */
export function readState(
  services: Uses<"db" | "checkpoints">,
  executor: Executor,
  threadId: string,
  checkpointId: string | null = null,
): Promise<State | undefined> {
  const read = async ({ cache, fetch }: SnapshotReader): Promise<State | undefined> => {
    const target = { nsKey: 0, id: checkpointId, withBody: true, withWrites: true };
    const fetched = await fetch([target]);
    const [snapshot, { dataKey }] = [fetched?.snapshots[0], cache];
    if (!fetched || (!snapshot && checkpointId !== null)) return undefined;
    if (!snapshot) {
      return {
        checkpointId: null,
        body: emptySnapshotBody(new Date().toISOString()),
        writes: [],
        dataKey,
        isEmpty: true,
      };
    }
    const { id, body, isPlaceholder } = snapshot;
    const writes = toStoredWrites(fetched, 0, id).filter(([taskId, channel]) => {
      if (checkpointId !== null && taskId !== NULL_TASK_ID) return false;
      return channel !== body.handoffChannel && !isRoutingChannel(channel) && !isTaskRecord(channel);
    });
    return { checkpointId: id, body, writes, dataKey, isEmpty: isPlaceholder };
  };
  // What a transaction sees may be rolled back, so it stays out of the cache.
  return executor === services.db
    ? services.checkpoints.withSharedReader(threadId, read)
    : read(services.checkpoints.reader(threadId, executor));
}

/** The channels that a subject may name. */
export function listChannels({ body, writes }: State): string[] {
  const stored = body.values.keys.filter((name) => !isRoutingChannel(name) && hasValue(body.values, name));
  return [...new Set([...stored, ...body.changedAt.keys, ...writes.map(([, channel]) => channel)])].sort();
}

export function pendingOn({ writes }: Pick<State, "writes">, subject: StateSubject): StoredWrite[] {
  return writes.filter(([, channel]) => subject === "state" || subject.channels.includes(channel));
}

/** Unkeyed. With no pending writes, that of the whole state is the snapshot's `state_digest`. */
export function digestOfState(state: Pick<State, "body" | "writes">, subject: StateSubject): Buffer {
  const saved = Buffer.from(toStateDigest(state.body, subject === "state" ? undefined : subject.channels), "hex");
  const pending = pendingOn(state, subject).map(([, channel, value]) => [channel, fingerprint(value)]);
  if (pending.length === 0) return saved;
  return hash("sha256", `handoff-pending-1\n${saved.toString("hex")}\n${JSON.stringify(pending)}`, "buffer");
}

/** Gives the digest of a record's subject in this state, in the record's form, working each subject out once. */
export function digestsIn(state: Pick<State, "body" | "writes" | "dataKey">) {
  const known = new Map<string, string | undefined>();
  return ({ algorithm }: CheckRecord, subject: StateSubject): string | undefined => {
    const key = JSON.stringify([algorithm, subject]);
    if (!known.has(key)) {
      const digest = digestOfState(state, subject);
      known.set(key, (algorithm === "sha256" ? digest : state.dataKey?.keyed(digest))?.toString("hex"));
    }
    return known.get(key);
  };
}
