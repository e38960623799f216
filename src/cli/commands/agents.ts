import type { Command } from "commander";
import { type AsAgent, type AsReader, agentOption, clearanceOption } from "../arguments.js";
import { define } from "../define.js";
import type { Session } from "../session.js";

type AgentFlags = AsAgent & AsReader & { project?: string };

export function addAgentCommands(program: Command, session: Session, version: string): void {
  const { io } = session;
  const withFlags = (command: Command): Command =>
    command
      .option("--project <name>", "the project (or HANDOFF_PROJECT)", io.env.HANDOFF_PROJECT || undefined)
      .addOption(agentOption(io))
      .addOption(clearanceOption());

  withFlags(
    define(program, {
      usage: "mcp",
      summary: "serve handoffs and memories to an MCP client, over stdio",
      examples: ["mcp", "mcp --clearance internal-operational"],
    }),
  ).action(async (flags: AgentFlags) => {
    const { serveMcp } = await import("../../agent/mcp.js");
    await serveMcp(session.target, { ...flags, cwd: io.cwd, version });
  });

  withFlags(
    define(program, {
      usage: "hook",
      summary: "answer a Claude Code hook",
      details: "It reads the event from standard input. On any failure it exits with 1, which blocks nothing.",
      examples: ["hook", "hook --project storefront"],
    }),
  ).action(async (flags: AgentFlags) => {
    const { runHook } = await import("../../agent/hook.js");
    const input = (await io.readStdin()).toString();
    io.stdout.write(await runHook(session.target, { ...flags, cwd: io.cwd, input }));
  });
}
