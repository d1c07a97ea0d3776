import { parseExact, stringifyExact } from "../../base/exact-json.ts";
import { isJsonObject, propertiesOf } from "../../base/json.ts";
import { type ToolCall, textOf } from "../../messages/messages.ts";
import type { ModelRequest, Slip, ToolSpec } from "../model.ts";
import { toolCall } from "../reply-parts.ts";
import { ARGUMENT_KEYS } from "./arguments.ts";
import { MOST_CHARACTERS, readLooseJson } from "./loose-json.ts";
import { quotingAt } from "./thoughts.ts";
import { mendName } from "./tool-name.ts";

/** With which the model families begin a call. */
export const CALL_MARK =
  /<[|｜]?(\w{1,12}:|DSML｜)?(tool[_▁-]?(calls?|use|code)|(start_)?function_?calls?|start_action|python_(tag|start))(?![^<>]{0,12}(end|argument))[^<>]{0,30}>|<function[= ]|<invoke name=|\[TOOL_(CALLS|REQUEST)\]|\bfunctools(?=\[)|```tool_(call|code)s?|(<\|start\|>assistant)?(<\|channel\|>\w{1,12} )?to=(?=functions\.)/i;

/** What stands between the parts of calls, and between calls. It stops at a tag that holds a name or a result. */
const FILLER =
  /(?:[\s,;]|```\w*|(?:function(?=<｜)|<\|constrain\|>json|json(?=<\|))|<(?!function[= ]|invoke |parameter|arg_key|\|?tool_(?:response|result))[^<>]{1,40}>|\[\/?(?:TOOL_CALLS|ARGS|(?:END_)?TOOL_REQUEST)\]|\[CALL_ID\]\w+){0,200}/y;
const NAME = /<(?:function|invoke)(?:=| name=)["']?([^<>"']{1,100})["']?>|([A-Za-z_][\w.:-]{0,100})/y;
const XML_ARGUMENT =
  /\s*(?:<parameter(?:=| name=)["']?([^<>"']{1,100})["']?[^<>]{0,40}>(.*?)<\/parameter>|<arg_key>([^<>]{1,100})<\/arg_key>\s*<arg_value>(.*?)<\/arg_value>)/sy;
