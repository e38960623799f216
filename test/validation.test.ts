import { deltaChannelHistoryTests, validate } from "@langchain/langgraph-checkpoint-validation";
import { describe } from "vitest";
import { describeOnServer, testDatabase } from "./support/database.js";

function runSuite(pglite: boolean) {
  const initializer = {
    checkpointerName: "langgraph-checkpoint-handoff",
    createCheckpointer: async () => (await testDatabase({ pglite })).saver(),
  };
  validate(initializer);
  deltaChannelHistoryTests(initializer);
}

describeOnServer("LangGraph's validation suite on a server", () => runSuite(false));
describe("LangGraph's validation suite on PGlite", () => runSuite(true));
