import { execFile } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { marked } from "marked";
import { describe, expect, onTestFinished, test } from "vitest";
import { FLAGS, longName } from "../src/cli/flags.ts";
import { rowsIn } from "../src/fronts/acp/permission-table.ts";
import { CARD_FIELDS } from "../src/project/cards/card-schema.ts";
import { splitCommandLine } from "../src/project/config/command-line.ts";
import { configSchema } from "../src/project/config/config-schema.ts";
import { isRemote, PROVIDERS } from "../src/project/config/providers.ts";
import { textIn } from "./support/evals.js";
import { followGuide } from "./support/guide.js";
import { connectStdio } from "./support/mcp-clients.js";
import { agentServe, cleanEnvironment, LAUNCHER, serveHttp } from "./support/serve.js";
import { workspace } from "./support/workspace.js";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const markdownIn = (folder) =>
  readdirSync(join(ROOT, folder))
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(folder, name));
const EXAMPLES = readdirSync(join(ROOT, "examples")).map((name) => join("examples", name, "README.md"));
const PAGES = [
  ...[".", "docs", "docs/guides"].flatMap(markdownIn),
  ...EXAMPLES.filter((page) => existsSync(join(ROOT, page))),
];

function tokensOf(page, ...types) {
  const found = [];
  marked.walkTokens(marked.lexer(readFileSync(join(ROOT, page), "utf8")), (token) => {
    if (types.includes(token.type)) found.push(token);
  });
  return found;
}

const anchorOf = (heading) =>
  heading.text
    .toLowerCase()
    .replace(/[^\w\- ]/g, "")
    .replaceAll(" ", "-");

const helps = new Map();

function helpOf(command) {
  if (!helps.has(command))
    helps.set(
      command,
      agentServe([command, "--help"]).then(({ stdout }) => stdout),
    );
  return helps.get(command);
}

