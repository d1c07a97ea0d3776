import type { CookieOptions, Request, Response } from "express";
import type * as z from "zod";
import { AgentServeError } from "../../base/errors.ts";

// While a browser is at an authorization server, a cookie holds what we need when it is back. So any replica can go
// on, and only in the browser that began. Its owner can forge it, so nothing in it is taken as proof of who they are.

const LIFE_MS = 600_000;

function cookieFor(state: string, response: Response): [name: string, options: CookieOptions] {
  const secure = String(response.locals.baseUrl).startsWith("https:");
  // With this prefix, a browser lets no other host of the domain set it.
  const name = `${secure ? "__Host-" : ""}agent-serve-${state.replace(/[^\w-]/g, "")}`;
  return [name, { secure, httpOnly: true, sameSite: "lax", path: "/" }];
}

export function leaveFor(response: Response, { url, state }: { url: string; state: string }, kept: object): void {
  const [name, options] = cookieFor(state, response);
  response.cookie(name, Buffer.from(JSON.stringify(kept)).toString("base64url"), { ...options, maxAge: LIFE_MS });
  response.redirect(303, url);
}

/** The authorization server's answer, and what `leaveFor` kept. */
export function comeBack<Kept>(
  request: Request,
  response: Response,
  schema: z.ZodType<Kept>,
): { answer: URLSearchParams; kept: Kept } {
  const answer = new URL(request.url, "http://localhost").searchParams;
  const [name, options] = cookieFor(answer.get("state") ?? "", response);
  const cookie = request.headers.cookie?.split(/; */).find((pair) => pair.startsWith(`${name}=`)) ?? "";
  try {
    const kept = schema.parse(JSON.parse(Buffer.from(cookie.slice(name.length + 1), "base64url").toString()));
    response.clearCookie(name, options);
    return { answer, kept };
  } catch {
    throw new AgentServeError("forbidden", "This browser did not begin this sign-in, or took over ten minutes.", {
      hint: "Open your link again, with cookies allowed.",
    });
  }
}
