import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve, sep } from "node:path";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { asText, itemsOf, withoutUnset } from "../files/fields.ts";
import { isUrl, resolvePath, type SourceFiles } from "../files/files.ts";
import { type Path, type Report, reportThrown } from "../files/problem.ts";
import type { Env } from "./config.ts";
import { expandVariables, inputVariable, variableOf } from "./variables.ts";

/** What the product that a file was written for would know when it starts a server. */
export interface ServerOrigin {
  readonly env: Env;
  readonly files: SourceFiles;
  /** Where a server may start, the likeliest first. */
  readonly folders: readonly [string, ...string[]];
  /** Whether `$NAME` needs no braces. */
  readonly hasBareVariables: boolean;
}

export interface ForeignServer {
  readonly name: string;
  readonly path: Path;
  readonly block: unknown;
}

const PROJECT_FILE = /^(.*)[/\\]\.(?:vscode|cursor|gemini|codex|roo|zed|kiro[/\\]settings)[/\\][^/\\]+$/;

/** `data` is the whole file, whose `inputs` may have defaults. */
export function originOf(
  file: string,
  data: JsonObject,
  { workspace, env, files }: Pick<ServerOrigin, "env" | "files"> & { readonly workspace: string },
): ServerOrigin {
  const folder = isUrl(file) ? workspace : dirname(file).replace(/[/\\]\.claude-plugin$/, "");
  const holder = isUrl(file) ? undefined : PROJECT_FILE.exec(file)?.[1];
  const project = holder && holder !== homedir() ? holder : workspace;
  const pluginData = join(workspace, ".agent-serve", "plugin-data", basename(folder));
  const defaults = [data.inputs ?? []]
    .flat()
    .filter(isJsonObject)
    .flatMap(({ id, default: value }) => (value === undefined ? [] : [[inputVariable(asText(id)), asText(value)]]));
  const filledIn = {
    ...Object.fromEntries(defaults),
    CLAUDE_PROJECT_DIR: project,
    ...withoutUnset(env),
    ...{ workspaceFolder: project, workspaceRoot: project, workspacePath: project, cwd: project },
    ...{ workspaceFolderBasename: basename(project), userHome: homedir(), pathSeparator: sep },
    ...{ CLAUDE_PLUGIN_ROOT: folder, PLUGIN_ROOT: folder, extensionPath: folder },
    ...{ CLAUDE_PLUGIN_DATA: pluginData, PLUGIN_DATA: pluginData },
  };
  const hasBareVariables = /[/\\](\.gemini[/\\]|gemini-extension\.json$)/.test(file);
  return { env: filledIn, files, folders: [project, workspace, folder], hasBareVariables };
}

/** The servers that are switched on in `blocks`, which lies at `at` in the file `data`. */
export function serversIn(blocks: unknown, at: Path, data: JsonObject): ForeignServer[] {
  // Gemini CLI's lists, which it once had at the top.
  const { allowed = data.allowMCPServers, excluded = data.excludeMCPServers } = isJsonObject(data.mcp) ? data.mcp : {};
  const isListed = (name: string): boolean =>
    !itemsOf(excluded).includes(name) && (!Array.isArray(allowed) || allowed.includes(name));
  return Object.entries(isJsonObject(blocks) ? blocks : {})
    .filter(([name, block]) => isListed(name) && !isSwitchedOff(block))
    .map(([name, block]) => ({ name, path: [...at, name], block }));
}

export function isSwitchedOff(block: unknown): boolean {
  return isJsonObject(block) && (asText(block.disabled) === "true" || asText(block.enabled) === "false");
}

const TRANSPORTS = new Map<unknown, string | undefined>([
  ["streamable-http", "http"],
  ["streamableHttp", "http"],
  ["streamable_http", "http"],
  ["local", "stdio"],
  // Copilot's goes with a URL, or with a command that bridges to one.
  ["remote", undefined],
]);

/** These spare a person a question, or set up an editor. None restricts, but those that `serversIn` and `approvalRules` read. */
const PASSED_OVER =
  "disabled enabled default_tools_approval_mode description autoApprove alwaysAllow trust dev gallery version source required".split(
    " ",
  );

const USUAL_READ_SECONDS = 300;

