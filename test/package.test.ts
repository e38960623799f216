import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { cp, mkdir, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { build, transform } from "esbuild";
import pg from "pg";
import { beforeAll, describe, expect, it } from "vitest";
import { afterFile, afterTest } from "./support/cleanup.js";
import { describeOnServer, serverUrl } from "./support/server.js";

const CHECKOUT = fileURLToPath(new URL("..", import.meta.url));
const INSTALL_TIMEOUT_MS = 600_000;
const readManifest = (folder: string) => JSON.parse(readFileSync(join(CHECKOUT, folder, "package.json"), "utf8"));
const manifest = readManifest(".");
const entryPoints = Object.keys(manifest.exports)
  .filter((path) => path !== "./package.json")
  .map((path) => manifest.name + path.slice(1));

// Less what would lead a child back to this checkout, or to a developer's own database.
const INHERITED =
  /^(npm_(package|lifecycle)_.*|npm_config_local_prefix|NODE_PATH|GIT_(DIR|INDEX_FILE|WORK_TREE)|DATABASE_URL)$/;
const environment = Object.fromEntries(Object.entries(process.env).filter(([name]) => !INHERITED.test(name)));

let scratch: string;
const appFrom = (source: string) => join(scratch, `app-from-${source}`);

beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), "handoff-package-"));
  afterFile(() => rm(scratch, { recursive: true, force: true }));
  const repository = await copyCheckout();
  const installs = await Promise.allSettled([
    pack(repository).then((tarball) => install(appFrom("tarball"), tarball)),
    install(appFrom("git"), `git+${pathToFileURL(repository)}`),
  ]);
  for (const result of installs) if (result.status === "rejected") throw result.reason;
}, INSTALL_TIMEOUT_MS);

describe.each(["tarball", "git"])("the package, installed from a %s source", (source) => {
  it("runs the README's first example, which saves a thread", async () => {
    const example = /^```ts\n(.*?)^```/ms.exec(await readFile(join(CHECKOUT, "README.md"), "utf8"))?.[1] ?? "";
    const env = serverUrl && example.includes("DATABASE_URL") ? { DATABASE_URL: await emptyDatabase() } : {};
    await runScript(appFrom(source), "example.mjs", (await transform(example, { loader: "ts" })).code, env);

    const countThreads = `
      import { HandoffSaver } from "${manifest.name}";
      const url = process.env.DATABASE_URL;
      const saver = url ? HandoffSaver.fromConnString(url) : HandoffSaver.embedded();
      console.log(JSON.stringify((await saver.threads.list()).threads.length));
      await saver.end();`;
    expect(Number(await runScript(appFrom(source), "count.mjs", countThreads, env))).toBeGreaterThan(0);
  });

  it.each(entryPoints)("gives `import` and `require` the same exports of %s", async (entryPoint) => {
    const print = (module: string) => `console.log(JSON.stringify(Object.keys(${module}).sort()));`;
    const [imported, required] = await Promise.all([
      runScript(appFrom(source), "exports.mjs", print(`await import("${entryPoint}")`)),
      runScript(appFrom(source), "exports.cjs", print(`require("${entryPoint}")`)),
    ]);
    expect(JSON.parse(imported)).not.toEqual([]);
    expect(JSON.parse(required)).toEqual(JSON.parse(imported));
  });
});

describe("the installed package", () => {
  it.each([
    ["import", `await import("${manifest.name}")`],
    ["require", `require("${manifest.name}")`],
  ])("loads neither PGlite, the MCP SDK nor langchain on %s of its root", async (_, load) => {
    const hooks = `
      import { writeSync } from "node:fs";
      export function load(url, context, next) {
        const name = /.*\\/node_modules\\/((@[^/]+\\/)?[^/]+)/.exec(url)?.[1];
        if (name && !seen.has(name)) writeSync(1, "/node_modules/" + name + "/\\n");
        seen.add(name);
        return next(url, context);
      }
      const seen = new Set();`;
    await writeFile(join(appFrom("tarball"), "hooks.mjs"), hooks);
    const printLoaded = `
      import { createRequire, register } from "node:module";
      const require = createRequire(import.meta.url);
      register("./hooks.mjs", import.meta.url);
      ${load};
      console.log(Object.keys(require.cache).join("\\n"));`;
    const loaded = await runScript(appFrom("tarball"), "loaded.mjs", printLoaded);

    const isLoaded = (name: string) => loaded.includes(`/node_modules/${name}/`);
    expect(isLoaded("drizzle-orm")).toBe(true);
    expect(["@electric-sql/pglite", "@modelcontextprotocol/sdk", "langchain"].filter(isLoaded)).toEqual([]);
  });

  it("has types that fit LangGraph's, under `import` and `require`", async () => {
    const consumer = `
      import { Annotation, StateGraph } from "@langchain/langgraph";
      import { HandoffSaver, handoffChannel } from "${manifest.name}";
      ${entryPoints.map((entryPoint, index) => `export * as entry${index} from "${entryPoint}";`).join("\n")}
      const checkpointer = HandoffSaver.fromConnString("postgres://localhost/app");
      new StateGraph(Annotation.Root({ handoff: handoffChannel() })).compile({ checkpointer });
      // @ts-expect-error: this would pass if the types had fallen back to any.
      checkpointer.noSuchMethod();`;
    const files = ["consumer.mts", "consumer.cts"];
    for (const file of files) await writeFile(join(appFrom("tarball"), file), consumer);
    const tsc = join(CHECKOUT, "node_modules/typescript/bin/tsc");
    const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "node16"];
    expect(await run(appFrom("tarball"), process.execPath, [tsc, ...flags, ...files])).toBe("");
  });
});

