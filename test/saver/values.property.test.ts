import { ToolMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import fc from "fast-check";
import { expect, it } from "vitest";
import { testDatabase } from "../support/database.js";
import { collect, noise, save, thread, type Values, valuesAt } from "./helpers.js";

const TRAPS = [
  "$",
  "$$",
  "$join",
  "$date",
  '{"$":1}',
  '{"$join":[',
  "__proto__",
  "lc",
  "7",
  "\0",
  "\ud83d",
  "😀",
  "\\",
];
const key = fc.oneof(fc.constantFrom(...TRAPS), fc.string({ maxLength: 4 }));
const seed = fc.nat(1000);

/** A trap placed on or beside each length at which the stored form changes. */
const longText = fc
  .tuple(
    seed,
    fc.constantFrom(128, 256, 4096, 16_000, 32_000),
    fc.integer({ min: -3, max: 1 }),
    key,
    fc.constantFrom(0, 1, 200),
  )
  .map(([at, length, offset, trap, tail]) => noise(at, length + offset) + trap + noise(at + 1, tail));

const leaf = fc.oneof(
  key,
  fc.constantFrom(null, undefined, true, false, -0, Number.NaN),
  fc.double(),
  fc.nat(3),
  fc.bigInt(),
  fc.date({ noInvalidDate: true }),
  fc.uint8Array(),
  fc.float32Array(),
  longText,
);

const { value } = fc.letrec<{ value: unknown; list: unknown[] }>((tie) => ({
  list: fc.array(tie("value"), { maxLength: 4 }),
  value: fc.oneof(
    { maxDepth: 3 },
    leaf,
    tie("list"),
    fc.array(fc.tuple(key, tie("value")), { maxLength: 4 }).map((entries) => Object.fromEntries(entries)),
    tie("list").map((list) => new Map(list.entries())),
    tie("list").map((list) => new Set(list)),
  ),
}));

const ROWS: ((at: number) => unknown)[] = [
  (at) => at,
  () => "the same",
  (at) => noise(at, 140),
  (at) => ({ id: at, $: at % 3, tags: [noise(at, 9)] }),
  (at) => [at, { $: at }],
];

const large = fc
  .tuple(fc.constantFrom(...ROWS), fc.constantFrom(9, 70, 700), fc.constantFrom(undefined, "", "$", "key "))
  .map(([row, length, prefix]) => {
    const rows = Array.from({ length }, (_, at) => row(at));
    return prefix === undefined ? rows : Object.fromEntries(rows.map((item, at) => [`${prefix}${at}`, item]));
  });

const edit = fc.record({
  path: fc.array(fc.nat(), { minLength: 1, maxLength: 3 }),
  action: fc.constantFrom("set", "insert", "remove", "reverse", "append"),
  key,
  value,
});
type Edit = typeof edit extends fc.Arbitrary<infer T> ? T : never;

function isContainer(candidate: unknown): candidate is Values {
  return (
    Array.isArray(candidate) || (candidate instanceof Object && Object.getPrototypeOf(candidate) === Object.prototype)
  );
}

/** Changes `target` in place, as a careless node would. */
function mutate(target: Values, { path: [step = 0, ...path], action, key, value }: Edit): void {
  const keys = Object.keys(target);
  const at = step % Math.max(keys.length, 1);
  const name = keys[at] ?? "0";
  const child = target[name];
  const set = (property: string, to: unknown) => {
    Object.defineProperty(target, property, { value: to, enumerable: true, writable: true, configurable: true });
  };
  if (path.length > 0 && isContainer(child)) mutate(child, { path, action, key, value });
  else if (action === "set") set(name, value);
  else if (action === "append" && typeof child === "string") set(name, child + key);
  else if (!Array.isArray(target)) action === "remove" ? delete target[name] : set(key, value);
  else if (action === "remove") target.splice(at, 1 + (step % 7));
  else if (action === "reverse") target.reverse();
  else target.splice(action === "insert" ? at : target.length, 0, value);
}

/** Shows key order too, which equality overlooks. */
function ordered(given: unknown): unknown {
  if (given instanceof Map || given instanceof Set) return [given.constructor.name, ordered([...given])];
  if (Array.isArray(given)) return given.map(ordered);
  return isContainer(given) ? ["record", Object.entries(given).map(ordered)] : given;
}

const step = fc.record({ edits: fc.array(edit, { maxLength: 3 }), writer: fc.nat(2), rereads: fc.boolean() });

// A message is compared with its copy in a way of its own.
it.each([
  { place: "a state", wrap: (state) => state, unwrap: (state) => state },
  {
    place: "a message's data",
    wrap: (artifact) => new ToolMessage({ content: "", tool_call_id: "c1", artifact }),
    unwrap: (message) => message.artifact,
  },
])(
  "every snapshot and write of $place that is edited at random reads back as it was saved",
  async ({ wrap, unwrap }) => {
    const db = await testDatabase();
    const savers = [db.saver(), db.saver(), db.saver({ cacheBytes: 0 })] as const;
    let threads = 0;
    const start = fc.array(fc.oneof(value, large), { minLength: 1, maxLength: 3 });
    const property = fc.asyncProperty(start, fc.array(step, { minLength: 2, maxLength: 6 }), async (first, steps) => {
      const config = thread(++threads);
      const expected: unknown[] = [];
      let head: RunnableConfig = config;
      let state = { ...structuredClone(first) } as unknown as Values;
      for (const { edits, writer, rereads } of steps) {
        const saver = savers[writer as 0];
        if (rereads && head !== config) state = unwrap((await valuesAt(saver, head))?.state);
        for (const change of edits) mutate(state, structuredClone(change));
        head = await save(saver, head, { state: wrap(state) });
        await saver.putWrites(head, [["state", wrap(state)]], "task");
        expected.unshift(ordered(structuredClone([state, state])));
      }
      const tuples = await collect(db.saver().list(config));
      const read = tuples.map((tuple) =>
        ordered([tuple.checkpoint.channel_values.state, tuple.pendingWrites?.[0]?.[2]].map(unwrap)),
      );
      expect(read).toEqual(expected);
    });
    await fc.assert(property, {
      seed: 20_240_611,
      numRuns: Number(process.env.PROPERTY_RUNS ?? 50),
      endOnFailure: true,
    });
  },
);
