import { STATUS_CODES } from "node:http";
import { digest } from "../../base/digest.ts";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { type Redact, redactor, secretsIn } from "../../base/redact.ts";
import { createFetch, reasonOf } from "../../net/fetch.ts";
import { HttpClient } from "../../net/http-client.ts";
import { type Body, readBody } from "../../net/read-body.ts";
import type { HttpToolSpec, PlainCard } from "../../project/cards/card.ts";
import { compileRequest, type HttpRequest } from "../../project/cards/http/request-template.ts";
import type { Env } from "../../project/config/config.ts";
import { httpAnnotations } from "../annotations.ts";
import type { Tool, ToolResult } from "../tool.ts";
import { refusal, textResult } from "../tool-parts.ts";
import { imageIn, textIn } from "./body.ts";

const DEFAULT_SECONDS = 30;
const MOST_ERROR_CHARS = 4_000;
const MOST_REDIRECTS = 5;
const MOST_RESPONSE_BYTES = 5 * 1024 * 1024;

type HttpReply = Body & { readonly status: number };

export function httpTools(card: PlainCard, env: Env): Tool[] {
  const client = new HttpClient(env);
  return card.httpTools.map((spec) => {
    try {
      return httpTool(spec, client);
    } catch (cause) {
      const place = card.source ?? card.name;
      throw new AgentServeError("invalid_card", `http_tools "${spec.name}": ${messageOf(cause)}`, { place });
    }
  });
}

function httpTool(spec: HttpToolSpec, client: HttpClient): Tool {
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
    lane: new URL(url).origin,
    takesBigInt: true,
    annotations: httpAnnotations(spec.method),
    async call(args, context) {
      const { signal } = context;
      const request = requestFor(args, context);
      const late = AbortSignal.timeout(Math.ceil(seconds * 1000));
      try {
        return resultOf(await send(client, request, AbortSignal.any([signal, late])), request.url, redact);
      } catch (error) {
        if (signal.aborted || error instanceof AgentServeError) throw error;
        const { host } = request.url;
        if (late.aborted) throw refusal(`${host} did not answer within ${seconds} s (timeout_seconds).`);
        throw refusal(`The request to ${host} failed: ${reasonOf(error)}.`);
      }
    },
  };
}

/** Redirects are followed within the origin only: the card's headers and arguments are meant for that host. */
async function send(client: HttpClient, { url, ...request }: HttpRequest, signal: AbortSignal): Promise<HttpReply> {
  const admit = async (next: URL, redirects: number): Promise<undefined> => {
    if (next.origin !== url.origin) throw refusal(`${url.host} redirected to ${next.origin}, which is not followed.`);
    if (redirects > MOST_REDIRECTS) throw refusal(`${url.host} redirected more than ${MOST_REDIRECTS} times.`);
  };
  const response = await createFetch(client, { admit })(url, { ...request, signal });
  const { status } = response;
  const body = await readBody(response, (size) => {
    if (size > MOST_RESPONSE_BYTES) throw refusal(`The response (HTTP ${status}) is over the limit of 5 MiB.`);
  });
  return { ...body, status };
}

function resultOf(reply: HttpReply, url: URL, redact: Redact): ToolResult {
  const { status, mimeType, bytes } = reply;
  const statusLine = `HTTP ${status} ${STATUS_CODES[status] ?? ""}`.trim();
  const isError = status >= 300;
  const image = !isError && imageIn(reply);
  if (image) return { content: [image] };
  const raw = textIn(reply);
  if (raw === undefined) {
    const told = textResult(`${statusLine}: ${bytes.length} bytes of ${mimeType}, not text.`, isError);
    // The rest of the URL may hold a secret.
    const uri = `file:///${redact(/[^/]+\.\w{1,8}$/.exec(url.pathname.slice(-200))?.[0] ?? "")}`;
    const resource = { uri, ...(mimeType && { mimeType }), blob: bytes.toString("base64") };
    return isError ? told : { content: [...told.content, { type: "resource", resource }] };
  }
  const text = redact(raw);
  return isError
    ? textResult(`${statusLine}\n${text.slice(0, MOST_ERROR_CHARS)}`, true)
    : textResult(text || statusLine);
}
