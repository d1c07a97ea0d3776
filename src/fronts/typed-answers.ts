import { isJsonObject, type JsonObject, type JsonSchema, propertiesOf } from "../base/json.ts";
import type { Answer } from "../harness/harness.ts";

/** Gives nothing when the person has gone, or the question is over. */
export type ReadAnswer = (text: string) => Promise<string | undefined>;

export const YES = /^\s*y(es)?\s*$/i;
const NO = /^\s*no?\s*$/i;

/** Asks for each field of a form in turn, where a person can only type text. */
export async function fillIn(schema: JsonSchema, prompt: ReadAnswer): Promise<Answer> {
  const entries: [string, unknown][] = [];
  for (const [name, given] of Object.entries(propertiesOf(schema))) {
    const field = isJsonObject(given) ? given : {};
    const typed = await prompt(labelOf(name, field));
    if (typed === undefined) return { action: "cancel" };
    if (typed.trim() !== "") entries.push([name, fieldValue(typed, field)]);
  }
  return { action: "accept", content: Object.fromEntries(entries) };
}

function labelOf(name: string, field: JsonObject): string {
  const items = isJsonObject(field.items) ? field.items : field;
  const titled = [items.oneOf ?? items.anyOf].flat().filter(isJsonObject);
  const choices = field.type === "boolean" ? ["y", "n"] : (items.enum ?? titled.map((choice) => choice.const));
  const listed = Array.isArray(choices) && choices.length > 0 ? ` (${choices.join(", ")})` : "";
  return `${field.title ?? field.description ?? name}${listed}${field.default === undefined ? "" : ` [${field.default}]`}`;
}

/** What does not fit its type stays text, so that the check of the answer names the field. */
function fieldValue(typed: string, { type }: JsonObject): unknown {
  if (type === "boolean" && (YES.test(typed) || NO.test(typed))) return YES.test(typed);
  if ((type === "number" || type === "integer") && Number.isFinite(Number(typed))) return Number(typed);
  return type === "array" ? typed.split(",").map((item) => item.trim()) : typed;
}
