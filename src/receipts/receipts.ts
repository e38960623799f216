import type { Context } from "../context.js";

export class Receipts {
  constructor(protected readonly context: Context) {}
}
