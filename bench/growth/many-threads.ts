import { isDeepStrictEqual } from "node:util";
import { formatBytes, formatCount, formatRatio, formatTime } from "../format.js";
import { median, retainedBytes, timeOf } from "../measure.js";
import { Stage } from "../stage.js";
import { scaled } from "../workloads/workload.js";
import type { GrowthCheck } from "./check.js";
import { seedThreads, threadIdOf } from "./seed-threads.js";

/** Well under the 200 MB of state that the worker saves, so that the cache must evict. */
const CACHE_BYTES = 32e6;
const MOST_SLOWDOWN = 2;
const REPEATS = 101;
const LONGEST_DIGEST_BYTES = 64;

interface Lookup {
  name: string;
  run(thread: number): Promise<unknown>;
}

/** Lookups stay quick, and a worker's memory stays bounded, from 10,000 threads to 100,000. */
export const manyThreads: GrowthCheck = async function* (server, scale) {
  const few = scaled(10_000, scale);
  const many = few * 10;
  const [smallStage, stage] = [await Stage.open(server, "handoff"), await Stage.open(server, "handoff")];
  try {
    const [smallLookups, lookups] = [await lookupsOn(smallStage), await lookupsOn(stage)];
    // This goes first, because compiled code is not the worker's memory.
    await seedThreads(await smallStage.handoffSaver({ cacheBytes: 0 }), 0, few);
    const worker = await stage.handoffSaver({ cacheBytes: CACHE_BYTES });
    const baseline = retainedBytes();

    await seedThreads(worker, 0, many);
    const held = retainedBytes() - baseline;
    // Using the worker after the measurement keeps it from being collected before.
    await worker.end();
    // What autovacuum would have done by now.
    await server.admin.query(`vacuum analyze ${[...(await smallStage.tables()), ...(await stage.tables())]}`);
    await server.admin.query("checkpoint");

    for (const [index, lookup] of lookups.entries()) {
      const [small, large] = await timeInTurns(smallLookups[index] as Lookup, few, lookup, many);
      yield {
        met: large / small <= MOST_SLOWDOWN,
        text:
          `${lookup.name}: ${formatTime(small)} at ${formatCount(few)} threads, ${formatTime(large)} at ` +
          `${formatCount(many)}; ${formatRatio(large / small)}, at most ${formatRatio(MOST_SLOWDOWN)}`,
      };
    }
    yield {
      met: held <= CACHE_BYTES,
      text: `a worker holds ${formatBytes(held)} after ${formatCount(many)} threads; cacheBytes is ${formatBytes(CACHE_BYTES)}`,
    };

    const answers = () => Promise.all(lookups.map(({ run }) => run(0)));
    const withState = await answers();
    const erased = await eraseState(stage);
    yield {
      met: erased > 0 && isDeepStrictEqual(await answers(), withState),
      text: `every lookup answers the same after all graph state (${formatCount(erased)} values) is erased`,
    };
  } finally {
    await smallStage.close();
    await stage.close();
  }
};

async function lookupsOn(stage: Stage): Promise<Lookup[]> {
  const { schema, server } = stage;
  const rowsOf = async (text: string, params?: unknown[]) => (await server.admin.query(text, params)).rows;
  const reader = await stage.handoffSaver();
  const views = await rowsOf(
    `select table_name as view from information_schema.views join information_schema.columns using (table_schema, table_name)
     where table_schema = $1 and column_name = 'thread_id' and not starts_with(table_name, 'handoff_') order by 1`,
    [schema],
  );
  const oldestBlockers = `select * from ${schema}.current_blockers where locality = 'thread-local' order by since limit 50`;
  return [
    ...views.map(({ view }) => {
      // A thread's dedupe key is its id unless set.
      const key = view === "latest_by_dedupe_key" ? "dedupe_key" : "thread_id";
      const query = `select * from ${schema}.${view} where ${key} = $1`;
      return { name: `one thread in ${view}`, run: (thread: number) => rowsOf(query, [threadIdOf(thread)]) };
    }),
    { name: "a page of threads.list", run: () => reader.threads.list({ limit: 50 }) },
    {
      name: "the 50 oldest thread-local blockers",
      // Blockers of one commit tie on `since`, so only the times have a fixed order.
      run: async () => (await rowsOf(oldestBlockers)).map(({ since }) => since),
    },
  ];
}

/** Median times. The two take turns, so that a change in the machine's speed falls on both. */
async function timeInTurns(small: Lookup, few: number, large: Lookup, many: number): Promise<[number, number]> {
  const [smallTimes, largeTimes]: [number[], number[]] = [[], []];
  for (let repeat = 0; repeat < REPEATS; repeat++) {
    const spread = repeat * 7919;
    smallTimes.push(await timeOf(() => small.run(spread % few)));
    largeTimes.push(await timeOf(() => large.run(spread % many)));
  }
  return [median(smallTimes), median(largeTimes)];
}

/** Empties every binary value that is longer than a digest, which is where graph state is kept. */
async function eraseState({ schema, server }: Stage): Promise<number> {
  const { rows } = await server.admin.query(
    `select format('update %I.%I set %3$I = '''' where octet_length(%3$I) > %s', table_schema, table_name, column_name, $2::int) as erase
     from information_schema.columns join information_schema.tables using (table_schema, table_name)
     where table_schema = $1 and table_type = 'BASE TABLE' and data_type = 'bytea'`,
    [schema, LONGEST_DIGEST_BYTES],
  );
  let erased = 0;
  for (const { erase } of rows) erased += (await server.admin.query(erase)).rowCount ?? 0;
  return erased;
}
