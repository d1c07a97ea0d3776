import type { JsonObject } from "../../base/json.ts";
import type { AssistantMessage } from "../../messages/messages.ts";
import { budgetOf, effortOf } from "../model-options.ts";
import { isMedia, NO_MEDIA, type Part, partsOf, plainText, withMediaAfterResults } from "../parts.ts";
import type { Target } from "../target.ts";
import { joinTurns, type RoleGroup } from "../turns.ts";
import { type GooglePart, googleName, googleReader } from "./google-reader.ts";
import { EMPTY, nonEmpty, type Prompt, reading, UNSIGNED, verbatim, type Wire } from "./wire.ts";

/** Before Gemini 3, thinking has a budget, calls have no signatures, and a response schema excludes tools. */
const EARLY = /gemini-[12]\b/;

/** The Gemini API's `generateContent`. */
export const google: Wire = {
  path: ({ name }) =>
    `/v1beta/models/${encodeURIComponent(name.replace(/^models\//, ""))}:streamGenerateContent?alt=sse`,
  modelsPath: "/v1beta/models",
  accepts: (mimeType) => /^(image\/(png|jpeg|webp|heic|heif)|audio\/.+|video\/.+|application\/pdf)$/.test(mimeType),
  schemaWithTools: ({ name }) => !EARLY.test(name),
  ask: reading(googleReader),
  body(prompt: Prompt, target: Target): JsonObject {
    const { system, enforced } = prompt;
    const { options } = target;
    const functionDeclarations = prompt.tools.map(({ name, description, inputSchema }) => ({
      name: googleName(name),
      description,
      parametersJsonSchema: inputSchema,
    }));
    return {
      systemInstruction: system ? { parts: [{ text: system }] } : undefined,
      contents: joinTurns(turnsOf(prompt, target)).map(({ role, content }) => ({
        role: role === "tool" ? "user" : role,
        parts: content,
      })),
      tools: nonEmpty([
        ...(functionDeclarations.length > 0 ? [{ functionDeclarations }] : []),
        ...(options.webSearch ? [{ googleSearch: {} }] : []),
        ...(options.webFetch ? [{ urlContext: {} }] : []),
      ]),
      toolConfig: functionDeclarations.length > 0 ? toolConfigOf(prompt, target) : undefined,
      generationConfig: {
        maxOutputTokens: options.maxTokens,
        temperature: options.temperature,
        topP: options.topP,
        topK: options.topK,
        presencePenalty: options.presencePenalty,
        frequencyPenalty: options.frequencyPenalty,
        stopSequences: nonEmpty(options.stopSequences),
        responseMimeType: enforced && "application/json",
        responseJsonSchema: enforced,
        thinkingConfig: thinkingOf(target),
      },
    };
  },
};

function toolConfigOf({ toolChoice }: Prompt, { options }: Target): JsonObject | undefined {
  const forced = toolChoice && { functionCallingConfig: { mode: "ANY" } };
  if (!options.webSearch && !options.webFetch) return forced;
  // Without this, Google's own tools are refused beside functions.
  return { includeServerSideToolInvocations: true, functionCallingConfig: { mode: "VALIDATED" } };
}

function thinkingOf({ name, options: { reasoning } }: Target): JsonObject | undefined {
  if (reasoning === undefined) return undefined;
  if (reasoning === false) return EARLY.test(name) ? { thinkingBudget: 0 } : { thinkingLevel: "MINIMAL" };
  if (reasoning === true) return { includeThoughts: true };
  if (EARLY.test(name)) return { includeThoughts: true, thinkingBudget: budgetOf(reasoning) };
  return {
    includeThoughts: true,
    thinkingLevel: effortOf(reasoning)
      ?.replace(/xhigh|max/, "high")
      .toUpperCase(),
  };
}

function turnsOf({ messages, accepts }: Prompt, target: Target): RoleGroup<GooglePart>[] {
  // A response carries an id only if its call did.
  const sentIds = new Set<string | undefined>();
  return withMediaAfterResults(messages, accepts).map((message) => {
    if (message.role === "user") {
      return { role: "user", content: (nonEmpty(partsOf(message.content, accepts)) ?? [EMPTY]).map(googlePart) };
    }
    if (message.role === "assistant") {
      const content = verbatim<GooglePart>(message, target) ?? modelParts(message, target);
      for (const part of content) sentIds.add(part.functionCall?.id);
      return { role: "model", content };
    }
    const { callId, name, content, isError } = message;
    const response = { [isError ? "error" : "output"]: plainText(content) };
    const functionResponse = { id: sentIds.has(callId) ? callId : undefined, name: googleName(name), response };
    return { role: "tool", content: [{ functionResponse }] };
  });
}

function modelParts({ content, toolCalls = [] }: AssistantMessage, target: Target): GooglePart[] {
  const calls = toolCalls.map(({ name, arguments: args }, index) => ({
    functionCall: { name: googleName(name), args },
    thoughtSignature: index === 0 && !EARLY.test(target.name) ? UNSIGNED : undefined,
  }));
  return [...partsOf(content, NO_MEDIA).map(googlePart), ...calls];
}

function googlePart(part: Part): GooglePart {
  return isMedia(part) ? { inlineData: part } : { text: part };
}
