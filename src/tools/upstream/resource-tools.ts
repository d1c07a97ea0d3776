import { type Block, plainBlock, textBlocks } from "../../messages/messages.ts";
import type { ServerUse } from "../../project/cards/card.ts";
import { allowedBy, type ServerTool } from "./server-tool.ts";
import { upstreamError } from "./setup.ts";
import type { Upstream } from "./upstream.ts";
import type { UpstreamCallContext } from "./upstream-call.ts";

const LONGEST_URI = 8192;
const DOT_SEGMENT = /(^|[/\\:]|%2f|%5c)(\.|%2e){2}($|[/\\?#]|%2f|%5c)/i;

/** A card asks for these tools by naming the server under `resources`. */
export function resourceTools(use: ServerUse): ServerTool[] {
  if (!use.resources?.length) return [];
  const allowed = allowedBy(use.resources);
  const list: ServerTool = {
    name: "list_resources",
    description: `Lists the resources and URI templates of ${use.server.name}.`,
    inputSchema: { type: "object", properties: {} },
    annotations: { readOnlyHint: true },
    call: (upstream, _args, context) =>
      upstream.request("Listing the resources", context, async ({ peer: { client }, options }) => {
        const [{ resources }, templates] = await Promise.all([
          client.listResources(undefined, options),
          // Many servers that have resources do not know this request.
          client.listResourceTemplates(undefined, options).catch(() => undefined),
        ]);
        const all = [
          ...resources,
          ...(templates?.resourceTemplates ?? []).map((it) => ({ ...it, uri: it.uriTemplate })),
        ];
        const shown = all
          .filter(({ uri }) => allowed(uri))
          .map(({ uri, name, description }) => ({ uri, name, description }));
        return { content: textBlocks(JSON.stringify(shown)) };
      }),
  };
  const read: ServerTool = {
    name: "read_resource",
    description: `Reads a resource of ${use.server.name}. Allowed URIs: ${use.resources.join(", ")}`,
    inputSchema: { type: "object", properties: { uri: { type: "string" } }, required: ["uri"] },
    annotations: { readOnlyHint: true },
    call: async (upstream, { uri }, context) => ({ content: await readBlocks(upstream, use, uri, context) }),
  };
  return [list, read];
}

/** For an instruction, which can hold only text. */
export async function readResourceText(
  upstream: Upstream,
  use: ServerUse,
  uri: string,
  context: UpstreamCallContext,
): Promise<string> {
  const texts = (await readBlocks(upstream, use, uri, context)).map((block) => {
    if (block.type === "resource" && "text" in block.resource) return block.resource.text;
    throw upstreamError(upstream.setup, `The resource "${uri}" is not text, so it cannot be part of an instruction.`);
  });
  return texts.join("\n");
}

async function readBlocks(
  upstream: Upstream,
  use: ServerUse,
  uri: unknown,
  context: UpstreamCallContext,
): Promise<Block[]> {
  if (typeof uri !== "string" || uri.length > LONGEST_URI) {
    throw upstreamError(upstream.setup, `"uri" must be a string of at most ${LONGEST_URI} characters.`);
  }
  // A server may resolve `..`, and URL parsers drop tabs and line breaks, which would lead out of what a glob allows.
  if (use.resources && (DOT_SEGMENT.test(uri.replace(/\s/g, "")) || !allowedBy(use.resources)(uri))) {
    const hint = `The card allows: ${use.resources.join(", ") || "none"}.`;
    throw upstreamError(upstream.setup, `The resource "${uri}" is not allowed.`, hint);
  }
  const { readResource } = await import("./requests.ts");
  const { contents } = await upstream.request(`Reading "${uri}"`, context, (it) => readResource(it, uri));
  return contents.map((resource) => plainBlock({ type: "resource", resource }));
}
