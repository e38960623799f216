// A process for the directory lock's tests: lock-holder.ts <hold | busy | leave | count> <directory>
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lockDirectory } from "../../src/db/directory-lock.js";

const [mode, directory = ""] = process.argv.slice(2);

if (mode === "count") {
  // An update that two holders at once would lose.
  const counter = join(directory, "counter");
  console.log("contending");
  for (let turn = 0; turn < 10; turn++) {
    const release = await lockDirectory(directory, 100_000);
    const count = Number(await readFile(counter, "utf8"));
    await sleep(3);
    await writeFile(counter, String(count + 1));
    await release();
  }
} else {
  await lockDirectory(directory);
  await new Promise((resolve) => process.stdout.write(`locked ${process.pid}\n`, resolve));
  if (mode === "busy") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 120_000);
  if (mode === "hold") await once(process.stdin.resume(), "end");
}
