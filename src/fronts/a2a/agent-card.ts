import { A2A_VERSION_HEADER, AgentCard } from "@a2a-js/sdk";
import { agentCardHandler } from "@a2a-js/sdk/server/express";
import type { RequestHandler } from "express";
import { unknownAgent } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { VERSION } from "../../base/version.ts";
import type { AgentInfo, Principal } from "../../harness/harness.ts";
import type { FrontOptions } from "../front.ts";
import { takesArguments } from "./input.ts";

export const CARD_PATH = "/.well-known/agent-card.json";
export const JSON_RPC_PATH = "/a2a/jsonrpc";
export const REST_PATH = "/a2a/rest";
export const OLD_VERSION = "0.3";

const BINDINGS = { JSONRPC: JSON_RPC_PATH, "HTTP+JSON": REST_PATH };
const INPUT_MODES = ["text/plain", "application/json", "image/*", "audio/*", "application/octet-stream"];
const BEARER = {
  securitySchemes: { bearer: { httpAuthSecurityScheme: { scheme: "Bearer" } } },
  securityRequirements: [{ schemes: { bearer: { list: [] } } }],
};

/** Anybody may read the card, so it shows only what needs no scope. */
const STRANGER: Principal = { name: "", scopes: [] };

interface CardOrigin {
  readonly baseUrl: string;
  readonly needsToken: boolean;
}

/** With `only`, the card is that agent's alone. Clients then name it as the tenant, which 0.3 does not have. */
export function agentCard(name: string, agents: readonly AgentInfo[], origin: CardOrigin, only?: string): AgentCard {
  const shown = only ? agents.filter((agent) => agent.name === only) : agents;
  if (only && shown.length === 0) {
    const names = agents.map((agent) => agent.name);
    throw unknownAgent(only, names);
  }
  const sole = shown.length === 1 ? shown[0] : undefined;
  return AgentCard.fromJSON({
    name: only ?? name,
    description: sole?.description ?? 'Each skill is an agent. Choose one with "agent" in the message\'s metadata.',
    version: VERSION,
    supportedInterfaces: (only ? ["1.0"] : ["1.0", OLD_VERSION]).flatMap((protocolVersion) =>
      Object.entries(BINDINGS).map(([protocolBinding, path]) => {
        return { url: origin.baseUrl + path, protocolBinding, protocolVersion, tenant: only };
      }),
    ),
    capabilities: { streaming: true, pushNotifications: false, extendedAgentCard: true },
    ...(origin.needsToken && BEARER),
    defaultInputModes: INPUT_MODES,
    defaultOutputModes: ["text/plain", "application/json"],
    skills: shown.map(skillOf),
  });
}

/** A skill has no field for a schema, so its description has it. */
function skillOf(agent: AgentInfo): JsonObject {
  const { name, title, description, type, isDefault, inputSchema, outputSchema } = agent;
  const usage = takesArguments(agent) ? `\n\nSend one data part that fits: ${JSON.stringify(inputSchema)}` : "";
  return {
    id: name,
    name: title ?? name,
    description: description + usage,
    tags: isDefault ? [type, "default"] : [type],
    inputModes: usage ? ["application/json", "text/plain"] : [],
    outputModes: outputSchema ? ["application/json"] : [],
  };
}

export function serveAgentCard({ name, harness }: FrontOptions): RequestHandler {
  return (request, response, next) => {
    const only = request.query.agent === undefined ? undefined : String(request.query.agent);
    const card = agentCard(name, harness.agents(STRANGER), response.locals as CardOrigin, only);
    if (only || (request.get(A2A_VERSION_HEADER) || OLD_VERSION) !== OLD_VERSION) {
      // The SDK's handler would send its own types, in which a security scheme is not what the protocol says.
      return void response.vary(A2A_VERSION_HEADER).set("Cache-Control", "no-cache").json(AgentCard.toJSON(card));
    }
    const options = { agentCardProvider: async () => card, cache: { maxAge: 0 }, legacyCompat: { enabled: true } };
    // That handler is a router, which expects to be mounted at the card's path.
    request.url = "/";
    agentCardHandler(options)(request, response, next);
  };
}
