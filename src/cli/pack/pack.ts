import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, isAbsolute, join, posix, resolve, sep } from "node:path";
import { stringify } from "yaml";
import { AgentServeError } from "../../base/errors.ts";
import { secretsIn } from "../../base/redact.ts";
import { someOf } from "../../base/text.ts";
import { membersOf } from "../../project/cards/card.ts";
import { loadSettings } from "../../project/config/load-settings.ts";
import type { Settings } from "../../project/config/settings.ts";
import { isRepository, isUrl, resolvePath, SourceFiles } from "../../project/files/files.ts";
import { noProblems, shownSource } from "../../project/files/problem.ts";
import { checkedWorkspace } from "../../project/load-project.ts";
import type { Problem, ProjectOptions } from "../../project/project.ts";
import { printable } from "../../telemetry/terminal-text.ts";
import { usageError } from "../flag-values.ts";
import { type FlagKey, GROUPS, longName } from "../flags.ts";
import type { Invocation } from "../invocation.ts";
import { logProblems, projectOptions, throwProblems } from "../open-project.ts";
import { projectWarnings } from "../project-warnings.ts";
import { count, nearby, shellWord, table } from "../wording.ts";
import { abilitiesOf, cautionsOf, enginesOf, needsFolder, serversOf } from "./abilities.ts";
import { manifestIn } from "./code.ts";
import { type Contents, type Kind, START_FILE } from "./contents.ts";
import { FORMATS, type PackInfo, writeTree } from "./formats.ts";
import { addRuntime, gatherFiles } from "./gather.ts";
import { checkFields, checkFiles, leakFinder, urlIncludesIn } from "./leaks.ts";
import { packedConfig } from "./packed-config.ts";
import { clientSettings, type Loaded, loadWithStandIns, modelsOf, withoutStandIns } from "./settings.ts";

/** These say how to pack, or name paths, which the pack has its own of. */
const NOT_PASSED_ON = new Set([
  ...Object.keys({ ...GROUPS["Config and folders"], ...GROUPS.Logs }),
  ..."packFormat output include name agentCards cardTools instruction skillsDir skipInvalid trustCards".split(" "),
]);
const OF_THE_PROJECT = { ...GROUPS.Agents, ...GROUPS["Tools and MCP servers"] };

const FOR_DOWNLOADS = /^((https?|no|all)_proxy|NODE_EXTRA_CA_CERTS)$/i;
const MOST_LISTED = 20;

/** The places of the cards, the config and the prompt, from the pack's workspace. */
type PackedPaths = Required<Pick<ProjectOptions, "agentCards" | "cardTools" | "configPath">> &
  Pick<ProjectOptions, "instruction">;