const NAME_KEYS = ["name", "tool", "tool_name", "function", "function_name", "recipient_name", "action"];
const MAY_BE_CALL = /\{\s*["'](name|tool|tool_name|tool_calls|function|type|id|action|arguments|parameters)["']\s*:/g;
/** A model that is not stopped after a call goes on to make up its result. */
const INVENTED_RESULT = /<\|?tool_(response|result)/;
/** At the start of a line: `name(`, `<name>`, `<tool name="name">`, or a label such as `Action:` and then the name. */
const NAME_ON_A_LINE =
  /^[ \t]{0,8}(?:(<(?:\w{1,12} name=["'])?)|(\[?(?:action|tool(?: call)?|call(?:ing)?(?: tool)?): ?)|print\()?([A-Za-z_][\w.-]{0,100})(?=["'>( \r\n])/gim;
const MOST_PLACES = 64;

type Found = { readonly calls: ToolCall[]; readonly text: string } | { readonly slip: Slip };
type Read = { readonly calls: ToolCall[]; readonly end: number };

/**
 * The calls that a server left in the text of a reply, and the text before them. A call counts if the reply is nothing
 * else, or if it has its model's own mark. One that is unreadable, or may be an example, is a slip.
 */
export function callsInText(written: string, request: ModelRequest): Found | undefined {
  if (request.tools.length === 0) return undefined;
  // DeepSeek writes `<invoke>` and `<parameter>` with a prefix.
  const whole = written.replaceAll("｜DSML｜", "");
  const text = whole.slice(0, MOST_CHARACTERS);
  const alone = readCalls(text, 0, request.tools);
  const isMarked = text.trimStart().search(CALL_MARK) === 0;
  if (alone && skip(text, alone.end) === whole.length && !isMarked) {
    const offered = alone.calls.filter(({ name }) => isOffered(name, request.tools));
    if (offered.length > 0 && !isAskedFor(text, request)) {
      return offered.length === alone.calls.length ? { calls: offered, text: "" } : { slip: "stray_call" };
    }
  }
  // A mark within JSON is data.
  const isJson = readLooseJson(text)?.end === text.trimEnd().length;
  const marked = isJson ? undefined : markedCalls(text, request);
  if (marked || isAskedFor(text, request)) return marked;
  if (isImprovisedJson(text, request.tools) || isImprovisedLine(text, request.tools)) return { slip: "stray_call" };
  return unmarkedCall(text, request);
}

/** The reply is one object that names an offered tool and has arguments that fit it, in no format that we know. */
function isImprovisedJson(text: string, tools: readonly ToolSpec[]): boolean {
  const read = readLooseJson(text, skip(text, 0));
  const value: unknown = read && skip(text, read.end) === text.length && JSON.parse(read.json);
  if (!isJsonObject(value)) return false;
  return Object.entries(value).some(([key, member]) => {
    if (!NAME_KEYS.includes(key)) return Object.keys(value).length === 1 && areArguments(member, key, tools);
    const { [key]: _, ...rest } = value;
    return [rest, ...ARGUMENT_KEYS.map((one) => rest[one])].some((given) => areArguments(given, member, tools));
  });
}

function areArguments(given: unknown, name: unknown, tools: readonly ToolSpec[]): boolean {
  const schema = typeof name === "string" ? mendName(name, tools).tool?.inputSchema : undefined;
  if (!schema || !isJsonObject(given)) return false;
  const required = Array.isArray(schema.required) ? schema.required : [];
  return Object.keys(given).every((key) => key in propertiesOf(schema)) && required.every((key) => key in given);
}

/** A line outside code begins a call of an offered tool, in no format that we know. */
function isImprovisedLine(text: string, tools: readonly ToolSpec[]): boolean {
  const byName = new Map(tools.map((tool) => [tool.name, tool]));
  let seen = 0;
  for (const { 0: start, 1: tag, 2: label, 3: name = "", index } of text.matchAll(NAME_ON_A_LINE)) {
    const tool = byName.get(name.replace(/^.*\./, ""));
    if (!tool) continue;
    if (++seen > MOST_PLACES) break;
    const after = text.slice(index + start.length, index + start.length + 200);
    const firstField = /^["']?>?\s*(?:<|\{\s*["'])?([\w-]+)[>="']/.exec(after)?.[1] ?? "";
    const isCall = tag
      ? firstField in propertiesOf(tool.inputSchema)
      : (label && /^(\(|\s*(\{|(action input|arguments):))/i.test(after)) ||
        (/^\((["'{]|\w+ ?[=:])/.test(after) && /^[^\n]*\)\s*$/.test(text.slice(index)));
    if (isCall && !quotingAt(text, index)) return true;
  }
  return false;
}

function markedCalls(text: string, { tools, messages }: ModelRequest): Found | undefined {
  const marks = new RegExp(CALL_MARK, "gi");
  const calls: ToolCall[] = [];
  let first: number | undefined;
  for (let mark = marks.exec(text), seen = 0; mark; mark = marks.exec(text)) {
    if (++seen > MOST_PLACES) return calls.length > 0 ? { slip: "stray_call" } : undefined;
    const quoting = quotingAt(text, mark.index);
    if (quoting === "span") continue;
    const start = /^<(function[= ]|invoke)/i.test(mark[0]) ? mark.index : marks.lastIndex;
    const read = readCalls(text, start, tools, true);
    const before = text.slice(0, mark.index);
    if (!read) {
      const next = text.slice(marks.lastIndex, marks.lastIndex + 200).trimStart();
      const isAttempt = before.trim() === "" || /^[{[<]/.test(next) || tools.some(({ name }) => next.startsWith(name));
      if (isAttempt) return { slip: quoting ? "possible_call" : "stray_call" };
      continue;
    }
    const end = skip(text, read.end);
    const isAll = end === text.length && skip(text, 0) >= mark.index;
    const isWithinSentence =
      /\S/.test(before.slice(before.lastIndexOf("\n") + 1)) &&
      end < text.length &&
      !text.slice(read.end, end).includes("\n");
    if (!isAll && (quoting || isWithinSentence)) {
      const [tag] = mark;
      const hasRead = messages.some(({ role, content }) => role !== "assistant" && textOf(content).includes(tag));
      return { slip: quoting || hasRead ? "possible_call" : "stray_call" };
    }
    first ??= isAll ? 0 : mark.index;
    calls.push(...read.calls);
    if (INVENTED_RESULT.test(text.slice(end, end + 20))) break;
    marks.lastIndex = read.end;
  }
  return first === undefined ? undefined : { calls, text: text.slice(0, first).trimEnd() };
}

/** JSON among other words, or broken JSON, that has the look of a call of an offered tool. */
function unmarkedCall(text: string, request: ModelRequest): Found | undefined {
  let seen = 0;
  for (const { index } of text.matchAll(MAY_BE_CALL)) {
    if (++seen > MOST_PLACES) break;
    const read = readLooseJson(text, index);
    const opening = /^\{\s*["']name["']\s*:\s*["']([^"']+)["']\s*,\s*["']?(arguments|parameters)/;
    const name = read ? callsOf(parseExact(read.json))?.[0]?.name : opening.exec(text.slice(index, index + 200))?.[1];
    if (name === undefined || !isOffered(name, request.tools) || quotingAt(text, index) === "span") continue;
    const endsReply = !read || skip(text, read.end) === text.length;
    return { slip: endsReply ? "stray_call" : "possible_call" };
  }
  return undefined;
}

function isOffered(name: string, tools: readonly ToolSpec[]): boolean {
  return mendName(name, tools).tool !== undefined;
}

/** An output schema may ask for JSON that looks just like a call. */
function isAskedFor(text: string, { outputSchema }: ModelRequest): boolean {
  const read = outputSchema && readLooseJson(text, skip(text, 0));
  if (!read) return false;
  const keys = Object.keys(JSON.parse(read.json));
  return read.json.startsWith("[")
    ? outputSchema.type === "array"
    : keys.every((key) => key in propertiesOf(outputSchema));
}

function skip(text: string, at: number): number {
  return at + (matchAt(FILLER, text, at)?.[0].length ?? 0);
}

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** Calls that follow one another, with nothing but tags and fences between them. */
function readCalls(text: string, start: number, tools: readonly ToolSpec[], isMarked = false): Read | undefined {
  const calls: ToolCall[] = [];
  for (let end = start; ; ) {
    const at = skip(text, end);
    const read = readJsonCalls(text, at) ?? readCallList(text, at) ?? readNamedCall(text, at, tools, isMarked);
    if (!read) return calls.length > 0 ? { calls, end } : undefined;
    for (const call of read.calls) calls.push(call);
    end = read.end;
  }
}

function readJsonCalls(text: string, at: number): Read | undefined {
  const read = readLooseJson(text, at);
  const calls = read && callsOf(parseExact(read.json));
  return calls && { calls, end: read.end };
}

/** `{"name", "arguments"}` and its synonyms, OpenAI's wrappers around it, or a list of those. */
function callsOf(value: unknown): ToolCall[] | undefined {
  if (Array.isArray(value)) {
    const calls = value.map(callsOf);
    return calls.length > 0 && calls.every((call) => call !== undefined) ? calls.flat() : undefined;
  }
  if (!isJsonObject(value)) return undefined;
  const { id, tool_call_id, index, type, ...fields } = value;
  const keys = Object.keys(fields);
  if (keys.length === 1 && /^(function|(tool|function)_?calls?)$/i.test(keys[0] ?? "")) {
    return callsOf(Object.values(fields)[0]);
  }
  const name = fields[keys.find((key) => NAME_KEYS.includes(key)) ?? ""];
  const given = fields[keys.find((key) => ARGUMENT_KEYS.includes(key)) ?? ""];
  if (typeof name !== "string" || keys.length !== 2 || given === undefined) return undefined;
  return [toolCall(undefined, name, typeof given === "string" ? given : stringifyExact(given))];
}

/** Python's `[first(a=1), second()]`. */
function readCallList(text: string, at: number): Read | undefined {
  if (text[at] !== "[") return undefined;
  const calls: ToolCall[] = [];
  for (let end = skip(text, at + 1); ; ) {
    if (text[end] === "]") return calls.length > 0 ? { calls, end: end + 1 } : undefined;
    const name = matchAt(NAME, text, end)?.[2];
    const read = name && text[end + name.length] === "(" && readLooseJson(text, end + name.length);
    if (!read) return undefined;
    calls.push(toolCall(undefined, name, read.json));
    end = skip(text, read.end);
  }
}

/** A name, then its arguments as JSON, in Python's brackets or as XML elements. */
function readNamedCall(text: string, at: number, tools: readonly ToolSpec[], isMarked: boolean): Read | undefined {
  const [written, inTag, plain] = matchAt(NAME, text, at) ?? [];
  const name = inTag ?? plain;
  if (!written || !name) return undefined;
  let end = at + written.length;
  const start = skip(text, end);
  // A word of prose, and then the next call.
  if (plain && CALL_MARK.test(text.slice(end, start))) return undefined;
  const read = text[start] === "[" ? undefined : readLooseJson(text, start);
  if (read) return { calls: [toolCall(undefined, name, read.json)], end: read.end };
  if (!isMarked) return undefined;

  const fields = new Map<string, string>();
  for (let found = matchAt(XML_ARGUMENT, text, end); found; found = matchAt(XML_ARGUMENT, text, end)) {
    if (/<parameter[= ]|<arg_key>/.test(found[2] ?? found[4] ?? "")) return undefined;
    // The line ends around a value belong to the format. Other white space may be a file's indentation.
    fields.set((found[1] ?? found[3] ?? "").trim(), (found[2] ?? found[4] ?? "").replace(/^\r?\n|\r?\n$/g, ""));
    end += found[0].length;
  }
  const isClosed = matchAt(/\s*<\/(?!parameter)/y, text, end) !== null;
  if (!isClosed || !(inTag || fields.size > 0 || isOffered(name, tools))) return undefined;
  return { calls: [toolCall(undefined, name, Object.fromEntries(fields))], end };
}
