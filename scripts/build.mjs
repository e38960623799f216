// Compiles src/ file by file, so that a lazy import stays lazy. Types are checked by `npm run typecheck`.
import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc");

rmSync("dist", { recursive: true, force: true });
for (const project of ["tsconfig.build.json", "tsconfig.cjs.json"]) {
  execFileSync(process.execPath, [tsc, "--project", project, "--noCheck"], { stdio: "inherit" });
}

// Under this marker, the same declarations resolve to the `require` types of each dependency.
writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');
for (const file of readdirSync("dist/cjs", { recursive: true }).filter((name) => name.endsWith(".js"))) {
  const declarations = file.replace(/\.js$/, ".d.ts");
  copyFileSync(join("dist/esm", declarations), join("dist/cjs", declarations));
}

const { bin } = JSON.parse(readFileSync("package.json", "utf8"));
for (const command of Object.values(bin).filter(existsSync)) chmodSync(command, 0o755);
