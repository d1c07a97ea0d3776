import type { JsonObject } from "../base/json.ts";
import type { Attachment } from "../documents/document.ts";
import type { Block } from "../messages/messages.ts";
import type { Caller } from "../models/model.ts";
import type { Host } from "../tools/tool.ts";
import type { Interceptor } from "./interceptor.ts";
import type { Started } from "./record.ts";
import type { RunEvent } from "./view.ts";

export interface Principal {
  readonly name: string;
  /** Unset: every scope, as for the operator or when nobody has to sign in. */
  readonly scopes?: readonly string[] | undefined;
  /** Those of the verified token. */
  readonly claims?: JsonObject | undefined;
  /** From the claim that `--oauth-groups-claim` names, or a token's `group:` scopes. */
  readonly groups?: readonly string[] | undefined;
}

/** What a front knows of the caller. The harness applies the scope to it. */
export interface InstanceRef {
  /** A session's id from `sessions`. Counts in `connection` scope. */
  readonly session?: string | undefined;
  /** Any name for a connection that has no session, such as stdio. Counts in `connection` scope. */
  readonly connection?: string | undefined;
  /** A conversation's id, or `true` for a new one. Counts in every scope. */
  readonly conversation?: string | true | undefined;
  /** Any name that the program chooses, begun on first use. Counts in every scope. */
  readonly key?: string | undefined;
  /** The caller has opened a conversation in whichever instance the scope gives, as the terminal's chat does. */
  readonly isChat?: boolean | undefined;
}

/** A call, as a front makes it and as the agents see it. What lasts of it is the record's first entry. */
export interface RunRequest extends Pick<Started, "data" | "key" | "trace" | "clientWorkspace" | "embedsFiles"> {
  /** From `mintId("run")`, for a front that needs it before the run is let in. */
  readonly id?: string | undefined;
  /** What a program passes to its own tools and hooks. */
  readonly context?: unknown;
  /** The default agent if unset. */
  readonly agent?: string | undefined;
  /** Arguments for the agent's input schema, or a user message as it is. */
  readonly input: { readonly arguments: JsonObject } | { readonly content: readonly Block[] };
  /** Files that go with the input. Unless the caller is local, the card must take attachments. */
  readonly attachments?: readonly Attachment[] | undefined;
  /** The caller is the operator, or a program that the operator started, and may attach any file of the workspace. */
  readonly isLocal?: boolean | undefined;
  readonly instance?: InstanceRef | undefined;
  readonly principal: Principal;
  /** `mcp`, `acp`, `a2a`, `rest`, `terminal` or `library`. */
  readonly front: string;
  /** Cancels the run, until it is detached. */
  readonly signal?: AbortSignal | undefined;
  /** Never called before `run` has resolved. A question counts as shown to the caller, unless this gives `false`. */
  readonly onEvent?: ((event: RunEvent) => unknown) | undefined;
  /** Ask for `text` and `thought` events. */
  readonly stream?: boolean | undefined;
  /** The caller may come back for the answer by the run's id, so it is remembered for a while, recorded or not. */
  readonly revisits?: boolean | undefined;
  /** Every tool needs approval, as if the card said `approve: ["*"]`. */
  readonly approveAll?: boolean | undefined;
  readonly caller?: Caller | undefined;
  readonly host?: Host | undefined;
  readonly interceptor?: Interceptor | undefined;
}
