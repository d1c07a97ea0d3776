import { basename, dirname } from "node:path";
import { isDataFile, isUrl, resolveSource, type SourceFiles } from "../files/files.ts";
import { type Problems, type Report, reportThrown, reportTo } from "../files/problem.ts";
import { parseYaml, type YamlDocument } from "../files/yaml-document.ts";

export const CONFIG_NAMES = /^(agent-serve|fast-agent|fast-?agent\.config)\.ya?ml$/i;
export const SECRETS_NAMES = /^(agent-serve|fast-?agent)\.secrets\.ya?ml$/i;

// Claude Code keeps its history in the file that lists its servers.
const LIMIT = { bytes: 64 * 1024 * 1024 };

export interface ConfigFile extends YamlDocument {
  readonly file: string;
}

export interface ConfigSearch {
  readonly workspace: string;
  readonly home: string | undefined;
  readonly files: SourceFiles;
  readonly problems: Problems;
}

/** The one config file, and the secrets file that goes with it. */
export function findConfigFiles(
  configPath: string | undefined,
  search: ConfigSearch,
): { config?: string; secrets?: string } {
  const folders = [search.home, search.workspace].filter((folder) => folder !== undefined);
  const config = configPath ? namedConfig(configPath, search) : firstIn(folders, CONFIG_NAMES, search);
  if (!configPath && config && dirname(config) !== search.workspace) {
    for (const hidden of search.files.listIfReadable(search.workspace, /^agent-serve\.ya?ml$/i)) {
      reportFor(hidden, search.problems).warn([], "ignored_file", `This is not read, as ${config} is.`);
    }
  }
  const isOurs = config && !isUrl(config) && !isDataFile(config);
  return { config, secrets: firstIn(isOurs ? [dirname(config)] : folders, SECRETS_NAMES, search) };
}

export async function readConfigFile(
  file: string | undefined,
  { files, problems }: Pick<ConfigSearch, "files" | "problems">,
): Promise<ConfigFile | undefined> {
  if (!file) return undefined;
  const report = reportFor(file, problems);
  try {
    const text = await files.text(file, LIMIT);
    const document = isDataFile(file)
      ? await (await import("../files/data-document.ts")).parseDataFile(file, text)
      : parseYaml(text);
    if ("data" in document) return { ...document, file };
    report.error(document.line, document.code, document.message, document.hint);
  } catch (thrown) {
    reportThrown(report, [], "unreadable", thrown);
  }
  return undefined;
}

function reportFor(file: string, problems: Problems): Report {
  return reportTo(problems, () => ({ file }));
}

function namedConfig(configPath: string, { workspace, files, problems }: ConfigSearch): string | undefined {
  const source = resolveSource(workspace, configPath);
  if (isUrl(source) || files.stat(source)) return source;
  reportFor(source, problems).warn([], "missing_file", "There is no such config file.", "Check --config-path.");
  return undefined;
}

function firstIn(folders: readonly string[], names: RegExp, { files, problems }: ConfigSearch): string | undefined {
  for (const folder of folders) {
    const [first, second] = files.listIfReadable(folder, names);
    if (!first) continue;
    if (second) {
      const isOurs = (path: string): boolean => /^agent-serve/i.test(basename(path));
      const report = reportFor(second, problems);
      const rival = basename(first);
      if (isOurs(first) && !isOurs(second)) report.warn([], "ignored_file", `This is not read, as ${rival} is.`);
      else report.error([], "invalid_config", `This and ${rival} are in one folder.`, "Keep one of them.");
    }
    return first;
  }
  return undefined;
}