export async function pack(invocation: Invocation): Promise<number> {
  const { flags, typed, stdout, log } = invocation;
  if (invocation.definitions)
    throw usageError("pack", "Agents that are made in code cannot be packed.", "Write them as cards.");
  const formatName = flags.packFormat ?? (/\.mcpb$/i.test(flags.output ?? "") ? "mcpb" : undefined);
  if (!formatName)
    throw usageError(
      "pack",
      "It needs a format.",
      "Pass --format mcpb for Claude Desktop, or --format plugin for Claude Code.",
    );
  const format = FORMATS[formatName];

  const options = projectOptions(invocation);
  const own = await loadSettings(options, checkedWorkspace(options), noProblems(), new SourceFiles());
  const source = await loadPublished(options, own);

  const { contents, code } = await gatherFiles(source, flags.include ?? [], log);
  const { paths, secrets } = await addConfig(contents, source);
  const passed = typed.filter(({ key }) => !NOT_PASSED_ON.has(key));
  for (const { key, value } of passed) {
    checkFields({ [key === "auth" ? "access_token" : key]: value }, () => ({ file: longName(key) }), contents);
  }
  const findLeak = leakFinder(source.project, [
    ...secretsIn(own.env),
    ...secretsIn([...secrets].map(([name, value]) => ({ [name]: value }))),
  ]);
  const checkText = (text: string, file: string): void => {
    const leak = findLeak(text);
    if (leak && contents.errors.every((one) => one.file !== file)) contents.refuse({ file }, leak.message, leak.hint);
  };
  for (const { key, value } of passed) checkText(value ?? "", longName(key));
  await checkFiles(contents, source.project, findLeak);
  throwProblems(contents.errors);

  const { packed, shown } = await loadPacked({ ...options, ...paths }, contents, own);
  const identity = identityOf(flags.name, own.workspace, packed);
  checkText(Object.values(identity).join("\n"), "package.json");
  const output = resolve(flags.output ?? `${identity.name}${formatName === "mcpb" ? ".mcpb" : "-plugin"}`);
  format.checkOutput(output);
  const urls = [...contents.files.values()].flatMap(({ kind, bytes }) =>
    kind === "card" ? urlIncludesIn(Buffer.from(bytes).toString()).map(([url]) => url) : [],
  );
  const abilities = abilitiesOf(packed.project, urls).map(([subject, what]) => [subject, shown(what)]);
  const listing: PackInfo = {
    ...identity,
    abilities: abilities.map(([subject, what]) => `- ${subject}: ${what}`).join("\n"),
    tools: packed.project.cards.flatMap(({ toolOnly, name, description }) => (toolOnly ? [] : { name, description })),
    settings: clientSettings(packed, code.variables, new Set(secrets.keys())),
    needsFolder: needsFolder(packed.project),
  };
  const wordsOf = (isOfProject: boolean): string[] =>
    passed.flatMap(({ key, value }) =>
      key in OF_THE_PROJECT === isOfProject ? `${longName(key)}${value === undefined ? "" : `=${value}`}` : [],
    );
  const pathWords = Object.entries(paths).flatMap(([key, value]) =>
    [value ?? []].flat().map((path) => `${longName(key as FlagKey)}=${path}`),
  );
  contents.write(START_FILE, "runtime", {
    name: listing.name,
    format: formatName,
    settings: listing.settings.map(({ variable }) => variable),
    projectFlags: [...pathWords, ...wordsOf(true)],
    serveFlags: wordsOf(false),
  });
  await addRuntime(contents, code.hasCode);
  for (const [path, value] of Object.entries(format.manifests(listing, contents.files)))
    contents.write(path, "runtime", value);
  throwProblems(contents.errors);
  await format.save(output, contents.files);

  logProblems([...source.project.warnings.filter(({ code }) => code !== "unset_variable"), ...code.warnings], log.warn);
  const cautions = cautionsOf(packed.project, formatName).map(shown);
  const isModelLeft = own.models.configured && modelsOf(packed.project.cards).some(({ model }) => !model);
  if (isModelLeft) cautions.push("The default model of this machine's environment is not in the pack. Pass --model.");
  const rows = (lines: readonly (readonly string[])[]): string => table(lines).replace(/^(?=.)/gm, "  ");
  const settings = listing.settings.map(({ variable, isSecret, isRequired }) => [
    variable,
    [isRequired ? "required" : "optional", ...(isSecret ? ["secret"] : [])].join(", "),
  ]);
  if (formatName === "mcpb" && listing.needsFolder) settings.push(["Folder", "optional"]);
  const place = nearby(output);
  const sections = [
    `Packed ${count(listing.tools.length, "agent")} as ${listing.name}: ${someOf(
      listing.tools.map(({ name }) => name),
      MOST_LISTED,
    )}\n`,
    `What went in:\n${rows(describeContents(contents))}`,
    `Settings that the client asks for:\n${rows(settings.length > 0 ? settings : [["none"]])}`,
    `What it may do:\n${rows(abilities)}`,
    `Limits:\n${rows(cautions.map((caution) => [caution]))}`,
    `${format.howToInstall(shellWord(isAbsolute(place) || formatName === "mcpb" ? place : `.${sep}${place}`), listing.name)}\n`,
  ];
  stdout.write(printable(sections.join("\n")));
  return 0;
}

/** The published agents and those that they call, and no other card. */
async function loadPublished(options: ProjectOptions, own: Settings): Promise<Loaded> {
  const named = [own.options.agentCards, options.cardTools, options.instruction].flat();
  const remote = named.find((one) => one && (isUrl(one) || isRepository(one)));
  if (remote) {
    const hint = "Download or clone it, read it, and pack the files.";
    throw new AgentServeError("invalid_card", "Only cards on this machine can be packed.", {
      place: shownSource(remote),
      hint,
    });
  }
  const { project } = await loadWithStandIns(options, own.workspace, process.env);
  const isLacking = ({ code }: Problem): boolean => ["no_cards", "missing_file"].includes(code);
  throwProblems([
    ...project.errors,
    ...(options.skipInvalid ? [] : projectWarnings(project, options).filter(isLacking)),
  ]);
  const needed = new Set(project.cards.filter(({ toolOnly }) => !toolOnly || project.config.harnessApp));
  for (const card of needed) {
    for (const member of project.cards.filter(({ name }) => membersOf(card).includes(name))) needed.add(member);
  }
  const drafts = [...project.origin.drafts].filter(([file]) => [...needed].some(({ source }) => source === file));
  const filesOf = (isTool: boolean): string[] =>
    drafts.flatMap(([file, { isCardTool }]) => (isCardTool === isTool ? file : []));
  const loaded = await loadWithStandIns(
    { ...options, agentCards: filesOf(false), cardTools: filesOf(true) },
    own.workspace,
    process.env,
  );
  throwProblems(loaded.project.errors);
  return { ...loaded, project: { ...loaded.project, warnings: project.warnings } };
}

