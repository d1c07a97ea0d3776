import which from "which";
import { AgentServeError } from "../base/errors.ts";
import { searchPath } from "../base/search-path.ts";
import type { Env } from "../project/config/config.ts";
import { KNOWN_ENGINES } from "../project/config/engines.ts";
import type { ModelBackend, ModelsOptions, Target } from "./target.ts";

/** An engine outlives a model call, so the agent that makes the call keeps it: see `agents/engine/`. */
export function engineBackend({ name }: Target, { config, env }: ModelsOptions): ModelBackend {
  const own = Object.hasOwn(config.acpAgents, name) ? config.acpAgents[name] : undefined;
  const known = KNOWN_ENGINES.get(name);

  async function check(): Promise<void> {
    const { command = "" } = own ?? known ?? {};
    if (isInstalled(command, env, own?.env)) return;
    const hint = own
      ? `Install it, or correct acp_agents.${name}.command.`
      : `Run: npm install -g ${known?.npmPackage}`;
    throw new AgentServeError("model_failed", `The program "${command}" was not found.`, { hint });
  }

  return {
    check,
    async generate(request) {
      if (!request.askEngine) throw new AgentServeError("no_model", "An engine can only be the model of a card.");
      await check();
      return request.askEngine(name, request);
    },
  };
}

/** Tells of a coding assistant on this machine, if there is one. Nothing is started. */
export function engineOffer(env: Env): string | undefined {
  const found = [...KNOWN_ENGINES]
    .filter(([, { command, program }]) => isInstalled(command, env) || (program && isInstalled(program, env)))
    .map(([name, { product, command, npmPackage }]) => {
      const first = isInstalled(command, env) ? "" : `, after npm install -g ${npmPackage}`;
      return `${product} is installed: to run cards on it, pass --model acp.${name}${first}.`;
    });
  return found.join(" ") || undefined;
}

function isInstalled(command: string, env: Env, own: Env = {}): boolean {
  return which.sync(command, { path: searchPath(env, own), nothrow: true }) !== null;
}
