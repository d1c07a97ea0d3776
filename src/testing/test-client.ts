import { PassThrough } from "node:stream";
import type { JsonSchema } from "../base/json.ts";
import { silentLog } from "../base/log.ts";
import { VERSION } from "../base/version.ts";
import type { HarnessOptions, ToolAnswer } from "../library/api.ts";
import { consoleLog } from "../library/console-log.ts";
import { type AnyAgent, cardFieldsOf, nameOf } from "../library/define-agent.ts";
import { refuseUnknownOptions } from "../library/unknown-options.ts";
import { textOf } from "../messages/messages.ts";
import type { Project } from "../project/project.ts";
import { type Script, type ScriptedModel, scriptedModel } from "./scripted-model.ts";

export interface TestClientOptions
  extends Pick<HarnessOptions, "agents" | "agentCards" | "workspace" | "configPath" | "env"> {
  /** What the model says. It stands in for every card's model. */
  readonly script: Script;
  /** Answers an agent's question or approval, as a person would through elicitation. */
  readonly onElicit?: (request: { readonly message: string }) => ElicitAnswer | Promise<ElicitAnswer>;
}

type ElicitAnswer = { action: "accept" | "decline" | "cancel"; content?: Record<string, string | number | boolean> };

export interface TestClient {
  /** Its `requests` are what the model was sent. */
  readonly model: ScriptedModel;
  listTools(): Promise<{ name: string; description?: string | undefined; inputSchema: JsonSchema }[]>;
  /** `input` is a message, or arguments. A failure is a result with `isError`, as for any MCP client. */
  call(agent: AnyAgent | string, input: string | object): Promise<ToolAnswer & { readonly text: string }>;
  close(): Promise<void>;
}

/**
 * A real MCP client, joined in memory to a server of your cards, with a scripted model. It needs no key, and stores
 * nothing.
 *
 * ```js
 * const client = await testClient({ agentCards: "agents", script: ["Hello."] });
 * const { text } = await client.call("greeter", "Hi");
 * await client.close();
 * ```
 */
export async function testClient(options: TestClientOptions): Promise<TestClient> {
  refuseUnknownOptions("testClient", options, [
    "script",
    "onElicit",
    "agents",
    "agentCards",
    "env",
    "workspace",
    "configPath",
  ]);
  const { script, onElicit, agents = [], agentCards = [], env = process.env, workspace, configPath } = options;
  const [{ Client }, { StdioServerTransport }, { openHarness }, { mcpOverStdio }] = await Promise.all([
    import("@modelcontextprotocol/client"),
    import("@modelcontextprotocol/server/stdio"),
    import("../library/open-harness.ts"),
    import("../fronts/mcp/stdio.ts"),
  ]);
  const definitions = cardFieldsOf(agents);
  const model = await scriptedModel(script);
  const source = {
    workspace,
    configPath,
    env,
    forceModel: model.model,
    agentCards: [agentCards].flat(),
    definitions,
  };
  const harness = await openHarness(source, { log: consoleLog, store: "memory", isTest: true }, (project) =>
    onlyScripted(project, model),
  ).catch(async (error: unknown) => {
    await model.close();
    throw error;
  });

  const [stdin, stdout] = [new PassThrough(), new PassThrough()];
  const front = mcpOverStdio({ harness, log: silentLog, name: "agent-serve" }, { stdin, stdout });
  const client = new Client(
    { name: "agent-serve-testing", version: VERSION },
    { capabilities: onElicit ? { elicitation: {} } : {} },
  );
  if (onElicit) client.setRequestHandler("elicitation/create", async ({ params }) => onElicit(params));
  // The framing is the same in both directions, and only the server's transport takes streams.
  await client.connect(new StdioServerTransport(stdout, stdin));

  return {
    model,
    listTools: async () => (await client.listTools()).tools,
    async call(agent, input) {
      const args = typeof input === "string" ? { message: input } : { ...input };
      const result = (await client.callTool({ name: nameOf(agent), arguments: args })) as ToolAnswer;
      return { ...result, text: textOf(result.content) };
    },
    async close() {
      await client.close();
      await front.close();
      await harness.close();
      await model.close();
    },
  };
}

/** Neither a `generic` block in the config nor a card's fallback may lead a test to a real model. */
function onlyScripted(project: Project, { url }: ScriptedModel): Project {
  return {
    ...project,
    config: { ...project.config, providers: { generic: { base_url: url, api_key: "scripted" } } },
    cards: project.cards.map((card) =>
      "fallbackModels" in card ? { ...card, fallbackModels: [], subagentModel: undefined } : card,
    ),
  };
}
