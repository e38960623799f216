import { execFileSync } from "node:child_process";
import { hash, randomUUID } from "node:crypto";
import { chmodSync, existsSync, readFileSync, renameSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import type { HandoffSaver, Subject } from "../../src/index.js";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { Folder, statuses } from "./support.js";

let db: TestDatabase;
let saver: HandoffSaver;

beforeAll(async () => {
  db = await testDatabase();
  saver = db.saver({ defaultPrivacyTier: "public-safe" });
});

async function checked(folder: Folder, subject: Subject = { git: "." }) {
  const threadId = randomUUID();
  const { receipt } = await saver.receipts.check(threadId, "tests", () => true, { subject, cwd: folder.path });
  const status = async (cwd?: string) => (await statuses(saver, threadId, cwd))[0];
  /** The status after a change, once it is known that undoing the change makes the receipt current. */
  const during = async (change: () => unknown, undo: () => unknown) => {
    change();
    const changed = await status();
    undo();
    expect(await status()).toBe("current");
    return changed;
  };
  return { threadId, receipt, status, during };
}

describe("a work tree", () => {
  it("is stale after any change of content, and current once that is undone", async () => {
    const repo = Folder.repository({ "a.txt": "a", "src/b.txt": "b" });
    const link = (target: string) => () => {
      rmSync(repo.at("link"), { force: true });
      symlinkSync(target, repo.at("link"));
    };
    link("a.txt")();
    const { during } = await checked(repo);
    const changes: [() => unknown, () => unknown][] = [
      [() => repo.write("a.txt", "b"), () => repo.write("a.txt", "a")],
      [() => rmSync(repo.at("src"), { recursive: true }), () => repo.write("src/b.txt", "b")],
      [() => repo.write("new\nline", ""), () => rmSync(repo.at("new\nline"))],
      [() => chmodSync(repo.at("a.txt"), 0o755), () => chmodSync(repo.at("a.txt"), 0o644)],
      [() => renameSync(repo.at("a.txt"), repo.at("c.txt")), () => renameSync(repo.at("c.txt"), repo.at("a.txt"))],
      [link("src/b.txt"), link("a.txt")],
    ];
    for (const [change, undo] of changes) expect(await during(change, undo)).toBe("stale");
  });

  it("is left alone by commits and ignored files, but not by an edit that git was told to overlook", async () => {
    const repo = Folder.repository({ ".gitignore": "out/", "a.txt": "a", "gone.txt": "x" });
    repo.write("a.txt", "edited");
    repo.write("untracked.txt", "new");
    rmSync(repo.at("gone.txt"));
    const { status } = await checked(repo);
    repo.write("out/build.js", "built");
    repo.commit();
    repo.commit();
    expect(await status()).toBe("current");
    repo.git("update-index", "--assume-unchanged", "a.txt");
    repo.write("a.txt", "hidden");
    expect(await status()).toBe("stale");
  });

  it("takes in submodules, nested repositories and names that are not UTF-8", async () => {
    const repo = Folder.repository({ "a.txt": "a" });
    repo.git("submodule", "add", "-q", Folder.repository({ "lib.txt": "1" }).path, "vendor");
    repo.write("nested/n.txt", "1");
    repo.git("init", "-q", "nested");
    const odd =
      process.platform === "linux" ? Buffer.concat([Buffer.from(repo.at("odd")), Buffer.of(0xff)]) : repo.at("odd");
    writeFileSync(odd, "1");
    const { during } = await checked(repo);
    for (const path of [repo.at("vendor/lib.txt"), repo.at("nested/n.txt"), odd]) {
      expect(
        await during(
          () => writeFileSync(path, "2"),
          () => writeFileSync(path, "1"),
        ),
      ).toBe("stale");
    }
  });

  it("goes by the commit of a submodule that is not checked out", async () => {
    const repo = Folder.repository({ "a.txt": "a" });
    const point = (digit: string) => () =>
      repo.git("update-index", "--add", "--cacheinfo", `160000,${digit.repeat(40)},vendor`);
    point("1")();
    expect(await (await checked(repo)).during(point("2"), point("1"))).toBe("stale");
  });

  it("is hashed without a change to the repository, and without its hooks or filters", async () => {
    const repo = Folder.repository({ "a.txt": "a", ".gitattributes": "* filter=mark" });
    const marks = new Folder();
    marks.write("mark.sh", `#!/bin/sh\ntouch '${marks.at("ran")}'\n`);
    chmodSync(marks.at("mark.sh"), 0o755);
    for (const setting of ["filter.mark.clean", "core.fsmonitor"]) repo.git("config", setting, marks.at("mark.sh"));
    repo.write("a.txt", "b");
    const index = () => [
      readFileSync(repo.at(".git/index")),
      statSync(repo.at(".git/index")).mtimeMs,
      repo.git("count-objects"),
    ];
    const before = index();
    expect(await (await checked(repo)).status()).toBe("current");
    expect([existsSync(marks.at("ran")), index()]).toEqual([false, before]);
  });

  it("is the one that was named, even inside another repository's hook", async () => {
    const [repo, other] = [Folder.repository({ "a.txt": "a" }), Folder.repository({ "b.txt": "b" })];
    const { status } = await checked(repo);
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv("GIT_DIR", other.at(".git")).stubEnv("GIT_WORK_TREE", other.path);
    expect(await status()).toBe("current");
  });

  it("is judged in another checkout on request, and is unknown where it cannot be read", async () => {
    const [repo, clone] = [Folder.repository({ "src/a.txt": "a" }), new Folder()];
    const { status } = await checked(repo, { git: repo.at("src") });
    clone.git("clone", "-q", repo.path, ".");
    expect(await status(clone.at("src"))).toBe("current");
    clone.write("top.txt", "new");
    expect([await status(clone.at("src")), await status()]).toEqual(["stale", "current"]);
    rmSync(repo.path, { recursive: true });
    expect(await status()).toBe("unknown");
  });

  it("gets no receipt if the check changes it, and shows no local path to the public", async () => {
    const repo = Folder.repository({ "a.txt": "a" });
    const { threadId } = await checked(repo, { git: repo.path });
    const formatter = () => repo.write("a.txt", "b") === undefined;
    expect(await saver.receipts.check(threadId, "format", formatter, { subject: { git: repo.path } })).toMatchObject({
      reason: "changed",
    });
    const clearance = "public-safe";
    const shown = [
      await db.query("select * from $schema.public_handoffs where thread_id = $1", [threadId]),
      await saver.receipts.list(threadId, { clearance }),
      await saver.journal.read({ threadId, clearance }),
      [await saver.receipts.attest(threadId, "tests", { clearance })],
    ];
    expect(shown.map((rows) => rows.length)).toEqual([1, 1, 1, 1]);
    expect(JSON.stringify(shown)).not.toContain(repo.path);
  });
});

describe("files", () => {
  it("gives one file its own SHA-256, and is unknown while it is missing", async () => {
    const folder = new Folder({ "report.csv": "1,2" });
    const { receipt, during } = await checked(folder, { files: [folder.at("report.csv")] });
    expect(receipt).toMatchObject({ digest: hash("sha256", "1,2"), subject: { files: ["report.csv"] } });
    const [path, restore] = [folder.at("report.csv"), () => folder.write("report.csv", "1,2")];
    expect(await during(() => folder.write("report.csv", "1,3"), restore)).toBe("stale");
    expect(
      await during(
        () => chmodSync(path, 0o755),
        () => chmodSync(path, 0o644),
      ),
    ).toBe("stale");
    expect(await during(() => rmSync(path), restore)).toBe("unknown");
  });

  it("covers a directory through its links, past a loop and a named pipe", async () => {
    const folder = new Folder({ "dist/a.js": "a", "shared.js": "s" });
    symlinkSync("../shared.js", folder.at("dist/link.js"));
    symlinkSync(".", folder.at("dist/loop"));
    execFileSync("mkfifo", [folder.at("dist/pipe")]);
    const { receipt, during } = await checked(folder, { files: ["dist"] });
    const manifest = `handoff-files-1\ndist/a.js\0file ${hash("sha256", "a")}\ndist/link.js\0file ${hash("sha256", "s")}\n`;
    expect(receipt?.digest).toBe(hash("sha256", manifest));
    expect(
      await during(
        () => folder.write("shared.js", "t"),
        () => folder.write("shared.js", "s"),
      ),
    ).toBe("stale");
    expect(
      await during(
        () => folder.write("dist/b.js", ""),
        () => rmSync(folder.at("dist/b.js")),
      ),
    ).toBe("stale");
    await expect(checked(folder, { files: ["dist/pipe"] })).rejects.toMatchObject({ code: "INVALID_INPUT" });
  });

  it("does not run a check whose subject cannot be read", async () => {
    const [check, cwd] = [vi.fn(() => true), new Folder().path];
    for (const subject of [
      { files: ["missing"] },
      { git: "missing" },
      { files: [] },
      { files: "a" },
      { git: ".", files: ["a"] },
    ]) {
      await expect(saver.receipts.check("t", "x", check, { subject: subject as Subject, cwd })).rejects.toMatchObject({
        code: "INVALID_INPUT",
      });
    }
    expect(check).not.toHaveBeenCalled();
  });
});
