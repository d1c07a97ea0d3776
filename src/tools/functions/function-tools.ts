import { parse } from "node:path";
import { digest } from "../../base/digest.ts";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { compileSchema } from "../../base/json-schema.ts";
import type { ModuleRef, PlainCard } from "../../project/cards/card.ts";
import { isToolDefinition, type ToolCallContext, type ToolDefinition } from "../define-tool.ts";
import { loadExport } from "../load-export.ts";
import type { Tool } from "../tool.ts";
import { inputSchemaOf, parseInput } from "./input-schema.ts";
import { fromLangChain, isLangChainTool } from "./langchain-tool.ts";
import { fileResult, resultOf } from "./result.ts";

export async function functionTools(card: PlainCard): Promise<Tool[]> {
  const loaded = card.functionTools.map(async (ref) => {
    const tools = await toolsOf(await loadExport(ref), `${ref.path}:${ref.exportName}`, ref);
    const target = digest([ref.path, ref.exportName]);
    return tools.map((tool) => ({ ...tool, target }));
  });
  const given = card.codeTools.map((value) => toolsOf(value, card.name));
  return (await Promise.all([...loaded, ...given])).flat();
}

/** `ref` is the export that holds the value, if there is one. */
async function toolsOf(value: unknown, place: string, ref?: ModuleRef): Promise<Tool[]> {
  if (Array.isArray(value)) return (await Promise.all(value.map((item) => toolsOf(item, place)))).flat();
  if (isLangChainTool(value)) return [await fromLangChain(value, place)];
  if (isToolDefinition(value)) {
    await checkDefinition(value, place);
    return [await fromDefinition(value, place, ref && nameOf(ref, value))];
  }
  if (typeof value !== "function") {
    const hint = "Give a function, a defineTool({ description, input, run }), a LangChain tool or a list of them.";
    throw new AgentServeError("invalid_card", "This is not a tool.", { place, hint });
  }
  const { signatureOfExport, signatureOfFunction } = await import("./signature.ts");
  const { description, inputSchema, argumentsFor } = ref
    ? signatureOfExport(ref)
    : signatureOfFunction(String(value), value.name, place);
  const run = (input: JsonObject, context: ToolCallContext): unknown => value(...argumentsFor(input, context));
  return [await fromDefinition({ description, input: inputSchema, run }, place, ref ? nameOf(ref, value) : value.name)];
}

/** No compiler has checked the module, and other libraries have other names for `input`. */
async function checkDefinition(definition: ToolDefinition<unknown>, place: string): Promise<void> {
  const { input } = definition;
  const misnamed = Object.keys(definition).find((key) => /^((input_?)?schema|param(eter)?s|arg(ument)?s)$/i.test(key));
  if (misnamed && input === undefined) {
    throw new AgentServeError("invalid_card", `A tool has no field "${misnamed}".`, {
      place,
      hint: 'Call it "input".',
    });
  }
  if (input?.["~standard"] || !isJsonObject(input) || input.type !== "object") return;
  await compileSchema(input).catch((cause: unknown) => {
    throw new AgentServeError("invalid_card", `The input schema is not valid: ${messageOf(cause)}.`, { place, cause });
  });
}

function nameOf({ path, exportName }: ModuleRef, { name }: { readonly name?: string }): string {
  if (exportName !== "default") return exportName;
  return name && !/^_?default$/.test(name) ? name : parse(path).name;
}

async function fromDefinition<Input>(
  definition: ToolDefinition<Input>,
  place: string,
  impliedName: string | undefined,
): Promise<Tool> {
  const name = definition.name ?? impliedName;
  if (!name) {
    throw new AgentServeError("invalid_card", "A tool has no name.", { place, hint: "Give defineTool a name." });
  }
  return {
    name,
    description: definition.description ?? "",
    inputSchema: await inputSchemaOf(definition.input, place),
    source: "function",
    annotations: definition.annotations ?? {},
    async call(args, context) {
      const input = (await parseInput(definition.input, args)) as Input;
      const progress = (message: string): void => context.progress(String(message));
      const { signal, principal, claims, runId } = context;
      const given = { signal, progress, principal, claims, runId, context: context.context };
      const value = await definition.run(input, given);
      return value instanceof File ? fileResult(value) : resultOf(value);
    },
  };
}
