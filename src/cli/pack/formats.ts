import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { writeFile } from "atomically";
import { zipSync } from "fflate";
import { digest } from "../../base/digest.ts";
import { AgentServeError } from "../../base/errors.ts";
import type { AgentCard } from "../../project/cards/card.ts";
import type { PackFormat } from "./abilities.ts";
import { type PackedFile, START_FILE } from "./contents.ts";
import type { ClientSetting } from "./settings.ts";

type Files = ReadonlyMap<string, PackedFile>;

/** What a client is told of a pack. */
export interface PackInfo {
  readonly name: string;
  readonly version: string;
  readonly description: string;
  readonly author: string;
  readonly abilities: string;
  readonly tools: readonly Pick<AgentCard, "name" | "description">[];
  readonly settings: readonly ClientSetting[];
  readonly needsFolder: boolean;
}

interface Format {
  /** The files that the client reads, by their paths. */
  manifests(listing: PackInfo, files: Files): Record<string, string | object>;
  /** Throws if `output` holds something that is not ours to replace. */
  checkOutput(output: string): void;
  save(output: string, files: Files): Promise<void>;
  howToInstall(output: string, name: string): string;
}

export const SERVER_FILE = "server/index.js";
const FOLDER_SETTING = "AGENT_SERVE_PROJECT_DIR";

// A zip has local times, so this one reads the same in every time zone.
const ZIP_TIME = new Date(2000, 0, 1, 12);
const UNIX = 3;

const mcpb: Format = {
  manifests({ name, version, description, author, abilities, tools, settings, needsFolder }) {
    const folder = {
      type: "directory",
      title: "Folder",
      description: "The folder in which the agents work.",
      required: false,
    };
    const asked = {
      ...Object.fromEntries(settings.map((one) => [one.variable, { ...optionOf(one), required: one.isRequired }])),
      ...(needsFolder && { [FOLDER_SETTING]: folder }),
    };
    const env = Object.fromEntries(Object.keys(asked).map((key) => [key, `\${user_config.${key}}`]));
    const manifest = {
      manifest_version: "0.3",
      ...{ name, version, description },
      long_description: `${description}\n\nWhat the agents may do:\n\n${abilities}`,
      author: { name: author },
      server: {
        type: "node",
        entry_point: SERVER_FILE,
        mcp_config: { command: "node", args: [`\${__dirname}/${SERVER_FILE}`], env },
      },
      tools,
      tools_generated: true,
      compatibility: { platforms: ["darwin", "win32", "linux"], runtimes: { node: ">=20.19.0" } },
      user_config: asked,
    };
    return { "manifest.json": manifest };
  },
  checkOutput(output) {
    if (statSync(output, { throwIfNoEntry: false })?.isDirectory()) throw inTheWay(output, "is a folder");
    if (existsSync(output) && !/\.(mcpb|zip|dxt)$/i.test(output))
      throw inTheWay(output, "is there already, and is no bundle");
  },
  async save(output, files) {
    const entries = inOrder(files).map(([path, file]) => {
      return [path, [file.bytes, { os: UNIX, attrs: ((0o100000 | modeOf(file)) << 16) >>> 0 }]] as const;
    });
    await writeFile(output, zipSync(Object.fromEntries(entries) as Parameters<typeof zipSync>[0], { mtime: ZIP_TIME }));
  },
  howToInstall: (output) => `To install it in Claude Desktop, double-click ${output}.`,
};

const plugin: Format = {
  manifests({ name, version, description, author, settings }, files) {
    const hashes = inOrder(files).map(([path, { bytes }]) => [path, digest(Buffer.from(bytes).toString("latin1"))]);
    // Under names of their own, so that an empty setting does not hide a variable of the user's shell.
    const env = settings.map(({ variable }) => [`AGENT_SERVE_SETTING_${variable}`, `\${user_config.${variable}}`]);
    const server = {
      command: "node",
      args: [`\${CLAUDE_PLUGIN_ROOT}/${SERVER_FILE}`],
      env: { AGENT_SERVE_DATA: "${CLAUDE_PLUGIN_DATA}", ...Object.fromEntries(env) },
    };
    return {
      ".claude-plugin/plugin.json": {
        name,
        // Claude Code takes an update only if the version is another.
        version: `${version.replace(/\+.*/, "")}+${digest(hashes).replace(/[\W_]/g, "").slice(0, 8).toLowerCase()}`,
        description,
        author: { name: author },
        userConfig: Object.fromEntries(settings.map((one) => [one.variable, { ...optionOf(one), default: "" }])),
      },
      ".claude-plugin/marketplace.json": {
        name,
        owner: { name: author },
        metadata: { description },
        plugins: [{ name, source: "./", description }],
      },
      ".mcp.json": { mcpServers: { [name]: server } },
      // A plugin is usually shared through git, where these are usually ignored.
      ".gitignore": "!node_modules/\n!dist/\n!lib/\n!bin/\n",
    };
  },
  checkOutput(output) {
    if (!existsSync(output) || existsSync(join(output, START_FILE))) return;
    if (!statSync(output).isDirectory()) throw inTheWay(output, "is a file");
    if (readdirSync(output).some((name) => name !== ".git"))
      throw inTheWay(output, "has files, and is no packed plugin");
  },
  async save(output, files) {
    // What else is there, such as .git or a README, is the user's.
    for (const folder of ["project", "node_modules"]) rmSync(join(output, folder), { recursive: true, force: true });
    const isTheirs = (path: string): boolean => path === ".gitignore" && existsSync(join(output, path));
    writeTree(output, new Map([...files].filter(([path]) => !isTheirs(path))));
  },
  howToInstall: (output, name) =>
    `To install it: claude plugin marketplace add ${output} && claude plugin install ${name}@${name}`,
};

export const FORMATS: Readonly<Record<PackFormat, Format>> = { mcpb, plugin };

export function writeTree(folder: string, files: Files): void {
  for (const [path, file] of files) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), file.bytes, { mode: modeOf(file) });
  }
}

function optionOf({ variable, description, isSecret }: ClientSetting): object {
  return { type: "string", title: variable, description, sensitive: isSecret };
}

function modeOf({ isExecutable }: PackedFile): number {
  return isExecutable ? 0o755 : 0o644;
}

function inOrder(files: Files): [string, PackedFile][] {
  return [...files].sort(([one], [other]) => (one < other ? -1 : 1));
}

function inTheWay(output: string, fault: string): AgentServeError {
  return new AgentServeError("usage", `${output} ${fault}.`, { place: "--output", hint: "Give another name." });
}
