import { readFileSync } from "node:fs";
import { join } from "node:path";
import { unzipSync } from "fflate";
import { pdf } from "./documents.js";
import { card, writeFiles } from "./workspace.js";

const packageOf = (name, version, code, dependencies) => ({
  "package.json": JSON.stringify({ name, version, type: "module", exports: "./index.js", dependencies }),
  "index.js": code,
});
const under = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([path, text]) => [`${folder}/${path}`, text]));

/** A workspace with one of each thing that a pack takes, and some that it must leave behind. */
export const TEAM = {
  "agent-serve.yaml": `agent_cards: [agents]
default_model: generic.scripted
mcp:
  servers:
    unused: { command: /home/somebody/server, env: { TOKEN: of-an-unused-server } }`,
  ".env": "TEAM=of-the-env-file\nGENERIC_API_KEY=key-of-the-author-1",
  "agent-serve.secrets.yaml": "openai: { api_key: key-of-the-secrets-file-1 }",
  ".agent-serve/store.db": "of-the-store",
  "agents/notes.txt": "of-no-card",
  "agents/helper.md": card(
    {
      description: "Helps ${TEAM:everybody}.",
      function_tools: ["../tools/quote.ts:quote"],
      skills: ["skills"],
      knowledge: ["docs"],
      memory: true,
      filesystem: "workspace",
      builtin_tools: ["read_file", "write_file"],
    },
    "{{file:style.md}}",
  ),
  "style.md": "Be brief.",
  "skills/tone/SKILL.md": card({ name: "tone", description: "How to write" }, "Be kind."),
  "skills/tone/.env": "of-a-skills-env-file",
  "docs/leave.pdf": pdf([["Leave is 25 days."]]),
  "tools/quote.ts": `import { readFileSync } from "node:fs";
import { z } from "zod";
import { margin } from "./margin.js";

const { unit } = JSON.parse(readFileSync(new URL("unit.json", import.meta.url), "utf8"));

/** Quotes a price. */
export function quote(cost: number): string {
  return \`\${z.number().parse(cost) + margin} \${unit} \${process.env.PRICE_TOKEN ?? "with no token"}\`;
}`,
  "tools/margin.ts": 'import fee from "fee";\nimport tax from "tax";\nexport const margin: number = fee + tax;',
  "tools/unit.json": '{ "unit": "euros" }',
  ...under(
    "node_modules/fee",
    packageOf("fee", "1.0.0", 'import tax from "tax"; export default 100 + tax;', { tax: "2" }),
  ),
  ...under("node_modules/fee/node_modules/tax", packageOf("tax", "2.0.0", "export default 20;")),
  ...under("node_modules/tax", packageOf("tax", "1.0.0", "export default 3;")),
  ...under("node_modules/other", packageOf("other", "1.0.0", "// of-an-unused-package")),
};

/** Unpacks a bundle into `folder`. Gives its files and its manifest. */
export function unpack(bundle, folder) {
  const files = unzipSync(readFileSync(bundle));
  writeFiles(folder, files);
  return { files, manifest: JSON.parse(readFileSync(join(folder, "manifest.json"), "utf8")) };
}

/** A server's `launcher` and `env`, with `values` for its placeholders. The others stay as written, as in a client. */
export function filledIn({ command, args, env }, values) {
  const fill = (text) => text.replace(/\$\{([\w.]+)\}/g, (written, name) => values[name] ?? written);
  if (command !== "node" || args.length !== 1) throw new Error(`Not a script for Node: ${command} ${args}`);
  return {
    launcher: fill(args[0]),
    env: Object.fromEntries(Object.entries(env).map(([name, text]) => [name, fill(text)])),
  };
}
