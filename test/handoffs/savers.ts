import type { HandoffSaver } from "../../src/index.js";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { current } from "./support.js";

// Importing this gives a test file one schema, with two savers that each have a cache of their own.

export let db: TestDatabase;
export let saver: HandoffSaver;
export let other: HandoffSaver;

beforeAll(async () => {
  db = await testDatabase();
  [saver, other] = [db.saver(), db.saver()];
});

/** A thread's current handoff, as the saver that did not write it reads it. */
export const now = (id: string) => current(db, other, id);
