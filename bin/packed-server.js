// `agent-serve pack` copies this to server/index.js of each bundle and plugin. The client runs it.
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, parse } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const { name, format, settings, projectFlags, serveFlags } = JSON.parse(
  readFileSync(join(root, "server", "start.json"), "utf8"),
);
const { env } = process;

// A client leaves a setting that nobody filled in empty, or as its placeholder.
const isFilled = (value = "") => value.trim() !== "" && !/^\$\{[\w.]+\}$/.test(value);
for (const variable of [...settings, "AGENT_SERVE_PROJECT_DIR", "AGENT_SERVE_DATA"]) {
  const value = [env[`AGENT_SERVE_SETTING_${variable}`], env[variable]].find(isFilled);
  delete env[`AGENT_SERVE_SETTING_${variable}`];
  if (value === undefined) delete env[variable];
  else env[variable] = value.trim();
}

if (format === "mcpb") {
  env.AGENT_SERVE_EMBEDDED = "1";
  // The folder in which a desktop client starts us is nobody's project.
  process.chdir(parse(root).root);
}

// The bundle's own folder is replaced by each new version.
const home = env.AGENT_SERVE_DATA ?? join(homedir(), ".agent-serve", "bundles", name);
const place = ["--workspace", join(root, "project"), "--home", home, ...projectFlags];
const [program, , command, ...words] = process.argv;
// A waiting run, or a server that needs a sign-in, names one of these commands.
const args = ["runs", "login", "memory"].includes(command)
  ? [command, ...place, ...words]
  : ["serve", "--transport", "stdio", "--client-workspace", "--name", name, ...place, ...serveFlags];
process.argv = [program, fileURLToPath(import.meta.url), ...args];
await import(new URL("../node_modules/agent-serve/bin/agent-serve.js", import.meta.url).href);
