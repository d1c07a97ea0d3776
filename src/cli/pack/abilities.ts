import { someOf } from "../../base/text.ts";
import type { AgentCard, PlainCard } from "../../project/cards/card.ts";
import type { ServerConfig, StdioServer } from "../../project/config/config.ts";
import { isRemote, PROVIDERS } from "../../project/config/providers.ts";
import { shownSource } from "../../project/files/problem.ts";
import type { Project } from "../../project/project.ts";
import { modulesOf } from "../../project/sources.ts";
import { modelsOf } from "./settings.ts";

export type PackFormat = "mcpb" | "plugin";

const MOST_NAMED = 8;
const WRITES = ["write_file", "edit_file", "delete"];

const plainOf = (cards: readonly AgentCard[]): PlainCard[] => cards.filter((card) => card.type === "agent");

export function serversOf({ cards, config }: Project): ServerConfig[] {
  const plain = plainOf(cards);
  const search = plain.some((card) => card.builtinTools.includes("web_search")) ? config.web.search?.server : undefined;
  return [
    ...new Set([...plain.flatMap((card) => card.servers.map(({ server }) => server)), ...(search ? [search] : [])]),
  ];
}

/** The upstreams that are started, and the engines of `acp_agents` that some card runs on. */
export function programsOf(project: Project): Pick<StdioServer, "name" | "command" | "args" | "cwd">[] {
  const used = enginesOf(project);
  return [
    ...serversOf(project).filter((server) => server.transport === "stdio"),
    ...Object.entries(project.config.acpAgents).flatMap(([name, { command, args }]) =>
      used.includes(name.toLowerCase()) ? { name, command, args } : [],
    ),
  ];
}

/** The names after `acp.`, in lower case. */
export function enginesOf({ cards }: Project): string[] {
  return modelsOf(cards).flatMap(({ provider, model = "" }) =>
    provider === "acp" ? model.slice(4).replace(/\?.*/s, "").toLowerCase() : [],
  );
}

/** Whether some agent works in a folder of the user's. */
export function needsFolder({ cards }: Project): boolean {
  return plainOf(cards).some(
    (card) =>
      card.filesystem === "workspace" ||
      !!card.engineTools ||
      card.builtinTools.includes("execute") ||
      card.instructionFiles.length > 0,
  );
}

/** What the agents may do on the machine of whoever installs them, by subject. */
export function abilitiesOf(project: Project, urlIncludes: readonly string[]): [subject: string, what: string][] {
  const { cards, config, sandbox } = project;
  const plain = plainOf(cards);
  const who = (test: (card: PlainCard) => boolean, more = ""): string[] => {
    const names = plain.filter(test).map(({ name }) => name);
    return names.length > 0 ? [`${someOf(names, MOST_NAMED)}${more}`] : [];
  };
  const inFolder = (card: PlainCard, tools: readonly string[]): boolean =>
    [...(card.filesystem === "workspace" ? card.builtinTools : []), ...(card.engineTools ?? [])].some((tool) =>
      tools.includes(tool),
    );
  const servers = serversOf(project);
  const addresses = [
    ...servers.flatMap((server) => ("url" in server ? server.url : [])),
    ...plain.flatMap((card) => card.httpTools.map(({ url }) => url)),
    ...cards.flatMap((card) => (card.type === "a2a" ? card.url : [])),
    ...Object.values(config.providers).flatMap(({ base_url }) => (base_url ? String(base_url) : [])),
    ...(config.notify ? [config.notify.url] : []),
    ...urlIncludes,
  ];
  const rows: Record<string, string[]> = {
    shell: who((card) => card.builtinTools.includes("execute"), sandbox ? ", in the sandbox" : ", with no sandbox"),
    reads: who((card) => inFolder(card, ["ls", "read_file", "glob", "grep"]), ", in the user's project"),
    writes: who((card) => inFolder(card, WRITES), ", in the user's project"),
    web: who(
      (card) =>
        [...card.builtinTools, ...(card.engineTools ?? [])].some((tool) => tool.startsWith("web_")) ||
        /[?&](web|x)_?(search|fetch)=/i.test(card.model ?? ""),
    ),
    code: modulesOf(cards, config),
    commands: programsOf(project).map(({ command, args }) => [command, ...args].join(" ")),
    engines: modelsOf(cards).flatMap(({ provider, model = "" }) => (provider === "acp" ? model : [])),
    addresses: addresses.map((url) => shownSource(url)?.replace(/^(\w+:\/\/[^/]+).*/s, "$1") ?? url),
  };
  return Object.entries(rows).map(([subject, items]) => [subject, [...new Set(items)].join("; ") || "none"]);
}

/** What will not work there, or only if the user has something. */
export function cautionsOf(project: Project, format: PackFormat): string[] {
  const { cards, sandbox } = project;
  const plain = plainOf(cards);
  const cautions = [
    ...(format === "plugin" ? ["It needs Node 20.19 or later on the user's PATH."] : []),
    `Memory, the knowledge index and stored runs outlast a restart only if ${format === "plugin" ? "that" : "the client's"} Node has node:sqlite (22.16 or later).`,
  ];
  for (const server of serversOf(project)) {
    if (server.transport === "stdio") cautions.push(...needOf(server.name, server.command, format));
    else if (
      "auth" in server &&
      server.auth.oauth &&
      Object.keys(server.headers).length === 0 &&
      !server.auth.client?.secret
    ) {
      cautions.push(
        `If the server "${server.name}" asks for a sign-in, each user needs a terminal: node server/index.js login ${server.name}.`,
      );
    }
  }
  for (const { provider = "", model, role, card } of modelsOf(cards)) {
    const entry = PROVIDERS.get(provider);
    if (provider === "acp")
      cautions.push(`${model} works only where that coding assistant is installed and signed in.`);
    else if (provider === "local" && role === "embedding") {
      cautions.push(
        `${card.name} will search its knowledge by keywords alone: a local embedding model needs native code.`,
      );
    } else if (provider === "sampling")
      cautions.push("The model sampling will not work: Claude's clients offer no sampling.");
    else if (entry && isRemote(entry) && entry.defaultKey)
      cautions.push(`${model} needs a model server that the user can reach.`);
    else if (entry && isRemote(entry) && entry.cloud) {
      cautions.push(
        `${model} will work with a key or a token only: the libraries for a cloud's own sign-in are not in the pack.`,
      );
    }
  }
  if (sandbox && plain.some((card) => card.builtinTools.includes("execute"))) {
    cautions.push("The sandbox will not work on Windows, and needs bubblewrap on Linux.");
  }
  return [...new Set(cautions)];
}

function needOf(server: string, command: string, format: PackFormat): string[] {
  const isNode = /\.[cm]?[jt]s$|^(node|npx)$/i.test(command);
  if (isNode && format === "plugin") return [];
  if (isNode)
    return [
      `The server "${server}" will not start unless the user has installed Node: the client's own cannot run it.`,
    ];
  const program = /\.py$/i.test(command) ? "Python, and the packages that it imports" : command;
  return [`The server "${server}" will not start unless the user's machine can run ${program}.`];
}
