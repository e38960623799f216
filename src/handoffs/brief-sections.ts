import type { ThreadSummary } from "../threads/list.js";
import type { BriefSection } from "./brief-layout.js";
import { describeGaps } from "./gaps.js";
import type { Blocker, Evidence, ReopenTrigger } from "./model.js";

const HANDOFF = "handoffs.get()";

/** What a brief takes from the records around a handoff, as the reader's clearance allows. */
export interface BriefRecords {
  /** Why the thread was abandoned or reopened. */
  statusReason: string | undefined;
  /** Newest first. */
  failedAttempts: string[];
  moreFailedAttempts: number;
  staleReceipts: string[];
  memories: string[];
}

function withKey({ key, description }: Blocker | ReopenTrigger): string {
  return key === description ? description : `${description} (key: ${key})`;
}

function transferText(blocker: Extract<Blocker, { locality: "transferred" }>): string {
  const state = blocker.accepted ? `Accepted by ${blocker.owner}` : `Not yet accepted by ${blocker.owner}`;
  return `${state}: ${withKey(blocker)}${blocker.ref ? ` (${blocker.ref})` : ""}`;
}

function triggerText(trigger: ReopenTrigger): string {
  const { on } = trigger;
  if (!on) return `${withKey(trigger)}, by hand`;
  if ("after" in on) return `${withKey(trigger)}, after ${on.after}`;
  return `${withKey(trigger)}, on the signal ${on.event}${on.where ? ` with ${JSON.stringify(on.where)}` : ""}`;
}

function evidenceText({ claim, ref, receiptId }: Evidence): string {
  const sources = [ref, receiptId && `receipt ${receiptId}`].filter(Boolean);
  return sources.length > 0 ? `${claim} (${sources.join(", ")})` : claim;
}

function labelled(values: Record<string, string | null | undefined>): string[] {
  return Object.entries(values).flatMap(([label, value]) => (value ? [`${label}: ${value}`] : []));
}

/** Holds no stored text. */
export function statusLineOf({ status, runState }: ThreadSummary): string {
  return runState === "idle" ? status : `${status}, and its run is ${runState}`;
}

export function briefSectionsOf(thread: ThreadSummary, records: BriefRecords): BriefSection[] {
  const { handoff, gaps } = thread;
  const section = (title: string, items: string[], rest?: Partial<BriefSection>): BriefSection => {
    return { title, items, source: HANDOFF, ...rest };
  };
  const local = handoff.blockers.filter(({ locality }) => locality === "thread-local");
  const transfers = handoff.blockers
    .filter((blocker) => blocker.locality === "transferred")
    .sort((a, b) => Number(a.accepted) - Number(b.accepted));
  const decisions = handoff.decisions.map(({ decision, rationale }) => {
    return rationale ? `${decision} (why: ${rationale})` : decision;
  });
  const run = labelled({ "Claimed by": thread.claimedBy, "Nodes due": [...new Set(thread.nextNodes)].join(", ") });
  const { focus, summary, project, branch } = handoff;
  return [
    section("Next step", handoff.nextSteps.slice(0, 1), { leads: true }),
    section("Thread-local blockers", local.map(withKey), { leads: true }),
    section("Transferred blockers", transfers.map(transferText), { leads: true }),
    section("Status", records.statusReason ? [records.statusReason] : [], { source: "journal.read()" }),
    section("Run", run, { source: "threads.list()" }),
    section("Context", labelled({ Focus: focus, Summary: summary, Project: project, Branch: branch })),
    section("Later steps", handoff.nextSteps.slice(1)),
    section("Failed attempts", records.failedAttempts, { source: "journal.read()", more: records.moreFailedAttempts }),
    section("Stale receipts", records.staleReceipts, { source: "receipts.list()" }),
    section("Decisions", decisions.toReversed()),
    section("Completed", handoff.completed.toReversed()),
    section("Evidence", handoff.evidence.map(evidenceText).toReversed()),
    section("Reopen triggers", handoff.reopenTriggers.map(triggerText)),
    section("Memories", records.memories, { source: "memories.search()" }),
    section("Gaps", gaps.length > 0 ? [`This handoff has ${describeGaps(gaps)}.`] : [], { source: "threads.list()" }),
  ];
}
