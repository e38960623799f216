import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { afterFile, afterTest } from "../support/cleanup.js";

const pathOf = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

export function temporaryDirectory(cleanUp = afterTest): string {
  const directory = mkdtempSync(join(tmpdir(), "handoff-test-"));
  cleanUp(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

let bundle: string | undefined;

/** A bundle starts quickly, and has none of the package's files beside it. */
function bundleWorker(): string {
  const directory = temporaryDirectory(afterFile);
  symlinkSync(pathOf("../../node_modules"), join(directory, "node_modules"), "junction");
  const outfile = join(directory, "worker.mjs");
  buildSync({
    entryPoints: [pathOf("worker.ts")],
    outfile,
    external: ["@electric-sql/pglite"],
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
    bundle: true,
    minify: true,
    keepNames: true,
    format: "esm",
    platform: "node",
  });
  return outfile;
}

export function spawnWorker(command: "setup" | "hold" | "read", place: string, url?: string) {
  bundle ??= bundleWorker();
  const child = spawn(process.execPath, [bundle, command, place], { env: { ...process.env, DATABASE_URL: url } });
  afterTest(() => child.kill("SIGKILL"));
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text: string) => {
      output += text;
    });
  }
  const exited = once(child, "close").then(([code]) => ({ code, output }));
  return { child, exited, hasSpoken: Promise.race([once(child.stdout, "data"), exited]) };
}
