import { randomBytes } from "node:crypto";
import { AgentServeError, choiceHint } from "../../base/errors.ts";
import { ANONYMOUS, type Principal } from "../../harness/harness.ts";
import type { Env } from "../../project/config/config.ts";
import { warnOfMemoryInHistory } from "../../project/memory-warnings.ts";
import { perUserServers } from "../../project/per-user-servers.ts";
import { isLoopback, listed } from "../addresses.ts";
import type { GuardOptions } from "../http-options.ts";
import { type StaticToken, StaticTokens, staticToken } from "./static-tokens.ts";
import type { Authority } from "./verifier.ts";

/** Who gets in. */
export interface Access {
  /** Set when nobody has to sign in: who everybody is. */
  readonly anonymous?: Principal | undefined;
  /** Asked first, where the app in which we are mounted signs people in. */
  readonly signedIn?: GuardOptions["signedIn"];
  /** As they are now. */
  readonly tokens: readonly StaticToken[];
  readonly guard?: StaticTokens["guard"];
  /** At the start. A token file that is empty for a moment must not send its secrets to the Hub. */
  readonly hadTokens?: boolean | undefined;
  readonly oauth?: Authority | undefined;
  readonly huggingFace?: Authority | undefined;
  readonly generatedToken?: string | undefined;
}

/** Reads the settings, refusing those that are unclear and warning of those that are risky. */
export async function decideAccess(options: GuardOptions, publicUrl: string | undefined): Promise<Access> {
  const { harness, log, oauthIssuer } = options;
  const { env } = harness.project;
  const { oauthAudience, oauthClientId, oauthGroupsClaim } = options;
  const ofIssuer = {
    "--oauth-audience": oauthAudience,
    "--oauth-client-id": oauthClientId,
    "--oauth-groups-claim": oauthGroupsClaim,
  };
  for (const [place, value] of Object.entries(ofIssuer)) {
    if (value !== undefined && oauthIssuer === undefined)
      throw new AgentServeError("usage", "It needs --oauth-issuer.", { place });
  }
  if (oauthIssuer !== undefined && !oauthClientId && perUserServers(harness.project).length > 0) {
    log.warn(
      "With no --oauth-client-id, a person must paste their access token to connect an upstream (auth.per_user).",
    );
  }
  const known = new StaticTokens(options);
  const tokens = known.current;
  const huggingFace = wantsHuggingFace(env) ? (await import("./hugging-face.ts")).huggingFaceAuthority(env) : undefined;
  if (tokens.length === 0 && !huggingFace && oauthIssuer === undefined) {
    if (options.requiresSignIn) warnIfShared(options);
    return withoutSettings(options, publicUrl);
  }
  if (options.allowAnonymous) {
    throw new AgentServeError("usage", "It cannot be combined with tokens or OAuth.", { place: "--allow-anonymous" });
  }
  const oauth =
    oauthIssuer === undefined
      ? undefined
      : (await import("./oauth.ts")).oauthAuthority(oauthIssuer, options, publicUrl);
  if (admitsSeveral({ tokens, oauth, huggingFace })) warnIfShared(options);
  warnOfAdmins(options, tokens);
  return {
    get tokens() {
      return known.current;
    },
    hadTokens: tokens.length > 0,
    guard: (...args) => known.guard(...args),
    oauth,
    huggingFace,
  };
}

/** Whether more than one principal can get in. */
export function admitsSeveral({ tokens, oauth, huggingFace }: Access): boolean {
  return Boolean(oauth || huggingFace) || tokens.some(({ principal }) => principal.name !== tokens[0]?.principal.name);
}

function warnIfShared({ harness, log }: GuardOptions): void {
  if (harness.scope !== "shared") return;
  log.warn("In shared scope, callers see each other's history. Use --instance-scope connection or request.");
  warnOfMemoryInHistory(harness.project, log);
}

function warnOfAdmins({ harness, log, oauthGroupsClaim }: GuardOptions, tokens: readonly StaticToken[]): void {
  const named = tokens.flatMap(({ principal: { name, groups = [] } }) => [
    name,
    ...groups.map((group) => `group:${group}`),
  ]);
  for (const admin of harness.admin.names ?? []) {
    const isGroup = admin.startsWith("group:");
    if (named.includes(admin) || (isGroup ? oauthGroupsClaim : admin.includes(":"))) continue;
    const hint = isGroup
      ? `Add --oauth-groups-claim, or give a token the scope ${admin}.`
      : "Somebody who signs in is oauth:<subject>.";
    log.warn(`--admins: "${admin}" matches no token. ${hint}`);
  }
}

/** Only a caller who must be on this machine is taken for the operator, who has every scope. */
const STRANGER: Principal = { ...ANONYMOUS, scopes: [] };

function withoutSettings(options: GuardOptions, publicUrl: string | undefined): Access {
  const { host, log, isMounted, harness } = options;
  if (!isMounted && isLoopback(host) && harness.admin.names?.includes(ANONYMOUS.name) === false) {
    log.warn(`--admins: With no authentication every caller is "${ANONYMOUS.name}", so nobody is an admin.`);
  }
  if (isLoopback(host)) {
    const proxied = publicUrl ? !isLoopback(new URL(publicUrl).hostname) : listed(options.allowedHosts).length > 0;
    if (proxied && !options.allowAnonymous && !options.requiresSignIn) {
      const [door, remedy] = isMounted
        ? ["the route", 'Give middleware "tokens" or "authenticate", unless your app sets req.auth']
        : ["the proxy", "Add --token"];
      log.warn(`There is no authentication: whoever reaches ${door} can run your agents. ${remedy}.`);
    }
    return { tokens: [], anonymous: proxied || isMounted ? STRANGER : ANONYMOUS, signedIn: options.signedIn };
  }
  if (options.allowAnonymous) {
    log.warn(`${host} is not loopback, and there is no authentication: whoever reaches the port can run your agents.`);
    return { tokens: [], anonymous: STRANGER };
  }
  log.warn(
    `${host} is not loopback, so a token was generated for this start. Set your own with --token, or opt out with --allow-anonymous.`,
  );
  const generatedToken = randomBytes(24).toString("hex");
  return { tokens: [staticToken({ name: "owner" }, generatedToken)], generatedToken };
}

const HUGGING_FACE_NAMES = ["hf", "huggingface"];

function wantsHuggingFace(env: Env): boolean {
  const value = env.FAST_AGENT_SERVE_OAUTH?.trim();
  if (!value) return false;
  if (HUGGING_FACE_NAMES.includes(value.toLowerCase())) return true;
  throw new AgentServeError("invalid_config", `"${value}" is not a known way to sign in.`, {
    place: "FAST_AGENT_SERVE_OAUTH",
    hint: choiceHint(value, HUGGING_FACE_NAMES),
  });
}
