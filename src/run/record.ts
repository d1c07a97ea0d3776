import type { ErrorCode } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { type Block, type Message, textBlocks, type UserMessage } from "../messages/messages.ts";
import type { Usage } from "../models/model.ts";
import type { Answer, Ask, PlanEntry, Source } from "../tools/tool.ts";

// A run's record is a list of these entries, as plain JSON. They are stored, so they are part of the store's format.

export type RecordLevel = "content" | "metadata" | "off";

/** The first entry: all that another process needs to go on with the run. Times are milliseconds since the epoch. */
export interface Started {
  readonly type: "started";
  readonly at: number;
  readonly id: string;
  readonly agent: string;
  readonly cardHash?: string | undefined;
  readonly principal: string;
  readonly scopes?: readonly string[] | undefined;
  /** These two are for a resumed run's tools. A run that was not stored while unfinished is recorded without them. */
  readonly claims?: JsonObject | undefined;
  readonly context?: unknown;
  /** The claims that its cards quote. They stay in the record, so that the run can be made again. */
  readonly quotedClaims?: JsonObject | undefined;
  /** Where the caller reached the server, for the links that they are given. */
  readonly baseUrl?: string | undefined;
  readonly front: string;
  readonly message: UserMessage;
  /** The checked arguments that the message was made of. */
  readonly arguments?: JsonObject | undefined;
  readonly instance?: InstanceInfo | undefined;
  readonly conversationId?: string | undefined;
  /** The call belongs to a conversation that its caller named or opened. */
  readonly inConversation?: boolean | undefined;
  /** What the front wants to find again, and the key by which it finds the run. */
  readonly data?: JsonObject | undefined;
  readonly key?: string | undefined;
  readonly trace?: Readonly<Record<string, string>> | undefined;
  readonly clientWorkspace?: string | null | undefined;
  readonly approveAll?: boolean | undefined;
  /** It uses what an editor or a program lends, which cannot be had again after a restart. */
  readonly borrows?: boolean | undefined;
  /** Its files come in the result, as nothing is kept or the caller could follow no link. */
  readonly embedsFiles?: boolean | undefined;
  /** Its text is to be dropped when it ends. */
  readonly dropsText?: boolean | undefined;
}

/** Appended for each attempt. A step's id is its path in the run, so it is the same each time that the run is resumed. */
export interface Began {
  readonly type: "began";
  readonly at: number;
  readonly id: string;
  readonly parentId?: string | undefined;
  /** `code` is what we cannot see into, such as a hook. It is recorded so that it is not repeated, and not shown. */
  readonly kind: "agent" | "model" | "tool" | "code";
  readonly agent: string;
  readonly name: string;
  /** Where a tool comes from, or the type of an agent's card. */
  readonly source?: string | undefined;
  /** A tool's `arguments`, an agent's `messages`, or a model's whole request. */
  readonly input?: JsonObject | undefined;
  /** Of the input, for a step that a resumed run may come to with another. Its end then counts only for this one. */
  readonly hash?: string | undefined;
  /** The tool is not called: it is not there, the arguments do not fit, or the call was not approved. */
  readonly refused?: true | undefined;
}

export interface Ended {
  readonly type: "ended";
  readonly at: number;
  readonly id: string;
  /** The model that answered, which may be a fallback. */
  readonly name?: string | undefined;
  readonly failed?: boolean | undefined;
  readonly output?: StepOutput | undefined;
  readonly error?: RunError | undefined;
  /** Of every attempt that a provider may bill. */
  readonly usage?: Usage | undefined;
  /** Store format 1 kept only the start of the output, which cannot stand in for the step. */
  readonly clipped?: boolean | undefined;
}

export interface Asked {
  readonly type: "asked";
  readonly at: number;
  readonly question: Question;
  /** For an approval, a hash of where the call goes. A yes allows the question's tool and arguments there alone. */
  readonly target?: string | undefined;
  /** Store format 1 kept only the id of a question that had its answer. */
  readonly clipped?: boolean | undefined;
}

