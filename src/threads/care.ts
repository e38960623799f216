import type { Context } from "../context.js";

export class ThreadCare {
  constructor(protected readonly context: Context) {}
}