describe.for(PAGES)("%s", (page) => {
  const blocks = tokensOf(page, "code").map(({ lang = "", text }) => ({ words: lang.split(" "), text }));
  const files = blocks.flatMap(({ words, text }) =>
    words.filter((word) => word.startsWith("file=")).map((word) => [word.slice(5), `${text}\n`]),
  );
  const shell = blocks.filter(({ words }) => words[0] === "sh");
  const scripts = shell.filter(({ words }) => words.includes("run"));
  const commands = shell.flatMap(({ text }) =>
    [...text.replaceAll("\\\n", " ").matchAll(/(?:^|npx |[|&] |=\S+ )agent-serve +([^|#\n]*)/gm)].map(
      ([, rest]) => rest,
    ),
  );

  test("links only to what exists", () => {
    const local = tokensOf(page, "link", "image").filter(({ href }) => !/^\w+:/.test(href));
    const broken = local.filter(({ href }) => {
      const [path, anchor] = href.split("#");
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(join(ROOT, target)) || (anchor && !tokensOf(target, "heading").map(anchorOf).includes(anchor));
    });
    expect(broken.map(({ href }) => href)).toEqual([]);
  });

  if (commands.length > 0) {
    test("uses only commands and flags that exist", async () => {
      for (const line of commands) {
        const command = line.match(/^[a-z]+/)?.[0] ?? "serve";
        const help = await helpOf(command);
        if (command !== "serve") expect(help, line).toContain(`agent-serve ${command}`);
        const flags = line.replace(/"[^"]*"|'[^']*'/g, "").match(/(?<=^|\s)--?[a-z][\w-]*/g) ?? [];
        for (const flag of flags) expect(help + (await helpOf("serve")), line).toMatch(new RegExp(`${flag}(?![\\w-])`));
      }
    });
  }

  for (const { text } of shell.filter(({ text }) => text.startsWith("curl "))) {
    test("has a request that is answered", async () => {
      const [, address, ...words] = splitCommandLine(text.replaceAll("\\\n", " "), "linux");
      const valuesOf = (flag) => words.filter((_, at) => words[at - 1] === flag);
      const { url } = await serveHttp(["--transport", "http,a2a", "--model", "passthrough"]);
      const response = await fetch(url + new URL(address).pathname, {
        method: "POST",
        headers: valuesOf("-H").map((header) => header.split(": ")),
        body: valuesOf("-d")[0],
      });
      expect([response.status, await response.text()]).toEqual([200, expect.stringContaining("Hello")]);
    });
  }

  if (files.length + scripts.length > 0) {
    test("has files that load and commands that work", async () => {
      const cwd = workspace(Object.fromEntries(files));
      if (files.some(([path]) => path.startsWith("agents/") || path === "agent-serve.yaml")) {
        const cards = existsSync(join(cwd, "agents")) ? ["--agent-cards", "agents"] : [];
        const { stdout } = await agentServe(["check", "--json", ...cards], { cwd });
        const { errors, warnings } = JSON.parse(stdout);
        expect([...errors, ...warnings.filter(({ code }) => code === "unknown_field")]).toEqual([]);
      }
      mkdirSync(join(cwd, "node_modules"));
      symlinkSync(ROOT, join(cwd, "node_modules", "agent-serve"), "junction");
      symlinkSync(join(ROOT, "node_modules", "zod"), join(cwd, "node_modules", "zod"), "junction");
      const bin = workspace({
        "agent-serve": `#!/bin/sh\nexec "${process.execPath}" "${LAUNCHER}" "$@"\n`.replaceAll("\\", "/"),
      });
      chmodSync(join(bin, "agent-serve"), 0o755);
      const { env, remove } = cleanEnvironment({ PATH: `${bin}${delimiter}${process.env.PATH}` });
      onTestFinished(remove);
      for (const script of scripts) {
        const { text } = script;
        const next = blocks[blocks.indexOf(script) + 1];
        const running = promisify(execFile)("sh", ["-ec", text], { cwd, env });
        running.child.stdin.end();
        const stdout = expect.stringContaining(next?.words.includes("output") ? next.text : "");
        await expect(running, text).resolves.toMatchObject({ stdout });
      }
    });
  }
});

describe("each step prints what the guide shows", () => {
  test("in the tutorial, and the entry that it installs answers from another folder", async () => {
    const { home, env } = await followGuide("first-agent", ({ messages, tools }) => {
      const last = messages.at(-1);
      if (!tools?.length) return "Paris.";
      if (last.role === "tool") return JSON.stringify({ zone: "europe", euros: Number(textIn(last)) });
      return { toolCalls: [{ name: "price", arguments: { kilograms: 2.5, zone: "europe" } }] };
    });
    const { mcpServers } = JSON.parse(readFileSync(join(home, ".claude.json"), "utf8"));
    const [launcher, ...args] = mcpServers["agent-serve"].args;
    const client = await connectStdio(args, { launcher, env });
    const { structuredContent } = await client.call("shipping", { city: "Lisbon", kilograms: 2.5 });
    expect(structuredContent).toEqual({ zone: "europe", euros: 12 });
  }, 180_000);

  test("from a wrong answer to a test in CI", async () => {
    await followGuide("wrong-answer", ({ messages }) => {
      if (messages.at(-1).role === "user") return { toolCalls: [{ name: "find_order", arguments: { number: 1042 } }] };
      const knowsLimit = textIn(messages[0]).includes("30 days");
      return knowsLimit ? "No. It came 41 days ago, and the limit is 30 days." : "Yes, you can return the kettle.";
    });
  }, 180_000);
});

test("the README's table has every page", () => {
  const linked = tokensOf("README.md", "link").map(({ href }) => join(href));
  expect(PAGES.filter((page) => page.startsWith("docs") && !linked.includes(page))).toEqual([]);
});

test("the troubleshooting page quotes only messages that the source has", () => {
  const names = readdirSync(join(ROOT, "src"), { recursive: true }).filter((name) => name.endsWith(".ts"));
  const source = names.map((name) => readFileSync(join(ROOT, "src", name), "utf8")).join("\n");
  const quoted = tokensOf("docs/troubleshooting.md", "table")[0].rows.flatMap(([cell]) =>
    cell.text.slice(1, -1).split("`, `"),
  );
  expect(quoted.filter((text) => !source.includes(text))).toEqual([]);
});

describe("the reference", () => {
  const codeIn = (...pages) => pages.flatMap((page) => tokensOf(`docs/${page}.md`, "codespan").map(({ text }) => text));
  const rowsOf = (page) =>
    tokensOf(`docs/${page}.md`, "table").flatMap(({ rows }) => rows.map((row) => row.map(({ text }) => text)));
  const lacking = (names, spans) => names.filter((name) => !spans.some((span) => span.split(/[ :]/).includes(name)));

  test("has every flag", () => {
    const flags = Object.keys(FLAGS).filter((key) => !FLAGS[key].hidden);
    expect(lacking(flags.map(longName), codeIn("command-line", "evals", "clients", "observability"))).toEqual([]);
  });

  test("has every field of a card", () => {
    expect(lacking(CARD_FIELDS, codeIn("cards", "workflows", "a2a", "migrating"))).toEqual([]);
  });

  test("has every limit, with its default", () => {
    const number = (text) => Number.parseInt(text.replaceAll(",", ""), 10) * (text.endsWith("MiB") ? 2 ** 20 : 1);
    const documented = rowsOf("config").flatMap(([, value, setting = ""]) => {
      const key = /^`limits\.(\w+)`/.exec(setting)?.[1];
      return key ? [[key, number(value)]] : [];
    });
    expect(Object.fromEntries(documented)).toEqual(configSchema.parse({}).limits);
  });

  test("has every hosted provider, with its key and default model", () => {
    const rows = rowsOf("models").map((cells) => cells.join(" "));
    for (const [name, { keyVariables, defaultModel = "" }] of [...PROVIDERS].filter(([, entry]) => isRemote(entry))) {
      const row = rows.find((text) => text.startsWith(`\`${name}\``));
      for (const fact of [keyVariables[0], defaultModel]) expect(row, name).toContain(fact);
    }
  });

  test("has a table of permissions that can be read", () => {
    const { text } = tokensOf("docs/acp.md", "code").find(({ text }) => text.startsWith("| Server"));
    expect(rowsIn(text).map(({ permission }) => permission)).toEqual(["allow_always", "reject_always"]);
  });
});
