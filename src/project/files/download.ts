import { AgentServeError, messageOf } from "../../base/errors.ts";
import { readBody } from "../../net/read-body.ts";

const TIMEOUT_SECONDS = 30;

/** `checkSize` throws once too much has arrived. */
export async function download(source: string, checkSize: (size: number) => void): Promise<Uint8Array> {
  try {
    const response = await fetch(webAddress(source), { signal: AbortSignal.timeout(TIMEOUT_SECONDS * 1000) });
    if (!response.ok) {
      await response.body?.cancel();
      throw new Error(`HTTP ${response.status}`);
    }
    return await readBody(response, checkSize);
  } catch (cause) {
    if (cause instanceof AgentServeError) throw cause;
    const reason = messageOf((cause instanceof Error && cause.cause) || cause);
    throw new AgentServeError("invalid_input", `It cannot be fetched (${reason}).`, { cause });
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
