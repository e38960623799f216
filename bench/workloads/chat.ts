import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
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
import { type ChatScript, chatScript, MESSAGES_PER_TURN } from "./chat-script.js";
import { type Durability, type Graph, type Scenario, scaled, threadConfig, type Workload } from "./workload.js";

export const CHAT_TURNS = 250;

interface Talking {
  /** How many savers take the turns in rotation. */
  instances?: number;
  durability?: Durability;
}

/** Asks a script's questions, one conversation after another. */
export function talk(script: ChatScript, compile: Scenario["compile"], options: Talking = {}): Scenario {
  const { instances = 1, durability } = options;
  return {
    threadIds: [...script.byThread.keys()],
    compile,
    async prepare(stage) {
      const graphs: Graph[] = [];
      while (graphs.length < instances) graphs.push(compile(await stage.saver()));
      return async () => {
        for (const [threadId, turns] of script.byThread) {
          for (const [turn, { question }] of turns.entries()) {
            const graph = graphs[turn % instances] as Graph;
            await graph.invoke({ messages: [new HumanMessage(question)] }, threadConfig(threadId, durability));
          }
        }
      };
    },
  };
}

/** A model and a tool that follow a script. */
export function chatScenario(
  turns: number,
  { delta = false, conversations = 1, ...talking }: Talking & { delta?: boolean; conversations?: number } = {},
): Scenario {
  const script = chatScript(conversations, turns);
  const channels = delta ? deltaMessagesChannel() : MessagesAnnotation.spec;
  const builder = new StateGraph(Annotation.Root({ ...channels, handoff: handoffChannel() }))
    .addNode("model", ({ messages }, { configurable }) => {
      const { request, answer, progress } = script.turnOf(String(configurable?.thread_id), messages);
      if (HumanMessage.isInstance(messages.at(-1))) return { messages: [new AIMessage(request)] };
      return { messages: [new AIMessage(answer)], ...progress };
    })
    .addNode("tools", ({ messages }, { configurable }) => ({
      messages: [new ToolMessage(script.turnOf(String(configurable?.thread_id), messages).result)],
    }))
    .addEdge(START, "model")
    .addConditionalEdges("model", ({ messages }) => (messages.length % MESSAGES_PER_TURN === 0 ? END : "tools"))
    .addEdge("tools", "model");
  return talk(script, (checkpointer) => builder.compile({ checkpointer }), talking);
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

export const chatOf80: Workload = {
  name: "chat-80",
  description: "the chat's first 80 turns",
  targets: { time: 5 },
  scenario: (scale) => chatScenario(scaled(80, scale)),
};

export const short: Workload = {
  name: "short",
  description: "60 conversations of four such turns, one after another",
  targets: { time: 1.6, disk: 1 },
  scenario: (scale) => chatScenario(4, { conversations: scaled(60, scale) }),
};

export const shortAsync: Workload = {
  name: "short-async",
  description: "the short conversations, with LangGraph's default durability",
  targets: { time: 1 },
  scenario: (scale) => chatScenario(4, { conversations: scaled(60, scale), durability: "async" }),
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

/** `resume` also pays for a Postgres backend's first query, which a worker does once for each connection. */
export const resumeWarm: Workload = {
  name: "resume-warm",
  description: "the same read, by a new saver that has already read another thread, of one turn",
  targets: resume.targets,
  scenario(scale) {
    const cold = resume.scenario(scale);
    const other = chatScenario(1, { conversations: 2 });
    const otherThread = threadConfig(other.threadIds[1]);
    return {
      ...cold,
      async fill(stage) {
        await cold.fill?.(stage);
        await other.compile(await stage.saver()).invoke({ messages: [new HumanMessage("Hello")] }, otherThread);
      },
      async prepare(stage) {
        const graph = cold.compile(await stage.saver());
        await graph.getState(otherThread);
        return () => graph.getState(threadConfig());
      },
    };
  },
};
