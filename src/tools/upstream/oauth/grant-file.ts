import { randomUUID } from "node:crypto";
import { mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type {
  OAuthDiscoveryState,
  StoredOAuthClientInformation,
  StoredOAuthTokens,
} from "@modelcontextprotocol/client";
import { hashOf } from "../../../base/digest.ts";
import { systemCodeOf } from "../../../base/errors.ts";
import type { RemoteServer } from "../../../project/config/config.ts";
import type { UpstreamSetup } from "../setup.ts";

/** What a sign-in leaves behind: enough to refresh its tokens without a person. */
export interface Grant {
  tokens?: StoredOAuthTokens | undefined;
  client?: StoredOAuthClientInformation | undefined;
  discovery?: OAuthDiscoveryState | undefined;
  resource?: string | undefined;
  /** Scopes that the server has asked for since, which the next sign-in requests. */
  wantedScope?: string | undefined;
}

/** Named after the URL and the client, so that a token never goes to another server that takes over the name. */
export function grantPath({ server, project }: UpstreamSetup<RemoteServer>): string | undefined {
  if (!server.auth.persist || project.home === undefined) return undefined;
  const owner = server.auth.client ? `${server.url} ${server.auth.client.id}` : server.url;
  return join(project.home, "oauth", `${hashOf(owner, "hex").slice(0, 32)}.json`);
}

/** A secret of the config stays there, and is never stored with the tokens. */
export function withSecret(client: StoredOAuthClientInformation, { auth }: RemoteServer): StoredOAuthClientInformation {
  return auth.client?.secret ? { ...client, client_secret: auth.client.secret } : client;
}

/** A file that is missing or damaged means the same: somebody has to sign in. */
export async function readGrant(path: string): Promise<Grant> {
  try {
    return { ...JSON.parse(await readFile(path, "utf8")) };
  } catch {
    return {};
  }
}

/** Another process may be reading, so the file is replaced in one step. */
export async function writeGrant(path: string, grant: Grant): Promise<void> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  // Home is often inside a repository.
  await writeFile(join(dirname(path), ".gitignore"), "*\n");
  const draft = `${path}.${randomUUID()}`;
  await writeFile(draft, JSON.stringify(grant), { mode: 0o600 });
  await rename(draft, path);
}

const LOCK = { pollMs: 50, polls: 200 };

/**
 * One process at a time, because a server may revoke the whole sign-in when a refresh token is used twice.
 * A lock that is held for long is taken to be a dead process's.
 */
export async function inTurn<T>(path: string, work: () => Promise<T>): Promise<T> {
  const lock = `${path}.lock`;
  const isHeld = (): Promise<boolean> =>
    writeFile(lock, "", { flag: "wx" }).then(
      () => false,
      (error: unknown) => systemCodeOf(error) === "EEXIST",
    );
  for (let poll = 0; poll < LOCK.polls && (await isHeld()); poll++) await sleep(LOCK.pollMs);
  return work().finally(() => rm(lock, { force: true }).catch(() => {}));
}
