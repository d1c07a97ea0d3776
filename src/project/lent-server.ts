import { AgentServeError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import type { ServerUse } from "./cards/card.ts";
import { parseServer, type ServerDefaults } from "./config/server.ts";
import { formatProblem, noProblems, reportTo } from "./files/problem.ts";

/** The operator has not seen such a server, so it is neither shared nor given the use of a model. */
const DEFAULTS: Omit<ServerDefaults, "workspace"> = {
  shared: false,
  autoSampling: false,
  protocolMode: "auto",
  includeInstructions: true,
  reconnectOnDisconnect: true,
  resolveModel: () => undefined,
};

/** A server that an editor lends for work in `folder`. Its values are final: no variable in them is expanded. */
export function lentServer(name: string, block: JsonObject, folder: string): ServerUse {
  const problems = noProblems();
  const report = reportTo(problems, () => ({ file: "mcpServers" }));
  const server = parseServer(name, block, { report, defaults: { ...DEFAULTS, workspace: folder } });
  if (!server) throw new AgentServeError("invalid_input", problems.errors.map(formatProblem).join("\n"));
  return { server };
}
