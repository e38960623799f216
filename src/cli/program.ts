import { createRequire } from "node:module";
import { Command } from "commander";
import { addAgentCommands } from "./commands/agents.js";
import { addCareCommands } from "./commands/care.js";
import { addClosingCommands } from "./commands/closing.js";
import { addJournalCommands } from "./commands/journal.js";
import { addMemoryCommands } from "./commands/memory.js";
import { addReadCommands } from "./commands/read.js";
import { addReceiptCommands } from "./commands/receipts.js";
import { addSetCommand } from "./commands/set.js";
import { addSqlCommand } from "./commands/sql.js";
import { addWorkCommands } from "./commands/work.js";
import { examplesOf } from "./define.js";
import { hasColor, widthOf } from "./io.js";
import type { Session } from "./session.js";
import { bold, cyan, escapeBlock } from "./text.js";

const { version } = createRequire(import.meta.url)("langgraph-checkpoint-handoff/package.json") as { version: string };

const EPILOGUE = `${examplesOf([
  "claim cart-sync --agent ada",
  'set cart-sync --focus "Sync carts" --next "Write the merge rule"',
  "check cart-sync tests -- npm test",
  "done cart-sync --agent ada --require tests",
  "list --status blocked",
])}

Environment:
  DATABASE_URL, HANDOFF_SCHEMA, HANDOFF_AGENT   stand for --db, --schema, --agent
  HANDOFF_KEYS   encryption keys, as id:base64,id:base64 with the current first
  NO_COLOR       turns colour off

Exit codes:
  0 done   1 the answer is no   2 bad input   3 not found   4 claimed by another
  5 database fault   6 damaged data or wrong key   70 a bug

"handoff <command> --help" has each command's options and examples.`;

/** `rest` is what follows `--`. */
export function buildProgram(session: Session, rest: string[]): Command {
  const { io } = session;
  const program = new Command("handoff")
    .description("Claim work, hand it over, and see what is done, what proves it and what blocks it.")
    .option("--db <url>", "a postgres:// URL, or an embedded database's directory (default: DATABASE_URL, or .handoff)")
    .option("--schema <name>", 'the schema (default: "handoff")')
    .option("--json", "print JSON, for errors too")
    .version(version, "-V, --version", "print the version")
    .helpOption("-h, --help", "print help")
    .exitOverride()
    .configureHelp({
      showGlobalOptions: true,
      styleTitle: (title) => bold(title).ansi,
      styleSubcommandText: (name) => cyan(name).ansi,
      styleOptionText: (flags) => cyan(flags).ansi,
      subcommandTerm: (command) => command.name(),
    })
    .configureOutput({
      writeOut: (help) => io.stdout.write(help),
      writeErr: (help) => session.isJson || io.stderr.write(escapeBlock(help)),
      outputError: () => {},
      getOutHelpWidth: () => Math.min(widthOf(io.stdout), 100),
      getOutHasColors: () => hasColor(io, io.stdout),
      getErrHasColors: () => false,
    })
    .addHelpText("after", EPILOGUE)
    .hook("preAction", () => {
      session.options = program.opts();
      session.isJson = program.opts().json === true;
    });

  program.commandsGroup("Work:");
  addWorkCommands(program, session);
  addClosingCommands(program, session);

  program.commandsGroup("Handoffs:");
  addSetCommand(program, session);
  addReadCommands(program, session);
  addJournalCommands(program, session);
  addMemoryCommands(program, session);
  addSqlCommand(program, session);

  program.commandsGroup("Receipts:");
  addReceiptCommands(program, session, rest);

  program.commandsGroup("Care:");
  addCareCommands(program, session);

  program.commandsGroup("Agents:");
  addAgentCommands(program, session, version);

  return program.commandsGroup("Help:").helpCommand("help [command]", "print a command's help");
}
