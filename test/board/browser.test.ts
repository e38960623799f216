import { Annotation, interrupt, START, StateGraph } from "@langchain/langgraph";
import { beforeAll, expect, it } from "vitest";
import { z } from "zod";
import { type BoardGrant, createBoard, toNodeListener } from "../../src/board/index.js";
import type { HandoffSaver } from "../../src/index.js";
import { afterFile } from "../support/cleanup.js";
import { type TestDatabase, testDatabase } from "../support/database.js";
import { spawnScript } from "../support/process.js";
import { describeInChromium, follow, launch, openPage, press, refresh, see } from "./browser.js";
import { askingGraph, configOf, EVERY_RIGHT, listen, watch } from "./helpers.js";

describeInChromium("the demo of the board", () => {
  let url: string;

  beforeAll(async () => {
    const demo = spawnScript(new URL("../../examples/board/demo.ts", import.meta.url));
    afterFile(async () => expect(await demo.kill("SIGINT"), demo.stderr()).toEqual({ code: 0, signal: null }));
    url = (await Promise.all([demo.nextLine("http://"), launch()]))[0].trim();
  });

  it("runs on from an approval, an edit and a rejection", async () => {
    const page = await openPage(url);
    await press(page, "Approve");
    await see(page, "Refunded $420 for order 4821. Anything else?");

    await follow(page, "Desk damaged");
    await page.getByRole("radiogroup", { name: "Decision on refund" }).getByText("Edit").click();
    await page.getByLabel("dollars").fill("300");
    const voucher = page.getByRole("radiogroup", { name: "Decision on send_voucher" });
    expect(await voucher.locator("label").allTextContents()).toEqual(["Approve", "Reject"]);
    await voucher.getByText("Reject").click();
    await page.getByLabel("Reason", { exact: true }).fill("One is enough");
    await press(page, "Send decisions");
    await see(page, "Refunded $300 for order 4907.");
    await page.locator(".call", { hasText: "send_voucher" }).getByText("One is enough").waitFor();
    expect(await page.getByText("Sent a voucher").count()).toBe(0);
  });

  it("retries a failed run, and cancels a crashed one that no worker watches for", async () => {
    const page = await openPage(`${url}/thread/runs?id=release-search`);
    await see(page, "Error in publish: The registry answered 503");
    await page.getByRole("region", { name: "A step failed" }).getByText("In publish").waitFor();
    await press(page, "Retry");
    await see(page, "The canary of search is healthy");

    await follow(page, "Inbox");
    await follow(page, /^Crashed/);
    await see(page, "No worker is watching.");
    await press(page, "Cancel run");
    await press(page, "Cancel run");
    await see(page, "Nothing of this kind");
  });

  it("says why a thread cannot close, and records each move under the person's name", async () => {
    const page = await openPage(`${url}/thread/journal?id=orders-table`);
    await press(page, "Close");
    await press(page, "Close thread");
    await page.getByRole("alert").getByText("Needs a ten-minute maintenance window").waitFor();
    await press(page, "Back");
    await press(page, "Resolve");
    await see(page, "Blocker resolved");
    const moves = [["Close"], ["Reopen", "It came back"], ["Abandon", "No longer wanted"]] as const;
    for (const [verb, reason] of moves) {
      await press(page, verb);
      if (reason) await page.getByLabel("Reason").fill(reason);
      await press(page, `${verb} thread`);
      await page.getByRole("dialog").waitFor({ state: "detached" });
    }
    for (const text of [/Resolved/, /Closed/, /It came back/, /No longer wanted/]) {
      await page.getByRole("article").filter({ hasText: text }).getByText("demo ·").first().waitFor();
    }
  });

  it("fits a phone, where it takes a transfer and shows a fork", async () => {
    const page = await openPage(url, { viewport: { width: 360, height: 740 }, colorScheme: "dark" });
    const overflows = () => page.evaluate("document.documentElement.scrollWidth > innerWidth");
    await page.getByLabel("Owner").selectOption({ label: "billing (1)" });
    await follow(page, "Charged in the wrong currency");
    expect(await overflows()).toBe(false);
    await press(page, "Accept for billing");
    await see(page, "Transfer accepted");
    await page.goto(`${url}/thread/timeline?id=release-checkout`);
    await see(page, "Fork of step");
    await see(page, "Other branch");
    expect(await overflows()).toBe(false);
  });

  it("can be worked by keyboard alone, and gives each view an address", async () => {
    const page = await openPage(`${url}/memories`);
    const { keyboard } = page;
    await see(page, "Offer a voucher");
    await keyboard.type("gt/");
    await page.locator(".search input:focus").waitFor();
    await see(page, "Espresso machine");
    await keyboard.type("checkout");
    await page.getByText("Espresso machine").waitFor({ state: "detached" });
    await page.reload();
    await see(page, "Release checkout 2.14");
    for (const key of ["j", "Enter"]) await keyboard.press(key);
    await see(page, "A question waits");
    for (let tabs = 0; tabs < 10 && !(await page.locator("textarea:focus").count()); tabs++)
      await keyboard.press("Tab");
    await keyboard.type("At midnight, just go");
    await keyboard.press("Control+Enter");
    await see(page, "Scheduled the rollout: At midnight, just go");
    await page.goBack();
    expect(await page.locator(".search input").inputValue()).toBe("checkout");
  });

  it("searches, corrects and deletes memories", async () => {
    const page = await openPage(`${url}/memories`);
    await see(page, "Offer a voucher");
    await page.getByLabel("Search memories").fill("Sundays");
    await page.getByText("Offer a voucher").waitFor({ state: "detached" });
    await press(page, "Correct");
    await page.getByLabel("Corrected memory").fill("There is no window on Sundays.");
    await press(page, "Save");
    await page.getByRole("paragraph").getByText("There is no window on Sundays.").waitFor();
    await see(page, "Corrected by demo");
    await press(page, "Delete");
    await press(page, "Delete");
    await see(page, "No memory matches");
  });
});

