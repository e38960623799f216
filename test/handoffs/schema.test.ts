import type { PGlite } from "@electric-sql/pglite";
import { eq } from "drizzle-orm";
import { drizzle as overPool } from "drizzle-orm/node-postgres";
import { getViewConfig, type PgColumn, type PgDatabase, type PgQueryResultHKT, type PgView } from "drizzle-orm/pg-core";
import { drizzle as overPglite } from "drizzle-orm/pglite";
import pg from "pg";
import type { Blocker } from "../../src/index.js";
import * as schema from "../../src/schema.js";
import { testDatabase } from "../support/database.js";
import { asks, sends, stages } from "./support.js";

it("types every public view, with the columns that it really has", async () => {
  const db = await testDatabase();
  const real = await db.query(
    `select c.relname as view, a.attname as name, format_type(a.atttypid, null) as type
     from pg_class c join pg_namespace n on n.oid = c.relnamespace join pg_attribute a on a.attrelid = c.oid
     where n.nspname = $1 and c.relkind = 'v' and c.relname not like 'handoff\\_%'`,
    [db.schema],
  );
  const typed = Object.values<PgView>(schema.viewsIn(db.schema)).flatMap((view) => {
    const { name, selectedFields } = getViewConfig(view);
    const columns = Object.values(selectedFields) as PgColumn[];
    return columns.map((column) => ({ view: name, name: column.name, type: column.getSQLType() }));
  });
  const lines = (rows: object[]) => rows.map((row) => Object.values(row).join(" ")).sort();
  expect(lines(typed)).toEqual(lines(real));
});

it("exports each view by name for the default schema, and takes any other", () => {
  const { viewsIn, ...named } = schema;
  expect(Object.keys(named).sort()).toEqual(Object.keys(viewsIn("public")).sort());
  for (const view of Object.values<PgView>(named)) {
    expect(getViewConfig(view)).toMatchObject({ schema: "handoff", isExisting: true });
  }
  expect(() => viewsIn("")).toThrow(expect.objectContaining({ code: "INVALID_INPUT" }));
});

it("gives an app's drizzle queries the values that the types promise", async () => {
  const db = await testDatabase({ schema: `Odd "name" ${process.pid}` });
  const saver = db.saver();
  const patch = { focus: "123", completed: ["123"], reopenTriggers: ["t"], privacyTier: "public-safe" } as const;
  await stages([{ a: sends(patch) }, { "ask, twice": asks("Go?") }], saver).invoke(
    {},
    { configurable: { thread_id: "t" } },
  );
  const app = (db.client instanceof pg.Pool
    ? overPool(db.client)
    : overPglite(db.client as PGlite)) as unknown as PgDatabase<PgQueryResultHKT>;
  const views = schema.viewsIn(db.schema);

  const [row] = await app.select().from(views.currentHandoffs).where(eq(views.currentHandoffs.status, "blocked"));
  expectTypeOf(row?.blockers).toEqualTypeOf<Blocker[] | undefined>();
  expect(row).toMatchObject({
    ...(await saver.handoffs.get("t")),
    nextNodes: ["ask, twice"],
    updatedAt: expect.any(Date),
  });
  for (const view of Object.values<PgView>(views)) {
    const required = Object.entries(getViewConfig(view).selectedFields).filter(
      ([, column]) => (column as PgColumn).notNull,
    );
    for (const found of await app.select().from(view)) {
      for (const [name] of required) expect(found[name], name).not.toBeNull();
    }
  }
});
