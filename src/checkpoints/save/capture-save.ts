import type { RunnableConfig } from "@langchain/core/runnables";
import type { ChannelVersions, Checkpoint, CheckpointMetadata, PendingWrite } from "@langchain/langgraph-checkpoint";
import { invalidInput } from "../../base/errors.js";
import { capture } from "../../codec/capture.js";
import { checkSize, tooLarge } from "../../codec/size.js";
import { childAt, isKind, isRecord, MAX_SIZE, Node, recordNode, type Tree } from "../../codec/tree.js";
import { readDoc, readUpdate, type Update } from "../../handoff/reducer.js";
import { dueNodes, isRoutingChannel } from "../../langgraph/due-nodes.js";
import { enclosingCheckpoints, requestedCheckpointId } from "../../langgraph/run-config.js";
import { type Address, claimTokenIn, parseCheckpointId, snapshotKey } from "../address.js";
import { showsBlockerText } from "../backend.js";
import type { WritesCall } from "../body.js";
import type { Engine } from "../engine.js";
import { findHandoffChannel } from "../handoff-channel.js";
import type { TrackedRun } from "../run-tracker.js";
import type { ParsedHandoff, Snapshot } from "../thread-cache.js";
import { toThreadMetadata } from "../thread-metadata.js";
import type { PutSave, WritesSave } from "./save.js";
import { toTaskEvent } from "./task-event.js";
import { encodeChannel, encodeWrite } from "./untracked.js";

const NOT_YET_ENCODED = recordNode([]);

function checkedSize(trees: Tree[], size = 0): number {
  for (const tree of trees) size += tree instanceof Node ? tree.size : 8;
  if (size <= MAX_SIZE) return size;
  throw tooLarge();
}

/** Stays synchronous unless a custom serde makes it wait. */
function whenEncoded<T>(engine: Engine, trees: (Tree | Promise<Tree>)[], build: (trees: Tree[]) => T): T | Promise<T> {
  const mustWait = engine.codec.serde && trees.some((tree) => tree instanceof Promise);
  return mustWait ? Promise.all(trees).then(build) : build(trees as Tree[]);
}

function captureRecord(value: object, name: string, previous: Node | undefined): Node {
  const tree = capture(value && isRecord(value) ? value : { ...value }, name, previous);
  if (isKind(tree, "record")) return tree;
  throw invalidInput(`${name} must be a plain object.`);
}

function rootIdIn(parents: Record<string, unknown> | undefined): string | undefined {
  const rootId = parents?.[""];
  return typeof rootId === "string" ? rootId : undefined;
}

function parseHandoff(value: unknown, previous: ParsedHandoff | undefined): ParsedHandoff {
  let tree: Tree | undefined;
  try {
    tree = capture(value, "handoff", previous?.tree);
  } catch {
    // `readDoc` turns whatever else is wrong with it into a blocker.
    checkSize([value]);
  }
  return previous && tree !== undefined && tree === previous.tree ? previous : { tree, doc: readDoc(value) };
}

function derive(engine: Engine, save: PutSave, values: object): Update | undefined {
  const { threadId, id: checkpointId, step, due } = save;
  const { deriveHandoff, warn } = engine.settings;
  if (!deriveHandoff || save.ns !== "" || save.handoff) return undefined;
  const state = Object.fromEntries(Object.entries(values).filter(([name]) => !isRoutingChannel(name)));
  let problem = "returned a promise, which is not waited for";
  try {
    const nextNodes = [...due.sends, ...due.nodes];
    const patch: unknown = deriveHandoff(state, { threadId, checkpointId, step: step ?? undefined, nextNodes });
    if (!(patch instanceof Promise)) return readUpdate(patch);
    patch.catch(() => {});
  } catch (error) {
    problem = `threw ${error instanceof Error ? error.name : "an exception"}`;
  }
  const message = `deriveHandoff ${problem} at step ${step}. The snapshot keeps its parent's handoff.`;
  warn({ code: "DERIVE_FAILED", message, threadId });
  return undefined;
}

/** `like` is the one that new values are compared with, and share their unchanged parts with. */
function knownSnapshots(engine: Engine, { threadId, nsKey, checkpointId }: Address, run: TrackedRun | undefined) {
  const cache = engine.saveQueue.peek(threadId, run);
  const parent = checkpointId === null ? undefined : cache?.recent.get(snapshotKey(nsKey, checkpointId));
  // A copy does not wait for one snapshot's commit before it saves the next.
  const queued = engine.stagedAs === undefined ? undefined : engine.saveQueue.lastQueuedPut(threadId, nsKey);
  const head = cache?.head;
  return { parent, head, like: parent ?? queued ?? head };
}

/** False under `durability: "exit"`, which saves no steps between. */
function isStepAfter(parent: Snapshot | undefined, step: number): boolean {
  const metadata = parent?.body.metadata;
  return isKind(metadata, "record") && childAt(metadata, "step") === step - 1;
}

// The saves are written out field by field: a spread is slow in code that runs once a step.

