import { AIMessage, type BaseMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import {
  Annotation,
  END,
  MessagesAnnotation,
  MessagesDeltaValue,
  START,
  StateGraph,
  StateSchema,
} from "@langchain/langgraph";
import { handoffChannel } from "langgraph-checkpoint-handoff";
import { Prose } from "../prose.js";
import { progressUpdates } from "./progress.js";
import { type Graph, type Scenario, scaled, THREAD_ID, threadConfig, type Workload } from "./workload.js";

export const CHAT_TURNS = 250;
const MESSAGES_PER_TURN = 4;

/** A model and a tool that follow a script. `instances` savers take the turns in rotation. */
export function chatScenario(turns: number, { delta = false, instances = 1 } = {}): Scenario {
  const prose = new Prose(2);
  const progress = progressUpdates(turns);
  const script = Array.from({ length: turns }, (_, turn) => {
    const call = { type: "tool_call" as const, id: prose.uuid(), name: "search", args: { query: prose.text(40) } };
    return {
      question: { id: prose.uuid(), content: prose.text(200) },
      request: { id: prose.uuid(), content: "", tool_calls: [call] },
      result: { id: prose.uuid(), content: prose.text(2000), name: call.name, tool_call_id: call.id },
      answer: { id: prose.uuid(), content: prose.text(800) },
      progress: progress[turn],
    };
  });
  const turnOf = (messages: BaseMessage[]) => {
    const turn = script[Math.floor(messages.length / MESSAGES_PER_TURN)];
    if (!turn) throw new Error("The chat has more messages than its script.");
    return turn;
  };

  const channels = delta ? deltaMessagesChannel() : MessagesAnnotation.spec;
  const builder = new StateGraph(Annotation.Root({ ...channels, handoff: handoffChannel() }))
    .addNode("model", ({ messages }) => {
      const { request, answer, progress } = turnOf(messages);
      if (HumanMessage.isInstance(messages.at(-1))) return { messages: [new AIMessage(request)] };
      return { messages: [new AIMessage(answer)], ...progress };
    })
    .addNode("tools", ({ messages }) => ({ messages: [new ToolMessage(turnOf(messages).result)] }))
    .addEdge(START, "model")
    .addConditionalEdges("model", ({ messages }) => (messages.length % MESSAGES_PER_TURN === 0 ? END : "tools"))
    .addEdge("tools", "model");
  const compile: Scenario["compile"] = (checkpointer) => builder.compile({ checkpointer });

  return {
    threadIds: [THREAD_ID],
    compile,
    async prepare(stage) {
      const graphs: Graph[] = [];
      while (graphs.length < instances) graphs.push(compile(await stage.saver()));
      return async () => {
        for (const [turn, { question }] of script.entries()) {
          await (graphs[turn % instances] as Graph).invoke({ messages: [new HumanMessage(question)] }, threadConfig());
        }
      };
    },
  };
}

// Taken out of its StateSchema, so that the two chats differ in this channel alone.
function deltaMessagesChannel(): typeof MessagesAnnotation.spec {
  return new StateSchema({ messages: MessagesDeltaValue }).getChannels() as typeof MessagesAnnotation.spec;
}

export const chat: Workload = {
  name: "chat",
  description: "250 turns of a question, a tool call, its result and an answer, on MessagesAnnotation",
  targets: { time: 12, disk: 60, wal: 60 },
  scenario: (scale) => chatScenario(scaled(CHAT_TURNS, scale)),
};

export const chatDelta: Workload = {
  name: "chat-delta",
  description: "the same chat on MessagesDeltaValue; handoff-plain stays on MessagesAnnotation",
  targets: { time: 10, disk: 1 },
  scenario: (scale) => chatScenario(scaled(CHAT_TURNS, scale), { delta: true }),
  variant: { label: "handoff-plain", scenario: chat.scenario },
};

export const chatBalanced: Workload = {
  name: "chat-balanced",
  description: "the same chat, with two saver instances taking turns",
  targets: { time: 8 },
  scenario: (scale) => chatScenario(scaled(CHAT_TURNS, scale), { instances: 2 }),
};

export const resume: Workload = {
  name: "resume",
  description: "a new saver, already connected, reads the chat's 1,000-message head (five reads a round)",
  targets: { time: 15 },
  scenario(scale) {
    const written = chat.scenario(scale);
    return {
      ...written,
      fill: async (stage) => (await written.prepare(stage))(),
      async prepare(stage) {
        const graph = written.compile(await stage.saver());
        return () => graph.getState(threadConfig());
      },
    };
  },
};

const OTHER_THREAD = threadConfig("other");

/** `resume` also pays for a Postgres backend's first query, which a worker does once for each connection. */
export const resumeWarm: Workload = {
  name: "resume-warm",
  description: "the same read, by a new saver that has already read another thread, of one turn",
  targets: resume.targets,
  scenario(scale) {
    const cold = resume.scenario(scale);
    return {
      ...cold,
      async fill(stage) {
        await cold.fill?.(stage);
        await cold.compile(await stage.saver()).invoke({ messages: [new HumanMessage("Hello")] }, OTHER_THREAD);
      },
      async prepare(stage) {
        const graph = cold.compile(await stage.saver());
        await graph.getState(OTHER_THREAD);
        return () => graph.getState(threadConfig());
      },
    };
  },
};
