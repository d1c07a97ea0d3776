import { STATUS_CODES } from "node:http";
import { digest } from "../../base/digest.ts";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { type Redact, redactor, secretsIn } from "../../base/redact.ts";
import type { HttpToolSpec, PlainCard } from "../../project/cards/card.ts";
import { compileRequest } from "../../project/cards/http/request-template.ts";
import { httpAnnotations } from "../annotations.ts";
import type { Tool, ToolResult } from "../tool.ts";
import { refusal, textResult } from "../tool-parts.ts";
import { type HttpReply, send } from "./send.ts";

const DEFAULT_SECONDS = 30;
const MOST_ERROR_CHARS = 4_000;

export function httpTools(card: PlainCard): Tool[] {
  return card.httpTools.map((spec) => {
    try {
      return httpTool(spec);
    } catch (cause) {
      const place = card.source ?? card.name;
      throw new AgentServeError("invalid_card", `http_tools "${spec.name}": ${messageOf(cause)}`, { place });
    }
  });
}

function httpTool(spec: HttpToolSpec): Tool {
  const requestFor = compileRequest(spec);
  const seconds = spec.timeoutSeconds ?? DEFAULT_SECONDS;
  const { method, url, headers, body } = spec;
  // Services quote a key that they refuse, and the model must not learn it that way.
  const redact = redactor(secretsIn({ url, headers }), "[secret]");
  return {
    name: spec.name,
    description: spec.description,
    inputSchema: spec.inputSchema,
    source: "http",
    target: digest({ method, url, headers, body }),
    annotations: httpAnnotations(spec.method),
    async call(args, { signal }) {
      const request = requestFor(args);
      const late = AbortSignal.timeout(Math.ceil(seconds * 1000));
      try {
        return resultOf(await send(request, AbortSignal.any([signal, late])), redact);
      } catch (error) {
        if (signal.aborted || error instanceof AgentServeError) throw error;
        const { host } = request.url;
        if (late.aborted) throw refusal(`${host} did not answer within ${seconds} s (timeout_seconds).`);
        const cause: NodeJS.ErrnoException = Object(error).cause ?? error;
        throw refusal(`The request to ${host} failed: ${cause.message || cause.code}.`);
      }
    },
  };
}

function resultOf({ status, mimeType, bytes }: HttpReply, redact: Redact): ToolResult {
  const statusLine = `HTTP ${status} ${STATUS_CODES[status] ?? ""}`.trim();
  const isError = status >= 300;
  if (!isError && /^image\/(png|jpeg|gif|webp)$/.test(mimeType)) {
    return { content: [{ type: "image", mimeType, data: bytes.toString("base64") }] };
  }
  if (bytes.includes(0)) return textResult(`${statusLine}: ${bytes.length} bytes of ${mimeType}, not text.`, isError);
  const text = redact(new TextDecoder().decode(bytes));
  return isError
    ? textResult(`${statusLine}\n${text.slice(0, MOST_ERROR_CHARS)}`, true)
    : textResult(text || statusLine);
}
