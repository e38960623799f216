import { type SQL, type SQLWrapper, sql } from "drizzle-orm";
import pg from "pg";
import type { Connection } from "../driver.js";

// A statement may be built before it is known whether the schema is distributed. So it is written for plain Postgres,
// with comments around the parts that Citus needs in another form. Only this file writes those comments or reads them.

const MARKED = /\/\*(key|shard)\*\/(.*?)\/\*end\*\//gs;

/** Marks a subquery that gives a thread's key. Its only parameters must be the tenant and then the thread's id. */
export function asKeyLookup(subquery: SQL): SQL {
  return sql`/*key*/${subquery}/*end*/`;
}

/**
 * A lateral subquery with one column, `key`, to be joined on that being `key`. Postgres folds it away. On Citus it is the
 * threads' table, since a lateral subquery there may have a limit only if it refers to a sharded table.
 */
export function onItsShard(key: SQLWrapper): SQL {
  return sql`/*shard*/(select ${key} as key)/*end*/`;
}

/** No thread has it. Unlike null, it leads to a shard. */
const NO_KEY = 0;

/** The indexes of a lookup's parameters. */
interface Lookup {
  tenant: number;
  id: number;
}

function lookupIn(subquery: string): Lookup {
  const [tenant, id, ...others] = [...subquery.matchAll(/\$(\d+)/g)].map(([, number]) => Number(number) - 1);
  if (tenant !== undefined && id !== undefined && others.length === 0) return { tenant, id };
  throw new Error(`A key lookup must have the tenant and the thread's id as its only parameters: ${subquery}`);
}

/** The statement as Citus takes it. Both parameters of each lookup then stand for the key. */
export function forCitus(statement: string, schema: string): { text: string; lookups: Lookup[] } {
  // The schema's name is the user's, and may look like a mark or a parameter. So names are numbered for the while.
  const names = [pg.escapeIdentifier(schema)];
  const lookups: Lookup[] = [];
  const text = statement
    .replace(/"[^"]*"/g, (name) => `"${names.push(name) - 1}"`)
    .replace(MARKED, (_, mark: string, subquery: string) => {
      if (mark === "shard") return '(select key from "0".handoff_threads)';
      const { tenant, id } = lookupIn(subquery);
      lookups.push({ tenant, id });
      // Postgres refuses a parameter that is not used.
      return `least($${tenant + 1}::int8, $${id + 1}::int8)`;
    })
    .replace(/"(\d+)"/g, (_, index) => names[index] as string);
  return { text, lookups };
}

/**
 * Citus sends a statement to one shard only if it is given the key as a value. So on this connection, a statement that
 * names a thread by its id is sent after a look-up of the key, with that in place of the subquery.
 */
export function routed(connection: Connection, schema: string): Connection {
  const lookUp = `select ${pg.escapeIdentifier(schema)}.handoff_key_of($1, $2) as key`;
  return {
    async query(statement, given, rowMode) {
      const { text, lookups } = forCitus(statement, schema);
      const params = [...given];
      const keys = new Map<string, unknown>();
      for (const { tenant, id } of lookups) {
        const name = [given[tenant], given[id]];
        const known = JSON.stringify(name);
        if (!keys.has(known)) keys.set(known, (await connection.query(lookUp, name))[0]?.key ?? NO_KEY);
        params[tenant] = params[id] = keys.get(known);
      }
      return connection.query(text, params, rowMode);
    },
  };
}
