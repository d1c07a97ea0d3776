import { AGENT_SOURCE, ENGINE_SOURCE, LOOP_SOURCE } from "../agents/plain/offered-tool.ts";
import { digest } from "../base/digest.ts";
import type { JsonObject } from "../base/json.ts";
import { type Block, type Message, type ToolCall, textBlocks } from "../messages/messages.ts";
import type { ToolSpec, Usage } from "../models/model.ts";
import type { AgentCard, Annotations } from "../project/cards/card.ts";
import { type Began, contentOf, type Ended, type Entry, type StepOutput } from "../run/record.ts";
import { addUsage } from "../run/view.ts";
import type { Portable } from "./portable.ts";

/** All that the runs of one test had from outside. It has no ids or times, so the same runs give the same recording. */
export interface Recording {
  readonly listings: readonly Listing[];
  readonly resources: readonly { readonly server: string; readonly uri: string; readonly text: string }[];
  /** The test's own, since a recorded tool does not ask again. */
  readonly answers: readonly unknown[];
  readonly steps: readonly RecordedStep[];
  readonly verdicts: readonly RecordedVerdict[];
}

export interface Listing {
  readonly server: string;
  /** What the card and the config let through. */
  readonly filters: JsonObject;
  readonly instructions?: string | undefined;
  readonly tools: readonly (ToolSpec & { readonly annotations: Annotations })[];
}

export interface RecordedStep {
  /** From 1. */
  readonly turn: number;
  readonly id: string;
  /** An `agent` here is one that we cannot see into: a remote one, or a graph. */
  readonly kind: "model" | "tool" | "agent";
  readonly agent: string;
  readonly request: StepRequest;
  readonly reply?: (RecordedMessage & JsonObject) | undefined;
  readonly error?: Ended["error"];
  /** The run ended without it, so a replay may never come to it. */
  readonly unfinished?: true | undefined;
  /** How many it put to the person. */
  readonly questions?: number | undefined;
  readonly usage?: Usage | undefined;
}

export interface StepRequest extends JsonObject {
  readonly model?: string;
  readonly tool?: string;
  readonly instruction?: string;
  readonly tools?: readonly ToolSpec[];
  readonly messages?: readonly RecordedMessage[];
}

export interface RecordedVerdict {
  readonly rubric: string;
  /** A hash of what the judge was shown. */
  readonly of: string;
  readonly model: string;
  readonly pass: boolean;
  readonly reason: string;
}

/** A message or a result as a person would read it. Only what is more than one text has `content`. */
export interface RecordedMessage {
  readonly role?: Message["role"] | undefined;
  readonly name?: string | undefined;
  readonly text?: string | undefined;
  readonly content?: readonly Block[] | undefined;
  readonly calls?: readonly Omit<ToolCall, "id">[] | undefined;
  readonly isError?: true | undefined;
}

export interface RecordingContext {
  readonly cards: ReadonlyMap<string, AgentCard>;
  readonly portable: Portable;
}

/** What reads the card, asks the person or calls another agent. It is what a test is there to try, so it always runs. */
const INNER_SOURCES = [AGENT_SOURCE, ENGINE_SOURCE, LOOP_SOURCE, "skill"];
export const PAGING_TOOL = "read_tool_result";

/** What a step asks of the world outside, if anything. */
export function requestOf(
  began: Began,
  record: readonly Entry[],
  { cards, portable }: RecordingContext,
): Pick<RecordedStep, "kind" | "request"> | undefined {
  const { kind, name, input = {} } = began;
  if (kind === "tool") {
    const isInner = began.refused || (INNER_SOURCES.includes(began.source ?? LOOP_SOURCE) && name !== PAGING_TOOL);
    return isInner ? undefined : { kind, request: { tool: name, arguments: input.arguments } };
  }
  if (kind === "code" && began.id.endsWith(".reply")) {
    const parent = record.find((entry): entry is Began => entry.type === "began" && entry.id === began.parentId);
    return { kind: "agent", request: { messages: ((parent?.input?.messages ?? []) as Message[]).map(sentOf) } };
  }
  if (kind !== "model") return undefined;

  const { instruction, tools, messages, ...rest } = input as {
    instruction: string;
    tools: ToolSpec[];
    messages: Message[];
  };
  const card = cards.get(began.agent);
  const choice = card && "requestParams" in card ? card : undefined;
  const { streamingTimeout: _, maxIterations: __, mcpMetadata: ___, ...params } = choice?.requestParams ?? {};
  const request = {
    model: `${name}${/\?.*/s.exec(choice?.model ?? "")?.[0] ?? ""}`,
    instruction: portable.undated(instruction),
    // A child with no description is described by its instruction.
    tools: tools.map((tool) => ({ ...tool, description: portable.undated(tool.description) })),
    messages: messages.map(sentOf),
    ...(Object.keys(params).length > 0 && { params }),
    ...rest,
  };
  return { kind, request };
}

