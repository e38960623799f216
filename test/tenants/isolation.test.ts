import type { Command } from "commander";
import { HOOKS } from "../../src/agent/hook.js";
import * as agentExports from "../../src/agent/index.js";
import { Invocation } from "../../src/cli/invocation.js";
import type { Io } from "../../src/cli/io.js";
import { buildProgram } from "../../src/cli/program.js";
import { forCitus } from "../../src/db/citus/routing.js";
import type { HandoffSaver } from "../../src/index.js";
import * as rootExports from "../../src/index.js";
import * as schemaExports from "../../src/schema.js";
import * as storeExports from "../../src/store/index.js";
import { brokenRules, recordStatements } from "../citus/rules.js";
import { chain, on, pass } from "../claims/support.js";
import { serverUrl } from "../support/server.js";
import { DRIVERS, type Driver, withMcp } from "./isolation-drivers.js";
import {
  changedIn,
  type Ids,
  plant,
  plantNeighbour,
  type Row,
  replant,
  saverOf,
  type Tenant,
  toText,
  World,
} from "./isolation-world.js";

const sent = recordStatements();

/** Own and inherited. */
function membersOf(object: object): [string, unknown][] {
  const names = new Set<string>();
  for (let at = object; at !== Object.prototype && at !== Function.prototype; at = Object.getPrototypeOf(at)) {
    for (const name of Object.getOwnPropertyNames(at)) names.add(name);
    if (Object.getPrototypeOf(at) === null) break;
  }
  return [...names].filter((name) => name !== "constructor").map((name) => [name, Reflect.get(object, name)]);
}

function functionsOf(prefix: string, object: object): string[] {
  return membersOf(object).flatMap(([name, value]) => (typeof value === "function" ? [prefix + name] : []));
}

function commandsOf(prefix: string, command: Command): string[] {
  const name = prefix + command.name();
  return command.commands.length > 0 ? command.commands.flatMap((child) => commandsOf(`${name} `, child)) : [name];
}

it("every public function, method, command, tool and hook has a driver, or a reason to need none", async () => {
  const tenant = (await World.create(false)).tenant("acme");
  const { saver } = tenant;
  const facades = membersOf(saver).filter(([name, value]) => typeof value === "object" && name !== "serde");
  const runner = saver.runner(chain({ a: pass }).compile({ checkpointer: saver }), { name: "worker" });
  const names = [
    ...[rootExports, agentExports, schemaExports, storeExports].flatMap((exported) => functionsOf("", { ...exported })),
    ...functionsOf("HandoffSaver.", rootExports.HandoffSaver),
    ...functionsOf("HandoffStore.", storeExports.HandoffStore),
    ...functionsOf("store.", new storeExports.HandoffStore(saver)),
    ...functionsOf("saver.", saver),
    ...facades.flatMap(([name, facade]) => functionsOf(`${name}.`, facade as object)),
    ...functionsOf("runner.", runner),
    ...commandsOf("", buildProgram(new Invocation({ env: {} } as Io, false), [])),
    ...[...HOOKS.keys()].map((event) => `hook ${event}`),
    ...(await withMcp(tenant, (client) => client.listTools())).tools.map(({ name }) => `mcp ${name}`),
    ...(agentExports.handoffMiddleware().tools ?? []).map(({ name }) => `middleware ${name}`),
  ];
  expect(Object.keys(DRIVERS).sort()).toEqual(names.sort());
  expect(Object.entries(DRIVERS).filter(([, drivers]) => (drivers as string | Driver[]).length === 0)).toEqual([]);
});

const drivers = Object.entries(DRIVERS).flatMap(([name, given]) =>
  typeof given === "string"
    ? []
    : [given].flat().map((driver, index) => ({ ...driver, title: `${name} (${index + 1})` })),
);

/** What must never reach another tenant. */
function secretsOf({ name, text, ids }: Tenant): string[] {
  return [text, name, ...Object.values(ids)].filter(Boolean);
}

/** Plants the neighbours, and gives a function that runs a driver beside them and fails if anything crossed. */
async function amongNeighbours(world: World, names: string[]) {
  const neighbours = names.map((name) => world.tenant(name));
  await Promise.all(neighbours.map(plantNeighbour));
  // Reading keeps their threads in the cache that the actor shares, and shows if the actor's got in their place.
  const readStates = () => Promise.all(neighbours.map(({ saver }) => saver.getTuple(on("paused"))));
  const [states, planted] = [await readStates(), await world.readRows()];
  const plantedTexts = new Set(planted.map(({ text }) => text));

  async function drive({ act }: Driver, actor: Tenant, ids: Ids) {
    const given = new Set<string>();
    const watched = new Proxy(ids, { get: (_, kind: keyof Ids) => given.add(ids[kind]) && ids[kind] });
    const [outcome] = await Promise.allSettled([(async () => act({ ...actor, ids: watched }))()]);
    const [rows, statesNow] = await Promise.all([world.readRows(), readStates()]);
    const theirs = rows.filter(({ tenant, text }) => names.includes(tenant as string) || plantedTexts.has(text));
    const own = rows.filter(({ tenant }) => tenant === actor.name).map(({ text }) => text);
    const seen = toText([outcome, world.warnings.splice(0)]) + own.join();
    // An id that the driver itself passed may be echoed.
    expect(neighbours.flatMap(secretsOf).filter((secret) => !given.has(secret) && seen.includes(secret))).toEqual([]);
    expect(theirs.map(({ text }) => text).sort()).toEqual(planted.map(({ text }) => text).sort());
    expect(statesNow).toEqual(states);
    return { outcome, rows, usesIds: given.size > 0 };
  }
  return { neighbours, drive };
}

