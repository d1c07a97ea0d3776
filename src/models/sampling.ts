import { AgentServeError, messageOf } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { type Block, type Message, textOf } from "../messages/messages.ts";
import { cutOff, declined } from "./failure.ts";
import { shapeOutput } from "./output-schema.ts";
import { type Accepts, isMedia, markedText, NO_MEDIA, partsOf, requireSeen } from "./parts.ts";
import { assistantMessage, toolCall } from "./reply-parts.ts";
import type { ModelBackend, Target } from "./target.ts";
import { toolAdapter } from "./tool-schemas.ts";
import { joinTurns, type RoleGroup } from "./turns.ts";

type Sampled = Block | { type: "tool_use"; id: string; name: string; input: unknown };

const MAX_TOKENS = 8192;
const OTHERWISE = "Use another model, or give the card fallback_models.";

/** The calling client's model, reached by MCP sampling. `sampling.<name>` hints at which one. */
export function samplingBackend({ name, options }: Target, warn: (message: string) => void): ModelBackend {
  const adaptTools = toolAdapter(warn);
  const accepts: Accepts = options.vision === false ? NO_MEDIA : (mimeType) => /^(image|audio)\//.test(mimeType);
  return {
    async generate(request, meter) {
      const { sample, samplesWithTools, onLack } = request.caller ?? {};
      const { system, tools } = shapeOutput(request, options, false);
      if (!sample || (tools.length > 0 && !samplesWithTools)) {
        const reason = sample
          ? "This agent has tools, and the caller's MCP sampling does not support tools."
          : "The caller does not offer MCP sampling.";
        onLack?.({ sampling: tools.length > 0 ? { tools: {} } : {} }, reason);
        throw new AgentServeError("model_failed", reason, { hint: OTHERWISE });
      }
      requireSeen(request.messages, accepts);
      const params = {
        messages: samplesWithTools ? turnsWithTools(request.messages, accepts) : plainTurns(request.messages, accepts),
        maxTokens: request.maxTokens ?? options.maxTokens ?? MAX_TOKENS,
        ...(system && { systemPrompt: system }),
        ...(tools.length > 0 && { tools: adaptTools(tools) }),
        ...(tools.length > 0 && request.toolChoice && { toolChoice: { mode: request.toolChoice } }),
        ...(options.temperature !== undefined && { temperature: options.temperature }),
        ...(options.stopSequences && { stopSequences: options.stopSequences }),
        ...(name !== "client" && { modelPreferences: { hints: [{ name }] } }),
      };
      const result = await sample(params, request.signal).catch((error: unknown) => {
        throw new AgentServeError("model_failed", `The caller's model did not answer: ${messageOf(error)}`);
      });
      meter.begun = true;
      const blocks = [result.content ?? []].flat() as Sampled[];
      const text = textOf(blocks.filter((block) => block.type === "text"));
      const message = assistantMessage(
        text,
        blocks.flatMap((block) => (block.type === "tool_use" ? [toolCall(block.id, block.name, block.input)] : [])),
        blocks.filter((block) => block.type === "image" || block.type === "audio"),
      );
      if (text) request.onDelta?.({ type: "text", text });
      if (result.stopReason === "maxTokens") throw cutOff();
      if (result.stopReason === "refusal") throw declined("it refused");
      return { message };
    },
  };
}

function blocksOf(content: readonly Block[], accepts: Accepts): JsonObject[] {
  return partsOf(content, accepts).map((part) =>
    isMedia(part) ? { type: part.mimeType.split("/")[0], ...part } : { type: "text", text: part },
  );
}

/** Revisions before tools in sampling allow one block in a message. */
function plainTurns(messages: readonly Message[], accepts: Accepts): JsonObject[] {
  return messages.flatMap((message): JsonObject[] =>
    message.role === "tool"
      ? [{ role: "user", content: { type: "text", text: `${message.name} gave: ${markedText(message)}` } }]
      : blocksOf(message.content, accepts).map((content) => ({ role: message.role, content })),
  );
}

/** The results of a turn's calls are one user message, which may hold nothing else. */
function turnsWithTools(messages: readonly Message[], accepts: Accepts): JsonObject[] {
  const turns = messages.map((message): RoleGroup<JsonObject> => {
    const content = blocksOf(message.content, accepts);
    if (message.role === "tool") {
      const result = { type: "tool_result", toolUseId: message.callId, content, isError: message.isError ?? false };
      return { role: "tool", content: [result] };
    }
    const calls = message.role === "assistant" ? (message.toolCalls ?? []) : [];
    const uses = calls.map(({ id, name, arguments: input }) => ({ type: "tool_use", id, name, input }));
    return { role: message.role, content: [...content, ...uses] };
  });
  return joinTurns(turns).map(({ role, content }) => ({
    role: role === "tool" ? "user" : role,
    content: content.length === 1 ? content[0] : content,
  }));
}
