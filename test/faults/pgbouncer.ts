import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { afterTest } from "../support/cleanup.js";
import { freePort, unprivilegedUser } from "../support/cluster.js";

export const pgbouncerBinary = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"]
  .map((folder) => join(folder, "pgbouncer"))
  .find(existsSync);

/** Starts PgBouncer on loopback, in transaction mode with two server connections. It ends when the test does. */
export async function startPgBouncer(serverUrl: string): Promise<string> {
  const { hostname, port, username, password, pathname } = new URL(serverUrl);
  const listenPort = await freePort();
  const directory = mkdtempSync(join(tmpdir(), "handoff-pgbouncer-"));
  chmodSync(directory, 0o755);
  const server = `host=${hostname} port=${port || 5432} dbname=${pathname.slice(1)} user=${username}`;
  const settings = [
    "[databases]",
    `app = ${server}${password && ` password=${decodeURIComponent(password)}`}`,
    "[pgbouncer]",
    "listen_addr = 127.0.0.1",
    `listen_port = ${listenPort}`,
    "unix_socket_dir =",
    "auth_type = plain",
    "auth_file = users.txt",
    "pool_mode = transaction",
    "default_pool_size = 2",
    "server_round_robin = 1",
  ];
  writeFileSync(join(directory, "pgbouncer.ini"), settings.join("\n"));
  writeFileSync(join(directory, "users.txt"), '"app" "app"\n');
  const child = spawn(pgbouncerBinary as string, ["pgbouncer.ini"], { ...unprivilegedUser(), cwd: directory });
  const exited = once(child, "exit");
  afterTest(async () => {
    child.kill("SIGKILL");
    await exited;
    rmSync(directory, { recursive: true, force: true });
  });
  let log = "";
  await new Promise<void>((resolve, reject) => {
    child.stderr.on("data", (chunk) => {
      log += chunk;
      if (log.includes("process up")) resolve();
    });
    exited.then(() => reject(new Error(`PgBouncer did not start:\n${log}`)), reject);
  });
  return `postgres://app:app@127.0.0.1:${listenPort}/app`;
}
