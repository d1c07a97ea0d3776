import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Log } from "../../base/log.ts";
import { countLines } from "../../base/text.ts";
import { VERSION } from "../../base/version.ts";
import { dialectAt, pluginOf } from "../../project/dialects/dialect.ts";
import { isUrl, resolvePath } from "../../project/files/files.ts";
import type { FileLine } from "../../project/files/problem.ts";
import { modulesOf } from "../../project/sources.ts";
import { boundaryOf } from "../../tools/files/boundary.ts";
import { isInside } from "../../tools/files/real-path.ts";
import { findFiles } from "../../tools/knowledge/find-files.ts";
import { findSkills } from "../../tools/skills/find-skills.ts";
import { programsOf } from "./abilities.ts";
import { addPackage, CodeTracer, packageFolder } from "./code.ts";
import { Contents, foldersUp, START_FILE } from "./contents.ts";
import { SERVER_FILE } from "./formats.ts";
import { type Loaded, modelsOf } from "./settings.ts";

const SCRIPT = /\.(py|[cm]?[jt]sx?|sh|rb)$/i;

/** Takes the cards and all that they name. `included` are more files and folders. */
export async function gatherFiles(
  loaded: Loaded,
  included: readonly string[],
  log: Log,
): Promise<{ contents: Contents; code: CodeTracer }> {
  const { project, settings } = loaded;
  const { cards, config, workspace } = project;
  const contents = new Contents(project, rootsOutside(loaded));
  const code = new CodeTracer(contents, workspace);
  const sources = cards.flatMap(({ source }) => source ?? []);
  const { config: configFile, secrets } = settings.configFiles;
  const naming = [...sources, ...(configFile && !isUrl(configFile) ? [configFile] : [])];
  const namedAt = (word: string): FileLine => firstMention(word, naming);

  for (const source of sources) {
    await contents.add(source, "card", { file: source });
    // This folder is what says that the file is Claude Code's.
    const plugin = pluginOf(source, settings.files);
    if (plugin)
      contents.write(`project/${contents.placeOf(plugin)}/.claude-plugin/.keep`.replace("/./", "/"), "runtime", "");
  }
  for (const path of modulesOf(cards, config)) await code.add(path, namedAt(basename(path)));
  const plain = cards.filter((card) => card.type === "agent");
  for (const folder of new Set(plain.flatMap(({ skillFolders }) => skillFolders))) {
    for (const skill of await findSkills([folder], project, log)) await contents.addFolder(skill.folder, "skill");
  }
  const isState = (path: string): boolean =>
    path === configFile || path === secrets || /[/\\]model-overlays[./\\]/.test(path);
  // The workspace's .env is always read. Only a card that names it wants it.
  const isWanted = (path: string): boolean => path !== join(workspace, ".env") || namesEnvFile(sources);
  for (const path of [...settings.files.read.keys(), ...cards.flatMap(({ ui }) => ui ?? [])]) {
    if (!isState(path) && isWanted(path)) await contents.add(path, "include", namedAt(basename(path)));
  }
  for (const { knowledge, source } of plain) {
    if (!knowledge) continue;
    const { signal } = new AbortController();
    const { files, faults } = await findFiles(knowledge.patterns, await boundaryOf(workspace, project), {
      signal,
      onFolder() {},
    });
    const isPacked = (path: string): boolean =>
      foldersUp(dirname(path)).some((folder) => existsSync(join(workspace, folder, START_FILE)));
    for (const path of [...files.keys()].filter((one) => !isPacked(one)).sort()) {
      await contents.add(join(workspace, path), "knowledge", { file: source });
    }
    for (const message of faults.values()) code.warnings.push({ file: source, code: "not_packed", message });
  }
  for (const path of included.map((one) => resolvePath(workspace, one))) {
    if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) await contents.addFolder(path, "include");
    else if (!existsSync(path)) contents.refuse({ file: "--include" }, `There is no ${path}.`);
    else if (SCRIPT.test(path)) await code.add(path, { file: "--include" });
    else await contents.add(path, "include", { file: "--include" });
  }

  for (const server of programsOf(project)) {
    const cwd = resolve(workspace, server.cwd ?? ".");
    const words = [server.command, ...server.args].filter((word, at) =>
      at === 0 ? isAbsolute(word) : /^[^-~/]/.test(word) || isInside(workspace, word),
    );
    const paths = [...words.map((word) => resolve(cwd, word)), cwd].filter((path) => path !== workspace);
    for (const path of paths.filter((one) => one === server.command || existsSync(one))) {
      const isProgram = path === server.command || SCRIPT.test(path);
      const place = `project/${contents.placeOf(path)}`;
      if (isProgram && !isBinary(path)) await code.add(path, namedAt(basename(path)));
      else if (isProgram)
        contents.refuse(
          namedAt(basename(path)),
          `${path} is a program for this machine only.`,
          "Name one that is on the user's PATH.",
        );
      else if (![...contents.files.keys()].some((one) => `${one}/`.startsWith(`${place}/`))) {
        const hint = `Add it with --include ${contents.placeOf(path) ?? "<path>"}, or write \${VARIABLE} for the user's own.`;
        contents.refuse(
          namedAt(basename(path)),
          `The server "${server.name}" uses ${path}, which is not in the pack.`,
          hint,
        );
      }
    }
  }
  for (const { card, model = "", provider, role } of modelsOf(cards)) {
    const place = { file: card.source, ...namedAt(model) };
    if (Object.hasOwn(config.modelOverlays, model.replace(/\?.*/s, ""))) {
      contents.refuse(
        place,
        `The model "${model}" is defined in this machine's home.`,
        "Name its provider, and put base_url in the config.",
      );
    } else if (provider === "local" && role !== "embedding") {
      contents.refuse(
        place,
        `The model "${model}" needs native code, which cannot travel.`,
        "Name another, or pass --force-model.",
      );
    }
  }
  return { contents, code };
}

