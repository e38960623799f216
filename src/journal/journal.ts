import type { Context } from "../context.js";

export class Journal {
  constructor(protected readonly context: Context) {}
}