export type Entry =
  | Started
  | Began
  | Ended
  | Asked
  | ({ readonly at: number } /** With no answer, the question was withdrawn. */ & (
      | { readonly type: "answered"; readonly questionId: string; readonly answer?: Answer; readonly by?: string }
      | { readonly type: "planned"; readonly entries: readonly PlanEntry[] }
      /** What the step adds to a conversation, to the scratch files or a memory, and to the result, if the run succeeds. */
      | { readonly type: "remembered"; readonly id: string; readonly turn: Turn }
      | ({ readonly type: "wrote"; readonly path: string; readonly memory?: MemoryKey } & FileEdit)
      | ({ readonly type: "handed"; readonly id: string } & Handed)
      /** A memory's files, as the run found them. */
      | {
          readonly type: "recalled";
          readonly memory: MemoryKey;
          readonly content: readonly { readonly path: string; readonly text: string }[];
        }
      /** The state of an agent's graph. Only a run that was unfinished in store format 1 has these. */
      | { readonly type: "checkpoint"; readonly id: string; readonly state: JsonObject }
      | { readonly type: "finished"; readonly result: RunResult }
    ));

/** An agent's reply, a tool's message, a model's reply, or what code left. */
export interface StepOutput {
  readonly content?: readonly Block[];
  readonly message?: Message;
  readonly messages?: readonly Message[];
  /** A tool's result, if the model was shown only a part of it. */
  readonly whole?: { readonly content: readonly Block[] };
  readonly isError?: boolean;
  readonly sources?: readonly Source[];
}

export interface InstanceInfo {
  readonly id: string;
  readonly kind: "shared" | "session" | "connection" | "conversation";
  readonly principal: string;
  /** What the front wants to find again, such as a session's client. */
  readonly data: JsonObject;
  readonly updatedAt: number;
  /** Until then it is kept, whatever the settings of another process on the store. */
  readonly expiresAt?: number | undefined;
  /** The name that a program gave the conversation. */
  readonly key?: string | undefined;
  /** A conversation's first call. `title` is the start of its message. */
  readonly opening?: { readonly at: number; readonly agent: string; readonly title: string } | undefined;
}

/** An entry of a conversation. `reset` voids all before it; nothing is rewritten. */
export interface Turn {
  readonly agent: string;
  readonly messages: readonly Message[];
  readonly reset?: boolean;
  /** How many of the first messages are a summary of the history that was reset. */
  readonly summarised?: number | undefined;
  /** Stands in for the history before this turn, as long as that still has this hash. */
  readonly summary?: { readonly of: string; readonly messages: readonly Message[] } | undefined;
}

/** `null` is no file. */
export interface FileEdit {
  readonly text: string | null;
  /** What the run had read there, unless it wrote without looking. */
  readonly base?: string | null | undefined;
}

/** What the workspace of a memory starts with, if that is of a card from a repository without `--trust-cards`. */
export const UNTRUSTED_MEMORY = "untrusted:";

/** Whose memory it is. The principal is empty for one that all share, and the workspace for one that holds in all. */
export interface MemoryKey {
  readonly principal: string;
  readonly agent: string;
  readonly workspace: string;
}

/** The binary blocks of a tool's result. */
export interface Handed {
  readonly tool: string;
  readonly content: readonly Block[];
}

/** A file that a run gives its caller. */
export interface FileInfo {
  /** Its path below `/outputs/`. */
  readonly name: string;
  readonly mimeType: string;
  /** In bytes. */
  readonly size: number;
  /** That of its link or embedded resource in the result's content. */
  readonly uri: string;
  /** A copy on this machine, for a caller who is on it too. */
  readonly path?: string | undefined;
}

