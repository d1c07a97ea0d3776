import { type Attributes, SpanKind } from "@opentelemetry/api";
import { spanNameOf } from "../project/config/providers.ts";
import type { RunSummary, Step } from "../run/view.ts";

/** A span's name and attributes, by OpenTelemetry's conventions for generative AI and for MCP. */
export interface SpanPlan {
  readonly name: string;
  readonly kind: SpanKind;
  readonly attributes: Attributes;
}

const UPSTREAM = "upstream:";

function toolsCall(tool: string, kind: SpanKind, more: Attributes): SpanPlan {
  return {
    name: `tools/call ${tool}`,
    kind,
    attributes: { "mcp.method.name": "tools/call", "gen_ai.tool.name": tool, ...more },
  };
}

function operation(name: string, target: string, kind: SpanKind, more: Attributes): SpanPlan {
  return { name: `${name} ${target}`, kind, attributes: { "gen_ai.operation.name": name, ...more } };
}

export function callSpan({ id, agent, front, principal }: RunSummary): SpanPlan {
  const attributes = { "agent_serve.run.id": id, "agent_serve.front": front, "enduser.id": principal };
  return front === "mcp"
    ? toolsCall(agent, SpanKind.SERVER, attributes)
    : { name: `${front} ${agent}`, kind: SpanKind.SERVER, attributes };
}

/** Outermost first. An upstream's tool has a second span, which is the parent of whatever the upstream records. */
export function stepSpans({ kind, name, agent, source = "" }: Step): SpanPlan[] {
  if (kind === "agent") return [operation("invoke_agent", name, SpanKind.INTERNAL, { "gen_ai.agent.name": name })];
  if (kind === "model") {
    const { provider, model } = splitModel(name);
    const attributes = { "gen_ai.provider.name": provider, "gen_ai.request.model": model, "gen_ai.agent.name": agent };
    return [operation("chat", model, SpanKind.CLIENT, attributes)];
  }
  const attributes = { "gen_ai.tool.name": name, "gen_ai.agent.name": agent, "agent_serve.tool.source": source };
  const tool = operation("execute_tool", name, SpanKind.INTERNAL, attributes);
  if (!source.startsWith(UPSTREAM)) return [tool];
  const server = source.slice(UPSTREAM.length);
  const ownName = name.startsWith(`${server}__`) ? name.slice(server.length + 2) : name;
  return [tool, toolsCall(ownName, SpanKind.CLIENT, { "agent_serve.upstream": server })];
}

export function endAttributes({ kind, name, usage, input, output }: Step, content: boolean): Attributes {
  if (kind === "tool") {
    return content ? { "gen_ai.tool.call.arguments": JSON.stringify(input), "gen_ai.tool.call.result": output } : {};
  }
  if (kind === "agent") return {};
  return {
    "gen_ai.response.model": splitModel(name).model,
    "gen_ai.usage.input_tokens": usage?.inputTokens,
    "gen_ai.usage.output_tokens": usage?.outputTokens,
    "gen_ai.usage.cache_read.input_tokens": usage?.cachedTokens,
  };
}

function splitModel(name: string): { provider: string; model: string } {
  const [provider = name] = name.split(".", 1);
  return { provider: spanNameOf(provider), model: name.slice(provider.length + 1) || name };
}
