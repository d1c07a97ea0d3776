import { timingSafeEqual } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { AgentServeError, messageOf, systemCodeOf } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import type { Principal } from "../../harness/harness.ts";
import { decodeText } from "../../project/files/files.ts";
import type { GuardOptions } from "../http-options.ts";
import { digestOf, parseToken, type StaticToken, withoutComment } from "./token-lines.ts";

export type { StaticToken };

interface Entry {
  readonly text: string;
  readonly place: string;
}

const REVIEW_MS = 250;

/** Those of the flags, the environment and the file, which is read again whenever it has changed. */
export class StaticTokens {
  readonly #fixed: readonly Entry[];
  readonly #file: string | undefined;
  readonly #log: Log;
  readonly #warned = new Set<string>();
  /** The answers that are still being sent, and whether the last review found their token gone. */
  readonly #open = new Map<ServerResponse, { readonly secret: string; readonly held: Principal; isMissed: boolean }>();
  #reviewer: NodeJS.Timeout | undefined;
  #stamp: string | undefined;
  #tokens: readonly StaticToken[];

  /** Throws at whatever is unclear. */
  constructor({ tokens = [], tokenFile, usualTokenFile, harness, log }: GuardOptions) {
    const fromEnv = harness.project.env.AGENT_SERVE_TOKENS?.split(/[,\n]/).filter((text) => text.trim()) ?? [];
    this.#fixed = [
      ...tokens.map((text) => ({ text, place: "--token" })),
      ...fromEnv.map((text, index) => ({ text, place: `AGENT_SERVE_TOKENS, entry ${index + 1}` })),
    ];
    this.#log = log;
    this.#file = tokenFile ?? usualTokenFile;
    this.#stamp = this.#file && stampOf(this.#file);
    const file = tokenFile ?? (this.#stamp && usualTokenFile);
    const inFile = file ? readEntries(file) : [];
    if (file && inFile.length === 0) {
      throw new AgentServeError("start_failed", "It holds no token.", {
        place: file,
        hint: "Write name:secret on a line.",
      });
    }
    this.#tokens = this.#parse([...this.#fixed, ...inFile], (error) => {
      throw error;
    });
  }

  /** A line or a file that has become unreadable lets nobody in, so no removal is ever missed. */
  get current(): readonly StaticToken[] {
    const stamp = this.#file && stampOf(this.#file);
    if (!this.#file || stamp === this.#stamp) return this.#tokens;
    const report = (error: unknown): void =>
      this.#log.error(`${messageOf(error)} Until it is mended, it lets nobody in.`);
    let inFile: Entry[] = [];
    this.#stamp = stamp;
    try {
      inFile = readEntries(this.#file);
    } catch (error) {
      // A lack of file descriptors passes by itself.
      if (/^E[MN]FILE$/.test(systemCodeOf(Object(error).cause))) this.#stamp = "";
      report(error);
    }
    this.#tokens = this.#parse([...this.#fixed, ...inFile], report);
    this.#log.info(`${this.#file} has changed, and was read again.`);
    return this.#tokens;
  }

  /** Cuts the answer off, such as a stream of events, if the token is removed or loses a scope meanwhile. */
  guard(response: ServerResponse, secret: string, held: Principal): void {
    if (!this.#stamp || response.destroyed) return;
    this.#open.set(response, { secret, held, isMissed: false });
    response.once("close", () => this.#open.delete(response));
    this.#reviewer ??= setInterval(() => this.#review(), REVIEW_MS).unref();
  }

  #review(): void {
    const tokens = this.current;
    const holders = new Map<string, Principal | undefined>();
    for (const [response, open] of this.#open) {
      if (!holders.has(open.secret)) holders.set(open.secret, findHolder(tokens, open.secret));
      const isMissed = !covers(holders.get(open.secret), open.held);
      // Not the first time, since an editor may empty the file before it writes it.
      if (isMissed && open.isMissed) response.destroy();
      open.isMissed = isMissed;
    }
    if (this.#open.size > 0) return;
    clearInterval(this.#reviewer);
    this.#reviewer = undefined;
  }

  #parse(entries: readonly Entry[], report: (error: unknown) => void): StaticToken[] {
    const warn = (message: string): void => {
      if (!this.#warned.has(message)) this.#log.warn(message);
      this.#warned.add(message);
    };
    const bySecret = new Map<string, StaticToken>();
    for (const { text, place } of entries) {
      try {
        const token = parseToken(text, place, warn);
        const [key, { name }] = [token.digest.toString("hex"), token.principal];
        const holder = bySecret.get(key)?.principal.name ?? name;
        if (holder !== name)
          throw new AgentServeError("usage", `"${holder}" and "${name}" have the same secret.`, { place });
        bySecret.set(key, token);
      } catch (error) {
        report(error);
      }
    }
    return [...bySecret.values()];
  }
}

/** Unset if there is no such file. A pipe can be read only once, so it never seems to change. */
function stampOf(file: string): string | undefined {
  try {
    const stats = statSync(file, { bigint: true, throwIfNoEntry: false });
    return stats && (stats.isFile() ? `${stats.ino} ${stats.size} ${stats.ctimeNs}` : "no file");
  } catch {
    return undefined;
  }
}

function readEntries(file: string): Entry[] {
  try {
    return decodeText(readFileSync(file))
      .split("\n")
      .map((line, index) => ({ text: withoutComment(line), place: `${file}:${index + 1}` }))
      .filter(({ text }) => text);
  } catch (cause) {
    throw new AgentServeError("start_failed", messageOf(cause), { place: "--token-file", cause });
  }
}

/** Whether the one may do all that the other may. */
function covers(now: Principal | undefined, before: Principal): boolean {
  if (now?.name !== before.name || before.groups?.some((group) => !now.groups?.includes(group))) return false;
  return !now.scopes || Boolean(before.scopes?.every((scope) => now.scopes?.includes(scope)));
}

export function staticToken(principal: Principal, secret: string): StaticToken {
  return { principal, digest: digestOf(secret) };
}

/** Takes the same time whichever token matches, and however nearly. */
export function findHolder(tokens: readonly StaticToken[], secret: string): Principal | undefined {
  const digest = digestOf(secret);
  return tokens.filter((token) => timingSafeEqual(token.digest, digest))[0]?.principal;
}
