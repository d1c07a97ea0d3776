import { choiceHint } from "../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { BUILTIN_TOOLS, type BuiltinTool, type Effect, type Rule } from "../cards/card.ts";
import type { CardContext, Restrictions } from "../cards/draft.ts";
import { EFFECTS, matchesPattern, strictest } from "../cards/rules.ts";
import { isSwitchedOff } from "../config/foreign-servers.ts";
import { approvalRules } from "../config/server-rules.ts";
import { asText, fieldOf, itemsOf } from "../files/fields.ts";
import type { Report } from "../files/problem.ts";
import { fold } from "../files/yaml-document.ts";
import { CODEX, type Dialect, isSwitches, OPENCODE } from "./dialect.ts";
import {
  ASKING_TOOLS,
  builtinToolsOf,
  kiroName,
  SKILL_TOOLS,
  splitSpecifier,
  toolsIn,
  upstreamToolOf,
} from "./foreign-tools.ts";

/** One thing that a file says of a tool, by the product's name for it. With a pattern, it is of some calls only. */
interface Clause {
  readonly tool: string;
  readonly effect: Effect;
  readonly pattern?: string;
}

/** Names for what no single tool is: any change to the project, and a shell that can reach beyond it. */
const CHANGES = "(changes)";
const UPSTREAM_CHANGES = "(upstream changes)";
const OUTSIDE = "external_directory";

const deny = (...tools: string[]): Clause[] => tools.map((tool) => ({ tool, effect: "deny" }));
const ask = (...tools: string[]): Clause[] => tools.map((tool) => ({ tool, effect: "ask" }));
const READ_ONLY = deny(CHANGES, UPSTREAM_CHANGES);

const CODEX_FEATURES = { shell_tool: "execute", web_search_request: "web", multi_agent: "task" };

/** Gives a field's clauses, of which the last that matches decides. */
type Reader = (value: unknown, field: string, report: Report, dialect: Dialect | undefined) => Clause[];

const READERS: Readonly<Record<string, Reader>> = {
  // Claude Code takes out the whole tool, even where it is named with a pattern.
  disallowedTools: (value, field, report) =>
    deny(...(toolsIn(value, field, report) ?? []).map((item) => splitSpecifier(item).name)),
  excludedTools: (value, field, report) =>
    deny(...(toolsIn(value, field, report) ?? []).map((item) => kiroName(splitSpecifier(item).name))),
  tools: readSwitches,
  permission: readPermissionMap,
  permissions: (value, field, report, dialect) => {
    const rules = isJsonObject(value) && value.rules !== undefined ? value.rules : value;
    return Array.isArray(rules) ? readRuleList(rules, field, report) : readPermissionMap(rules, field, report, dialect);
  },
  toolsSettings: readToolSettings,
  hooks: readGuardingHooks,
  readonly: byChoice({ true: READ_ONLY, yes: READ_ONLY, on: READ_ONLY, false: [], no: [], off: [] }),
  permissionMode: byChoice({
    plan: READ_ONLY,
    manual: ask("edit", "execute"),
    // The operator's flags stand for the answers that the other modes would ask for, or take as given.
    ...{ default: [], acceptEdits: [], auto: [], dontAsk: [], bypassPermissions: [] },
  }),
  sandbox_mode: byChoice({ "read-only": deny(CHANGES), "workspace-write": deny(OUTSIDE), "danger-full-access": [] }),
  // A profile of the user's own is in a file that we do not read.
  default_permissions: byChoice({
    ":read-only": deny(CHANGES),
    ":workspace": deny(OUTSIDE),
    ":danger-full-access": [],
  }),
  // Codex has one tool to search and to open a page.
  web_search: byChoice({ disabled: deny("web"), cached: [], indexed: [], live: [], false: deny("web"), true: [] }),
  features: (value) =>
    Object.entries(CODEX_FEATURES).flatMap(([name, tool]) => (Object(value)[name] === false ? deny(tool) : [])),
  approval_policy: byChoice({ untrusted: ask("edit", "execute"), "on-request": [], "on-failure": [], never: [] }),
  // It is meant to change a copy, which we do not make.
  isolation: byChoice({ worktree: deny(CHANGES), none: [] }),
};

