import { Readable, Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import {
  agent,
  type ClientCapabilities,
  type InitializeResponse,
  MessageTooLargeError,
  ndJsonStream,
  PROTOCOL_VERSION,
  RequestError,
} from "@agentclientprotocol/sdk";
import { AgentServeError, type ErrorCode, messageOf } from "../../base/errors.ts";
import { VERSION } from "../../base/version.ts";
import type { StdioFront } from "../front.ts";
import type { AcpOptions } from "./context.ts";
import { MODE_OPTION } from "./modes.ts";
import { EditorSessions } from "./sessions.ts";

const AUTH_METHOD = {
  id: "agent-serve-keys",
  name: "Set a model's key",
  description: "Put the provider's key in the workspace's .env or in the agent's environment, then restart the agent.",
};

const CAPABILITIES: InitializeResponse["agentCapabilities"] = {
  loadSession: true,
  promptCapabilities: { image: true, embeddedContext: true, audio: false },
  mcpCapabilities: { http: true, sse: true },
  sessionCapabilities: { list: {}, resume: {} },
};

/** Serves the agents to an editor, over the Agent Client Protocol. */
export function acpOverStdio(options: AcpOptions, streams: { stdin: Readable; stdout: Writable }): StdioFront {
  const { name, harness, log } = options;
  const answering = new Set<Promise<unknown>>();
  let capabilities: ClientCapabilities = {};
  const sessions: EditorSessions = new EditorSessions(options, () => ({ client: connection.client, capabilities }));

  function answer<T>(work: () => Promise<T>): Promise<T> {
    const answered = work()
      .catch((error: unknown) => Promise.reject(requestError(error)))
      .finally(() => answering.delete(answered));
    answering.add(answered);
    return answered;
  }

  const connection = agent({ name })
    .onRequest("initialize", ({ params }) => {
      capabilities = params.clientCapabilities ?? {};
      return {
        protocolVersion: PROTOCOL_VERSION,
        agentInfo: { name, version: VERSION },
        agentCapabilities: CAPABILITIES,
        authMethods: [AUTH_METHOD],
      };
    })
    .onRequest("authenticate", ({ params }) => {
      if (params.methodId === AUTH_METHOD.id) return {};
      throw RequestError.invalidParams(undefined, `The only method is "${AUTH_METHOD.id}".`);
    })
    .onRequest("session/new", ({ params }) => answer(() => sessions.create(params)))
    .onRequest("session/load", ({ params }) => answer(() => sessions.reopen(params, { replay: true })))
    .onRequest("session/resume", ({ params }) => answer(() => sessions.reopen(params, { replay: false })))
    .onRequest("session/list", ({ params }) => answer(() => sessions.list(params)))
    .onRequest("session/set_mode", ({ params }) =>
      answer(async () => {
        await sessions.get(params.sessionId).setMode(params.modeId);
        return {};
      }),
    )
    .onRequest("session/set_config_option", ({ params }) =>
      answer(async () => {
        const session = sessions.get(params.sessionId);
        if (params.configId !== MODE_OPTION) {
          throw RequestError.invalidParams(undefined, `The only option is "${MODE_OPTION}".`);
        }
        await session.setMode(String(params.value));
        return { configOptions: session.choices().configOptions };
      }),
    )
    .onRequest("session/prompt", ({ params, signal }) =>
      answer(async () => ({ stopReason: await sessions.get(params.sessionId).prompt(params.prompt, signal) })),
    )
    .onNotification("session/cancel", ({ params }) => sessions.find(params.sessionId)?.cancel())
    .connect(ndJsonStream(Writable.toWeb(streams.stdout), Readable.toWeb(streams.stdin) as ReadableStream<Uint8Array>));

  const stopListening = harness.onReload(() => sessions.announceAgents());
  return {
    ended: connection.closed.then(() => {
      const { reason } = connection.signal;
      if (reason instanceof MessageTooLargeError) log.error(reason.message);
    }),
    async close() {
      stopListening();
      sessions.cancelAll();
      await Promise.allSettled(answering);
      // The SDK writes a reply after its handler has returned, and drops what is unwritten when it closes.
      await nextTurn();
      connection.close();
    },
  };
}

const INTERNAL = -32603;

const CODES: Partial<Record<ErrorCode, number>> = {
  missing_key: -32000,
  unknown_conversation: -32002,
  unknown_agent: -32602,
  invalid_input: -32602,
};

/** Editors show the message alone, so it holds the whole cause. */
function requestError(error: unknown): RequestError {
  if (error instanceof RequestError) return error;
  const code = error instanceof AgentServeError ? error.code : "internal";
  return new RequestError(CODES[code] ?? INTERNAL, messageOf(error), { code });
}