export type Question = { readonly id: string; readonly agent: string } & (
  | Ask
  | {
      readonly kind: "approval";
      readonly message: string;
      readonly tool: string;
      readonly source: string;
      readonly arguments: JsonObject;
      /** Only somebody with one of these scopes may approve, and never the caller. */
      readonly approvers?: readonly string[];
      /**
       * Only `approveAll` asks for it, and not the card, so an answer that the person gave before may stand.
       * @internal
       */
      readonly routine?: true;
    }
);

export interface RunUsage extends Usage {
  modelCalls: number;
  toolCalls: number;
}

interface RunError {
  readonly code: ErrorCode;
  readonly message: string;
}

export interface RunResult {
  readonly state: "completed" | "failed" | "cancelled";
  /** The answer, or the cause of the failure as text. */
  readonly content: readonly Block[];
  /** The checked answer of an agent with an output schema. */
  readonly structured?: unknown;
  /** The passages of `knowledge` that its agents were shown, if there are any. */
  readonly sources?: readonly Source[];
  /** Unset if there are none. */
  readonly files?: readonly FileInfo[];
  readonly error?: RunError;
  /** When the cause of the failure passes, such as a spend limit, if that is known. */
  readonly retryAt?: number;
  readonly usage: RunUsage;
}

/** Unset if no time is known, or it has come. */
export function retryAfterSecondsOf({ retryAt = 0 }: RunResult): number | undefined {
  const seconds = Math.ceil((retryAt - Date.now()) / 1000);
  return seconds > 0 ? seconds : undefined;
}

/** Whether it is for somebody other than the caller to decide. */
export function needsApprover(question: Question): boolean {
  return question.kind === "approval" && question.approvers !== undefined;
}

export function contentOf(output: StepOutput): readonly Block[] {
  return output.content ?? output.message?.content ?? [];
}

/** The entry with its names, times, usage and verdicts, and nothing that a caller, a model or a tool wrote. */
export function withoutText(entry: Entry): Entry {
  const { at } = entry;
  switch (entry.type) {
    case "started": {
      const { arguments: _, clientWorkspace: __, instance: ___, trace: ____, quotedClaims: _____, ...rest } = entry;
      return { ...rest, claims: undefined, context: undefined, message: { role: "user", content: [] } };
    }
    case "began": {
      // The name of a tool that is not there is the model's own text.
      const isMadeUp = entry.kind === "tool" && entry.source === undefined;
      return { ...entry, input: undefined, hash: undefined, name: isMadeUp ? "(no such tool)" : entry.name };
    }
    case "ended":
      return { type: "ended", at, id: entry.id, name: entry.name, failed: entry.failed, usage: entry.usage };
    case "asked": {
      const blank = { message: "", ...BLANK_QUESTIONS[entry.question.kind] };
      return { ...entry, question: { ...entry.question, ...blank } };
    }
    case "answered":
      return entry.answer ? { ...entry, answer: { action: entry.answer.action } } : entry;
    case "planned":
      return { ...entry, entries: [] };
    case "remembered":
      return { ...entry, turn: { agent: entry.turn.agent, messages: [] } };
    case "wrote":
      return { type: "wrote", at, path: "", text: null };
    case "handed":
      return { ...entry, content: [] };
    case "recalled":
      return { ...entry, memory: { ...entry.memory, workspace: "" }, content: [] };
    case "checkpoint":
      return { ...entry, state: {} };
    case "finished": {
      // Whoever comes for the answer must not take an empty one for it.
      const { state, error, retryAt, usage } = entry.result;
      const message = `The run ${state === "cancelled" ? "was cancelled" : state}, and --record did not keep its text.`;
      const result = { state, usage, content: textBlocks(message), ...(retryAt && { retryAt }) };
      return { ...entry, result: { ...result, error: { code: error?.code ?? "not_recorded", message } } };
    }
  }
}

const BLANK_QUESTIONS = { approval: { arguments: {} }, form: { schema: {} }, url: { url: "" } } as const;
