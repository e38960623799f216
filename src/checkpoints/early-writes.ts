import type { ProgressEvent } from "../thread-state/events.js";

/** What arrived for a root snapshot that is not the head, and may be the next. */
export interface EarlyWrites {
  events: ProgressEvent[];
  /** How many rows of writes those events came from. */
  rows: number;
}

/** By checkpoint id. Under LangGraph's default durability, writes can be thousands of steps ahead of their snapshots. */
export class EarlyWritesById extends Map<string, EarlyWrites> {
  /** The greatest id, for as long as the ids have come in order. Null once one has not. */
  #greatest: string | null = "";

  override set(id: string, writes: EarlyWrites): this {
    if (this.size === 0) this.#greatest = id;
    else if (this.#greatest !== null && !this.has(id)) this.#greatest = id > this.#greatest ? id : null;
    return super.set(id, writes);
  }

  /** In the order in which they arrived. */
  idsThrough(last: string): string[] {
    const ids: string[] = [];
    for (const id of this.keys()) {
      if (id <= last) ids.push(id);
      else if (this.#greatest !== null) break;
    }
    return ids;
  }
}
