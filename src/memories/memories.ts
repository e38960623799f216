import type { Context } from "../context.js";

export class Memories {
  constructor(protected readonly context: Context) {}
}
