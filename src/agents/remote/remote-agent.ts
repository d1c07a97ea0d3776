import type { Part } from "@a2a-js/sdk";
import type { Client } from "@a2a-js/sdk/client";
import { untilAborted } from "../../base/abort.ts";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { clip } from "../../base/text.ts";
import { blocksOf, dataIn, dataPart, partOf, textPart } from "../../messages/a2a-parts.ts";
import { type Message, textBlocks, textOf } from "../../messages/messages.ts";
import { briefly, SILENT } from "../../net/http-client.ts";
import type { A2aCard } from "../../project/cards/card.ts";
import type { Agent, AgentInput, Call, Reply } from "../agent.ts";
import { atMostOnce } from "../call-agent.ts";
import { jsonIn } from "../structured-answer.ts";
import { checkSecrets, connect, fetchFor } from "./connect.ts";
import { delegate } from "./delegate.ts";

const CAUSE_SHOWN = 2000;

/** An agent elsewhere, reached over A2A. It keeps the history; ours holds the id of its context. */
export function remoteAgent(card: A2aCard): Agent {
  checkSecrets(card);
  let client: Promise<Client> | undefined;

  async function send(input: AgentInput, call: Call): Promise<Reply> {
    const contextId = input.history ? "" : contextIn(call.run.draft.history(card.name, call.stepId));
    try {
      client ??= connect(card, fetchFor(card, call.roster.project.env));
      client.catch(() => {
        client = undefined;
      });
      const connected = await untilAborted(client, call.signal);
      const task = await delegate(card, connected, call, { parts: partsFor(card, input), contextId });
      const data = input.outputSchema && dataIn(task.answer);
      const content = data === undefined ? blocksOf(task.answer) : textBlocks(JSON.stringify(data));
      const opaque = { a2a: task.contextId };
      return { content, messages: [...input.messages, { role: "assistant", content, opaque }] };
    } catch (error) {
      call.signal.throwIfAborted();
      if (error instanceof AgentServeError) throw error;
      // It may have moved, which its card would say.
      client = undefined;
      throw failure(card, error);
    }
  }

  return {
    async answer(input, call) {
      const reply = await atMostOnce(call, () => send(input, call));
      if (!input.history) call.run.draft.remember(call.stepId, { agent: card.name, messages: reply.messages ?? [] });
      return reply;
    },
  };
}

function contextIn(history: readonly Message[]): string {
  for (const message of history.toReversed()) {
    if (message.role === "assistant" && typeof message.opaque?.a2a === "string") return message.opaque.a2a;
  }
  return "";
}

function partsFor(card: A2aCard, { history = [], messages }: AgentInput): Part[] {
  const content = messages.at(-1)?.content ?? [];
  if (card.inputSchema && content.length === 1) {
    const read = jsonIn(textOf(content));
    if ("value" in read) return [dataPart(read.value)];
  }
  // A2A cannot hand over a history, so what a parent wants known is quoted.
  const earlier = [...history, ...messages.slice(0, -1)].flatMap(({ role, content }) => {
    const text = role === "tool" ? "" : textOf(content);
    return text ? `${role}: ${text}` : [];
  });
  const quoted = earlier.length > 0 ? [textPart(`The conversation so far:\n${earlier.join("\n")}`)] : [];
  return [...quoted, ...content.map(partOf)];
}

function failure({ name, url, requestTimeoutSeconds }: A2aCard, error: unknown): AgentServeError {
  const network = error instanceof TypeError && error.cause ? Object(error.cause) : undefined;
  const cause =
    network?.code === SILENT
      ? `it sent nothing for ${requestTimeoutSeconds} s. To wait longer, raise "request_timeout_seconds"`
      : network
        ? `the connection failed (${briefly(network)})`
        : clip(messageOf(error), CAUSE_SHOWN).replace(/\.$/, "");
  return new AgentServeError("upstream_failed", `The remote agent "${name}" at ${new URL(url).origin}: ${cause}.`, {
    cause: error,
  });
}