/** A server as another product writes it, with our names for its fields and its variables filled in. */
export async function fromForeignServer(block: unknown, origin: ServerOrigin, report: Report): Promise<unknown> {
  if (!isJsonObject(block)) return expandVariables(block ?? {}, origin.env, report);
  const written = Object.fromEntries(Object.entries(block).filter(([key]) => !PASSED_OVER.includes(key)));
  const { args: writtenArgs, ...inOurSyntax }: JsonObject = JSON.parse(
    JSON.stringify(withCodexVariables(written, origin.env)),
    (_, value) => (typeof value === "string" ? ourVariables(value, origin) : value),
  );
  // Bridges such as mcp-remote fill their arguments in from the server's own `env`.
  const leftToIt = Object.fromEntries(Object.keys(Object(block.env)).map((name) => [name, `\${${name}}`]));
  const { type, httpUrl, serverUrl, environment, envFile, tools, timeout, ...expanded } = {
    ...(expandVariables(inOurSyntax, origin.env, report) as JsonObject),
    args: expandVariables(writtenArgs, { ...leftToIt, ...origin.env }, report, ["args"]),
  } as JsonObject;
  const { startup_timeout_sec, tool_timeout_sec, allowedTools, blockedTools, disallowedTools, ...rest } = expanded;
  const [command, ...args] = Array.isArray(rest.command) ? rest.command : [rest.command];
  const server = { ...rest, command, ...(args.length > 0 && { args }) };
  const fromFile = envFile ? await readEnvFile(asText(envFile), origin, report) : undefined;
  const env = rest.env ?? environment;
  // Products count it in different units and for different things, so it may only lengthen our wait.
  const patience = Number(timeout) / 1000 > USUAL_READ_SECONDS ? Number(timeout) / 1000 : undefined;
  return withoutUnset({
    transport: TRANSPORTS.has(type) ? TRANSPORTS.get(type) : type,
    url: httpUrl ?? serverUrl,
    // Codex has each tool's settings there.
    enabled_tools: isJsonObject(tools) ? allowedTools : (tools ?? allowedTools),
    exclude_tools: blockedTools ?? disallowedTools,
    connect_timeout_seconds: startup_timeout_sec,
    read_timeout_seconds: tool_timeout_sec ?? patience,
    ...server,
    env: fromFile ? { ...fromFile, ...(isJsonObject(env) && env) } : env,
    cwd: command ? folderFor(server, origin) : rest.cwd,
  });
}

/** Codex names the variables that a server gets, and has no syntax for them. */
function withCodexVariables(block: JsonObject, env: Env): JsonObject {
  const { env_vars, http_headers, env_http_headers, bearer_token_env_var: token, ...rest } = block;
  const referring = (pairs: [string, unknown][]): JsonObject =>
    Object.fromEntries(
      pairs.filter(([, name]) => variableOf(env, asText(name))).map(([key, name]) => [key, `\${${name}}`]),
    );
  return {
    ...rest,
    ...(env_vars !== undefined && {
      env: { ...referring(itemsOf(env_vars).map((name) => [name, name])), ...Object(rest.env) },
    }),
    ...((http_headers ?? env_http_headers) !== undefined && {
      headers: { ...Object(http_headers), ...referring(Object.entries(Object(env_http_headers))) },
    }),
    ...(token !== undefined && { access_token: `\${${token}}` }),
  };
}

/** What only an editor could fill in becomes an input, which a variable must give. */
function ourVariables(text: string, { hasBareVariables }: ServerOrigin): string {
  const braced = text
    .replace(/\$\{\{ *(?:secrets|vars?|env)\.(\w+) *\}\}|(?<!\$)\{env:(\w+)\}|^(COPILOT_MCP_\w+)$/g, "$${$1$2$3}")
    .replace(/\$\{(?:localEnv|containerEnv|Env):/g, "$${env:")
    .replace(
      /\$\{(?:config:|command:|secrets?[:.]|keychain:|user_config\.)([^{}]+)\}|(?<!\$)\{(file:[^{}]+)\}/g,
      "$${input:$1$2}",
    )
    .replaceAll("${/}", "${pathSeparator}");
  return hasBareVariables ? braced.replace(/\$([A-Z_][A-Z\d_]*)\b/g, "$${$1}") : braced;
}

async function readEnvFile(path: string, { files, folders }: ServerOrigin, report: Report): Promise<Env | undefined> {
  const file = resolvePath(folders[0], path);
  try {
    const { default: dotenv } = await import("dotenv");
    return dotenv.parse(await files.text(file, { bytes: 1024 * 1024 }));
  } catch (thrown) {
    reportThrown(report, ["envFile"], "unreadable", thrown, file);
    return undefined;
  }
}

/** The folder in which a relative path of the command line leads to a file. */
function folderFor({ command, args, cwd }: JsonObject, { folders }: ServerOrigin): string | undefined {
  if (cwd !== undefined) return resolvePath(folders[0], asText(cwd));
  const paths = [command, args].flat().filter((word) => typeof word === "string" && /^[.\w][^:]*[./]/.test(word));
  const holdsOne = (folder: string): boolean =>
    paths.map((path) => resolve(folder, String(path))).some((path) => existsSync(path) && statSync(path).isFile());
  return folders.find(holdsOne) ?? folders[0];
}
