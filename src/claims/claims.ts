import type { Context } from "../context.js";

export class Claims {
  constructor(protected readonly context: Context) {}
}
