import { appendFileSync, readFileSync } from "node:fs";

/** What a worker saw. `claim` tells one owner of a thread from the next. */
export type Event = { thread: string; claim: string } & (
  | { type: "load" }
  | { type: "node"; task: string }
  | { type: "snapshot"; checkpoint: string }
  | { type: "writes"; checkpoint: string; task: string }
);

/** All workers append to one file, at once: that gives one order, and SIGKILL loses no line. */
export function appendEvent(file: string, event: Event): void {
  appendFileSync(file, `${JSON.stringify(event)}\n`);
}

export function readEvents(file: string): Event[] {
  const lines = readFileSync(file, "utf8").split("\n").slice(0, -1);
  return lines.map((line) => JSON.parse(line));
}
