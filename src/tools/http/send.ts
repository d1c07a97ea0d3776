import { readBody } from "../../net/read-body.ts";
import type { HttpRequest } from "../../project/cards/http/request-template.ts";
import { refusal } from "../tool-parts.ts";

const MOST_REDIRECTS = 5;
const MOST_RESPONSE_BYTES = 5 * 1024 * 1024;

export interface HttpReply {
  readonly status: number;
  readonly mimeType: string;
  readonly bytes: Buffer;
}

/** Redirects are followed within the origin only: the card's headers and arguments are meant for that host. */
export async function send(request: HttpRequest, signal: AbortSignal, redirects = 0): Promise<HttpReply> {
  const { url, method, headers, body } = request;
  const response = await fetch(url, { method, headers, body, signal, redirect: "manual" });
  const { status } = response;
  const location = [301, 302, 303, 307, 308].includes(status) && response.headers.get("location");
  if (!location) {
    const [mimeType = ""] = (response.headers.get("content-type") ?? "").toLowerCase().split(";");
    return { status, mimeType: mimeType.trim(), bytes: await readBounded(response) };
  }
  await response.body?.cancel();
  const next = new URL(location, url);
  if (next.origin !== url.origin) throw refusal(`${url.host} redirected to ${next.origin}, which is not followed.`);
  if (redirects === MOST_REDIRECTS) throw refusal(`${url.host} redirected more than ${MOST_REDIRECTS} times.`);
  const becomesGet = status === 303 || (status < 303 && method === "POST");
  return send({ ...request, url: next, ...(becomesGet && { method: "GET", body: undefined }) }, signal, redirects + 1);
}

function readBounded(response: Response): Promise<Buffer> {
  return readBody(response, (size) => {
    if (size > MOST_RESPONSE_BYTES) throw refusal(`The response (HTTP ${response.status}) is over the limit of 5 MiB.`);
  });
}
