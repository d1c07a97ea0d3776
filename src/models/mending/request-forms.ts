import { hasCode, messageOf } from "../../base/errors.ts";
import { stringifyExact } from "../../base/exact-json.ts";
import type { JsonSchema } from "../../base/json.ts";
import { exactArguments } from "../../messages/call-arguments.ts";
import { type Message, textBlocks } from "../../messages/messages.ts";
import type { ModelRequest } from "../model.ts";
import { withoutConstraints } from "../tool-schemas.ts";

/** A plainer way to say the same, for a server that refuses the usual one. */
interface Form {
  readonly refusal: RegExp;
  readonly warning: string;
  /** Gives nothing if the request has nothing to change. */
  rewrite(request: ModelRequest): ModelRequest | undefined;
}

const FORMS: readonly Form[] = [
  {
    refusal: /tool[_ ]?choice|"(auto|required)" tool choice|function calling (mode|config)/i,
    warning: "The provider refuses tool_choice, so it is left out. An answer with no tool call is still turned down.",
    rewrite: (request) => request.toolChoice && { ...request, toolChoice: undefined },
  },
  {
    refusal:
      /schema conversion|unrecognized schema|(parse|compile|generate|initialize).{0,30}(grammar|parser)|grammar error|(invalid|unsupported).{0,40}(regex|pattern)|is not a .regex|features not supported by|request contains an invalid argument|too many states/i,
    warning: "The provider refuses a constraint in a tool's schema, so constraints are sent as descriptions.",
    rewrite(request) {
      const tools = request.tools.map((tool) => ({ ...tool, inputSchema: withoutConstraints(tool.inputSchema) }));
      const differs = tools.some(({ inputSchema }, index) => inputSchema !== request.tools[index]?.inputSchema);
      return differs ? { ...request, tools } : undefined;
    },
  },
  {
    refusal:
      /toolConfig.{0,30}(defined|required)|without .?tools\b|\btools\W.{0,30}(must be (defined|provided|specified)|(is|are) required)|must (define|provide|specify) .?tools\b/i,
    warning: "The provider refuses earlier tool calls in a request with no tools, so they are sent as text.",
    rewrite(request) {
      const applies = request.tools.length === 0 && request.messages.some(({ role }) => role === "tool");
      return applies ? { ...request, messages: callsAsText(request.messages) } : undefined;
    },
  },
];

/** Finds the forms that one model needs, and keeps those that have worked. `Concessions` does so for a wire's fields. */
export class RequestForms {
  readonly #needed = new Set<Form>();
  readonly #warn: (message: string) => void;

  constructor(warn: (message: string) => void) {
    this.#warn = warn;
  }

  async negotiate<T>(wanted: ModelRequest, send: (request: ModelRequest) => Promise<T>): Promise<T> {
    const used = new Set(this.#needed);
    let request = [...used].reduce((current, form) => form.rewrite(current) ?? current, wanted);
    for (;;) {
      try {
        const reply = await send(request);
        for (const form of used) {
          if (!this.#needed.has(form)) this.#warn(form.warning);
          this.#needed.add(form);
        }
        return reply;
      } catch (error) {
        if (request.signal.aborted || hasCode(error, "context_length")) throw error;
        const form = FORMS.find(
          (each) => !used.has(each) && each.refusal.test(messageOf(error)) && each.rewrite(request),
        );
        if (!form) throw error;
        used.add(form);
        request = form.rewrite(request) ?? request;
      }
    }
  }
}

/** Results become the user's turn, joined, as the gateways that need this also want the roles to alternate. */
function callsAsText(messages: readonly Message[]): Message[] {
  const plain: Message[] = [];
  for (const message of messages) {
    if (message.role === "assistant") {
      const calls = (message.toolCalls ?? []).flatMap((call) =>
        textBlocks(`I called ${call.name} with ${stringifyExact(exactArguments(call))}.`),
      );
      plain.push(calls.length > 0 ? { role: "assistant", content: [...message.content, ...calls] } : message);
      continue;
    }
    const lead = message.role === "tool" ? textBlocks(`${message.name} ${message.isError ? "failed" : "gave"}:`) : [];
    const earlier = plain.at(-1)?.role === "user" ? (plain.pop()?.content ?? []) : [];
    plain.push({ role: "user", content: [...earlier, ...lead, ...message.content] });
  }
  return plain;
}

/** Providers refuse half of a surrogate pair, which any tool that cuts text can leave. */
export function wellFormedRequest(request: ModelRequest): ModelRequest {
  const { system, messages, tools, outputSchema } = request;
  return {
    ...request,
    ...wellFormed({ system, messages, outputSchema }),
    tools: tools.map((tool) => {
      const { description, inputSchema } = tool;
      const schema = checkedSchemas.get(inputSchema) ?? wellFormed(inputSchema);
      checkedSchemas.set(inputSchema, schema);
      return { ...tool, description: description.toWellFormed(), inputSchema: schema };
    }),
  };
}

const checkedSchemas = new WeakMap<JsonSchema, JsonSchema>();

/** Copies only what has to change. */
function wellFormed<T>(value: T): T {
  if (isWellFormed(value)) return value;
  if (typeof value === "string") return value.toWellFormed() as T;
  if (Array.isArray(value)) return value.map(wellFormed) as T;
  return Object.fromEntries(Object.entries(value as object).map(wellFormed)) as T;
}

function isWellFormed(value: unknown): boolean {
  if (typeof value === "string") return value.isWellFormed();
  if (typeof value !== "object" || value === null) return true;
  if (Array.isArray(value)) return value.every(isWellFormed);
  for (const key in value) if (!key.isWellFormed() || !isWellFormed(value[key as keyof object])) return false;
  return true;
}
