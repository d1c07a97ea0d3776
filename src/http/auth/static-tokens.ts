import { createHash, timingSafeEqual } from "node:crypto";
import { readFile } from "node:fs/promises";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { ANONYMOUS, type Principal } from "../../harness/harness.ts";
import { decodeText } from "../../project/files/files.ts";
import type { GuardOptions } from "../http-options.ts";

export interface StaticToken {
  readonly principal: Principal;
  readonly digest: Buffer;
}

// A name has no colon, so it is never that of a signed-in principal: `oauth:<subject>` or `hf:<id>`.
const ENTRY = /^([\p{L}\p{N}_][\p{L}\p{N}_.@+-]*):([!-~]+)((?:\s+[!-~]+)*)$/u;
const SHORTEST_SAFE_SECRET = 16;

/** Those of the flags, the environment and the file. No message repeats an entry, which may be a secret. */
export async function loadTokens({ tokens = [], tokenFile, harness, log }: GuardOptions): Promise<StaticToken[]> {
  const fromEnv = harness.project.env.AGENT_SERVE_TOKENS?.split(/[,\n]/).filter((text) => text.trim()) ?? [];
  const entries = [
    ...tokens.map((text) => ({ text, place: "--token" })),
    ...fromEnv.map((text, index) => ({ text, place: `AGENT_SERVE_TOKENS, entry ${index + 1}` })),
    ...(tokenFile === undefined ? [] : await readEntries(tokenFile)),
  ];
  const bySecret = new Map<string, Principal>();
  for (const { text, place } of entries) {
    const [, name, secret, rest = ""] = ENTRY.exec(text.trim()) ?? [];
    if (!name || !secret) {
      const hint = "Write name:secret, then any scopes after spaces.";
      throw new AgentServeError("usage", "A token needs a name and a secret of printable ASCII.", { place, hint });
    }
    if (rest.includes(",")) throw new AgentServeError("usage", "Separate scopes with spaces, not commas.", { place });
    if (name.toLowerCase() === ANONYMOUS.name) {
      throw new AgentServeError("usage", `The name "${name}" is kept for callers with no token.`, { place });
    }
    const holder = bySecret.get(secret)?.name ?? name;
    if (holder !== name) {
      throw new AgentServeError("usage", `"${holder}" and "${name}" have the same secret.`, { place });
    }
    if (secret.length < SHORTEST_SAFE_SECRET) {
      log.warn(`The secret of "${name}" is short enough to guess. Use ${SHORTEST_SAFE_SECRET} characters or more.`);
    }
    const scopes = rest.split(/\s+/).filter(Boolean);
    bySecret.set(secret, scopes.includes("*") ? { name } : { name, scopes });
  }
  return [...bySecret].map(([secret, principal]) => staticToken(principal, secret));
}

async function readEntries(file: string): Promise<{ text: string; place: string }[]> {
  const content = await readFile(file)
    .then(decodeText)
    .catch((cause: unknown) => {
      throw new AgentServeError("start_failed", messageOf(cause), { place: "--token-file", cause });
    });
  const entries = content
    .split("\n")
    .map((line, index) => ({ text: line.replace(/(^|\s)#.*/s, "").trim(), place: `${file}:${index + 1}` }))
    .filter(({ text }) => text);
  if (entries.length > 0) return entries;
  throw new AgentServeError("start_failed", "It holds no token.", {
    place: file,
    hint: "Write name:secret on a line.",
  });
}

export function staticToken(principal: Principal, secret: string): StaticToken {
  return { principal, digest: digestOf(secret) };
}

/** Takes the same time whichever token matches, and however nearly. */
export function findHolder(tokens: readonly StaticToken[], secret: string): Principal | undefined {
  const digest = digestOf(secret);
  return tokens.filter((token) => timingSafeEqual(token.digest, digest))[0]?.principal;
}

function digestOf(secret: string): Buffer {
  return createHash("sha256").update(secret).digest();
}
