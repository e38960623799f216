import { describe, expect, it } from "vitest";
import { describeOnServer } from "../support/database.js";
import { project } from "./helpers.js";

function sqlSuite(embedded: boolean): void {
  it("finds the views by their bare names, and keeps values exact", async () => {
    const cli = await project({ embedded });
    await cli.ok("set", "t", "--blocker", "No design");
    expect(await cli.ok("sql", "/* why */ -- not\n(select thread_id, description from current_blockers);")).toBe(
      "thread_id  description\nt          No design\n",
    );
    const values = `select 1 as a, 2::int8 as a, 9007199254740993 as big, null as nothing, '{"k":[1]}'::jsonb as json,
      array['x'] as list, '2030-01-02'::date as day, '2030-01-02 03:04+01'::timestamptz as at, 'hi'::bytea as bytes`;
    expect(JSON.parse((await cli.runWith({ stdin: values }, "sql", "-", "--json")).stdout).rows).toEqual([
      {
        a: 1,
        a_2: 2,
        big: "9007199254740993",
        nothing: null,
        json: { k: [1] },
        list: ["x"],
        day: "2030-01-02",
        at: "2030-01-02T02:04:00.000Z",
        bytes: "\\x6869",
      },
    ]);
    expect(await cli.json("sql", "select 1 as n where false")).toEqual({ columns: ["n"], rows: [] });
  });

  it("changes nothing, however a write is phrased", async () => {
    const cli = await project({ embedded });
    await cli.ok("set", "t", "--focus", "kept");
    const writes = [
      "delete from handoff_threads",
      "/* select */ drop table handoff_threads cascade",
      "select 1; commit; delete from handoff_threads",
      "with gone as (delete from handoff_threads returning 1) select * from gone",
      "explain analyze delete from handoff_threads",
      "select 1 as n into made",
      "select * from handoff_threads for update",
    ];
    for (const write of writes) expect((await cli.json("sql", write)).error.code, write).toBe("INVALID_INPUT");
    await cli.ok("sql", "select set_config('default_transaction_read_only', 'on', false)");
    expect((await cli.json("set", "t", "--next", "x")).handoff.focus).toBe("kept");
  });

  it("passes on what Postgres says of a mistake", async () => {
    const cli = await project({ embedded });
    expect(await cli.run("sql", "select * from handofs")).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(
        /^error: Postgres says: relation "handofs" does not exist\. The views are .*current_handoffs.*\.\n$/,
      ),
    });
    expect((await cli.json("sql", "select 1; select 2")).error.message).toMatch(/one query at a time/);
    expect((await cli.json("sql", "select from from")).error.message).toMatch(/^Postgres says: syntax error/);
  });
}

describeOnServer("sql on a server", () => sqlSuite(false));
describe("sql on the embedded database", () => sqlSuite(true));
