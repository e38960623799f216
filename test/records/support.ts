import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { type HandoffSaver, handoffChannel } from "../../src/index.js";
import { afterTest } from "../support/cleanup.js";
import type { TestDatabase } from "../support/database.js";

export const State = Annotation.Root({
  total: Annotation<number>(),
  label: Annotation<string>(),
  handoff: handoffChannel(),
});

export const encryption = { keys: { one: new Uint8Array(32).fill(1) }, current: "one" };

export function on(threadId: string) {
  return { configurable: { thread_id: threadId } };
}

/** A graph whose state is whatever its input sets. */
export function plainGraph(saver: HandoffSaver) {
  return new StateGraph(State)
    .addNode("work", () => ({}))
    .addEdge(START, "work")
    .compile({ checkpointer: saver });
}

export async function statuses(saver: HandoffSaver, threadId = "t", cwd?: string): Promise<string[]> {
  return (await saver.receipts.list(threadId, { cwd })).map(({ status }) => status);
}

/** Adds an entry at a time of the test's choice, which the API has no way to do. */
export async function noteAt(db: TestDatabase, threadId: string, at: string, text: string): Promise<void> {
  await db.query(
    `insert into $schema.handoff_journal (thread, at, tier, type, text, project)
     select key, $2::text::timestamptz, tier, 'note', $3, project
     from $schema.handoff_threads join $schema.handoff_thread_states on thread = key where thread_id = $1`,
    [threadId, at, text],
  );
}

/** Every row of every table, as text. Bytes are shown as hex. */
export async function everything(db: TestDatabase): Promise<string> {
  const tables = await db.query<{ name: string }>("select tablename as name from pg_tables where schemaname = $1", [
    db.schema,
  ]);
  const rows = await Promise.all(
    tables.map(({ name }) => db.query(`select t::text from $schema.${name} t order by 1`)),
  );
  return JSON.stringify(rows);
}

export class Folder {
  readonly path = realpathSync(mkdtempSync(join(tmpdir(), "handoff-records-")));

  constructor(files: Record<string, string> = {}) {
    afterTest(() => rmSync(this.path, { recursive: true, force: true }));
    for (const [name, content] of Object.entries(files)) this.write(name, content);
  }

  static repository(files: Record<string, string>): Folder {
    const folder = new Folder(files);
    folder.git("init", "-q");
    folder.commit();
    return folder;
  }

  at(name: string): string {
    return join(this.path, name);
  }

  write(name: string, content: string): void {
    mkdirSync(dirname(this.at(name)), { recursive: true });
    writeFileSync(this.at(name), content);
  }

  git(...args: string[]): string {
    const settings = [
      "user.name=test",
      "user.email=test@example.com",
      "protocol.file.allow=always",
      "commit.gpgsign=false",
    ];
    const options = { cwd: this.path, encoding: "utf8", stdio: "pipe" } as const;
    return execFileSync("git", [...settings.flatMap((setting) => ["-c", setting]), ...args], options);
  }

  commit(): void {
    this.git("add", "-A");
    this.git("commit", "-q", "--allow-empty", "-m", "Save");
  }
}
