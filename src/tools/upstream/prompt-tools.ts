import { isJsonObject } from "../../base/json.ts";
import { plainBlock, textBlocks } from "../../messages/messages.ts";
import type { ServerUse } from "../../project/cards/card.ts";
import { allowedBy, type ServerTool } from "./server-tool.ts";
import { upstreamError } from "./setup.ts";

/** A card asks for these tools by naming the server under `prompts`. */
export function promptTools({ server, prompts: globs }: ServerUse): ServerTool[] {
  if (!globs?.length) return [];
  const allowed = allowedBy(globs);
  const list: ServerTool = {
    name: "list_prompts",
    description: `Lists the prompts of ${server.name}, with their arguments.`,
    inputSchema: { type: "object", properties: {} },
    annotations: { readOnlyHint: true },
    call: (upstream, _args, context) =>
      upstream.request("Listing the prompts", context, async ({ peer, options }) => {
        const { prompts } = await peer.client.listPrompts(undefined, options);
        const shown = prompts
          .filter(({ name }) => allowed(name))
          .map(({ name, description, arguments: args }) => ({ name, description, arguments: args }));
        return { content: textBlocks(JSON.stringify(shown)) };
      }),
  };
  const get: ServerTool = {
    name: "get_prompt",
    description: `Gets a prompt of ${server.name}, filled in. Allowed names: ${globs.join(", ")}`,
    inputSchema: {
      type: "object",
      properties: { name: { type: "string" }, arguments: { type: "object", additionalProperties: { type: "string" } } },
      required: ["name"],
    },
    annotations: { readOnlyHint: true },
    async call(upstream, { name, arguments: given }, context) {
      if (typeof name !== "string" || !allowed(name)) {
        throw upstreamError(
          upstream.setup,
          `The prompt "${name}" is not allowed.`,
          `The card allows: ${globs.join(", ")}.`,
        );
      }
      const { getPrompt } = await import("./requests.ts");
      const { messages } = await upstream.request(`The prompt "${name}"`, context, (it) =>
        getPrompt(it, name, asStrings(given)),
      );
      const dialogue = messages.some(({ role }) => role !== "user");
      return {
        content: messages.flatMap(({ role, content }) => [
          ...(dialogue ? textBlocks(`${role}:`) : []),
          plainBlock(content),
        ]),
      };
    },
  };
  return [list, get];
}

/** A prompt takes only strings, and models send numbers too. */
function asStrings(given: unknown): Record<string, string> {
  const entries = Object.entries(isJsonObject(given) ? given : {});
  return Object.fromEntries(
    entries.map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)]),
  );
}
