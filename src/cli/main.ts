#!/usr/bin/env node
import { buffer } from "node:stream/consumers";
import { main } from "./run.js";

// A reader that has seen enough, such as `head`, is no fault, and must not turn a failed gate into a pass.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
}

process.exitCode = await main(process.argv.slice(2), {
  cwd: process.cwd(),
  env: process.env,
  stdout: process.stdout,
  stderr: process.stderr,
  readStdin: () => buffer(process.stdin),
});