describe.each([
  { who: "a tenant", name: "acme", others: ["", "globex"], isSealed: false },
  { who: "a sealed tenant", name: "acme", others: ["", "globex"], isSealed: true },
  { who: "the default tenant", name: "", others: ["globex"], isSealed: false },
])("$who works on its own data, and neither sees nor changes another's", ({ name, others, isSealed }) => {
  let actor: Tenant;
  let unchanged: Row[] | undefined;
  let scene: Awaited<ReturnType<typeof amongNeighbours>>;

  beforeAll(async () => {
    const world = await World.create(isSealed);
    scene = await amongNeighbours(world, others);
    actor = world.tenant(name);
    await plant(actor);
  });

  for (const driver of drivers.filter(({ isUpkeep }) => name !== "" || !isUpkeep)) {
    it(driver.title, async () => {
      const { proof } = driver;
      const run = async (ids: Ids) => {
        const before = unchanged ?? (await actor.world.readRows());
        unchanged = undefined;
        const { rows, ...rest } = await scene.drive(driver, actor, ids);
        const changed = changedIn(actor, before, rows);
        if (changed.length > 0) await replant(actor, changed);
        else unchanged = rows;
        return { ...rest, changed };
      };
      const { outcome, changed, usesIds } = await run(actor.ids);
      if (outcome.status === "rejected") throw outcome.reason;
      if (proof === "change") expect(changed).not.toEqual([]);
      else if ("result" in proof) expect(outcome.value).toEqual(proof.result);
      else expect(toText(outcome.value)).toContain(proof.after + actor.text);
      if (usesIds) await run(scene.neighbours.at(-1)?.ids as Ids);
    });
  }
});

describe("a tenant that has nothing finds nothing, with the default tenant's ids", () => {
  let world: World;
  let scene: Awaited<ReturnType<typeof amongNeighbours>>;

  beforeAll(async () => {
    world = await World.create(false);
    scene = await amongNeighbours(world, [""]);
  });

  for (const [index, driver] of drivers.entries()) {
    it(driver.title, () => scene.drive(driver, world.tenant(`new-${index}`), scene.neighbours[0]?.ids as Ids));
  }
});

describe.each([{ isSealed: false }, { isSealed: true }])("side by side (sealed: $isSealed)", ({ isSealed }) => {
  const names = ["", "acme", "globex"];

  /** For each tenant, the planted words that a text holds. */
  async function wordsIn(tenants: Tenant[], read: (tenant: Tenant) => Promise<unknown>) {
    const texts = await Promise.all(tenants.map(async (tenant) => toText(await read(tenant))));
    return texts.map((text) => tenants.map((one) => one.text).filter((word) => text.includes(word)));
  }

  it("saves of the same thread ids share commits, and each tenant reads back its own, warm and cold", async () => {
    const world = await World.create(isSealed);
    const tenants = names.map((name) => world.tenant(name));
    const graphOn = (checkpointer: HandoffSaver) => chain({ a: pass, b: pass }).compile({ checkpointer });
    const graph = graphOn(world.root);
    const ids = ["1", "2", "3", "4"];
    await Promise.all(
      ids.flatMap((id) => tenants.map(({ saver, text }) => saver.bind(graph).invoke({ log: [text] }, on(id)))),
    );
    const { rows } = await world.cli.json(
      "sql",
      `select s.xmin::text from handoff_snapshots s join handoff_threads t on t.key = s.thread
       group by 1 having count(distinct t.tenant) > 1`,
    );
    expect(rows).not.toEqual([]);
    for (const root of [world.root, world.newRoot()]) {
      for (const { name, text } of tenants) {
        const bound = saverOf(root, name).bind(graphOn(root));
        for (const id of ids) expect((await bound.getState(on(id))).values.log).toEqual([text, "a", "b"]);
      }
    }
  });

  it("the root's upkeep reaches every tenant, recovery too, and carries nothing from one to another", async () => {
    const world = await World.create(isSealed);
    const tenants = names.map((name) => world.tenant(name));
    await Promise.all(tenants.map((tenant) => plant(tenant)));
    const { root } = world;
    const graph = chain({ a: pass, b: ({ log }) => `resumed ${log[0]}` }).compile({ checkpointer: root });
    expect(await root.runner(graph, { name: "worker" }).recover()).toHaveLength(3);
    expect(await root.threads.sweep()).toEqual(["due"]);
    await root.journal.consolidate({ before: new Date(Date.now() + 86_400_000) });
    expect(await root.threads.prune({ keepLast: 1 })).toMatchObject({ threads: 24 });
    for (const { saver, text } of tenants) {
      expect((await saver.bind(graph).getState(on("crashed"))).values.log).toEqual([text, "a", `resumed ${text}`]);
      expect([(await saver.threads.get("due"))?.status, await saver.journal.read()]).toEqual(["blocked", []]);
    }
    const rows = await world.readRows();
    const words = await wordsIn(tenants, async ({ name }) => rows.filter(({ tenant }) => tenant === name));
    expect(words).toEqual(tenants.map(({ text }) => [text]));
  });
});

// Here, because the drivers above have by now sent nearly every statement that the library has.
it("every statement that was sent keeps to Citus's rules", async ({ skip }) => {
  skip(!serverUrl, "needs a Postgres server");
  // Less those of the migrations.
  const statements = [...sent]
    .filter((text) => !/^\s*(--|[A-Z]|lock table)/.test(text))
    .map((text) => forCitus(text, "any").text);
  expect(statements.length).toBeGreaterThan(100);
  expect(statements.flatMap((text) => brokenRules(text).map((rule) => `${rule}: ${text}`))).toEqual([]);
});
