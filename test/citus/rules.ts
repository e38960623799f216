import { getTableName } from "drizzle-orm";
import pg from "pg";
import { layoutOf } from "../../src/db/citus/layout.js";
import { defineTables } from "../../src/db/tables/index.js";
import { afterFile } from "../support/cleanup.js";

// What Citus 14 refused, as far as the text of a statement shows it. Only a run on a cluster shows the rest.

const tables = defineTables("any");

/** Each sharded table, with the column that it is sharded by. */
export const SHARDED = new Map(layoutOf(tables).sharded.map((column) => [getTableName(column.table), column.name]));
export const ON_COORDINATOR = Object.values(tables)
  .map((table): string => getTableName(table))
  .filter((name) => !SHARDED.has(name));

const PRIVATE_VIEWS = ["handoff_current_threads", "handoff_journal_lines"];
const BY_KEY = /\b(key|thread) = (\$\d+|least\(|thread_key\b|\w+\.key\b)/;

function plain(statement: string): string {
  return statement
    .replace(/--.*$|\/\*.*?\*\//gm, "")
    .replace(/"[^"]+"\."(handoff_\w+)"/g, "$1")
    .replaceAll('"', "")
    .replace(/\s+/g, " ")
    .toLowerCase();
}

function tablesIn(text: string): string[] {
  return [...text.matchAll(/(?:\b(?:from|join|update|into|using)|,) (handoff_\w+)\b(?![.(])/g)].map(
    ([, name]) => name as string,
  );
}

function isSharded(name: string): boolean {
  return SHARDED.has(name) || PRIVATE_VIEWS.includes(name);
}

/** Each query in a statement, with "(?)" for the subqueries in it. */
function levelsOf(text: string): string[] {
  const levels: string[] = [];
  const open = [""];
  for (const character of text) {
    if (character === "(") open.push("");
    else if (character === ")" && open.length > 1) {
      const inner = open.pop() as string;
      const isQuery = /^ ?(select|with|update|delete|insert) /.test(inner);
      if (isQuery) levels.push(inner);
      open[open.length - 1] += isQuery ? "(?)" : `(${inner})`;
    } else open[open.length - 1] += character;
  }
  return [...levels, ...open].flatMap((level) => level.split(/ union (?:all )?/));
}

function brokenBy(level: string): string[] {
  const named = tablesIn(level);
  if (!named.some(isSharded)) return [];
  const changes = /\b(update|delete from|insert into) handoff_/.test(level);
  const rules = {
    "locks rows without a thread's key": / for (no key )?(update|share)\b/.test(level) && !BY_KEY.test(level),
    "joins a sharded table to one on the coordinator": named.some((name) => ON_COORDINATOR.includes(name)),
    "calls a volatile function in an update":
      /\b(update handoff_\w+( \w+)?|do update) set .*\b(clock_timestamp|random|gen_random_uuid|nextval)\(/.test(level),
    "returns a function that is not immutable":
      changes && / returning .*\b(pg_column_size|now|\w+_timestamp)\(/.test(level),
    "calls a function that would run on a worker": /\bhandoff_(?!size_of|is_held)\w+\(/.test(level),
    "has a subquery among the values of an insert": /\binsert into .* values .*\(\?\)/.test(level),
  };
  return Object.entries(rules).flatMap(([rule, isBroken]) => (isBroken ? rule : []));
}

/** The rules that a statement breaks, as it is sent to Citus. */
export function brokenRules(statement: string): string[] {
  const text = plain(statement);
  const levels = levelsOf(text);
  const broken = levels.flatMap(brokenBy);
  const isRouted = (level: string) => !tablesIn(level).some(isSharded) || BY_KEY.test(level);
  if (text.includes("with recursive") && !levels.every(isRouted)) broken.push("recurses without a thread's key");
  if (/\bids\.key\b/.test(text)) broken.push("looks up a key in a way that routing does not find");
  return broken;
}

/** The statements of a function's body that name a sharded table and do not filter it by a thread's key. */
export function withoutKey(body: string): string[] {
  return levelsOf(plain(body))
    .flatMap((level) => level.split(";"))
    .filter((part) => tablesIn(part).some(isSharded) && !/\binsert into /.test(part) && !BY_KEY.test(part));
}

/** Collects the text of what the library sends to a server for the rest of the file. Its statements begin with a comment. */
export function recordStatements(): Set<string> {
  const sent = new Set<string>();
  const { query } = pg.Client.prototype;
  pg.Client.prototype.query = function (this: pg.Client, ...given: unknown[]) {
    const { text } = Object(given[0]);
    if (text?.startsWith("/*")) sent.add(text.slice(text.indexOf("*/") + 2));
    return Reflect.apply(query, this, given);
  };
  afterFile(() => Object.assign(pg.Client.prototype, { query }));
  return sent;
}
