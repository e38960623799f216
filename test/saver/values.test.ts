import { runInNewContext } from "node:vm";
import { beforeAll, describe, expect, it } from "vitest";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { collect, roundTrip, save, thread, valuesAt } from "./helpers.js";

let db: TestDatabase;
beforeAll(async () => {
  db = await testDatabase();
});

describe("a value comes back as it went in", () => {
  it.each<[string, unknown]>([
    ["a BigInt", -(2n ** 200n)],
    ["dates", [new Date(0), new Date(8.64e15), new Date(Number.NaN)]],
    ["numbers that JSON lacks", [Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, -0, 5e-324]],
    ["undefined", { present: undefined, list: [undefined] }],
    ["a sparse list", Object.assign(new Array(5), { 1: "x" })],
    ["a URL", new URL("https://example.com/a?b=c#d")],
    ["a regular expression", /a\/[\d"]+/giu],
    ["a Buffer", Buffer.from([0, 255, 1])],
    ["typed arrays", [Uint8Array.of(1), Float64Array.of(-0, 1.5), BigInt64Array.of(-1n), new ArrayBuffer(3)]],
    ["a view of part of a buffer", Uint16Array.of(1, 2, 3, 4).subarray(1, 3)],
    ["maps and sets", new Map<unknown, unknown>([[{ key: 1n }, new Set([new Date(1), undefined])]])],
    ["boxed primitives", [Object(1), Object("a"), Object(2n)]],
    ["NUL and half an emoji", { "\0\ud83d": "\0 \ud83d \ude00", long: "\0\ud83d".repeat(200) }],
    [
      "data shaped like a LangChain object",
      { lc: 1, type: "constructor", id: ["langchain_core", "messages", "AIMessage"], kwargs: {} },
    ],
    [
      "data shaped like LangGraph's encoding",
      [
        { lc: 2, type: "undefined" },
        { lg_name: "DeltaSnapshot", value: 1 },
      ],
    ],
    ["data shaped like the stored encoding", [{ $: 1 }, { $$: 1 }, { $join: [] }, { $date: null }, '{"$":1}']],
    ["keys that objects inherit", { constructor: 1, toString: 2, toJSON: 3, hasOwnProperty: 4 }],
  ])("%s", async (_, value) => {
    expect(await roundTrip(db, value)).toStrictEqual(value);
    expect(await roundTrip(db, { nested: [value] })).toStrictEqual({ nested: [value] });
  });

  it("an own __proto__ key stays data", async () => {
    const read = await roundTrip(db, JSON.parse('{"__proto__":{"isAdmin":true}}'));
    expect(Object.entries(read)).toEqual([["__proto__", { isAdmin: true }]]);
    expect(Object.getPrototypeOf(read)).toBe(Object.prototype);
  });

  it("an object with no prototype gains none", async () => {
    const read = await roundTrip(db, Object.assign(Object.create(null), { a: 1 }));
    expect([Object.getPrototypeOf(read), { ...read }]).toEqual([null, { a: 1 }]);
  });

  it("an error keeps its class, name, stack, cause and properties", async () => {
    class QuotaError extends RangeError {
      override name = "QuotaError";
      status = 429;
    }
    const error = new QuotaError("Too many", { cause: new AggregateError([new TypeError("inner")], "all") });
    const read = await roundTrip(db, error);
    expect(read).toBeInstanceOf(RangeError);
    expect([read.name, read.message, read.stack, read.status]).toEqual(["QuotaError", "Too many", error.stack, 429]);
    expect(read.cause).toStrictEqual(error.cause);
    expect((read.cause as AggregateError).errors[0]).toBeInstanceOf(TypeError);
  });

  it("an error that leaves its socket out of toJSON() is saved without it", async () => {
    const socket: Record<string, unknown> = {};
    socket.self = socket;
    const read = await roundTrip(
      db,
      Object.assign(new Error("Timed out"), { socket, toJSON: () => ({ status: 504, options: { retry() {} } }) }),
    );
    expect([read.message, { ...read }]).toEqual(["Timed out", { status: 504, options: {} }]);
  });

  it("an error that holds a callback or a cycle is saved with a mark in its place", async () => {
    const error = Object.assign(new Error("Refused", { cause: { retry() {} } }), { request: {}, details: { id: 1n } });
    error.request = { error };
    const read = await roundTrip(db, error);
    expect([read.message, read.cause]).toEqual(["Refused", "[not stored]"]);
    expect({ ...read }).toEqual({ request: "[not stored]", details: { id: 1n } });
  });

  it("values made in another realm", async () => {
    const read = await roundTrip(db, runInNewContext("({ list: [new Date(1)], map: new Map([[1, 2]]) })"));
    expect(read).toStrictEqual({ list: [new Date(1)], map: new Map([[1, 2]]) });
  });

  it("an object that is held twice is no cycle", async () => {
    const shared = { a: 1 };
    let deep: unknown = [shared, shared];
    for (let depth = 0; depth < 100; depth++) deep = [shared, deep];
    expect(await roundTrip(db, deep)).toEqual(deep);
  });

  it("metadata with NUL, half an emoji or a BigInt, which a filter can then match", async () => {
    const metadata = { source: "up\0date", note: "a\0b\ud83d", count: 1n };
    await save(db.saver(), thread("metadata"), {}, { metadata });
    const found = await collect(db.saver().list(thread("metadata"), { filter: metadata }));
    expect(found.map((tuple) => tuple.metadata)).toMatchObject([metadata]);
  });

  it("channels and tasks of any name", async () => {
    const names = ["a\\b", '"', "__proto__", "$", "", "\0", "\ud83d", "toJSON", "x".repeat(5000)];
    const values = Object.fromEntries(names.map((name, index) => [name, index]));
    const saved = await save(db.saver(), thread("names"), values);
    for (const name of names) await db.saver().putWrites(saved, [[name, name]], name, name);
    const tuple = await db.saver().getTuple(saved);
    expect(Object.entries(tuple?.checkpoint.channel_values ?? {})).toEqual(Object.entries(values));
    expect(tuple?.pendingWrites?.toSorted()).toEqual(names.map((name) => [name, name, name]).toSorted());
  });
});

describe("an instance of a class that nothing can revive", () => {
  it("comes back as its data", async () => {
    class Point {
      x = 1;
      when = new Date(5);
      describe = () => "a method";
    }
    expect(await roundTrip(db, new Point())).toStrictEqual({ x: 1, when: new Date(5) });
  });

  it("comes back as its toJSON(), if it has one", async () => {
    class Money {
      toJSON = () => "1.50 EUR";
    }
    expect(await roundTrip(db, [new Money()])).toEqual(["1.50 EUR"]);
  });
});

describe("a value that cannot be stored is refused, and leaves the thread as it was", () => {
  const cycle: Record<string, unknown> = { secret: "s3cret" };
  cycle.children = [{ parent: cycle }];
  const deep = Array.from({ length: 1000 }).reduce((inner) => [inner], "s3cret");
  const throwing = {
    get token() {
      throw new Error("s3cret");
    },
  };

  it.each<[string, unknown, string, string]>([
    ["a cycle", cycle, "INVALID_INPUT", "state.children[0].parent refers"],
    ["a function", { list: [1, () => "s3cret"] }, "INVALID_INPUT", "state.list[1] is a function"],
    ["a symbol", { "odd key": Symbol("s3cret") }, "INVALID_INPUT", 'state["odd key"] is a symbol'],
    ["a promise", { reply: Promise.resolve("s3cret") }, "INVALID_INPUT", "state.reply is a Promise"],
    ["a weak map", [new WeakMap()], "INVALID_INPUT", "state[0] is a weak collection"],
    ["a getter that throws", throwing, "INVALID_INPUT", "getter"],
    ["nesting 1,000 deep", deep, "LIMIT_EXCEEDED", "levels deep"],
    ["300 MB of text", new Array(300).fill("x".repeat(1_000_000)), "LIMIT_EXCEEDED", "MiB"],
  ])("%s", async (name, state, code, text) => {
    const saver = db.saver();
    const head = await save(saver, thread(name), { state: "sound" });
    const before = await collect(saver.list(thread(name)));
    const attempts = [
      () => save(saver, head, { other: "x".repeat(500), state }),
      () =>
        saver.putWrites(
          head,
          [
            ["other", "x".repeat(500)],
            ["state", state],
          ],
          "task",
        ),
    ];
    for (const attempt of attempts) {
      const error = await attempt().catch((thrown) => thrown);
      expect(error).toMatchObject({ code, message: expect.stringContaining(text) });
      expect(error.stack).not.toContain("s3cret");
    }
    expect(await collect(db.saver().list(thread(name)))).toEqual(before);
    await save(saver, head, { other: "x".repeat(500) });
    expect(await valuesAt(db.saver(), thread(name))).toEqual({ other: "x".repeat(500) });
  });
});
