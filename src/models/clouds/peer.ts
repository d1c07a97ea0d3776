import { createRequire as requireFrom } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { AgentServeError, messageOf } from "../../base/errors.ts";

/** The clouds' own credential libraries, which are too large to bundle, at versions that run on Node 20. */
const VERSIONS = {
  "@aws-sdk/credential-provider-node": "3",
  "@azure/identity": "4.13.1",
  "google-auth-library": "10",
};

/** Finds a library in the workspace, as one started by npx must, or else beside agent-serve. */
export async function importPeer<T>(
  name: keyof typeof VERSIONS,
  workspace: string | undefined,
  instead: string,
): Promise<T> {
  const file = [resolve(workspace ?? "", "package.json"), import.meta.url]
    .map((from) => resolveFrom(from, name))
    .find(Boolean);
  if (!file) {
    throw new AgentServeError("missing_key", `Signing in needs ${name}, which is not installed.`, {
      hint: `Run \`npm install ${name}@${VERSIONS[name]}\` in the workspace or where agent-serve is installed. ${instead}`,
    });
  }
  const library = await import(pathToFileURL(file).href);
  return library.default ?? library;
}

function resolveFrom(from: string, name: string): string | undefined {
  try {
    return requireFrom(from).resolve(name);
  } catch {
    return undefined;
  }
}

/** A library's failure to find or renew credentials, with what to do about it. */
export function notSignedIn(cloud: string, error: unknown, hint: string): AgentServeError {
  const said = messageOf(error).replace(/\s+/g, " ").trim().slice(0, 600).replace(/\.$/, "");
  return new AgentServeError("missing_key", `Signing in to ${cloud} failed: ${said}.`, { hint });
}
