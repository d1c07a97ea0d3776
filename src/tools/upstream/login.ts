import { spawn } from "node:child_process";
import { discoverOAuthServerInfo } from "@modelcontextprotocol/client";
import { AgentServeError, choiceHint, messageOf } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import type { RemoteServer } from "../../project/config/config.ts";
import type { Project } from "../../project/project.ts";
import { Connector } from "./connector.ts";
import { type Challenge, type Credentials, challengeOf, oauthFetch } from "./oauth/credentials.ts";
import { grantPath, readGrant, writeGrant } from "./oauth/grant-file.ts";
import { signIn } from "./oauth/sign-in.ts";
import { placeOf, type UpstreamSetup, upstreamError } from "./setup.ts";

export interface LoginOptions {
  readonly project: Project;
  /** The name of a server in the config or in a card's `mcp_connect`. */
  readonly server: string;
  readonly log: Log;
}

/** Signs in to an upstream in the browser, and keeps the tokens in home for every later start. */
export async function login({ project, server: name, log }: LoginOptions): Promise<void> {
  const setup = { server: findServer(project, name), project, log };
  if (setup.server.auth.client?.grant === "client_credentials") {
    await visit(new Connector(setup));
    return log.info(`"${name}" accepts its client credentials, and needs no sign-in.`);
  }
  const path = grantPath(setup);
  if (!path) {
    throw new AgentServeError("usage", "There is nowhere to keep the tokens.", {
      place: placeOf(setup.server),
      hint: "Leave out --no-home and `persist: memory`, or sign in by the link that `serve` logs on first use.",
    });
  }
  const challenge = await provokeChallenge(setup);
  if (!challenge) throw new AgentServeError("usage", "It asks for no sign-in.", { place: placeOf(setup.server) });
  const show = (link: URL): void => {
    log.info(`To sign in to "${name}", open ${link}`);
    if (process.stderr.isTTY) openBrowser(link);
  };
  const grant = await signIn(setup, { challenge, before: await readGrant(path), show });
  await writeGrant(path, grant).catch((error: unknown) => {
    throw upstreamError(setup, `The tokens could not be saved: ${messageOf(error)}`);
  });
  await visit(new Connector(setup));
  log.info(`Signed in to "${name}". The tokens are in ${path}`);
}

function findServer({ config, cards }: Project, name: string): RemoteServer {
  const inCards = cards.flatMap((card) => (card.type === "agent" ? card.servers.map((use) => use.server) : []));
  const servers = [...Object.values(config.servers), ...inCards];
  const server = servers.find((each) => each.name === name);
  if (!server) {
    const names = [...new Set(servers.map((each) => each.name))];
    throw new AgentServeError("usage", `There is no server "${name}".`, { hint: choiceHint(name, names) });
  }
  const refuse = (reason: string): Error => new AgentServeError("usage", reason, { place: placeOf(server) });
  if (!("url" in server)) throw refuse("Only a server with a URL has a sign-in. Give a program its key in `env`.");
  if (server.auth.perUser || server.auth.client?.grant === "token_exchange") {
    throw refuse("Each caller reaches it as themselves, so the operator does not sign in to it.");
  }
  if (!server.auth.oauth || server.auth.forward || new Headers(server.headers).has("authorization")) {
    throw refuse("It does not use OAuth: its settings turn that off, or give it another credential.");
  }
  return server;
}

/** A refusal says where to sign in and for which scopes. A server that guards only some tools is asked by its URL. */
export async function provokeChallenge(setup: UpstreamSetup<RemoteServer>): Promise<Challenge | undefined> {
  let challenge: Challenge | undefined;
  const anonymous: Credentials = {
    authorize: (send) => async (url, init) => {
      const response = await send(url, init);
      challenge ??= challengeOf(url, response);
      return response;
    },
    close: async () => {},
  };
  await visit(new Connector(setup, anonymous)).catch((error: unknown) => {
    if (!challenge) throw error;
  });
  if (challenge) return challenge;
  const serverUrl = setup.server.url;
  const found = await discoverOAuthServerInfo(serverUrl, { fetchFn: oauthFetch(setup) }).catch(() => undefined);
  return found?.authorizationServerMetadata && { serverUrl };
}

async function visit(connector: Connector): Promise<void> {
  try {
    const connection = await connector.connect(new AbortController().signal, { outdated() {}, lost() {}, closed() {} });
    await connection.toolList().finally(() => connection.close());
  } finally {
    await connector.close();
  }
}

const BROWSER_OPENERS: Partial<Record<NodeJS.Platform, readonly [string, ...string[]]>> = {
  darwin: ["open"],
  win32: ["rundll32", "url.dll,FileProtocolHandler"],
};

/** The link is printed as well, so a machine with no browser loses nothing. */
function openBrowser(link: URL): void {
  const [command, ...args] = BROWSER_OPENERS[process.platform] ?? ["xdg-open"];
  spawn(command, [...args, link.href], { stdio: "ignore", detached: true })
    .on("error", () => {})
    .unref();
}
