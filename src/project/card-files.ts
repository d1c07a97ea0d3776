import { basename, isAbsolute, join, resolve, sep } from "node:path";
import { AgentServeError } from "../base/errors.ts";
import { CONFIG_NAMES, SECRETS_NAMES } from "./config/config-files.ts";
import type { Settings } from "./config/settings.ts";
import { dialectAt, KIRO } from "./dialects/dialect.ts";
import { isRepository, isUrl, realPathOf, resolveSource, type SourceFiles } from "./files/files.ts";
import { type Problems, reportThrown, reportTo, shownSource } from "./files/problem.ts";

export interface CardFile {
  /** An absolute path, or a URL. */
  readonly source: string;
  /** Given by its own name, so it must be a card. */
  readonly isNamed: boolean;
  readonly isCardTool: boolean;
  /** The folder with the files of the repository that it is from. */
  readonly repositoryRoot?: string;
}

type FoundFile = Omit<CardFile, "isCardTool">;

const USUAL_IN_REPOSITORY = ["agents", "agent-cards", ".claude/agents", "."];

// Editors and macOS leave hidden files beside the ones that they save.
const CARD_NAMES = /^[^.].*\.(md|markdown|ya?ml|toml)$/i;
const KIRO_NAMES = /^[^.].*\.json$/i;
const README = /^readme([._-][\w-]{2,5})?\.(md|markdown)$/i;

/** The files of `--agent-cards` and `--card-tool`, or of their folders in home, each once. */
export async function findCardFiles(settings: Settings, problems: Problems): Promise<CardFile[]> {
  const { options, home } = settings;
  const found = new Map<string, CardFile>();
  const groups = [
    { given: options.agentCards, usual: !options.definitions?.length && "agent-cards", isCardTool: false },
    { given: options.cardTools, usual: "tool-cards", isCardTool: true },
  ];
  for (const { given, usual, isCardTool } of groups) {
    const implicit = home && usual && settings.files.isFolder(join(home, usual)) ? [join(home, usual)] : [];
    for (const typed of given?.length ? given : implicit) {
      const report = reportTo(problems, () => ({ file: isRepository(typed) ? shownSource(typed) : typed }));
      try {
        const files = await (isRepository(typed) ? expandRepository : expand)(typed, settings);
        for (const file of files ?? []) found.set(realPathOf(file.source), { ...file, isCardTool });
        const hint = `A relative path starts at ${settings.workspace}.`;
        if (!files) report.error([], "missing_file", "No file or folder has this name.", hint);
        else if (files.length === 0 && given?.length && !README.test(basename(typed))) {
          const deeper = `Subfolders are not searched, unless a glob names them: "${join(typed, "**", "*.md")}".`;
          report.warn([], "no_cards", "There are no card files here.", /[*?[{]/.test(typed) ? undefined : deeper);
        }
      } catch (thrown) {
        reportThrown(report, [], "unreadable", thrown);
      }
    }
  }
  return [...found.values()];
}

async function expandRepository(typed: string, settings: Settings): Promise<FoundFile[]> {
  const pins = new (await import("./repositories/pins.ts")).Pins(settings);
  const address = pins.addressOf(typed);
  const root = await pins.open(address);
  for (const path of address.path ? [address.path] : USUAL_IN_REPOSITORY) {
    const files = await expand(`./${path}`, { ...settings, workspace: root });
    // A glob can name `..` in braces.
    const inside = files?.filter(({ source }) => source.startsWith(root + sep)) ?? [];
    if (inside.length > 0) return inside.map((file) => ({ ...file, repositoryRoot: root }));
  }
  const reason = `The repository has no card ${address.path ? `in ${address.path}` : `in ${USUAL_IN_REPOSITORY.join(", ")}`}.`;
  const hint = `Name the folder of the cards after the repository. If they are new, run "agent-serve update".`;
  throw new AgentServeError("invalid_input", reason, { hint });
}

async function expand(typed: string, settings: Settings): Promise<FoundFile[] | undefined> {
  const { workspace, files, privateFiles } = settings;
  const source = resolveSource(workspace, typed);
  const isCard = (path: string): boolean =>
    (CARD_NAMES.test(basename(path)) || (KIRO_NAMES.test(basename(path)) && dialectAt(path) === KIRO)) &&
    ![README, CONFIG_NAMES, SECRETS_NAMES].some((names) => names.test(basename(path))) &&
    !privateFiles.includes(path) &&
    !files.stat(path)?.isDirectory();
  const among = (paths: readonly string[]): FoundFile[] =>
    paths.filter(isCard).map((path) => ({ source: path, isNamed: false }));

  if (isUrl(source)) return [{ source, isNamed: true }];
  if (files.isFolder(source)) return among(filesIn(source, files));
  // A shell has already expanded `agents/*.md`, and with it the README.
  if (files.isFile(source)) return README.test(basename(source)) ? [] : [{ source, isNamed: true }];
  if (!/[*?[{]/.test(typed)) return undefined;

  const { globSync } = await import("tinyglobby");
  const written = typed.startsWith("~") || isAbsolute(typed) ? source : typed;
  const pattern = process.platform === "win32" ? written.replaceAll("\\", "/") : written;
  const search = {
    cwd: workspace,
    absolute: true,
    onlyFiles: false,
    expandDirectories: false,
    ignore: "**/node_modules/*/**",
  };
  const look = (): string[] => globSync(pattern, search).sort();
  const matches = look();
  files.remember(`glob:${pattern}`, matches.join("\n"), () => look().join("\n"));
  if (matches.length === 0) return undefined;
  return among(
    matches.map((match) => resolve(match)).flatMap((path) => (files.isFolder(path) ? filesIn(path, files) : path)),
  );
}

/** Some products search the subfolders of their own folder. Anywhere else they hold includes and scripts. */
function filesIn(folder: string, files: SourceFiles): string[] {
  if (!dialectAt(folder)?.isNested) return files.list(folder, CARD_NAMES);
  const seen = new Set<string>();
  const below = (parent: string): string[] => {
    const real = realPathOf(parent);
    if (seen.has(real)) return [];
    seen.add(real);
    return files.list(parent, /^(?!\.|node_modules$)/).flatMap((path) => {
      if (files.isFolder(path)) return below(path);
      return parent === folder || /\.(md|json)$/i.test(path) ? [path] : [];
    });
  };
  return below(folder);
}
