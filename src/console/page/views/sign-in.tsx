import type { TargetedSubmitEvent, VNode } from "preact";
import { useRef } from "preact/hooks";
import { type ApiError, TOKEN_KEY, withQuery } from "../api.ts";
import { Notice } from "../parts/notices.tsx";
import { announce } from "../state/feed.ts";

export function SignIn({ refusal }: { refusal: ApiError }): VNode {
  const issuer = refusal.problem?.sign_in_url;
  const wasSignedIn = useRef(sessionStorage.getItem(TOKEN_KEY) !== null);
  const wasTyped = useRef(false);

  function submit(event: TargetedSubmitEvent<HTMLFormElement>): void {
    event.preventDefault();
    sessionStorage.setItem(TOKEN_KEY, String(new FormData(event.currentTarget).get("token")).trim());
    wasTyped.current = true;
    announce({ type: "acted" });
  }

  return (
    <main class="centered">
      <form class="sign-in" onSubmit={submit}>
        <img src="console/icon.svg" alt="" width="40" height="40" />
        <h1>{issuer ? "Sign in to go on" : "This server needs a token"}</h1>
        <Notice>
          {wasTyped.current ? refusal.message : wasSignedIn.current && `You have been signed out. ${refusal.message}`}
        </Notice>
        {issuer && (
          <>
            <a class="button primary" href={withQuery(issuer, { fragment: location.hash.slice(1) })}>
              Sign in with your account
            </a>
            <small class="or">or</small>
          </>
        )}
        <div class="field">
          <label for="token">Token</label>
          <input
            id="token"
            name="token"
            type="password"
            pattern="\s*[!-~]+\s*"
            autocomplete="current-password"
            required
            autofocus={!issuer}
          />
          <small>The secret of a --token, or the one printed at start. It is kept only in this tab.</small>
        </div>
        <button type="submit" class={issuer ? "" : "primary"}>
          Sign in
        </button>
      </form>
    </main>
  );
}