/** From package.json and the packed cards. Nothing is taken from a variable, a folder's name or the clock. */
function identityOf(
  given: string | undefined,
  workspace: string,
  { project }: Loaded,
): Pick<PackInfo, "name" | "version" | "description" | "author"> {
  const { name, version, description, author } = manifestIn(workspace);
  const text = (value: unknown): string | undefined => (typeof value === "string" && value.trim()) || undefined;
  const published = project.cards.filter(({ toolOnly }) => !toolOnly);
  const main = published.find(({ isDefault }) => isDefault);
  const written = given ?? text(name) ?? `${main?.name ?? "team"}${published.length === 1 ? "" : "-agents"}`;
  const slug =
    written
      .toLowerCase()
      .match(/[a-z\d]+/g)
      ?.join("-") ?? "agents";
  const ofOnly = published.length === 1 && !main?.description?.includes("${") ? main?.description : undefined;
  return {
    name: slug,
    version: text(version) ?? "1.0.0",
    description:
      text(description) ??
      ofOnly ??
      `The agents ${someOf(
        published.map(({ name }) => name),
        MOST_LISTED,
      )}.`,
    author: text(Object(author).name ?? author)?.replace(/\s*[<(].*/s, "") || slug,
  };
}

async function addConfig(
  contents: Contents,
  { project, settings }: Loaded,
): Promise<{ paths: PackedPaths; secrets: ReadonlyMap<string, string> }> {
  const search = project.config.web.search?.server.name ?? [];
  const used = new Set([serversOf(project).map(({ name }) => name), enginesOf(project), search].flat());
  const { data, secrets, locate } = await packedConfig(settings, used);
  checkFields(data, locate, contents);
  const placesOf = (paths: readonly string[] = []): string[] =>
    paths.flatMap((path) => contents.placeOf(resolvePath(project.workspace, path)) ?? []);
  const hasFiles = (folder: string): boolean =>
    [...contents.files.keys()].some((path) => path.startsWith(`project/${folder}/`));
  const { config: file } = settings.configFiles;
  // A script that the config names is sought beside it.
  const [folder = "."] = placesOf(file && !isUrl(file) ? [dirname(file)] : []);
  const configPath = posix.join(folder, "agent-serve.yaml");
  const skills = { directories: placesOf(settings.skillFolders).filter(hasFiles) };
  contents.write(`project/${configPath}`, "config", stringify({ ...data, skills }), file);
  const { agentCards, cardTools, instruction } = settings.options;
  const [prompt] = placesOf(instruction ? [instruction] : []);
  return {
    secrets,
    paths: { configPath, agentCards: placesOf(agentCards), cardTools: placesOf(cardTools), instruction: prompt },
  };
}

/**
 * Loads the files as they will lie on another machine, with nothing of this one's environment. `shown` takes the
 * folder of that trial out of a text.
 */
async function loadPacked(
  options: ProjectOptions,
  contents: Contents,
  own: Settings,
): Promise<{ packed: Loaded; shown(text: string): string }> {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "agent-serve-pack-")));
  const workspace = join(folder, "project");
  const shown = (text: string): string =>
    withoutStandIns(text)
      .replaceAll(workspace + sep, "")
      .replaceAll(workspace, ".")
      .replaceAll(homedir() + sep, `~${sep}`);
  try {
    writeTree(folder, new Map([...contents.files].filter(([, { kind }]) => kind !== "package")));
    const env = Object.fromEntries(Object.entries(own.env).filter(([name]) => FOR_DOWNLOADS.test(name)));
    const there = { ...options, workspace, home: false as const, skillsDir: undefined, skipInvalid: false };
    const packed = await loadWithStandIns(there, workspace, env);
    const { errors, warnings } = packed.project;
    const lacking = [...errors, ...warnings.filter(({ code }) => code === "missing_file")].map(
      ({ file = "", line, code, message }) => {
        const original = contents.files.get(`project/${shown(file).replaceAll(sep, "/")}`);
        const place = { file: original?.source ?? shown(file), line: original?.kind === "config" ? undefined : line };
        return {
          ...place,
          code,
          message: `This would fail on another machine: ${shown(message)}`,
          hint: "Keep all that it needs in the workspace.",
        };
      },
    );
    throwProblems(lacking);
    return { packed, shown };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function describeContents({ files, leftOut }: Contents): string[][] {
  const pathsOf = (kind: Kind): string[] =>
    [...files].flatMap(([path, file]) => (file.kind === kind ? path.replace(/^project\//, "") : []));
  const packages = pathsOf("package").map((path) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? path);
  const labels: [string, string[]][] = [
    ["cards", pathsOf("card")],
    ["config", pathsOf("config")],
    ["includes", pathsOf("include")],
    ["modules", pathsOf("module")],
    ["packages", [...new Set(packages)]],
    ["skills", pathsOf("skill")],
    ["knowledge", pathsOf("knowledge")],
    ["runtime", ["agent-serve"]],
    ["left out", [...leftOut].map((path) => `${nearby(path)} (private)`)],
  ];
  return labels.flatMap(([label, items]) => items.sort().map((item, at) => [at === 0 ? label : "", item]));
}
