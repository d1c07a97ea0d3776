import { isJsonObject, propertiesOf } from "../../base/json.ts";
import { fold } from "../files/yaml-document.ts";
import { PLACEHOLDERS } from "./placeholders.ts";

interface NearPlaceholder {
  readonly offset: number;
  readonly written: string;
  readonly hint: string;
}

const LOOSE = /(?<![\\$])\{\{ ?([\w-]+)(:[^{}\n]+?)? ?\}\}/g;
const WITH_ARGUMENT = ["file", "file_silent", "url", "resource"];
const AS_MESSAGE = "Arguments are never filled in: the model gets them as JSON, in the message.";

/** What its author plainly took for a placeholder, each once. Other braces are examples, and none of our business. */
export function nearPlaceholders(template: string, inputSchema: unknown): NearPlaceholder[] {
  const fields = isJsonObject(inputSchema) ? Object.keys(propertiesOf(inputSchema)) : [];
  const found = new Map<string, NearPlaceholder>();
  for (const { 0: written, 1: name = "", 2: argument = "", index: offset } of template.matchAll(LOOSE)) {
    const meant = (argument ? WITH_ARGUMENT : [...PLACEHOLDERS.keys()]).find((known) => fold(known) === fold(name));
    const proper = meant && `{{${meant}${argument}}}`;
    if (found.has(written) || (meant === name && written.startsWith(`{{${name}`) && (argument || written === proper)))
      continue;
    if (!argument && fields.includes(name)) found.set(written, { offset, written, hint: AS_MESSAGE });
    else if (proper) found.set(written, { offset, written, hint: `Did you mean ${proper}?` });
  }
  return [...found.values()];
}