/** The steps of these records, one for each turn, that a replay cannot do by itself. */
export function recordedSteps(
  records: readonly (readonly Entry[])[],
  setting: RecordingContext,
  isFixed: (began: Began) => boolean = () => false,
): RecordedStep[] {
  return records.flatMap((record, at) => {
    const begun = new Map(record.flatMap((entry) => (entry.type === "began" ? [[entry.id, entry] as const] : [])));
    const ends = new Map(record.flatMap((entry) => (entry.type === "ended" ? [[entry.id, entry] as const] : [])));
    const last = record.at(-1);
    const cutOff = (last?.type === "finished" && last.result.error) || {
      code: "cancelled",
      message: "It was stopped.",
    };

    // By their places in the run, as the order in time of steps that run side by side is chance.
    const under = (parentId: string | undefined): RecordedStep[] =>
      [...begun.values()].flatMap((began) => {
        if (began.parentId !== parentId || isFixed(began)) return [];
        const { id, agent } = began;
        const asked = requestOf(began, record, setting);
        if (!asked) return under(id);
        const ended = ends.get(id);
        const isInside = (other: string): boolean => `${other}.`.startsWith(`${id}.`);
        const used = [...ends.values()].flatMap((end) => (isInside(end.id) && end.usage) || []);
        const questions = record.filter((entry) => entry.type === "asked" && entry.question.id.startsWith(`${id}.q`));
        return {
          ...{ turn: at + 1, id, kind: asked.kind, agent, request: asked.request },
          ...(ended?.output ? { reply: replyOf(ended.output) } : { error: ended?.error ?? cutOff }),
          unfinished: !ended || ended.error?.code === "cancelled" || undefined,
          questions: questions.length || undefined,
          usage: used.reduce<Usage | undefined>(addUsage, undefined),
        } as RecordedStep;
      });
    return under(undefined);
  });
}

function replyOf(output: StepOutput): RecordedMessage & JsonObject {
  const { content: _, message, messages: __, whole, isError, usage: ___, ...rest } = output as StepOutput & JsonObject;
  const said = message ? saidOf(message) : { ...textOrContent(contentOf(output)), isError: isError || undefined };
  return { ...said, role: undefined, whole, ...rest };
}

/** The step's outcome as the run is to have it. */
export function outputOf({ id, turn, kind, request, reply = {}, usage }: RecordedStep): StepOutput {
  const { text: _, content: __, calls, ...rest } = reply;
  const content = blocksOf(reply);
  if (kind === "tool") return { ...rest, content };
  const message = messageOf({ ...reply, role: "assistant" }, (at) => `call_${turn}_${id}_${at}`);
  if (kind === "model") return { ...rest, message, usage } as StepOutput;
  return { ...rest, content, messages: [...messagesOf(request.messages ?? []), message] };
}

export function saidOf(message: Message): RecordedMessage {
  const { role, content } = message;
  if (role === "tool")
    return { role, name: message.name, ...textOrContent(content), isError: message.isError || undefined };
  const calls = role === "assistant" ? message.toolCalls?.map(({ id: _, ...call }) => call) : undefined;
  return { role, ...textOrContent(content), calls: calls?.length ? calls : undefined };
}

/** Results are paired with calls by their order. */
export function messagesOf(said: readonly RecordedMessage[]): Message[] {
  let [calls, results] = [0, 0];
  return said.map((one) => messageOf(one, () => `call_earlier_${one.role === "tool" ? results++ : calls++}`));
}

function messageOf(said: RecordedMessage, idOf: (at: number) => string): Message {
  const { role = "user", name = "", calls, isError } = said;
  const content = blocksOf(said);
  if (role === "tool") return { role, callId: idOf(0), name, content, ...(isError && { isError }) };
  if (role === "user" || !calls) return { role, content };
  return { role, content, toolCalls: calls.map((call, at) => ({ id: idOf(at), ...call })) };
}

/** A request is only compared, so a hash will do for the bytes of a file. */
function sentOf(message: Message): RecordedMessage {
  const said = saidOf(message);
  const hashed = (block: Block): Block => {
    if ("data" in block) return { ...block, data: digest(block.data) };
    if (block.type !== "resource" || !("blob" in block.resource)) return block;
    return { ...block, resource: { ...block.resource, blob: digest(block.resource.blob) } };
  };
  return said.content ? { ...said, content: said.content.map(hashed) } : said;
}

function textOrContent(content: readonly Block[]): RecordedMessage {
  const [first] = content;
  if (!first) return {};
  return content.length === 1 && first.type === "text" ? { text: first.text } : { content };
}

function blocksOf({ text, content = [] }: RecordedMessage): Block[] {
  return text === undefined ? [...content] : textBlocks(text);
}
