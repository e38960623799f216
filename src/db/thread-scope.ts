import { eq, lte, type SQL, type SQLWrapper, sql } from "drizzle-orm";
import { type PrivacyTier, tierRank } from "../base/privacy.js";
import { asKeyLookup } from "./citus/routing.js";
import type { Executor } from "./executor.js";

// Which threads a statement may reach. Every query that names a thread, or looks across threads, goes through these.
// Each of them reads the threads' table itself, so that an app's row security policy on it applies. A view would not do,
// since it reads with its owner's rights.

interface ThreadView {
  thread: SQLWrapper;
  tenant: SQLWrapper;
}

/** The rows of the executor's tenant. For upkeep on the root, all rows. */
export function isInTenant({ tenant, coversAllTenants }: Executor, column: SQLWrapper): SQL {
  return coversAllTenants ? sql`true` : eq(column, tenant);
}

function keyInIds({ tables, tenant }: Executor, threadId: string): SQL {
  return sql`(select ids.key from ${tables.threadIds} ids where ids.tenant = ${tenant} and ids.thread_id = ${threadId})`;
}

/** The key of a thread, as a subquery. */
export function keyOfThread(executor: Executor, threadId: string): SQL {
  const { threads } = executor.tables;
  return asKeyLookup(sql`(select named.key from ${threads} named where named.key = ${keyInIds(executor, threadId)})`);
}

/** The thread with this id, in the threads' table or in a view that has a thread's key. */
export function isThread(executor: Executor, threadId: string, view?: Pick<ThreadView, "thread">): SQL {
  return view
    ? eq(view.thread, keyOfThread(executor, threadId))
    : eq(executor.tables.threads.key, asKeyLookup(keyInIds(executor, threadId)));
}

/** The threads that the saver shows: its tenant's, less those that are still being copied in, which no view has. */
export function isShown(executor: Executor, view?: ThreadView): SQL {
  const { threads } = executor.tables;
  if (!view) return sql`${isInTenant(executor, threads.tenant)} and not ${threads.isStaged}`;
  return sql`${isInTenant(executor, view.tenant)} and exists (select from ${threads} shown where shown.key = ${view.thread})`;
}

/** The threads that are still being copied in, or only those whose temporary id begins with `idPrefix`. */
export function isStaged(executor: Executor, idPrefix?: string): SQL {
  const { threads } = executor.tables;
  const isAny = sql`${threads.isStaged} and ${isInTenant(executor, threads.tenant)}`;
  return idPrefix === undefined ? isAny : sql`${isAny} and starts_with(${threads.threadId}, ${idPrefix})`;
}

/** The rule of `maySee`, for a tier as the tables store it. */
export function isWithinClearance(tier: SQLWrapper, clearance: PrivacyTier): SQL {
  return lte(tier, tierRank(clearance));
}
