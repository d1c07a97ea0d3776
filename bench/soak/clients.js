import assert from "node:assert/strict";
import { cancel, initialize, modern, toolCall } from "../../test/fronts/mcp/wire.js";
import { dataUri, docx } from "../../test/support/documents.js";

/*
 * One visit of each kind of client. `call(agent, tag)` gives `{ answers, drop, cancel }`, where `answers` resolves to
 * every `{ text, failed, files }` that came, and to `EXPIRED` if the session has gone. `remembers` says if there is a history.
 */

export const EXPIRED = Symbol("expired");

const LEGACY = { "mcp-protocol-version": "2025-11-25" };

async function toolAnswers({ done }, id) {
  const { status, text, messages, lost } = await done;
  if (status === 404) return EXPIRED;
  assert(lost || status === 200, `status ${status}: ${text}`);
  return messages
    .filter(({ method }) => !method)
    .map((message) => {
      assert(message.id === id && message.result, `a stray message: ${JSON.stringify(message)}`);
      const { content, isError } = message.result;
      const files = content.filter(({ type }) => type === "resource_link").map(({ name }) => name);
      return { text: content[0].text, failed: isError === true, files };
    });
}

function callOf(agent, tag) {
  const call = toolCall(tag, agent, tag, Math.random() < 0.2 ? { progressToken: tag } : undefined);
  call.params.arguments.attachments = attachmentsOf(agent, tag);
  return call;
}

/** A Word file goes through a reader process. */
function attachmentsOf(agent, tag) {
  const text = `file of ${tag}`;
  return agent === "reader" ? [dataUri(Math.random() < 0.1 ? docx([text]) : text)] : undefined;
}

function legacyCall(wire, headers, agent, tag) {
  const sent = wire.send("POST", "/mcp", callOf(agent, tag), headers);
  const stop = () => wire.send("POST", "/mcp", cancel(tag), headers).done;
  return { sent, answers: toolAnswers(sent, tag), drop: sent.drop, cancel: stop };
}

export function sessionless2025(wire) {
  return { call: (agent, tag) => legacyCall(wire, LEGACY, agent, tag) };
}

/** In `connection` scope it is given a handle, with which it goes on. */
export function sessionless2026(wire, scope) {
  let handle;
  return {
    remembers: scope === "connection",
    call(agent, tag) {
      const [body, { headers }] = modern(callOf(agent, tag));
      body.params.arguments.conversation_id = handle;
      const sent = wire.send("POST", "/mcp", body, headers);
      sent.done.then(({ messages }) => {
        handle ??= messages.at(-1)?.result?._meta.conversation_id;
      });
      return { answers: toolAnswers(sent, tag), drop: sent.drop, cancel: sent.drop };
    },
  };
}

export async function session2025(wire) {
  const { status, headers: given, lost } = await wire.send("POST", "/mcp", initialize(), LEGACY).done;
  assert.equal(status, 200, lost);
  const headers = { ...LEGACY, "mcp-session-id": given["mcp-session-id"] };
  const listening = Math.random() < 0.3 ? wire.send("GET", "/mcp", undefined, headers) : undefined;
  return {
    remembers: true,
    call(agent, tag) {
      const call = legacyCall(wire, headers, agent, tag);
      /** The call goes on without its connection. Gives the way to fetch the answer. */
      async function interrupt() {
        const [, lastEventId] = (await call.sent.opened).match(/^id: (.+)$/m);
        call.drop();
        return () =>
          toolAnswers(wire.send("GET", "/mcp", undefined, { ...headers, "last-event-id": lastEventId }), tag);
      }
      return { ...call, drop: call.cancel, interrupt };
    },
    /** Half are left to expire. */
    async leave() {
      if (Math.random() < 0.5) return;
      await wire.send("DELETE", "/mcp", undefined, headers).done;
      await listening?.done;
    },
  };
}

/** A stored conversation over REST, which also approves what it is asked to. */
export function conversation(wire) {
  let id = "new";
  async function answersOf({ done }) {
    const { status, messages, lost } = await done;
    if (lost) return [];
    let [body] = messages;
    if (status === 202) {
      assert.equal((await wire.send("POST", `/api/runs/${body.id}/approve`, {}).done).status, 204);
      [body] = (await wire.send("GET", `/api/runs/${body.id}?wait_seconds=60`).done).messages;
    }
    const { answer, error, files = [] } = body.result ?? body;
    if (error || answer === undefined) return [{ text: error?.message ?? body.detail, failed: true }];
    id = body.conversation_id;
    return [{ text: answer, failed: false, files: files.map(({ name }) => name) }];
  }
  return {
    remembers: true,
    approves: true,
    call(agent, prompt) {
      const sent = wire.send("POST", "/ask", {
        agent,
        prompt,
        conversation_id: id,
        attachments: attachmentsOf(agent, prompt),
      });
      return { answers: answersOf(sent), drop: sent.drop, cancel: sent.drop };
    },
  };
}
