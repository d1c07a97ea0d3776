import { choiceHint } from "../../base/errors.ts";
import type { Path, Report } from "../files/problem.ts";
import type { ServerConfig } from "./config.ts";
import type { Settings } from "./settings.ts";

/** The configured server of this name. If there is none that works, the report says why. */
export function useServer(name: string, settings: Settings, report: Report, at: Path): ServerConfig | undefined {
  const { config, serverProblems } = settings;
  if (Object.hasOwn(config.servers, name)) return config.servers[name];
  if (serverProblems.has(name)) {
    report.error(at, "invalid_server", `The server "${name}" has a mistake in the config.`);
    return undefined;
  }
  const hint =
    serverProblems.size > 0
      ? choiceHint(name, [...serverProblems.keys()])
      : 'Add it under "mcp.servers" in agent-serve.yaml, or pass --config-path.';
  report.error(at, "unknown_server", `No server is called "${name}".`, hint);
  return undefined;
}
