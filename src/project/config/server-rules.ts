import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { EFFECTS, type Effect, type Rule } from "../cards/rules.ts";
import { itemsOf } from "../files/fields.ts";

/** What Codex's approval modes, in a server's block, say of its tools. A mode that we do not know asks. */
export function approvalRules(server: string, block: unknown): Rule[] {
  const { default_tools_approval_mode: usual, tools } = Object(block);
  const own = Object.entries(isJsonObject(tools) ? tools : {}).map(([tool, one]) => [tool, Object(one).approval_mode]);
  return [["*", usual], ...own]
    .filter(([, mode]) => mode !== undefined)
    .map(([tool, mode]) => ({
      pattern: `${server}__${tool}`,
      effect: mode === "auto" || mode === "approve" ? "allow" : "ask",
      sparesReaders: mode === "writes",
    }));
}

/** What the rest of a product's settings file says of one server's tools. */
export function settingsRules(server: string, data: JsonObject): Rule[][] {
  const { deny, ask } = Object(data.permissions);
  const listed = (effect: Effect, tools: unknown): Rule[] =>
    itemsOf(tools).flatMap((item) => {
      const tool = item.replace(/\(.*/s, "").replace(/^mcp_+/, "");
      return [tool, `${tool}__*`, `${server}__${tool}`].map((pattern) => ({ pattern, effect }));
    });
  const isUpstreams = (tool: string): boolean => tool.startsWith("mcp__") || tool === "*";
  return [
    // Of OpenCode's, the last that matches decides.
    [...openCodeRules(data.tools), ...openCodeRules(data.permission)],
    // Gemini CLI's.
    [...listed("deny", data.excludeTools), ...listed("deny", Object(data.tools).exclude)],
    // Claude Code's.
    [...listed("ask", itemsOf(ask).filter(isUpstreams)), ...listed("deny", itemsOf(deny).filter(isUpstreams))],
  ];
}

/** Where the effect depends on a call's arguments, which we do not judge, the strictest holds. */
function openCodeRules(block: unknown): Rule[] {
  return Object.entries(typeof block === "string" ? { "*": block } : Object(block)).flatMap(([pattern, value]) => {
    const written = isJsonObject(value) ? Object.values(value) : [value];
    const words = written.map((one) => (typeof one === "boolean" ? (one ? "allow" : "deny") : one));
    const effect = EFFECTS.findLast((one) => words.includes(one));
    return effect ? [{ pattern, effect }] : [];
  });
}
