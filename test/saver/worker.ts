import { once } from "node:events";
import { emptyCheckpoint } from "@langchain/langgraph-checkpoint";
import { type HandoffError, HandoffSaver } from "../../src/index.js";

// One step of a test that needs a process of its own. `place` is a schema if DATABASE_URL is set, else a directory.
const [command, place] = process.argv.slice(2);
const url = process.env.DATABASE_URL;
const saver = url ? HandoffSaver.fromConnString(url, { schema: place }) : HandoffSaver.embedded(place);
const config = { configurable: { thread_id: "t" } };

const commands: Record<string, () => Promise<unknown>> = {
  async setup() {
    console.log("ready");
    await once(process.stdin.resume(), "end");
    await saver.setup();
  },
  async hold() {
    await saver.setup();
    const checkpoint = { ...emptyCheckpoint(), channel_values: { pid: process.pid } };
    await saver.put(config, checkpoint, { source: "update", step: 0, parents: {} });
    console.log("saved");
    await once(process.stdin.resume(), "end");
  },
  async read() {
    const text = (await saver.getTuple(config))?.checkpoint.channel_values.text as string;
    console.log(JSON.stringify({ length: text.length, end: text.slice(-20), peakKb: process.resourceUsage().maxRSS }));
  },
};

// It never calls end(): a saver must not keep a process alive.
await commands[command ?? ""]?.().catch((error: HandoffError) => {
  console.error(error.code, error.message);
  process.exitCode = 1;
});
