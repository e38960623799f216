import { readFileSync } from "node:fs";
import { interrupt } from "@langchain/langgraph";
import { getViewName } from "drizzle-orm";
import pg from "pg";
import { viewsIn } from "../../src/schema.js";
import { chain, on, pass } from "../claims/support.js";
import { afterTest } from "../support/cleanup.js";
import { describeOnServer, skipOnCitus, testDatabase } from "../support/database.js";

const guide = readFileSync(new URL("../../docs/guides/multi-tenant.md", import.meta.url), "utf8");
const recipe = /```sql\s(.*?)```/s.exec(guide)?.[1] as string;

describeOnServer("the guide's SQL reader", () => {
  skipOnCitus("its workers ask for rights to the tables behind a view. See test/citus/cluster.test.ts");

  it("sees its tenant in every view, and nothing else anywhere", async () => {
    const db = await testDatabase();
    const root = db.saver();
    for (const [saver, text] of [
      [root, "others"],
      [root.forTenant("acme"), "ours"],
      [root.forTenant("globex"), "others"],
    ] as const) {
      const handoff = {
        focus: text,
        blockers: [text],
        reopenTriggers: [`${text} again`],
        dedupeKey: "k",
        privacyTier: "public-safe" as const,
      };
      await chain({ a: pass }).compile({ checkpointer: saver }).invoke({ handoff }, on("1"));
      await saver.receipts.check("1", "tests", () => ({ passed: true, result: text }));
      const asking = chain({ ask: () => void interrupt(text) }).compile({ checkpointer: root });
      await saver.runner(asking, { name: text }).invoke({}, on("2"));
    }
    const [role, reports] = [`${db.schema}_reader`, `${db.schema}_reports`];
    await db.query(
      recipe.replaceAll("acme_reader", role).replaceAll("reports", reports).replaceAll("handoff.", "$schema."),
    );
    afterTest(() => db.query(`drop schema ${reports}, ${reports}_private cascade; drop role ${role}`));
    await db.query(`alter role ${role} password 'reader'`);
    const reader = new pg.Client(Object.assign(new URL(db.url as string), { username: role, password: "reader" }).href);
    await reader.connect();
    afterTest(() => reader.end());

    // A cheap function would be run before the tenant's condition, were it not for the barrier.
    const noticed: unknown[] = [];
    reader.on("notice", ({ message }) => noticed.push(message));
    await reader.query(`create function pg_temp.note(text) returns boolean language plpgsql cost 0.0001
      as $$ begin raise notice '%', $1; return true; end $$`);
    for (const view of Object.values(viewsIn(db.schema)).map(getViewName)) {
      const { rows } = await reader.query(`select * from ${reports}.${view} where pg_temp.note(tenant)`);
      expect(new Set(rows.map(({ tenant }) => tenant)), view).toEqual(new Set(["acme"]));
      expect(JSON.stringify(rows), view).not.toContain("others");
    }
    expect(new Set(noticed)).toEqual(new Set(["acme"]));

    const others = await db.query<{ name: string }>(
      "select format('%I.%I', table_schema, table_name) as name from information_schema.tables where table_schema = $1",
      [db.schema],
    );
    expect(others.length).toBeGreaterThan(20);
    for (const name of [...others.map(({ name }) => name), `${reports}_private.readers`]) {
      await expect(reader.query(`table ${name}`), name).rejects.toMatchObject({ code: "42501" });
    }
    await db.query(`delete from ${reports}_private.readers`);
    expect((await reader.query(`table ${reports}.current_handoffs`)).rows).toEqual([]);
  });
});
