import * as z from "zod";
import type { Schema } from "../agents/code-schema.ts";
import { AgentServeError, unknownAgent } from "../base/errors.ts";
import { propertiesOf } from "../base/json.ts";
import { compileSchema } from "../base/json-schema.ts";
import { onceEach } from "../base/once.ts";
import { AgentCalls } from "../fronts/mcp/calls/agent-calls.ts";
import { refusalResult, type Vocabulary } from "../fronts/mcp/calls/results.ts";
import { resultFieldsOf, resultSchemaOf } from "../fronts/mcp/result-fields.ts";
import { type AgentInfo, ANONYMOUS, type Harness as Inner, type Principal } from "../harness/harness.ts";
import type { Harness, ToolAnswer } from "./api.ts";
import { type AnyAgent, nameOf } from "./define-agent.ts";
import { PRINCIPAL_OPTIONS } from "./principal.ts";
import { callOfContext } from "./tool-context.ts";
import { refuseUnknownOptions } from "./unknown-options.ts";

export function ownServer(harness: Inner): Pick<Harness, "callFromTool" | "registerAgent"> {
  const calls = new AgentCalls(harness);
  const usualWords: Vocabulary = { conversationField: () => "conversation_id", runsCommand: harness.runsCommand };
  const checkOf = onceEach(compileSchema);

  function find(agent: AnyAgent | string, principal: Principal): AgentInfo {
    const name = nameOf(agent);
    const visible = harness.agents(principal);
    const found = visible.find((info) => info.name === name);
    if (found) return found;
    const names = visible.map((info) => info.name);
    throw unknownAgent(name, names);
  }

  async function answer(
    words: Vocabulary,
    ...[agent, input, context, options = {}]: Parameters<Harness["callFromTool"]>
  ): Promise<ToolAnswer> {
    refuseUnknownOptions("callFromTool", options, ["conversation", ...PRINCIPAL_OPTIONS]);
    try {
      const call = callOfContext(context, options);
      const args = typeof input === "string" ? input : Object(input);
      return (await calls.call(find(agent, call.principal), args, call, words)) as ToolAnswer;
    } catch (error) {
      if (error instanceof AgentServeError && error.code !== "usage") return refusalResult(error) as ToolAnswer;
      throw error;
    }
  }

  return {
    callFromTool: (...given) => answer(usualWords, ...given),
    registerAgent(server, agent, options = {}) {
      refuseUnknownOptions("registerAgent", options, ["name", "description", "input", "render"]);
      const info = find(agent, ANONYMOUS);
      const { name = info.name, description = info.description, input, render = renderFor(info, input) } = options;
      const { title, annotations } = info;
      const outputSchema = resultSchemaOf(info);
      const words = { ...usualWords, resultFields: () => resultFieldsOf(info) };
      const schema: Schema<unknown> = input ?? info.inputSchema;
      const schemas = {
        inputSchema: toolSchemaOf(schema, name),
        outputSchema: outputSchema && toolSchemaOf(outputSchema, name),
      };
      Object(server).registerTool(
        name,
        { title: name === info.name ? title : undefined, description, annotations, ...schemas },
        async (args: never, context: object) => {
          const fault = schema["~standard"] ? undefined : await (await checkOf(schema))(args);
          if (fault)
            return refusalResult(new AgentServeError("invalid_input", `Invalid arguments for ${name}: ${fault}.`));
          return answer(words, info.name, await render(args), context);
        },
      );
    },
  };
}

/** An agent that takes one message is given other arguments as JSON. */
function renderFor(
  { inputSchema, takesAttachments }: AgentInfo,
  input: object | undefined,
): (args: unknown) => string | object {
  const isMessage = (fields: object): boolean =>
    Object.keys(fields)
      .filter((name) => !takesAttachments || name !== "attachments")
      .join() === "message";
  const needsText = input !== undefined && isMessage(propertiesOf(inputSchema));
  return (args) => (needsText && !isMessage(Object(args)) ? JSON.stringify(args) : Object(args));
}

/**
 * A schema as both major versions of the SDK take it, which is as zod. JSON Schema is published as it is written and
 * left for us to check, because zod cannot express all of it.
 */
function toolSchemaOf(schema: Schema<unknown>, tool: string): object {
  if (schema["~standard"]) return schema;
  const { $schema, ...json } = schema;
  if (json.type !== "object") {
    const hint = 'Give z.object({ … }), or JSON Schema with type: "object".';
    throw new AgentServeError("usage", '"input" is not the schema of an object.', { place: tool, hint });
  }
  const anyObject = z.looseObject({});
  // `meta()` is the public way, but its registry is not the one that an SDK with an older copy of zod reads.
  anyObject._zod.toJSONSchema = () => structuredClone(json);
  return anyObject;
}
