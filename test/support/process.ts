import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export interface Script {
  child: ChildProcessWithoutNullStreams;
  pid: number;
  /** Every line of standard output so far. */
  lines: string[];
  stderr(): string;
  /** The next unread line that matches. Rejects, with the script's output, if the script ends first. */
  nextLine(match?: string | RegExp): Promise<string>;
  /** Resolves once the script has ended and all its output is read. */
  exited: Promise<Exit>;
  /** Sends a signal that ends the script, and waits for that. For SIGSTOP and the like, use `child.kill`. */
  kill(signal?: NodeJS.Signals): Promise<Exit>;
}

export interface ScriptOptions {
  args?: string[];
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  nodeFlags?: string[];
}

const fromRoot = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const running = new Set<ChildProcessWithoutNullStreams>();

process.once("exit", () => {
  for (const child of running) child.kill("SIGKILL");
});

/** Runs a TypeScript file as one process, with no wrapper between it and a signal. */
export function spawnScript(file: string | URL, options: ScriptOptions = {}): Script {
  const { args = [], env, cwd = fromRoot(""), nodeFlags = [] } = options;
  const path = file instanceof URL ? fileURLToPath(file) : file;
  // tsx and its configuration are named in full, so that any `cwd` works.
  const tsx = new URL("../../node_modules/tsx/dist/loader.mjs", import.meta.url).href;
  // Optimising PGlite's WebAssembly takes longer than a script runs.
  const child = spawn(process.execPath, [...nodeFlags, "--liftoff-only", "--import", tsx, path, ...args], {
    cwd,
    env: { ...process.env, TSX_TSCONFIG_PATH: fromRoot("tsconfig.json"), ...env },
  });
  if (child.pid === undefined) throw new Error(`Could not start ${path} in ${cwd}.`);
  running.add(child);

  const lines: string[] = [];
  const output = createInterface({ input: child.stdout }).on("line", (line) => lines.push(line));
  let linesRead = 0;
  let stderr = "";
  child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
    stderr += chunk;
  });
  const exited = new Promise<Exit>((resolve) => {
    child.once("close", (code, signal) => {
      running.delete(child);
      resolve({ code, signal });
    });
  });

  return {
    child,
    pid: child.pid,
    lines,
    stderr: () => stderr,
    exited,
    async nextLine(match = "") {
      while (linesRead < lines.length || running.has(child)) {
        const line = lines[linesRead];
        if (line === undefined) {
          await Promise.race([once(output, "line"), exited]);
          continue;
        }
        linesRead += 1;
        if (typeof match === "string" ? line.includes(match) : match.test(line)) return line;
      }
      const { code, signal } = await exited;
      throw new Error(
        `${path} ended (${signal ?? code}) before it printed "${match}":\n${lines.join("\n")}\n${stderr}`,
      );
    },
    kill(signal = "SIGKILL") {
      child.kill(signal);
      return exited;
    },
  };
}