describeInChromium("the board in a browser", () => {
  let database: TestDatabase;
  let root: HandoffSaver;

  beforeAll(async () => {
    database = await testDatabase();
    root = database.saver();
  });

  /** A tenant of its own, with a board and a runner that no worker watches for. */
  async function serve(tenant: string, grant: BoardGrant = EVERY_RIGHT) {
    const saver = root.forTenant(tenant);
    const url = await listen(toNodeListener(createBoard({ saver: root, authorize: () => ({ ...grant, tenant }) })));
    return { saver, url, runner: saver.runner(askingGraph(saver), { name: "idle" }) };
  }

  it("shows stored text as text, on every screen", async () => {
    const text = `"'><img src=x onerror=alert(1)><script>alert(1)</script><b id=planted>bold</b>`;
    const { saver, url, runner } = await serve("markup", { ...EVERY_RIGHT, name: text });
    const call = { id: "1", name: text, args: { [text]: text } };
    const messages = [text, { role: "assistant", content: text, tool_calls: [call] }];
    await runner.invoke({ messages, question: { [text]: text } }, configOf(text));
    await expect(runner.invoke({ failure: text }, configOf("failed"))).rejects.toThrow();
    await saver.threads.update(text, { title: text, metadata: { [text]: text } });
    await saver.handoffs.update(text, {
      ...{ focus: text, summary: text, project: text, completed: [text], nextSteps: [text] },
      evidence: [{ claim: text, ref: "javascript:alert(1)" }],
      blockers: [{ description: text, locality: "transferred", owner: text, ref: "data:text/html,<b>" }],
    });
    await saver.journal.append(text, { type: "note", text, agent: text });
    await saver.receipts.check(text, text, () => ({ passed: true, result: text }));
    await saver.memories.store([{ type: "insight", text, project: text }]);

    const page = await openPage(url);
    const check = async (where: string) => {
      await page.locator(where).getByText(text).first().waitFor();
      expect(await page.locator("body :is(img, script, b), a:not([href^='/'])").count()).toBe(0);
    };
    await check(".preview .chat");
    await follow(page, "Open thread");
    await check(".handoff");
    const tabs = {
      Conversation: ".chat",
      State: ".card.padded",
      Timeline: ".change",
      Journal: ".journal",
      Receipts: ".record:not(.journal)",
    };
    for (const [tab, where] of Object.entries(tabs)) {
      await follow(page, tab);
      await check(where);
    }
    await follow(page, "Threads");
    await check(".thread-row");
    await follow(page, "Memories");
    await check(".memory");
    await page.goto(`${url}/thread/runs?id=failed`);
    await check(".record");
  });

  it("keeps what is typed through a refresh and an outage, and says that an answer waits for a worker", async () => {
    const { saver, url, runner } = await serve("typing");
    await runner.invoke({ question: "Which account?" }, configOf("t"));
    const page = await openPage(url);
    await page.getByLabel("Your answer").pressSequentially("The o");
    await saver.handoffs.update("t", { blockers: ["Something new"] });
    await see(page, "Something new");
    await page.route("**/api/**", (route) => route.abort());
    await refresh(page);
    await see(page, "This may be out of date.");
    await page.unrouteAll();
    await refresh(page);
    await page.getByText("This may be out of date.").waitFor({ state: "detached" });
    await page.keyboard.type("ld one");
    expect(await page.getByLabel("Your answer").inputValue()).toBe("The old one");
    await press(page, "Send answer");
    await see(page, "Waiting for a worker.");
    await see(page, "No worker is watching.");
    expect(await page.getByText("A question waits").count()).toBe(0);
  });

  it("says that a run is held until a cancel lifts the hold, and then that the queue has stalled", async () => {
    const { saver, url, runner } = await serve("stalled");
    await runner.invoke({ question: "Go?" }, configOf("t"));
    const { runId } = await runner.enqueue({}, configOf("t"));
    const earlier = "now() - interval '10 minutes'";
    await database.query(`update $schema.handoff_run_records set due_at = ${earlier} where id = '${runId}'`);
    const page = await openPage(url);
    await see(page, "A run is queued behind what the thread has stopped at.");
    const notice = page.locator(".list-head .notice");
    expect(await notice.count()).toBe(0);
    expect(await saver.runs.cancel("t")).toEqual({ runIds: [], liftedHold: true });
    await refresh(page);
    await see(page, "Waiting for a worker.");
    expect(await notice.textContent()).toMatch(/No worker is watching\. A run has been waiting to start for 10 ?m/);
    await saver.runs.cancel("t", { runId });
    await refresh(page);
    await notice.waitFor({ state: "detached" });
  });

  it("tells whoever comes second who answered, and keeps saying so", async () => {
    const { saver, url, runner } = await serve("second");
    const question = {
      actionRequests: [{ name: "refund", args: {} }],
      reviewConfigs: [{ actionName: "refund", allowedDecisions: ["approve"] }],
    };
    await runner.invoke({ question }, configOf("t"));
    const id = (await saver.interrupts.list()).interrupts[0]?.id as string;
    const page = await openPage(`${url}/thread?id=t`);
    await page.route("**/api/answer", async (route) => {
      await saver.interrupts.answer("t", id, { decisions: [{ type: "approve" }] }, { by: "grace" });
      await route.continue();
    });
    await press(page, "Approve");
    await page.getByText("Approval needed").waitFor({ state: "detached" });
    await see(page, "grace has already answered this. Your answer was not sent.");
  });

  it("makes a form of an interrupt's schema, and sends values of its types", async () => {
    const { saver, url } = await serve("schema");
    const responseSchema = z.object({
      seats: z.number(),
      plan: z.enum(["basic", "team"]),
      note: z.string().optional(),
    });
    const graph = new StateGraph(Annotation.Root({ answer: Annotation<unknown>() }))
      .addNode("ask", () => ({ answer: interrupt("Which plan?", { responseSchema }) }))
      .addEdge(START, "ask")
      .compile({ checkpointer: saver });
    const runner = saver.runner(graph, { name: "plans" });
    await runner.invoke({}, configOf("t"));
    watch(runner);
    const page = await openPage(url);
    await page.getByLabel("seats").fill("twelve");
    await page.getByText("team").click();
    await press(page, "Send answer");
    await see(page, "seats must be a number");
    await page.getByLabel("seats").fill("12");
    await press(page, "Send answer");
    await see(page, "the run finished");
    expect((await graph.getState(configOf("t"))).values.answer).toEqual({ seats: 12, plan: "team" });
  });

  it("offers a reader with no rights no move and no state", async () => {
    const { url, runner } = await serve("reader", { name: "guest", clearance: "private" });
    await runner.invoke({ question: "A secret?" }, configOf("t"));
    const page = await openPage(`${url}/thread/state?id=t`);
    await see(page, "You have no access to this");
    expect(await page.locator("main button").count()).toBe(0);
    expect(await page.content()).not.toContain("A secret?");
  });

  it("takes a note from its own page, and none from another site's", async () => {
    const { saver, url } = await serve("sites");
    await saver.handoffs.update("t", { focus: "Stay as it is" });
    const other = await listen((_request, response) => response.setHeader("content-type", "text/html").end("<p>"));
    const visitor = await (await launch()).newPage();
    await visitor.goto(other);
    await visitor.evaluate(async (to) => {
      const init = {
        method: "POST",
        body: '{"threadId":"t","text":"Forged"}',
        headers: { "content-type": "application/json" },
      };
      await Promise.allSettled([fetch(to, init), fetch(to, { ...init, mode: "no-cors" })]);
    }, `${url}/api/note`);
    await visitor.close();

    const page = await openPage(`${url}/thread?id=t`);
    await press(page, "Add note");
    await page.getByLabel("Note", { exact: true }).fill("Genuine");
    await press(page, "Add note");
    await see(page, "Note added");
    const notes = (await saver.journal.read({ threadId: "t" })).filter(({ type }) => type === "note");
    expect(notes).toMatchObject([{ text: "Genuine", agent: "ada" }]);
  });
});
