import { type ErrorRequestHandler, type Request, type Response, Router, urlencoded } from "express";
import * as z from "zod";
import { AgentServeError } from "../../base/errors.ts";
import type { Principal } from "../../harness/harness.ts";
import type { Access } from "../auth/access.ts";
import { identify } from "../auth/authenticate.ts";
import type { GuardOptions } from "../http-options.ts";
import { statusOf } from "../refusal.ts";
import { issuerSignIn } from "./issuer-sign-in.ts";
import { html, type Markup, sendPage } from "./page.ts";
import { comeBack, leaveFor } from "./round-trip.ts";

/** What a person is being signed in for. */
const Errand = z.discriminatedUnion("action", [
  z.object({ action: z.literal("console"), fragment: z.string() }),
  z.object({ action: z.enum(["connect", "disconnect"]), upstream: z.string(), pseudonym: z.string().optional() }),
]);
type Errand = z.output<typeof Errand>;
type UpstreamErrand = Exclude<Errand, { action: "console" }>;

const AtIssuer = z.object({ verifier: z.string(), nonce: z.string(), errand: Errand });
const AtUpstream = z.object({ principal: z.string(), ticket: z.string() });

/** The console keeps its token in the tab, and never in a URL or a cookie. */
const HAND_OVER = `const link = document.querySelector("a");
sessionStorage.setItem("token", link.dataset.token);
location.replace(link.href);`;

const MOST_QUERY_CHARS = 500;

/** The pages below `/auth`. They need no bearer token: each finds out for itself who the browser's user is. */
export function signInPages(access: Access, options: GuardOptions): Router {
  const { harness, oauthClientId } = options;
  const issuer = access.oauth && oauthClientId ? issuerSignIn(access.oauth, oauthClientId, options) : undefined;
  const pageOf = (response: Response, action: string, upstream: string): string =>
    `${response.locals.baseUrl}/auth/${action}/${encodeURIComponent(upstream)}`;

  async function sendToIssuer(response: Response, errand: Errand): Promise<void> {
    if (!issuer) throw new AgentServeError("usage", "This server has no --oauth-client-id, so sign in with a token.");
    const { secrets, ...place } = await issuer.begin(response.locals.baseUrl, errand.action === "console");
    leaveFor(response, place, { ...secrets, errand });
  }

  /** Does the errand as whoever the browser's user proves to be. A link proves nothing. */
  async function prove(request: Request, response: Response, errand: UpstreamErrand): Promise<void> {
    if (access.anonymous) {
      const principal = await access.signedIn?.(request);
      if (principal) return carryOut(response, errand, principal);
      throw new AgentServeError("forbidden", "Nobody is signed in.", { hint: "Sign in, and open your link again." });
    }
    const token: unknown = request.body?.token;
    if (typeof token !== "string") {
      if (issuer && request.query.by !== "token") return sendToIssuer(response, errand);
      return sendPage(response, "Who are you?", tokenForm(errand));
    }
    const verdict = await identify(access, token.trim(), request);
    if (typeof verdict !== "string") return carryOut(response, errand, verdict.principal);
    sendPage(response.status(401), "Who are you?", html`<p role="alert">${verdict}</p>${tokenForm(errand)}`);
  }

  async function carryOut(
    response: Response,
    { action, upstream, pseudonym }: UpstreamErrand,
    { name }: Principal,
  ): Promise<void> {
    const connections = await harness.connections();
    if (action === "disconnect") {
      await connections.disconnect(upstream, name);
      return sendPage(response, `Disconnected from ${upstream}`, html`<p>Agents can no longer use it as ${name}.</p>`);
    }
    const redirectUrl = `${pageOf(response, "connect", upstream)}/callback`;
    const begun = await connections.begin(upstream, name, { pseudonym, redirectUrl });
    if (begun) leaveFor(response, begun, { principal: name, ticket: begun.ticket });
    else sendConnected(response, upstream, name);
  }

  function sendConnected(response: Response, upstream: string, principal: string): void {
    const action = pageOf(response, "disconnect", upstream) + (principal.startsWith("oauth:") ? "" : "?by=token");
    const body = html`<p>Agents now use it as ${principal}. A call that waits for this goes on, so you can close this page.</p>
<form method="post" action="${action}"><button>Disconnect</button></form>`;
    sendPage(response, `Connected to ${upstream}`, body);
  }

  const connect = (request: Request<{ upstream: string }>, response: Response): Promise<void> =>
    prove(request, response, {
      action: "connect",
      upstream: request.params.upstream,
      pseudonym: queryText(request, "for"),
    });
  const form = urlencoded({ extended: false, limit: "32kb" });

  return Router()
    .use((_request, response, next) => {
      // With no referrer at all, a browser sends the origin of our own form as "null".
      response.set({
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
      });
      next();
    })
    .get("/sign-in", (request, response) =>
      sendToIssuer(response, { action: "console", fragment: queryText(request, "fragment") ?? "" }),
    )
    .get("/callback", async (request, response, next) => {
      if (!issuer) return next();
      const { baseUrl } = response.locals;
      const { answer, kept } = comeBack(request, response, AtIssuer);
      const { principal, token } = await issuer.finish(request, baseUrl, answer, kept);
      if (kept.errand.action !== "console") return carryOut(response, kept.errand, principal);
      if (token === undefined) {
        const hint = "Have the issuer give --oauth-client-id JWT access tokens with this server's audience.";
        throw new AgentServeError("forbidden", "You are signed in, but your access token is not for this server.", {
          hint,
        });
      }
      const link = html`<a href="${baseUrl}/#${kept.errand.fragment}" data-token="${token}">Go to the console</a>`;
      sendPage(response, "Signed in", link, HAND_OVER);
    })
    .get("/connect/:upstream", connect)
    .post("/connect/:upstream", form, connect)
    .get("/connect/:upstream/callback", async (request, response) => {
      const { upstream } = request.params;
      const { answer, kept } = comeBack(request, response, AtUpstream);
      await (await harness.connections()).finish(upstream, kept.principal, { ticket: kept.ticket, answer });
      sendConnected(response, upstream, kept.principal);
    })
    .post("/disconnect/:upstream", form, (request, response) =>
      prove(request, response, { action: "disconnect", upstream: request.params.upstream }),
    )
    .use(explain);
}

/** It has no `action`, so it is sent to the address of its page. */
function tokenForm({ action, upstream }: UpstreamErrand): Markup {
  return html`<form method="post"><p>To ${action} ${upstream}, give the token with which you call these agents.</p>
<label for="token">Token</label><input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
<button>Continue</button></form>`;
}

function queryText({ query }: Request, name: string): string | undefined {
  return query[name] === undefined ? undefined : String(query[name]).slice(0, MOST_QUERY_CHARS);
}

const explain: ErrorRequestHandler = (error: unknown, _request, response, next) => {
  // The store's errors name its address, and anybody may open these pages.
  if (!(error instanceof AgentServeError)) return next(error);
  if (error.code === "store_failed") return next(new Error(error.message));
  sendPage(response.status(statusOf(error.code)), "That did not work", html`<p role="alert">${error.message}</p>`);
};
