import { type ChildProcess, execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, closeSync, existsSync, mkdtempSync, openSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";

export interface Cluster {
  url: string;
  /** Stops the server and deletes its files. */
  stop(): Promise<void>;
  /** Comes back on the same port. "immediate" skips the shutdown checkpoint, so the server recovers as from a crash. */
  restart(mode: "fast" | "immediate"): Promise<void>;
}

const SHUTDOWN_SIGNALS = { fast: "SIGINT", immediate: "SIGQUIT" } as const;
const DEBIAN_VERSIONS = "/usr/lib/postgresql";
const START_TIMEOUT_MS = 60_000;

/** The folder that holds `initdb` and `postgres`, if they are installed. */
export function findPostgresBinaries(): string | undefined {
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS) : [];
  return [
    process.env.POSTGRES_BIN,
    ...(process.env.PATH ?? "").split(delimiter),
    ...versions.sort((a, b) => Number(b) - Number(a)).map((version) => join(DEBIAN_VERSIONS, version, "bin")),
  ].find((folder) => folder && existsSync(join(folder, "initdb")) && existsSync(join(folder, "postgres")));
}

/** Starts a throwaway Postgres on loopback. It has Postgres's defaults, `fsync` included, but for `settings`. */
export async function startCluster(settings: Record<string, string | number> = {}): Promise<Cluster> {
  const binaries = findPostgresBinaries();
  if (!binaries) throw new Error("No Postgres binaries were found. Install Postgres, or set POSTGRES_BIN.");

  const user = unprivilegedUser();
  const directory = mkdtempSync(join(tmpdir(), "handoff-postgres-"));
  if (user) chownSync(directory, user.uid, user.gid);
  const data = join(directory, "data");
  const logFile = join(directory, "server.log");
  const port = await freePort();
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const flags = Object.entries({ ...settings, port, listen_addresses: "127.0.0.1", unix_socket_directories: "" });
  let server: ChildProcess | undefined;

  const start = async () => {
    const log = openSync(logFile, "a");
    server = spawn(join(binaries, "postgres"), ["-D", data, ...flags.map(([name, value]) => `--${name}=${value}`)], {
      ...user,
      cwd: directory,
      stdio: ["ignore", log, log],
    });
    closeSync(log);
    await once(server, "spawn");
    const deadline = Date.now() + START_TIMEOUT_MS;
    while (!(await acceptsConnections(url))) {
      if (!isRunning(server) || Date.now() > deadline) {
        throw new Error(`Postgres did not start:\n${readFileSync(logFile, "utf8")}`);
      }
      await sleep(25);
    }
  };
  const shutDown = async (mode: keyof typeof SHUTDOWN_SIGNALS) => {
    if (!server || !isRunning(server)) return;
    server.kill(SHUTDOWN_SIGNALS[mode]);
    await once(server, "exit");
  };
  const discard = () => {
    server?.kill(SHUTDOWN_SIGNALS.immediate);
    rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
  };
  const stop = async () => {
    await shutDown("immediate");
    process.off("exit", discard);
    discard();
  };

  process.once("exit", discard);
  try {
    const options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"];
    await promisify(execFile)(join(binaries, "initdb"), ["-D", data, ...options], { ...user, cwd: directory });
    await start();
  } catch (error) {
    await stop();
    throw error;
  }
  return {
    url,
    stop,
    async restart(mode) {
      await shutDown(mode);
      await start();
    },
  };
}

/** Whom to run a server as when this process is root, which Postgres and PgBouncer refuse to be. */
export function unprivilegedUser(): { uid: number; gid: number } | undefined {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag: string) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
  return { uid: id("-u"), gid: id("-g") };
}

export async function freePort(): Promise<number> {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address() as AddressInfo;
  await once(listener.close(), "close");
  return port;
}

function isRunning(child: ChildProcess): boolean {
  return child.exitCode === null && child.signalCode === null;
}

async function acceptsConnections(url: string): Promise<boolean> {
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 5000 });
  try {
    await client.connect();
    return true;
  } catch {
    return false;
  } finally {
    await client.end();
  }
}
