import { createHash } from "node:crypto";
import { AgentServeError } from "../../base/errors.ts";
import { ANONYMOUS, type Principal } from "../../harness/harness.ts";

export interface StaticToken {
  readonly principal: Principal;
  readonly digest: Buffer;
}

/** The token file that is used when none is named, in home. */
export const HOME_TOKENS = "tokens.txt";

// A name has no colon, so it is never that of a signed-in principal: `oauth:<subject>` or `hf:<id>`.
export const TOKEN_NAME = /^[\p{L}\p{N}_][\p{L}\p{N}_.@+-]*$/u;
const ENTRY = /^([^:]+):([!-~]+)((?:\s+[!-~]+)*)$/u;
const HASHED = /^sha256:([0-9a-f]{64})$/i;
const SHORTEST_SAFE_SECRET = 16;

/** Reads `name:secret` or `name:sha256:<hash>`, then scopes. No message repeats the entry, which may be a secret. */
export function parseToken(text: string, place: string, warn?: (message: string) => void): StaticToken {
  const [, name, secret, rest = ""] = ENTRY.exec(text.trim()) ?? [];
  if (!name || !secret || !TOKEN_NAME.test(name)) {
    const hint = "Write name:secret, then any scopes after spaces.";
    throw new AgentServeError("usage", "A token needs a name and a secret of printable ASCII.", { place, hint });
  }
  if (rest.includes(",")) throw new AgentServeError("usage", "Separate scopes with spaces, not commas.", { place });
  if (name.toLowerCase() === ANONYMOUS.name) {
    throw new AgentServeError("usage", `The name "${name}" is kept for callers with no token.`, { place });
  }
  if (secret.length < SHORTEST_SAFE_SECRET) {
    warn?.(`The secret of "${name}" is short enough to guess. Use ${SHORTEST_SAFE_SECRET} characters or more.`);
  }
  const scopes = rest.split(/\s+/).filter(Boolean);
  const groups = scopes.flatMap((scope) => /^group:(.+)$/.exec(scope)?.[1] ?? []);
  const principal = { name, ...(!scopes.includes("*") && { scopes }), ...(groups.length > 0 && { groups }) };
  const hash = HASHED.exec(secret)?.[1];
  return { principal, digest: hash ? Buffer.from(hash, "hex") : digestOf(secret) };
}

export function withoutComment(line: string): string {
  return line.replace(/(^|\s)#.*/s, "").trim();
}

export function digestOf(secret: string): Buffer {
  return createHash("sha256").update(secret).digest();
}
