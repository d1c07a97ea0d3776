import { choiceHint } from "../../../base/errors.ts";
import type { JsonObject } from "../../../base/json.ts";
import { CALLER_CHOICES, callerValue, isCallerName, type KnownCaller } from "../caller-values.ts";
import type { HttpToolSpec } from "../card.ts";
import { argument, fillText, placeholdersIn, soleName, type Values } from "./arguments.ts";
import { bodyTree, fillBody } from "./body-template.ts";
import { compileUrl } from "./url-template.ts";

export interface HttpRequest {
  readonly url: URL;
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | undefined;
}

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[\t -~]*$/;
const ROUTING_HEADER = /^(host|forwarded|x-forwarded-host|content-type|content-length|transfer-encoding)$/;

/** Throws at a mistake in the card, in words that quote no header's value. */
export function compileRequest(spec: HttpToolSpec): (args: JsonObject, caller: KnownCaller) => HttpRequest {
  const method = spec.method.toUpperCase();
  const urlFor = compileUrl(spec.url);
  const headers = new Map(Object.entries(spec.headers).map(([name, value]) => [name.toLowerCase(), value.trim()]));
  const contentType = headers.get("content-type") ?? "application/json";
  const body = spec.body ?? (["POST", "PUT", "PATCH"].includes(method) ? "{{input}}" : undefined);
  const tree = body === undefined ? undefined : bodyTree(body, contentType);
  if (tree !== undefined) {
    if (method === "GET" || method === "HEAD") throw new Error(`A ${method} request cannot have a body.`);
    headers.set("content-type", contentType);
  }
  for (const [name, value] of headers) checkHeader(name, value);
  checkPlaceholders([spec.url, ...headers.values(), JSON.stringify(tree)].join("\n"), spec);
  const isCallers = (name: string): boolean => isCallerName(name) && !declaresCaller(spec);
  return (args, caller) => {
    const values: Values = (name) => (isCallers(name) ? callerValue(name, caller) : argument(name, args));
    return {
      url: urlFor(values),
      method,
      headers: Object.fromEntries([...headers].flatMap(([name, value]) => fillHeader(name, value, values))),
      body: tree === undefined ? undefined : fillBody(tree, contentType, values),
    };
  };
}

/** Then `{{caller…}}` is that argument, which the model chooses. */
export function declaresCaller({ inputSchema }: HttpToolSpec): boolean {
  return Object.hasOwn(Object(inputSchema.properties), "caller");
}

function checkHeader(name: string, value: string): void {
  if (!HEADER_NAME.test(name)) throw new Error(`"${name}" is not a valid name for a header.`);
  if (!HEADER_VALUE.test(value)) throw new Error(`The header ${name} may hold only printable ASCII characters.`);
  if (ROUTING_HEADER.test(name) && value.includes("{{")) throw new Error(`No argument may set the header ${name}.`);
}

function checkPlaceholders(templates: string, spec: HttpToolSpec): void {
  const known = ["input", ...Object.keys(Object(spec.inputSchema.properties))];
  const used = placeholdersIn(templates).filter((name) => declaresCaller(spec) || !isCallerName(name));
  if (used.length === 0 && known.length > 1) {
    throw new Error(`No argument would be sent. Put {{${known[1]}}} in the url, a header or the body.`);
  }
  for (const name of used) {
    const [field = ""] = name.split(".");
    const hint = field === "caller" ? CALLER_CHOICES : choiceHint(field, known);
    if (!known.includes(field)) throw new Error(`{{${name}}} is no field of input_schema. ${hint}`);
  }
}

function fillHeader(name: string, template: string, values: Values): [string, string][] {
  const sole = soleName(template);
  if (sole !== undefined && values(sole) === undefined) return [];
  const value = fillText(template, values);
  if (HEADER_VALUE.test(value)) return [[name, value]];
  throw new Error(`"${placeholdersIn(template).join('", "')}" goes in a header, so it may hold only printable ASCII.`);
}