/** The folders outside the workspace from which the operator takes cards, skills or a prompt. */
function rootsOutside({ project, settings }: Loaded): string[] {
  // A card may name what lies beside its folder. The name of another product's folder says whose files they are.
  const around = (folder: string): string => dirname(foldersUp(folder).find((one) => !dialectAt(one)) ?? folder);
  const ofCards = project.cards.flatMap(({ source }) => {
    if (!source || isInside(project.workspace, source)) return [];
    return dialectAt(source) ? around(dirname(source)) : dirname(dirname(source));
  });
  const { instruction } = settings.options;
  const named = [
    ...settings.skillFolders,
    ...(instruction ? [dirname(resolvePath(project.workspace, instruction))] : []),
  ];
  return [...ofCards, ...named.filter((folder) => !isInside(project.workspace, folder) && existsSync(folder))];
}

function firstMention(word: string, files: readonly string[]): FileLine {
  for (const file of files) {
    const text = readFileSync(file, "utf8");
    if (text.includes(word)) return { file, line: countLines(text.slice(0, text.indexOf(word))) + 1 };
  }
  return {};
}

function namesEnvFile(cards: readonly string[]): boolean {
  return cards.some((card) => /\{\{file(_silent)?:[ ./]*\.env *\}\}/.test(readFileSync(card, "utf8")));
}

function isBinary(path: string): boolean {
  return existsSync(path) && statSync(path).isFile() && readFileSync(path).subarray(0, 1000).includes(0);
}

/** Adds this program, laid out as npm installs it but without what is native. Only modules need a compiler and zod. */
export async function addRuntime(contents: Contents, hasCode: boolean): Promise<void> {
  // The build puts this file's code in dist/.
  const root = fileURLToPath(new URL("..", import.meta.url));
  const own = "node_modules/agent-serve";
  await addPackage(contents, join(root, "dist"), `${own}/dist`, /^(types|console)$/);
  contents.copy(join(root, "bin", "agent-serve.js"), `${own}/bin/agent-serve.js`, "runtime");
  contents.copy(join(root, "bin", "packed-server.js"), SERVER_FILE, "runtime");
  if (existsSync(join(root, "LICENSE"))) contents.copy(join(root, "LICENSE"), `${own}/LICENSE`, "runtime");
  contents.write(`${own}/package.json`, "runtime", {
    name: "agent-serve",
    version: VERSION,
    type: "module",
    exports: "./dist/index.js",
  });
  contents.write("server/package.json", "runtime", { type: "module" });
  for (const name of hasCode ? ["jiti", "zod"] : []) {
    await addPackage(contents, packageFolder(name, root) ?? name, `node_modules/${name}`, /^(src|README\.md)$/);
  }
}