/** A value that we do not know is taken as the first choice, which is the strictest. */
function byChoice(choices: Readonly<Record<string, Clause[]>>): Reader {
  const names = Object.keys(choices);
  return (value, field, report) => {
    const found = names.find((name) => fold(name) === fold(asText(value)));
    const message = `"${field}" cannot be ${JSON.stringify(value)}, so it is taken as ${names[0]}.`;
    if (!found) report.warn([field], "invalid_field", message, choiceHint(asText(value), names));
    return choices[found ?? names[0] ?? ""] ?? [];
  };
}

function effectIn(value: unknown, field: string, report: Report): Effect {
  const word = typeof value === "boolean" ? (value ? "allow" : "deny") : fold(asText(value));
  const effect = EFFECTS.find((one) => one === word);
  const message = `"${field}" has ${JSON.stringify(value) ?? "nothing"} where it needs allow, ask or deny.`;
  if (!effect) report.error([field], "invalid_field", message);
  return effect ?? "deny";
}

/** OpenCode has one permission for every way of writing. */
const openCodeName = (tool: string): string => (/^(write|patch|multiedit|edit)$/i.test(tool) ? "edit" : tool);

function readSwitches(value: unknown, _: string, __: Report, dialect: Dialect | undefined): Clause[] {
  if (dialect === CODEX) return Object(value).web_search === false ? deny("web") : [];
  if (!isSwitches(value)) return [];
  const off = Object.keys(value).filter((tool) => !value[tool]);
  if (dialect !== OPENCODE) return deny(...off);
  const inOrder = Object.entries(value).map(
    ([tool, on]): Clause => ({ tool: openCodeName(tool), effect: on ? "allow" : "deny" }),
  );
  return [...inOrder, ...deny(...off.filter((tool) => !tool.includes("*") && tool !== "write" && tool !== "patch"))];
}

/** OpenCode's `permission`: an effect, or one for each tool, or one for each pattern of each tool. */
function readPermissionMap(value: unknown, field: string, report: Report, _?: Dialect): Clause[] {
  return Object.entries(isJsonObject(value) ? value : { "*": value }).flatMap(([tool, inner]) =>
    Object.entries(isJsonObject(inner) ? inner : { "*": inner }).map(([pattern, effect]) => ({
      tool: openCodeName(tool),
      pattern,
      effect: effectIn(effect, field, report),
    })),
  );
}

const CAPABILITIES = new Map([
  ["all", "*"],
  ["builtin", "@builtin"],
  ["mcp", "@mcp"],
]);

/** In OpenCode's list the last match decides. In Kiro's the strictest does, and what no rule allows is asked. */
function readRuleList(rules: readonly unknown[], field: string, report: Report): Clause[] {
  const clauses = rules.flatMap((rule) => {
    const { action, resource, capability, match, exclude, ...rest } = isJsonObject(rule) ? rule : {};
    if (typeof (action ?? capability) !== "string") {
      report.error([field], "invalid_field", `Each rule of "${field}" needs a "capability" or an "action".`);
      return [];
    }
    const effect = effectIn(rest.effect, field, report);
    const tool = action
      ? openCodeName(asText(action))
      : (CAPABILITIES.get(asText(capability)) ?? kiroName(asText(capability)));
    return [resource ?? match ?? "*"].flat().map((written) => {
      const pattern = asText(written);
      const clause = tool === "@mcp" && pattern !== "*" ? { tool: `@${pattern.replace(/^@/, "")}` } : { tool, pattern };
      return { ...clause, effect: exclude && effect === "allow" ? "ask" : effect };
    });
  });
  if (rules.some((rule) => Object(rule).action)) return clauses;
  const narrowed = clauses.filter(({ effect, pattern = "*" }) => effect === "allow" && !isEverything(pattern));
  const ranked = clauses.toSorted((one, other) => EFFECTS.indexOf(one.effect) - EFFECTS.indexOf(other.effect));
  return [...ask(...narrowed.map(({ tool }) => tool)), ...ranked];
}

