import { isJsonObject, type JsonSchema, propertiesOf } from "../base/json.ts";
import { subschemasOf } from "../base/subschemas.ts";
import type { AgentCard } from "../project/cards/card.ts";
import type { Problem, Project } from "../project/project.ts";
import { count } from "./wording.ts";

/** Claude Code's. Its later versions keep twice as many. */
const MOST_DESCRIPTION_CHARS = 2_048;
const MOST_SCHEMA_BYTES = 5_000;
/** Anthropic's API refuses any other, so Claude Code leaves out the tool. */
const FIELD_NAME = /^[\w.-]{1,64}$/;

/** What MCP allows in a published tool, but some clients drop or cut. */
export function clientWarnings({ cards }: Project): Problem[] {
  return cards
    .filter(({ toolOnly }) => !toolOnly)
    .flatMap((card) =>
      faultsOf(card).map(([message, hint]) => ({ file: card.source, code: "client_limit", message, hint })),
    );
}

function faultsOf({ name, description = "", inputSchema = {} }: AgentCard): [message: string, hint: string][] {
  const faults: [string, string][] = [];
  if (description.length > MOST_DESCRIPTION_CHARS) {
    faults.push([
      `The description of "${name}" has ${count(description.length, "character")}, and Claude Code may cut it after 2,048.`,
      "Shorten it, or put what matters first.",
    ]);
  }
  if (Buffer.byteLength(JSON.stringify(inputSchema)) > MOST_SCHEMA_BYTES) {
    faults.push([
      `The input schema of "${name}" is over 5,000 bytes, so Codex drops the descriptions of its fields.`,
      "Shorten them.",
    ]);
  }
  const fields = subschemasOf(inputSchema, inputSchema).flatMap((part) => Object.keys(propertiesOf(part)));
  for (const field of new Set(fields.filter((each) => !FIELD_NAME.test(each)))) {
    faults.push([
      `Claude Code drops the tool "${name}", because of the name of its field ${JSON.stringify(field)}.`,
      "Use up to 64 ASCII letters, digits, _, - and ., with no space.",
    ]);
  }
  for (const field of arraysWithoutItems(inputSchema)) {
    faults.push([
      `The array "${field}" of "${name}" has no "items". VS Code refuses such a tool, and Codex takes it for an array of strings.`,
      'Add "items", such as "items: { type: string }".',
    ]);
  }
  return faults;
}

/** The path of each, such as `rows[].cells`. */
function arraysWithoutItems(root: JsonSchema): string[] {
  const found = new Set<string>();
  const places = new Map<unknown, string>([[root, ""]]);
  for (const [schema, path] of places) {
    const parts = subschemasOf(schema, root);
    const isArray = parts.some(({ type }) => [type].flat().includes("array"));
    if (isArray && parts.every(({ items }) => items === undefined)) found.add(path);
    for (const part of parts) {
      const fields = Object.entries(propertiesOf(part)).map(
        ([name, field]) => [field, path ? `${path}.${name}` : name] as const,
      );
      for (const [inner, at] of [
        ...fields,
        [part.items, `${path}[]`],
        [part.additionalProperties, `${path}.*`],
      ] as const) {
        if (isJsonObject(inner) && !places.has(inner)) places.set(inner, at);
      }
    }
  }
  return [...found];
}
