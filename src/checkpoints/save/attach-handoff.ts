import { EMPTY_DOC, type HandoffDoc, orEmpty, withWriter } from "../../handoff/doc.js";
import { mergeDocs } from "../../handoff/merge.js";
import { keptOf } from "../../thread-state/dropped-work.js";
import type { ProgressEvent } from "../../thread-state/events.js";
import { type NextHead, nextHeadDoc, renameWriter } from "../../thread-state/next-head.js";
import { type Progress, startingProgress } from "../../thread-state/progress.js";
import type { Revision } from "../../thread-state/revision.js";
import { standInWriter } from "../../thread-state/task-updates.js";
import { docIn } from "../../thread-state/thread-state.js";
import type { ThreadStateBuilder } from "../../thread-state/thread-state-builder.js";
import type { EarlyWrites, EarlyWritesById } from "../early-writes.js";
import type { RunHead, TrackedRun } from "../run-tracker.js";
import type { Snapshot } from "../thread-cache.js";
import type { PutSave, WritesSave } from "./save.js";

function mergeAll(docs: HandoffDoc[]): HandoffDoc {
  return docs.reduce((sum, doc) => mergeDocs(sum, doc, "all"), EMPTY_DOC);
}

/** Works out the handoff of each save in one commit. */
export class HandoffAttacher {
  readonly earlyChanges = new Map<string, EarlyWrites | undefined>();
  readonly #positions = new Map<TrackedRun, RunHead>();

  constructor(
    private readonly draft: ThreadStateBuilder,
    private readonly early: EarlyWritesById,
  ) {}

  /** Tells the runs where they now stand. */
  commit(): void {
    for (const [run, position] of this.#positions) {
      run.position = position;
      for (const rootId of run.unsavedHandoffs?.keys() ?? []) {
        if (rootId <= position.checkpointId) run.unsavedHandoffs?.delete(rootId);
      }
    }
  }

  /** `isNewRow`: it is the first call in its row of writes. */
  addWrites(save: WritesSave, isNewRow: boolean): void {
    if (save.ns === "") this.#record(save.checkpointId, save.event, save.run, isNewRow);
    else this.#record(save.rootId, save.event, save.run);
  }

  /** Gives the snapshot's revision. `existing` is the snapshot itself, if it was saved before. */
  addSnapshot(save: PutSave, parent: Snapshot | undefined, existing: Snapshot | undefined): Revision | null {
    return save.ns === ""
      ? this.#addRoot(save, parent, existing)
      : this.#addSubgraph(save, existing ?? parent, existing);
  }

  #positionOf(run: TrackedRun | undefined): RunHead | undefined {
    return run && (this.#positions.get(run) ?? run.position);
  }

