import { onAbort } from "../base/abort.ts";
import { AgentServeError } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type {
  Answer,
  Conversation,
  ConversationInfo,
  Harness,
  Principal,
  WaitingApproval,
} from "../harness/harness.ts";
import type { Question } from "../run/record.ts";
import { PRINCIPAL_OPTIONS, type PrincipalOptions, principalIn } from "./principal.ts";
import { followRun, type Run } from "./run.ts";
import { refuseUnknownOptions } from "./unknown-options.ts";

interface PageOptions extends PrincipalOptions {
  /** 50 by default, and at most 500. */
  readonly limit?: number | undefined;
  /** The `nextCursor` of the page before. */
  readonly cursor?: string | undefined;
}

/** `id` is what `run` takes as `conversation`. Another principal's does not exist: `unknown_conversation`. */
export interface Conversations {
  /** The last used first. */
  list(options?: PageOptions): Promise<{ conversations: ConversationInfo[]; nextCursor: string | undefined }>;
  read(id: string, options?: PrincipalOptions): Promise<Conversation>;
  /** Cancels its unfinished runs. The records of its runs stay. */
  delete(id: string, options?: PrincipalOptions): Promise<void>;
}

export interface WaitingQuestion {
  readonly runId: string;
  readonly conversation: string | undefined;
  readonly question: Question;
  /** Whose run it is, if it is another's, which waits for this principal as one of the card's `approvers`. */
  readonly caller?: string;
}

/** The runs of every process on the store, also from before a restart. Another principal's: `unknown_run`. */
export interface Runs {
  /** The approvals and other questions that wait for this principal, oldest first. */
  waiting(options?: PrincipalOptions): Promise<WaitingQuestion[]>;
  answer(runId: string, questionId: string, answer: Answer, options?: PrincipalOptions): Promise<void>;
  /** Its steps and open questions so far, then the rest. `signal` stops the following, and not the run. */
  follow(runId: string, options?: PrincipalOptions & { readonly signal?: AbortSignal | undefined }): Run;
  cancel(runId: string, options?: PrincipalOptions): Promise<void>;
}

const MOST_LISTED = 500;
const KEYED = { keyed: true };

function principalFor(method: string, options: PrincipalOptions = {}, more: readonly string[] = []): Principal {
  refuseUnknownOptions<Record<string, unknown>>(method, { ...options }, [...PRINCIPAL_OPTIONS, ...more]);
  return principalIn(options);
}

export function conversationsOf({ conversations }: Harness): Conversations {
  return {
    async list(options = {}) {
      const principal = principalFor("conversations.list", options, ["limit", "cursor"]);
      const { limit, cursor } = options;
      if (limit !== undefined && !(Number.isInteger(limit) && limit >= 1 && limit <= MOST_LISTED)) {
        const reason = `"limit" must be a whole number from 1 to ${MOST_LISTED}.`;
        throw new AgentServeError("usage", reason, { place: "conversations.list" });
      }
      const page = await conversations.list(principal, { ...KEYED, limit, cursor });
      return { ...page, conversations: page.conversations.map(({ data: _, ...info }) => info) };
    },
    read: async (id, options) => conversations.transcript(id, principalFor("conversations.read", options), KEYED),
    delete: async (id, options) => conversations.delete(id, principalFor("conversations.delete", options), KEYED),
  };
}

export function runsOf(harness: Harness, log: Log, closing: AbortSignal): Runs {
  const { runs } = harness;
  // Leaving out the scopes must not make every user of an app an approver.
  const toApprove = async (principal: Principal): Promise<WaitingApproval[]> =>
    principal.scopes?.length
      ? (await runs.approvals(principal)).filter(({ run }) => run.principal !== principal.name)
      : [];
  return {
    async waiting(options) {
      const principal = principalFor("runs.waiting", options);
      const waiting: WaitingQuestion[] = [];
      let cursor: string | undefined;
      do {
        const page = await runs.list(principal, { state: "waiting", cursor, limit: MOST_LISTED });
        for (const {
          id: runId,
          conversationId,
          conversationKey: conversation = conversationId,
          questions,
        } of page.runs) {
          waiting.unshift(...questions.map((question) => ({ runId, conversation, question })));
        }
        cursor = page.nextCursor;
      } while (cursor);
      const others = (await toApprove(principal)).map(({ run, question }) => ({
        runId: run.id,
        conversation: undefined,
        question,
        caller: run.principal,
      }));
      return [...waiting, ...others];
    },
    async answer(runId, questionId, answer, options) {
      const principal = principalFor("runs.answer", options);
      const kind = (await toApprove(principal)).some(({ run }) => run.id === runId) ? "approval" : undefined;
      await runs.answer(runId, principal, { questionId, kind, answer, by: "person" });
    },
    follow(runId, options) {
      const principal = principalFor("runs.follow", options, ["signal"]);
      const left = new AbortController();
      const stops = [closing, options?.signal].map((signal) => onAbort(signal, () => left.abort()));
      const run = followRun({ harness, log }, runId, principal, left.signal);
      for (const stop of stops) run.result.then(stop, stop);
      return run;
    },
    cancel: async (runId, options) => runs.cancel(runId, principalFor("runs.cancel", options)),
  };
}
