import { AgentServeError } from "../../base/errors.ts";
import { someOf } from "../../base/text.ts";
import type { AgentCard } from "../cards/card.ts";
import type { Config, EngineCommand } from "./config.ts";
import { readModelKey } from "./providers.ts";

interface KnownEngine extends EngineCommand {
  readonly product: string;
  /** The product's own command, where we start it through an adapter. */
  readonly program?: string;
  readonly npmPackage: string;
  readonly signIn: string;
}

/** The coding assistants that need no entry in `acp_agents`. */
export const KNOWN_ENGINES: ReadonlyMap<string, KnownEngine> = new Map(
  Object.entries({
    claude: {
      product: "Claude Code",
      program: "claude",
      command: "claude-agent-acp",
      args: [],
      npmPackage: "@agentclientprotocol/claude-agent-acp@latest",
      signIn: "claude auth login",
    },
    codex: {
      product: "Codex",
      program: "codex",
      command: "codex-acp",
      args: [],
      npmPackage: "@agentclientprotocol/codex-acp",
      signIn: "codex login",
    },
    gemini: {
      product: "Gemini CLI",
      command: "gemini",
      args: ["--acp"],
      npmPackage: "@google/gemini-cli",
      signIn: "gemini",
    },
    opencode: {
      product: "OpenCode",
      command: "opencode",
      args: ["acp"],
      npmPackage: "opencode-ai",
      signIn: "opencode auth login",
    },
  }),
);

/** Whether a model string, or the overlay that it names, is `acp.<name>`. */
export function isEngine(model: string | undefined, { modelOverlays }: Config): boolean {
  const written = model?.split("?")[0]?.trim() ?? "";
  return readModelKey(modelOverlays[written]?.model ?? written).provider === "acp";
}

/** Throws if any of the cards could start an engine. `why` says how others reach the server. */
export function refuseEngines({ cards, config }: { cards: readonly AgentCard[]; config: Config }, why: string): void {
  const names = cards.filter((card) => modelsOf(card).some((model) => isEngine(model, config))).map(({ name }) => name);
  if (names.length === 0) return;
  const reason = `An engine (acp.<name>) works as you and on your sign-in, so it is refused on a server that others can reach, and ${why}.`;
  const hint = `Give ${someOf(names, 5)} a provider's model and key, or serve on stdio or loopback alone.`;
  throw new AgentServeError("start_failed", reason, { hint });
}

/** Every model string that a card names. */
export function modelsOf(card: AgentCard): string[] {
  if (!("requestParams" in card)) return [];
  const others =
    card.type === "agent" ? [card.subagentModel, ...card.servers.map(({ server }) => server.sampling?.model)] : [];
  return [card.model, ...card.fallbackModels, ...others].filter((model) => model !== undefined);
}