/** Kiro's older `toolsSettings`. Its commands are regular expressions, of which we can follow the plain ones. */
function readToolSettings(value: unknown, field: string, report: Report): Clause[] {
  if (!isJsonObject(value)) report.error([field], "invalid_field", `"${field}" must be a map of tools.`);
  return Object.entries(isJsonObject(value) ? value : {}).flatMap(([name, settings]) => {
    const tool = kiroName(name);
    const listed = (start: RegExp): string[] =>
      Object.entries(Object(settings)).flatMap(([key, list]) =>
        start.test(key) ? [list ?? []].flat().map(asText) : [],
      );
    const asPattern = (expression: string): string | undefined => {
      const pattern = expression.replace(/^\^|\$$/g, "");
      if (!builtinToolsOf(tool)?.includes("execute")) return expression;
      return /[\\[\](){}|+?*.]/.test(pattern.replaceAll(".*", "")) ? undefined : pattern.replaceAll(".*", "*");
    };
    const allowed = listed(/^(allowed|trusted|available)/);
    const rest = Object(settings).denyByDefault ? deny(tool) : allowed.length > 0 ? ask(tool) : [];
    return [
      ...rest,
      ...allowed.flatMap((one) => asPattern(one) ?? []).map((pattern): Clause => ({ tool, pattern, effect: "allow" })),
      ...listed(/^(denied|blocked)/).map((one): Clause => ({ tool, pattern: asPattern(one), effect: "deny" })),
    ];
  });
}