describeOnServer("an esbuild bundle of the package", () => {
  it("sets up its schema with no other file", async () => {
    const folder = join(scratch, "bundle");
    const contents = `
      import { HandoffSaver } from "${manifest.name}";
      const saver = HandoffSaver.fromConnString(process.env.DATABASE_URL);
      saver.setup().then(() => saver.end());`;
    await build({
      stdin: { contents, resolveDir: appFrom("tarball") },
      outfile: join(folder, "app.cjs"),
      bundle: true,
      platform: "node",
      logLevel: "error",
    });
    const url = await emptyDatabase();
    await run(folder, process.execPath, ["app.cjs"], { DATABASE_URL: url });
    expect(await query(url, "select count(*)::int from handoff.current_handoffs")).toEqual([{ count: 0 }]);
  });
});

/** The working tree, uncommitted changes included, as a repository of its own. */
async function copyCheckout(): Promise<string> {
  const repository = join(scratch, "repository");
  const listed = await run(CHECKOUT, "git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  for (const file of listed.split("\0").filter((path) => path && existsSync(join(CHECKOUT, path)))) {
    await cp(join(CHECKOUT, file), join(repository, file));
  }
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
  await run(repository, "git", ["init", "--quiet"]);
  await run(repository, "git", ["add", "--all"]);
  await run(repository, "git", [...identity, "commit", "--quiet", "--message", "Copy the working tree"]);
  return repository;
}

async function pack(repository: string): Promise<string> {
  // Packing only reads node_modules, for the compiler.
  await symlink(join(CHECKOUT, "node_modules"), join(repository, "node_modules"));
  await run(repository, "npm", ["pack", "--pack-destination", scratch]);
  return join(scratch, `${manifest.name}-${manifest.version}.tgz`);
}

async function install(app: string, source: string): Promise<void> {
  await mkdir(app);
  await writeFile(join(app, "package.json"), '{ "private": true }');
  // The versions that the checkout has, so that npm's cache has them too.
  const peers = Object.keys(manifest.peerDependencies).map(
    (name) => `${name}@${readManifest(join("node_modules", name)).version}`,
  );
  await run(app, "npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", source, ...peers]);
}

/** A database for code that uses the default schema. It is dropped when the test ends. */
async function emptyDatabase(): Promise<string> {
  const name = `test_${randomBytes(8).toString("hex")}`;
  await query(String(serverUrl), `create database ${name}`);
  afterTest(() => query(String(serverUrl), `drop database ${name} with (force)`));
  const url = new URL(String(serverUrl));
  url.pathname = name;
  return url.href;
}

async function query(url: string, text: string): Promise<unknown[]> {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(text)).rows;
  } finally {
    await client.end();
  }
}

async function runScript(app: string, file: string, code: string, env: NodeJS.ProcessEnv = {}): Promise<string> {
  await writeFile(join(app, file), code);
  return run(app, process.execPath, [file], env);
}

async function run(cwd: string, command: string, args: string[], env: NodeJS.ProcessEnv = {}): Promise<string> {
  const options = { cwd, env: { ...environment, ...env }, timeout: INSTALL_TIMEOUT_MS };
  try {
    return (await promisify(execFile)(command, args, options)).stdout;
  } catch (error) {
    // The message has standard error only, and tsc reports on standard output.
    const { message, stdout } = error as Error & { stdout?: string };
    throw new Error(`${message}\n${stdout}`);
  }
}
