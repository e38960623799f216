import type { Command } from "commander";
import { HandoffError, hasCode, invalidInput } from "../../errors.js";
import { type AsAgent, agentOption, jsonObject, repeated, requiredAgent } from "../arguments.js";
import { define } from "../define.js";
import { count, stateText } from "../format.js";
import { workTreeAt } from "../git.js";
import { ownClaim, requireThread } from "../lookup.js";
import type { Report, Session } from "../session.js";
import { bold, lines, type Text, text } from "../text.js";

type ReasonFlags = AsAgent & { reason: string };

async function onlyTransferTo(session: Session, id: string, owner: string): Promise<string> {
  const { blockers } = (await requireThread(session, id)).handoff;
  const transfers = blockers.filter((blocker) => blocker.locality === "transferred");
  const theirs = transfers.filter((transfer) => transfer.owner === owner);
  const waiting = theirs.filter(({ accepted }) => !accepted);
  const [only, other] = waiting.length > 0 ? waiting : theirs;
  const [thread, name] = [JSON.stringify(id), JSON.stringify(owner)];
  if (!only) {
    const owners = [...new Set(transfers.map((transfer) => JSON.stringify(transfer.owner)))].join(", ");
    const advice = owners && ` Give --agent the transfer's owner: ${owners}.`;
    throw new HandoffError("NOT_FOUND", `Thread ${thread} has no blocker that was transferred to ${name}.${advice}`);
  }
  if (!other || waiting.length === 0) return only.key;
  throw invalidInput(`Name the transfer to accept: ${waiting.map(({ key }) => JSON.stringify(key)).join(", ")}.`);
}

async function accept(session: Session, id: string, given: string | undefined, flags: AsAgent): Promise<Report> {
  const owner = requiredAgent(flags);
  const key = given ?? (await onlyTransferTo(session, id, owner));
  await (await session.saver()).handoffs.accept(id, key, { owner });
  const thread = await requireThread(session, id);
  return { json: thread, text: text`${owner} accepted "${key}". ${bold(id)} is ${stateText(thread.status)}.` };
}

/** Work that has ended needs no owner. A claim that was taken over meanwhile is no longer ours to end. */
async function releaseIfHeld(session: Session, id: string, token: string | undefined): Promise<void> {
  if (token === undefined) return;
  await (await session.saver()).claims.release(id, { token }).catch((error: unknown) => {
    if (!hasCode(error, "CLAIM_LOST")) throw error;
  });
}

async function done(session: Session, id: string, flags: AsAgent & { require?: string[] }): Promise<Report> {
  const { agent, require: requiredChecks } = flags;
  const { closeThread } = await import("../../threads/close.js");
  const token = (await ownClaim(session, id, agent))?.token;
  const cwd = requiredChecks && ((await workTreeAt(session.io.cwd)) ?? session.io.cwd);
  await closeThread((await session.connect()).context, id, { agent, requiredChecks, token }, { cwd });
  await releaseIfHeld(session, id, token);
  return { json: await requireThread(session, id), text: text`Closed ${bold(id)}.` };
}

async function abandon(session: Session, id: string, { agent, reason }: ReasonFlags): Promise<Report> {
  await (await session.saver()).threads.abandon(id, { agent, reason });
  await releaseIfHeld(session, id, (await ownClaim(session, id, agent))?.token);
  return { json: await requireThread(session, id), text: text`Abandoned ${bold(id)}.` };
}

async function reopen(session: Session, id: string, flags: ReasonFlags & { trigger?: string }): Promise<Report> {
  const before = await requireThread(session, id);
  await (await session.saver()).threads.reopen(id, flags);
  const thread = await requireThread(session, id);
  const hadEnded = before.status === "closed" || before.status === "abandoned";
  const what = hadEnded ? text`Reopened ${bold(id)}` : text`${bold(id)} was not closed`;
  return { json: thread, text: text`${what}. It is ${stateText(thread.status)}.` };
}

export function reopenedText(threadIds: string[]): Text {
  if (threadIds.length === 0) return text`No thread was reopened.`;
  return lines(`Reopened ${count(threadIds.length, "thread")}:`, ...threadIds.map((id) => text`  ${id}`));
}

export function addClosingCommands(program: Command, session: Session): void {
  const { io } = session;

  define(program, {
    usage: "accept <id> [key]",
    summary: "take on a blocker that was transferred to you",
    details: "The key is needed only if there are several.",
    examples: ["accept cart-sync --agent identity-team", "accept cart-sync guest-merge --agent identity-team"],
  })
    .addOption(agentOption(io, "the transfer's owner"))
    .action(async (id, key, flags) => session.report(await accept(session, id, key, flags)));

  define(program, {
    usage: "done <id>",
    summary: "close a thread, and end your claim",
    details: "If something holds the thread open, it lists every reason and exits with 1.",
    examples: ["done cart-sync --agent ada", "done cart-sync --require tests --require lint"],
  })
    .option("--require <check>", "a check that must have a current receipt (repeatable)", repeated)
    .addOption(agentOption(io))
    .action(async (id, flags) => session.report(await done(session, id, flags)));

  define(program, {
    usage: "abandon <id>",
    summary: "give a thread up, whatever holds it open",
    examples: ['abandon cart-sync --reason "The cart moves to the server"'],
  })
    .requiredOption("--reason <text>", "why")
    .addOption(agentOption(io))
    .action(async (id, flags) => session.report(await abandon(session, id, flags)));

  define(program, {
    usage: "reopen <id>",
    summary: "reopen a closed or abandoned thread",
    examples: ['reopen cart-sync --reason "Carts diverge in Safari"'],
  })
    .requiredOption("--reason <text>", "why")
    .option("--trigger <key>", "the reopen trigger that this fires, which adds a blocker")
    .addOption(agentOption(io))
    .action(async (id, flags) => session.report(await reopen(session, id, flags)));

  define(program, {
    usage: "signal <event>",
    summary: "reopen the closed threads that wait for an event",
    examples: [`signal alert.fired --data '{"service":"cart"}' --id alert-4411`],
  })
    .option("--data <json>", "an object that a trigger's `where` must be contained in", jsonObject)
    .option("--id <id>", "makes a second delivery of the same event do nothing")
    .addOption(agentOption(io))
    .action(async (event, flags) => {
      const reopened = await (await session.saver()).threads.signal({ event, ...flags });
      session.report({ json: { reopened }, text: reopenedText(reopened) });
    });
}
