import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Annotation, Command, interrupt, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it } from "vitest";
import { git, project } from "./helpers.js";

describe("claims", () => {
  it("give a thread to one agent, whose second claim renews the first", async () => {
    const cli = await project();
    const first = await cli.json("claim", "t", "--agent", "ada");
    const again = await cli.json("claim", "t", "--agent", "ada", "--lease", "2h");
    expect([first.renewed, again.renewed, again.token]).toEqual([false, true, first.token]);
    expect(Math.round((Date.parse(again.expiresAt) - Date.parse(first.expiresAt)) / 600_000)).toBe(9);
    expect(await cli.run("claim", "t", "--agent", "bob")).toMatchObject({
      code: 4,
      stderr: expect.stringContaining(`claimed by "ada"`),
    });
    expect((await cli.json("release", "t", "--agent", "bob")).error).toMatchObject({
      code: "CLAIM_LOST",
      details: { holder: "ada" },
    });
  });

  it("are found by HANDOFF_AGENT, and can be passed on and released", async () => {
    const cli = await project();
    const asAda = { env: { HANDOFF_AGENT: "ada" } };
    await cli.runWith(asAda, "claim", "t");
    await cli.runWith(asAda, "reassign", "t", "--to", "bob", "--note", "Only docs are left");
    expect(await cli.ok("show", "t")).toMatch(/Owner +bob \(the lease ends in/);
    expect(await cli.ok("log", "t")).toContain("Reassigned from ada to bob: Only docs are left");
    expect((await cli.runWith(asAda, "release", "t")).code).toBe(4);
    expect((await cli.runWith(asAda, "release", "t", "--agent", "bob")).code).toBe(0);
    expect(await cli.ok("show", "t")).toMatch(/Owner +nobody\n/);
  });

  it("need an agent's name, and a lease with a unit", async () => {
    const cli = await project();
    expect((await cli.run("claim", "t")).stderr).toContain("--agent NAME or HANDOFF_AGENT");
    expect((await cli.run("claim", "t", "-a", "ada", "--lease", "30")).stderr).toContain("a number and a unit");
    expect((await cli.json("list")).threads).toEqual([]);
  });
});

describe("progress", () => {
  it("shows as numbered notes, and its files come back whole", async () => {
    const cli = await project();
    const binary = Buffer.from([0, 255, 27, 10]);
    cli.write("plan.md", "first");
    cli.write("out/trace.bin", binary);
    await cli.ok("checkpoint", "t", "--note", "Read the code", "--file", "./plan.md", "--agent", "ada");
    cli.write("plan.md", "second");
    await cli.ok("checkpoint", "t", "--note", "Wrote the rule", "--file", "plan.md", "--file", "out/trace.bin");
    expect(await cli.ok("show", "t")).toMatch(
      /Progress notes\n {2}1\. Read the code\n +ada.*\n +file plan.md \(5 B\)\n {2}2\. Wrote/,
    );
    expect(await cli.ok("file", "t", "plan.md")).toBe("second");
    await cli.ok("file", "t", "out/trace.bin", "--out", "copy.bin");
    expect(readFileSync(join(cli.cwd, "copy.bin"))).toEqual(binary);
    expect((await cli.run("file", "t", "plan.md", "--out", "copy.bin")).stderr).toContain("it exists already");
    expect((await cli.run("file", "t", "other.md")).code).toBe(3);
  });

  it("keeps a note that looks like an option", async () => {
    const cli = await project();
    const notes = ["--json", "-Very slow", "--db=elsewhere", "--help", "- a bullet"];
    for (const note of notes) expect(await cli.ok("checkpoint", "t", "--note", note)).toBe("Saved progress on t.\n");
    expect((await cli.json("show", "t")).notes).toMatchObject(notes.map((text) => ({ text })));
  });

  it("leaves a thread in the tier that its app gave it by default", async () => {
    const cli = await project();
    await cli.saver({ defaultPrivacyTier: "internal-operational" }).handoffs.update("t", { focus: "x" });
    await cli.ok("checkpoint", "t", "--note", "n");
    expect((await cli.json("set", "t", "--next", "y")).handoff.privacyTier).toBe("internal-operational");
  });

  it("is not saved when a file is missing or too large", async () => {
    const cli = await project();
    cli.write("big", Buffer.alloc(10 * 1024 * 1024 + 1));
    expect((await cli.run("checkpoint", "t", "-m", "x", "-f", "gone")).stderr).toContain('Could not read "gone"');
    expect((await cli.json("checkpoint", "t", "-m", "x", "-f", "big")).error.code).toBe("LIMIT_EXCEEDED");
    expect((await cli.run("show", "t")).code).toBe(3);
  });

  it("puts a failed attempt in the brief, with git activity unless the reader is restricted", async () => {
    const cli = await project();
    git(cli.cwd, "init", "-b", "trunk");
    git(cli.cwd, "commit", "--allow-empty", "-m", "Start the cart");
    await cli.ok("set", "t", "--tier", "public-safe");
    await cli.ok("try", "t", "Poll storage", "--failed", "--reason", "Too slow");
    expect((await cli.run("try", "t", "x")).code).toBe(2);
    expect((await cli.run("try", "t", "x", "--failed", "--succeeded")).code).toBe(2);
    const brief = await cli.ok("brief", "t");
    expect(brief).toContain("Poll storage (why: Too slow)");
    expect(brief).toMatch(/## Recent git activity\n- On trunk, with nothing uncommitted\n- .* Start the cart/);
    expect(await cli.ok("brief", "t", "--no-git")).not.toContain("git");
    expect(await cli.ok("brief", "t", "--clearance", "public-safe")).not.toContain("git");
    expect((await cli.json("brief", "t", "--max-chars", "200")).brief.length).toBeLessThanOrEqual(200);
    const cut = await cli.run("brief", "t", "--max-chars", "200");
    expect(cut.stdout).toMatch(/Not shown in full: \d+ items?\.\n$/);
    expect(cut.stderr).toContain("raise --max-chars");
    expect((await cli.run("brief", "t")).stderr).toBe("");
  });
});

describe("closing", () => {
  it("quotes a blocker as it was written, even one that names a method", async () => {
    const cli = await project();
    const blocker = 'Ask why "handoffs.get()" ignores encryption.keys';
    await cli.ok("set", "t", "--blocker", blocker);
    expect((await cli.run("done", "t")).stderr).toContain(JSON.stringify(blocker));
  });

  it("lists every reason in the command's own terms, and ends the claim once it succeeds", async () => {
    const cli = await project();
    await cli.ok("claim", "t", "-a", "ada");
    await cli.ok("set", "t", "--blocker", "No design", "--blocker", "Legal review");
    await cli.ok("set", "t", "--transfer", "Legal review", "--to", "legal");
    expect(await cli.ok("show", "t")).toMatch(
      /thread-local\n {2}- No design\n\n.*transferred\n {2}- Legal review\n +to legal · not accepted/,
    );
    const refused = await cli.run("done", "t", "-a", "ada");
    expect(refused.code).toBe(1);
    expect(refused.stderr).toMatch(/"No design".*\n.*"handoff accept".*\n.*"handoff abandon"/);
    expect(refused.stderr).toContain('Use "handoff set" with --resolve or --transfer');
    expect(await cli.run("accept", "t", "-a", "ada")).toMatchObject({
      code: 3,
      stderr: expect.stringContaining(`owner: "legal"`),
    });
    await cli.ok("accept", "t", "-a", "legal");
    await cli.ok("set", "t", "--resolve", "No design");
    expect((await cli.run("done", "t", "-a", "bob")).code).toBe(1);
    expect(await cli.json("done", "t", "-a", "ada")).toMatchObject({ status: "closed", claimedBy: null });
  });

  it("asks which transfer is meant when there are several", async () => {
    const cli = await project();
    await cli.ok("set", "t", "--transfer", "a", "--transfer", "b", "--to", "ops");
    expect((await cli.run("accept", "t", "-a", "ops")).stderr).toContain('Name the transfer to accept: "a", "b"');
    expect(await cli.ok("accept", "t", "b", "-a", "ops")).toContain("is blocked");
    expect(await cli.ok("accept", "t", "-a", "ops")).toContain("is open");
  });

  it("abandons and reopens", async () => {
    const cli = await project();
    await cli.ok("claim", "t", "-a", "ada");
    expect(await cli.ok("reopen", "t", "--reason", "x")).toContain("was not closed");
    expect(await cli.json("abandon", "t", "--reason", "Moot", "-a", "ada")).toMatchObject({
      status: "abandoned",
      claimedBy: null,
    });
    expect(await cli.json("reopen", "t", "--reason", "Back")).toMatchObject({ status: "open" });
  });

  it("reopens on a signal once, and on a due trigger at a sweep, which also folds the journal", async () => {
    const cli = await project();
    const saver = cli.saver({ onWarning() {} });
    const triggers = {
      alert: { event: "alert", where: { service: "cart" } },
      timer: { after: "2020-01-01T00:00:00Z" },
    };
    for (const [id, on] of Object.entries(triggers)) {
      await saver.handoffs.update(id, { reopenTriggers: [{ description: id, on }] });
      await saver.threads.close(id);
    }
    expect(await cli.json("signal", "alert", "--data", '{"service":"pay"}')).toEqual({ reopened: [] });
    expect(await cli.json("signal", "alert", "--data", '{"service":"cart"}', "--id", "1")).toEqual({
      reopened: ["alert"],
    });
    expect((await cli.run("signal", "alert", "--data", "[]")).code).toBe(2);
    expect(await cli.json("sweep")).toEqual({ reopened: ["timer"], archived: 0, memoryIds: [] });
    await sleep(5);
    expect((await cli.json("sweep", "--older-than", "0s")).archived).toBeGreaterThan(0);
    expect(await cli.ok("log", "timer")).toContain("Closed");
  });
});

describe("reading", () => {
  it("shows a paused graph's question as a blocker, and an edit does not keep it from resuming", async () => {
    const cli = await project();
    const graph = new StateGraph(Annotation.Root({ answer: Annotation<string> }))
      .addNode("approve", () => ({ answer: interrupt("Ship it?") }))
      .addEdge(START, "approve")
      .compile({ checkpointer: cli.saver() });
    const config = { configurable: { thread_id: "t" } };
    await graph.invoke({}, config);
    expect(await cli.ok("show", "t")).toMatch(/Run +interrupted, with 1 node due: approve.*thread-local\n.*Ship it\?/s);
    expect(await cli.ok("list", "--run-state", "interrupted")).toMatch(/t +blocked +interrupted/);
    await cli.ok("set", "t", "--next", "Answer it");
    expect(await graph.invoke(new Command({ resume: "yes" }), config)).toEqual({ answer: "yes" });
  });

  it("lists by status and project, a page at a time", async () => {
    const cli = await project();
    await cli.ok("set", "a", "--project", "shop", "--blocker", "x");
    await cli.ok("set", "b", "--project", "shop");
    await cli.ok("set", "c", "--project", "blog");
    const ids = async (...flags: string[]) =>
      (await cli.json("list", ...flags)).threads.map((one: { threadId: string }) => one.threadId);
    expect(await ids("--status", "blocked,closed")).toEqual(["a"]);
    expect(await ids("--project", "shop")).toEqual(["b", "a"]);
    const cursor = /--cursor (\S+)/.exec((await cli.run("list", "-n", "2")).stderr)?.[1] as string;
    expect(await ids("--cursor", cursor)).toEqual(["a"]);
  });

  it("prints the journal a line an entry, under its day", async () => {
    const cli = await project();
    await cli.ok("set", "a", "--project", "shop");
    await cli.ok("checkpoint", "a", "-m", "two\nlines", "-a", "ada");
    await cli.ok("checkpoint", "b", "-m", "other", "-a", "bob");
    expect(await cli.ok("log", "--since", "1h", "--agent", "ada")).toMatch(
      /^\d{4}-\d\d-\d\d\n\[\d\d:\d\d\] \[NOTE\] \[shop\] — two lines {2}\(a, ada\)\n$/,
    );
    expect((await cli.json("log", "--day", "2020-01-01")).entries).toEqual([]);
  });

  it("stores and finds memories", async () => {
    const cli = await project();
    const { id } = await cli.json("memory", "add", "The last write wins", "--type", "Decision", "--project", "shop");
    await cli.ok("memory", "add", "Tax is added last", "--project", "billing");
    expect((await cli.json("memory", "search", "last", "write", "--project", "shop")).memories).toMatchObject([
      { id, type: "decision" },
    ]);
  });

  it("hides what is above --clearance", async () => {
    const cli = await project();
    await cli.ok("set", "t", "--focus", "hidden");
    await cli.ok("memory", "add", "hidden");
    const reads = [
      ["show", "t"],
      ["brief", "t"],
      ["log", "t"],
      ["gate", "t", "x"],
      ["attest", "t", "x"],
      ["file", "t", "x"],
    ];
    for (const read of reads) {
      expect((await cli.json(...read, "--clearance", "Internal Operational")).error.message).toContain('no thread "t"');
    }
    for (const read of [["list"], ["log"], ["memory", "search", "hidden"]]) {
      expect(await cli.ok(...read, "--json")).toContain("hidden");
      expect(await cli.ok(...read, "--json", "--clearance", "public-safe")).not.toContain("hidden");
    }
  });
});
