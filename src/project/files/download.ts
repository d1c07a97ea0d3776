import { AgentServeError } from "../../base/errors.ts";
import { createFetch, reasonOf } from "../../net/fetch.ts";
import { HttpClient } from "../../net/http-client.ts";
import { readBody } from "../../net/read-body.ts";

const TIMEOUT_SECONDS = 30;

/** `checkSize` throws once too much has arrived. */
export async function download(
  source: string,
  env: NodeJS.ProcessEnv,
  checkSize: (size: number) => void,
): Promise<Uint8Array> {
  const fetch = createFetch(new HttpClient(env));
  try {
    const response = await fetch(webAddress(source), { signal: AbortSignal.timeout(TIMEOUT_SECONDS * 1000) });
    if (!response.ok) {
      await response.body?.cancel();
      throw new Error(`HTTP ${response.status}`);
    }
    return (await readBody(response, checkSize)).bytes;
  } catch (cause) {
    if (cause instanceof AgentServeError) throw cause;
    throw new AgentServeError("invalid_input", `It cannot be fetched (${reasonOf(cause)}).`, { cause });
  }
}

/** `hf://[datasets/|spaces/|buckets/]owner/name[@revision]/path` is a public file of the Hugging Face Hub. */
export function webAddress(source: string): string {
  if (!/^hf:/i.test(source)) return source;
  const match = /^hf:\/\/((?:datasets|spaces|buckets)\/)?([^/]+\/[^/@]+)(?:@([^/]+))?\/(.+)$/i.exec(source);
  if (!match) throw new Error("the form is hf://owner/name/path");
  const [, kind = "", repository, revision = "main", path] = match;
  return `https://huggingface.co/${kind}${repository}/resolve/${kind === "buckets/" ? "" : `${revision}/`}${path}`;
}