/** A hook that runs before a tool may refuse the call. We run none, so its tools are withheld. */
function readGuardingHooks(value: unknown): Clause[] {
  const guards = Object.entries(Object(value)).filter(([event]) => /^(PreToolUse|BeforeTool)$/i.test(event));
  const matchers = guards.flatMap(([, hooks]) => [hooks].flat().map((hook) => asText(Object(hook).matcher ?? "")));
  const names = matchers.flatMap((matcher) =>
    matcher
      .replace(/^\^?\(?|\)?\$?$/g, "")
      .replaceAll(".*", "*")
      .split(/[|,]/),
  );
  return deny(...names.map((name) => (/^[\w@/*-]+$/.test(name.trim()) ? kiroName(name.trim()) : "*")));
}

const isEverything = (pattern: string): boolean => /^(\*{1,2}|\*\*\/\*)$/.test(pattern);

/** The built-in tools that a clause is about. */
function builtinsOf({ tool, pattern = "*" }: Clause): readonly BuiltinTool[] {
  if (tool === "*" || tool === "@builtin") return BUILTIN_TOOLS;
  const matched =
    tool.includes("*") && !tool.includes("/") ? SPELLINGS.filter((name) => matchesPattern(tool, name)) : [tool];
  const tools = matched.flatMap((name) => builtinToolsOf(name) ?? []);
  return [
    ...tools,
    ...(tools.includes("write_file") ? (["delete"] as const) : []),
    // A file that may not be read must not be searched.
    ...(tools.includes("read_file") && !isEverything(pattern) ? (["grep"] as const) : []),
  ];
}

/** What a pattern such as `Web*` or `todo*` may have been written for. */
const SPELLINGS = [
  ...BUILTIN_TOOLS,
  ..."Read Write Edit Glob Grep Bash WebFetch WebSearch Task Agent TodoWrite"
    .split(" ")
    .flatMap((name) => [name, name.toLowerCase()]),
  ..."fs_read fs_write execute_bash run_shell_command replace".split(" "),
];

/** Those before a rule for everything can decide nothing. */
function liveRules(clauses: readonly Clause[]): Rule[] {
  const rules = clauses.map(({ pattern = "*", effect }) => ({
    effect,
    pattern: isEverything(pattern) ? "*" : pattern,
  }));
  return rules.slice(
    Math.max(
      rules.findLastIndex(({ pattern }) => pattern === "*"),
      0,
    ),
  );
}

/** Our names for the other tools that a clause is about: an upstream's, a card's own, skills and questions. */
function patternsOf({ tool }: Clause, servers: readonly string[]): string[] {
  if (tool === "*") return [tool];
  if (SKILL_TOOLS.test(tool)) return ["read_skill"];
  if (ASKING_TOOLS.test(tool)) return ["__human_input"];
  if (builtinToolsOf(tool)?.includes("task")) return ["agent__*"];
  if (builtinToolsOf(tool) || [CHANGES, UPSTREAM_CHANGES, OUTSIDE].includes(tool)) return [];
  const { server, glob } = upstreamToolOf(tool, servers);
  return [`${server}__${glob}`, tool, tool.replace(/^mcp_/, "")];
}

/** What an agent's file says beside its servers' names. It holds for a server that a flag adds, too. */
function serverRules(servers: unknown): Rule[][] {
  return Object.entries(isJsonObject(servers) ? servers : {}).flatMap(([name, block]) => {
    const hidden = isSwitchedOff(block) ? ["*"] : itemsOf(Object(block).disabled_tools);
    const denials = hidden.map((tool): Rule => ({ pattern: `${name}__${tool}`, effect: "deny" }));
    return [approvalRules(name, block), denials].filter(({ length }) => length > 0);
  });
}

/** All that a file takes away, in our terms. `servers` are the names of those that it may use. */
export function restrictionsOf(
  data: JsonObject,
  dialect: Dialect | undefined,
  servers: readonly string[],
  { report, notices, settings }: CardContext,
): Restrictions {
  const fields = Object.entries(READERS).flatMap(([field, read]) => {
    const value = fieldOf(data, field);
    return value === undefined ? [] : [{ field, clauses: read(value, field, report, dialect) }];
  });
  const denied = new Set<BuiltinTool>();
  const asked = new Set<string>();
  const commandRules: Rule[][] = [];
  const toolRules = serverRules(fieldOf(data, "mcpServers"));
  const needingSandbox: string[] = [];
  let isReadOnly = false;

  for (const { field, clauses } of fields) {
    for (const tool of BUILTIN_TOOLS) {
      const rules = liveRules(clauses.filter((clause) => builtinsOf(clause).includes(tool)));
      const effect = strictest(rules.map((rule) => rule.effect));
      const isWhole = rules[0]?.pattern === "*" && rules.every((rule) => rule.effect === effect);
      if (effect === "allow") continue;
      if (tool === "execute" && !isWhole) commandRules.push(rules.map(withWideWildcards));
      else if (effect === "ask") asked.add(tool);
      else denied.add(tool);
      const isOurDoing = field === "hooks" || (tool !== "execute" && !isWhole);
      if (effect === "deny" && isOurDoing) notices.push({ code: "unapplied_restriction", item: field, tool });
    }
    const others = clauses.flatMap((clause) => {
      // A pattern is about a call's arguments, which we do not judge: it can take a tool away, and give none back.
      if (clause.effect === "allow" && !isEverything(clause.pattern ?? "*")) return [];
      if (clause.tool === UPSTREAM_CHANGES) return [{ pattern: "*__*", effect: clause.effect, sparesReaders: true }];
      return patternsOf(clause, servers).map((pattern) => ({ pattern, effect: clause.effect }));
    });
    if (others.some(({ effect }) => effect !== "allow")) toolRules.push(others);
    isReadOnly ||= clauses.some(({ tool }) => tool === CHANGES);
    if (clauses.some(({ tool, effect }) => [CHANGES, OUTSIDE].includes(tool) && effect !== "allow"))
      needingSandbox.push(field);
    for (const { tool } of clauses.filter(isLikelySlip)) {
      const hint = choiceHint(tool, SPELLINGS);
      if (hint.startsWith("Did"))
        report.error([field], "invalid_field", `"${field}" names no tool with "${tool}".`, hint);
    }
  }
  if (isReadOnly) for (const tool of ["write_file", "edit_file", "delete"] as const) denied.add(tool);
  return { denied: [...denied], asked: [...asked], commandRules, toolRules, needingSandbox, isReadOnly };

  function isLikelySlip({ tool, effect }: Clause): boolean {
    const isKnown = builtinToolsOf(tool) || servers.includes(tool) || settings.serverProblems.has(tool);
    return effect !== "allow" && /^[a-z]{4,}$/i.test(tool) && !isKnown && !NOT_OURS.test(tool);
  }
}

/** Tools of other products whose names are near those of ours. */
const NOT_OURS = /^(tasks?\w+|codesearch)$/i;

/** OpenCode's `?` is any one character. Where it takes something away, any text will do. */
function withWideWildcards(rule: Rule): Rule {
  return rule.effect === "allow" ? rule : { ...rule, pattern: rule.pattern.replaceAll("?", "*") };
}
