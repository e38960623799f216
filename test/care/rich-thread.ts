import type { HandoffSaver } from "../../src/index.js";
import { approvalGraph, long, on } from "./graphs.js";

/** A paused thread with a row in nearly every table. `secret` is in its state, its interrupt and an attachment. */
export async function fillThread(saver: HandoffSaver, threadId: string, secret: string): Promise<void> {
  await approvalGraph(saver).invoke({ topic: secret, log: [long(secret)] }, on(threadId));
  await saver.handoffs.update(threadId, { focus: "Declared focus", reopenTriggers: ["If it recurs"] });
  await saver.receipts.check(threadId, "reviewed", () => true);
  const files = [{ name: "notes.txt", content: Buffer.from(`notes on ${secret}`) }];
  await saver.journal.append(threadId, { type: "deliverable", text: "Wrote the notes", files });
}