  #earlyAt(id: string): EarlyWrites | undefined {
    return this.earlyChanges.has(id) ? this.earlyChanges.get(id) : this.early.get(id);
  }

  /** In the order in which they arrived. */
  #earlyIdsThrough(last: string): string[] {
    const ids = new Set(this.early.idsThrough(last));
    for (const id of this.earlyChanges.keys()) if (id <= last) ids.add(id);
    return [...ids];
  }

  /** Events for the head take effect now; those for another root snapshot wait, in case it is about to arrive. */
  #record(rootId: string | undefined, event: ProgressEvent, run: TrackedRun | undefined, isNewRow = false): void {
    if (rootId === undefined) return;
    if (rootId === this.draft.threadState.headId) {
      const position = this.#positionOf(run);
      this.draft.record(event, position?.checkpointId === rootId ? position.handoff : undefined);
    } else {
      const { events = [], rows = 0 } = this.#earlyAt(rootId) ?? {};
      this.earlyChanges.set(rootId, { events: [...events, event], rows: rows + Number(isNewRow) });
    }
  }

  /** An edit may have overruled a change that was still under its stand-in's name. */
  #nameWriter(
    { ns, checkpointId: parentId, handoff }: PutSave,
    parent: Snapshot | undefined,
    doc: HandoffDoc,
  ): HandoffDoc {
    const writer = handoff?.doc.writer;
    const isFirstChange = writer && parentId !== null && writer !== docIn(parent?.revision).writer;
    return isFirstChange ? renameWriter(doc, standInWriter(ns, parentId), writer) : doc;
  }

  #addSubgraph(save: PutSave, from: Snapshot | undefined, existing: Snapshot | undefined): Revision | null {
    const { draft } = this;
    const { ns, id, checkpointId: parentId, handoff, rootId } = save;
    // The revision of a snapshot with no channel is only what the thread showed at the time.
    const base = from?.body.handoffChannel ? from.revision : null;
    let own: Revision | null = null;
    if (handoff) {
      const isUnchanged = handoff === from?.handoff && base === from.revision;
      const doc = isUnchanged ? docIn(base) : mergeDocs(docIn(base), handoff.doc);
      own = draft.revisionFor(orEmpty(withWriter(doc, handoff.doc.writer)), base);
      const head = this.#nameWriter(save, from, docIn(draft.threadState.head));
      if (head !== docIn(draft.threadState.head)) draft.rewriteHead(head);
    }
    // A retry finds its own snapshot. If the root's has yet to come, only the lost attempt had noted this.
    if (!existing || rootId !== draft.threadState.headId) {
      const channel = save.body.handoffChannel;
      this.#record(rootId, { kind: "subgraph", ns, checkpointId: id, parentId, revision: own, channel }, save.run);
    }
    return handoff ? own : draft.threadState.current;
  }

  #follows(save: PutSave, parent: Snapshot | undefined): NextHead["follows"] {
    if ((parent?.id ?? save.checkpointId) === this.draft.threadState.headId) return "head";
    const goesOn = save.expectsHead || this.#positionOf(save.run)?.checkpointId === save.checkpointId;
    return goesOn ? "overlap" : "past";
  }

  /**
   * What a run's subgraphs reported in steps that were not the head's: under `durability: "exit"` those before the one
   * that it saves, and the step in which another run took the head from it.
   */
  #unsavedBefore({ id, checkpointId: parentId, run }: PutSave, follows: NextHead["follows"]): HandoffDoc {
    const isOwn = (rootId: string): boolean =>
      rootId === parentId ? follows === "overlap" : rootId > (parentId ?? "");
    const skipped = this.#earlyIdsThrough(id).filter((rootId) => isOwn(rootId) && rootId < id);
    if (skipped.length === 0 && !run?.unsavedHandoffs) return EMPTY_DOC;
    const events = skipped.flatMap((rootId) => this.#earlyAt(rootId)?.events ?? []);
    return mergeAll([
      ...events.flatMap((event) => (event.kind === "subgraph" ? docIn(event.revision) : [])),
      ...[...(run?.unsavedHandoffs ?? [])].flatMap(([rootId, doc]) => (rootId < id ? doc : [])),
    ]);
  }

  #addRoot(save: PutSave, parent: Snapshot | undefined, existing: Snapshot | undefined): Revision | null {
    const { draft } = this;
    const { id, due, run, handoff, derived } = save;
    const { headId, head, progress: before } = draft.threadState;
    const from = existing ?? parent;
    const base = from?.id === headId ? head : (from?.revision ?? null);
    const state = handoff?.doc;
    const follows = existing ? "past" : this.#follows(save, parent);
    const doc = nextHeadDoc(draft.threadState, {
      follows,
      base: this.#nameWriter(save, from, docIn(base)),
      state,
      isUnchanged: handoff === from?.handoff && base === from?.revision,
      derived,
      unsaved: this.#unsavedBefore(save, follows),
    });
    if (run) this.#positions.set(run, { checkpointId: id, handoff: state });
    if (existing && id !== headId) return draft.revisionFor(doc, base);

    const own = startingProgress(due, save.body.handoffChannel);
    const progress: Progress = existing ? { ...before, ...own } : own;
    const events = this.#earlyAt(id)?.events ?? [];
    for (const earlyId of this.#earlyIdsThrough(id)) this.earlyChanges.set(earlyId, undefined);
    draft.mergeMetadata(save.threadMetadata);
    // Not all input has a snapshot of its own: a Command has none, nor has a run with durability "exit".
    if (!existing && (save.source === "input" || (save.source === "loop" && run?.reopens))) draft.reopen("new input");
    const revision = draft.moveHead(id, doc, base, progress, events, state);
    draft.keep(keptOf(run?.unsavedHandoffs?.get(id) ?? EMPTY_DOC, state !== undefined));
    return revision;
  }
}
