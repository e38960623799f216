import { afterAll, onTestFinished, TestRunner } from "vitest";

type Cleanup = () => unknown;

const fileCleanups: Cleanup[] = [];

afterAll(async () => {
  for (const cleanup of fileCleanups.splice(0).reverse()) await cleanup();
});

/** Runs `cleanup` when the test file ends, newest first. */
export function afterFile(cleanup: Cleanup): void {
  fileCleanups.push(cleanup);
}

/** Runs `cleanup` when the current test ends, newest first; from `beforeAll`, when the file ends. */
export function afterTest(cleanup: Cleanup): void {
  if (TestRunner.getCurrentTest()) onTestFinished(async () => void (await cleanup()));
  else afterFile(cleanup);
}
