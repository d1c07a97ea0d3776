import { messageOf } from "../../../base/errors.ts";
import type { Report } from "../../files/problem.ts";
import type { HttpToolSpec } from "../card.ts";
import type { CardFields } from "../card-schema.ts";
import { checkSchema } from "../check-schema.ts";
import { compileRequest, declaresCaller } from "./request-template.ts";

/** A card's `http_tools`. Each request is compiled once here, so that a mistake shows at load and not at a call. */
export async function httpToolSpecs(tools: CardFields<"agent">["http_tools"], report: Report): Promise<HttpToolSpec[]> {
  const specs = new Map<string, HttpToolSpec>();
  for (const [at, { input_schema: inputSchema, timeout_seconds: timeoutSeconds, ...tool }] of tools.entries()) {
    const refuse = (message: string): void => report.error(["http_tools", at], "invalid_field", message);
    const spec = {
      ...tool,
      inputSchema,
      timeoutSeconds,
      method: tool.method ?? (tool.body === undefined ? "GET" : "POST"),
    };
    if (specs.has(spec.name)) refuse(`Two HTTP tools are called "${spec.name}".`);
    await checkSchema(inputSchema, ["http_tools", at, "input_schema"], report);
    try {
      compileRequest(spec);
    } catch (thrown) {
      refuse(`HTTP tool "${spec.name}": ${messageOf(thrown)}`);
    }
    if (declaresCaller(spec)) {
      const message = `HTTP tool "${spec.name}": input_schema declares "caller", so {{caller…}} is what the model writes, and not who is calling.`;
      report.warn(["http_tools", at, "input_schema"], "shadowed_placeholder", message, "Give the field another name.");
    }
    specs.set(spec.name, spec);
  }
  return [...specs.values()];
}