export function capturePut(
  engine: Engine,
  config: RunnableConfig,
  address: Address,
  checkpoint: Checkpoint,
  metadata: CheckpointMetadata,
  newVersions: ChannelVersions | undefined,
): PutSave | Promise<PutSave> {
  const { codec, db } = engine;
  const { threadId, ns, nsKey } = address;
  const run = engine.runs.of(config, db.tenant, threadId);
  const { id: givenId, channel_values, channel_versions: versions = {}, versions_seen, ...header } = checkpoint ?? {};
  const values = channel_values ?? {};
  const id = parseCheckpointId(givenId);
  const parentId = id === address.checkpointId ? null : address.checkpointId;
  const { parent, head, like } = knownSnapshots(engine, { threadId, ns, nsKey, checkpointId: parentId }, run);
  const source = typeof metadata?.source === "string" ? metadata.source : null;

  const names = Object.keys(values);
  // A copy of a first checkpoint is whole.
  const isWhole = parentId !== null || source === "fork" || newVersions === undefined;
  const unsent = isWhole ? [] : names.filter((name) => !(name in newVersions) && versions[name] !== undefined);
  const handoffChannel = findHandoffChannel(values, parent, source === "loop" && isStepAfter(parent, metadata.step));
  if (handoffChannel !== null) engine.handoffChannels.add(handoffChannel);
  const channels: string[] = [];
  const state: unknown[] = [];
  for (const name of names) {
    if (name === handoffChannel) continue;
    channels.push(name);
    state.push(values[name]);
  }
  const budget = codec.budgetFor(state, [metadata]);
  const body: PutSave["body"] = {
    header: captureRecord(header, "checkpoint", undefined),
    versions: captureRecord(versions, "channel_versions", like?.body.versions),
    seen: captureRecord(versions_seen, "versions_seen", like?.body.seen),
    values: NOT_YET_ENCODED,
    metadata: codec.capture(metadata, "metadata", like?.body.metadata, undefined, budget),
    handoffChannel,
  };
  const trees: (Tree | Promise<Tree>)[] = [];
  for (const name of channels) {
    const previous = like && childAt(like.body.values, name);
    // A serde may give other bytes each time, so what it wrote for this very version is kept.
    const isKept = codec.serde && parent && name in versions && childAt(parent.body.versions, name) === versions[name];
    if (isKept && previous !== undefined) trees.push(previous);
    else trees.push(encodeChannel(engine, name, values[name], previous, head?.body.values, budget));
  }
  const save: PutSave = {
    kind: "put",
    threadId,
    ns,
    nsKey,
    checkpointId: parentId,
    token: claimTokenIn(config, db.tenant, threadId),
    run,
    rootId: rootIdIn(metadata?.parents),
    size: 0,
    id,
    body,
    step: Number.isInteger(metadata?.step) && Math.abs(metadata.step) < 2 ** 31 ? metadata.step : null,
    source,
    due: dueNodes(checkpoint),
    handoff: handoffChannel === null ? undefined : parseHandoff(values[handoffChannel], like?.handoff),
    derived: undefined,
    unsent,
    threadMetadata: ns === "" ? toThreadMetadata(config) : {},
    expectsHead: !requestedCheckpointId(config) && (source === "loop" || (source === "input" && run !== undefined)),
    traceId: undefined,
  };
  save.derived = derive(engine, save, values);
  return whenEncoded(engine, trees, (encoded) => {
    body.values = new Node("record", "", channels, encoded);
    save.size = checkedSize(encoded, checkedSize([body.header, body.versions, body.seen, body.metadata]));
    return save;
  });
}

function invalidWrites(): Error {
  return invalidInput("putWrites takes a list of [channel, value] pairs, a task id and a task path.");
}

export function captureWrites(
  engine: Engine,
  config: RunnableConfig,
  address: Address,
  writes: PendingWrite[],
  taskId: string,
  path: string,
): WritesSave | Promise<WritesSave> {
  const { threadId, ns, nsKey } = address;
  const run = engine.runs.of(config, engine.db.tenant, threadId);
  const checkpointId = parseCheckpointId(address.checkpointId);
  if (typeof taskId !== "string" || typeof path !== "string" || !Array.isArray(writes)) throw invalidWrites();
  const channels: string[] = [];
  const values: unknown[] = [];
  for (const write of writes) {
    if (!Array.isArray(write) || typeof write[0] !== "string") throw invalidWrites();
    channels.push(write[0]);
    values.push(write[1]);
  }
  const state = knownSnapshots(engine, address, run).like?.body.values;
  const budget = engine.codec.budgetFor(values);
  const trees = channels.map((channel, at) => {
    return encodeWrite(engine, channel, values[at], state && childAt(state, channel), state, budget);
  });
  const task = { ns, checkpointId, taskId, path, writes };
  const event = toTaskEvent(task, engine.handoffChannels, showsBlockerText(engine));
  const token = claimTokenIn(config, engine.db.tenant, threadId);
  const rootId = rootIdIn(enclosingCheckpoints(config));
  return whenEncoded(engine, trees, (encoded) => {
    const call: WritesCall = { taskId, path, writes: [] };
    for (let at = 0; at < encoded.length; at++) call.writes.push([channels[at] as string, encoded[at] as Tree]);
    const size = checkedSize(encoded);
    return { kind: "writes", threadId, ns, nsKey, checkpointId, token, run, rootId, size, call, event };
  });
}
