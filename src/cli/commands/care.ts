import type { Command } from "commander";
import { settingsOf } from "../../options.js";
import { type AsAgent, agentOption, duration } from "../arguments.js";
import { define } from "../define.js";
import { count } from "../format.js";
import type { Report, Session } from "../session.js";
import { schemaFrom } from "../target.js";
import { block, lines, text } from "../text.js";
import { reopenedText } from "./closing.js";

async function setup(session: Session, { print }: { print?: true }): Promise<Report> {
  if (print) {
    const { schema } = settingsOf({ schema: schemaFrom(session.options, session.io) });
    const sql = (await import("../../db/migrator.js")).setupScript(schema);
    return { json: { schema, sql }, text: block(sql.trimEnd()) };
  }
  await (await session.saver({ mayCreate: true })).setup();
  const { database, target } = session;
  return { json: { database, schema: target.schema }, text: text`Ready: ${database}.` };
}

async function sweep(session: Session, flags: AsAgent & { olderThan?: number; timeZone?: string }): Promise<Report> {
  const { agent, olderThan, timeZone } = flags;
  const { threads, journal } = await session.saver();
  const before = olderThan === undefined ? undefined : new Date(Math.max(0, Date.now() - olderThan));
  session.progress("Firing due triggers");
  const reopened = await threads.sweep({ agent });
  session.progress("Consolidating the journal");
  const { archived, memoryIds } = await journal.consolidate({ before, timeZone });
  const folded = `Folded ${count(archived, "journal entry", "journal entries")} into ${count(memoryIds.length, "memory", "memories")}.`;
  return {
    json: { reopened, archived, memoryIds },
    text: lines(reopenedText(reopened), archived > 0 ? folded : "No journal entry was old enough to fold."),
  };
}

export function addCareCommands(program: Command, session: Session): void {
  define(program, {
    usage: "setup",
    summary: "create or upgrade the schema",
    details: "The embedded database needs none of this.",
    examples: ["setup --db postgres://localhost/app", "setup --print > handoff.sql"],
  })
    .option("--print", "print the SQL for an empty database, and connect to none")
    .action(async (flags) => session.report(await setup(session, flags)));

  define(program, {
    usage: "sweep",
    summary: "fire due triggers, and fold old journal entries into memories",
    details: "It is safe to run from cron on any number of machines.",
    examples: ["sweep", "sweep --older-than 30d"],
  })
    .option("--older-than <duration>", "fold the entries that are older (default: before the day a week ago)", duration)
    .option("--time-zone <zone>", "where days begin (default: UTC)")
    .addOption(agentOption(session.io))
    .action(async (flags) => session.report(await sweep(session, flags)));
}
