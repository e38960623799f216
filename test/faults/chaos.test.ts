import { runChaos } from "../../bench/chaos/chaos.js";
import { findPostgresBinaries } from "../support/cluster.js";
import { describeOnServer } from "../support/database.js";

describeOnServer("chaos", () => {
  it.runIf(findPostgresBinaries())(
    "loses nothing to SIGKILL, SIGSTOP, cut connections and a server crash",
    async () => {
      const report = await runChaos({ seed: 7, threads: 24, rounds: 1 });
      expect(report.violations).toEqual([]);
      expect(report.recoveries).toBeGreaterThan(0);
      expect(report.snapshots).toBe(24 * 10);
    },
  );
});
