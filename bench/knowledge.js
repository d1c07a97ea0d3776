// The quality and the growth of `search_knowledge`, through a server on stdio. See docs/knowledge.md.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { median } from "./rig/samples.js";
import { ROOT } from "./rig/stage.js";

const USAGE = `node bench/knowledge.js <folder of the Cranfield collection> [quality] [growth] [--model m] [--store url]
The folder has cran.all.1400.xml, cran.qry.xml and cranqrel.trec.txt.`;
const LEAST_NDCG = 0.36;
const MOST_GROWTH = 3;

const options = { model: { type: "string" }, store: { type: "string" } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const [folder, ...named] = positionals;
const ROWS = { quality, growth };
if (!folder || named.some((row) => !(row in ROWS))) {
  console.error(USAGE);
  process.exit(2);
}

const read = (name) => readFileSync(join(resolve(folder), name), "utf8");
const within = (xml, tag) => [...xml.matchAll(new RegExp(`<${tag}>(.*?)</${tag}>`, "gs"))].map(([, text]) => text);
const flat = (text = "") => text.replace(/\s+/g, " ").trim();
const documents = within(read("cran.all.1400.xml"), "doc").map((xml) => ({
  id: flat(within(xml, "docno")[0]),
  title: flat(within(xml, "title")[0]),
  text: flat(within(xml, "text")[0]),
}));
const queries = within(read("cran.qry.xml"), "title").map(flat);
// The judgments number the queries by their position, not by <num>.
const relevant = queries.map(() => new Set());
for (const line of read("cranqrel.trec.txt").trim().split("\n")) {
  const [query, , id, grade] = line.trim().split(/\s+/);
  if (Number(grade) > 0) relevant[query - 1].add(id);
}

const scratch = mkdtempSync(join(tmpdir(), "agent-serve-knowledge-"));

function workspace(files, model) {
  const cwd = mkdtempSync(join(scratch, "workspace-"));
  mkdirSync(join(cwd, "docs"));
  for (const [name, text] of files) writeFileSync(join(cwd, "docs", `${name}.md`), text);
  const card = { knowledge: ["docs"], knowledge_model: model, use_history: false, model: "passthrough" };
  writeFileSync(join(cwd, "finder.md"), `---\n${JSON.stringify(card)}\n---\nYou search.\n`);
  return cwd;
}

/** Starts a server and searches once, which waits for the index. */
async function serve(cwd) {
  const store = values.store ? ["--store", values.store] : [];
  const args = [join(ROOT, "bin/agent-serve.js"), "--card", "finder.md", "--transport", "stdio", ...store];
  const transport = new StdioClientTransport({
    command: process.execPath,
    args,
    cwd,
    env: process.env,
    stderr: "pipe",
  });
  let log = "";
  transport.stderr.on("data", (chunk) => {
    log += chunk;
  });
  const client = new Client({ name: "bench", version: "1" });
  const began = performance.now();
  await client.connect(transport);
  const search = async (query, limit) => {
    const message = `***CALL_TOOL search_knowledge ${JSON.stringify({ query, limit })}`;
    const { content } = await client.callTool({ name: "finder", arguments: { message } }, { timeout: 1_800_000 });
    if (/keywords alone|Not searched/.test(content[0].text)) throw new Error(content[0].text.slice(-500));
    return [...content[0].text.matchAll(/^\[docs\/(\w+)\.md, line/gm)].map(([, id]) => id);
  };
  if ((await search("flow")).length === 0) throw new Error(`Nothing was found.\n${log}`);
  const seconds = (performance.now() - began) / 1000;
  return { search, seconds, indexed: () => Number(/(\d+) indexed/.exec(log)[1]), close: () => client.close() };
}

function report(measure, figure, isMet = true) {
  console.log(`| ${measure} | ${isMet ? figure : `**missed: ${figure}**`} |`);
  if (!isMet) process.exitCode = 1;
}

async function quality() {
  const files = documents.map(({ id, title, text }) => [id, `# ${title}\n\n${text}\n`]);
  const gain = (hits) => hits.slice(0, 10).reduce((sum, hit, rank) => sum + (hit ? 1 / Math.log2(rank + 2) : 0), 0);
  for (const model of new Set([undefined, values.model])) {
    const server = await serve(workspace(files, model));
    let sum = 0;
    for (const [at, query] of queries.entries()) {
      const ranked = [...new Set(await server.search(query, 20))];
      sum += gain(ranked.map((id) => relevant[at].has(id))) / gain([...relevant[at]]);
    }
    await server.close();
    const ndcg = sum / queries.length;
    const how = model ? `with ${model}` : "keywords alone";
    report(`nDCG@10, ${how}`, ndcg.toFixed(3), values.store !== undefined || ndcg >= LEAST_NDCG);
    report(`the same: start to first answer, s`, server.seconds.toFixed(1));
  }
}

/** Documents of three sections, made of the collection's sentences, so that words are as common as they really are. */
function mixed(count) {
  const sentences = documents.flatMap(({ text }) => text.split(" . "));
  let seed = 1;
  const pick = (list) => {
    seed = (seed * 48271) % 2147483647;
    return list[seed % list.length];
  };
  const section = () => `## ${pick(documents).title}\n\n${[1, 2, 3, 4].map(() => pick(sentences)).join(". ")}\n`;
  return Array.from({ length: count }, (_, at) => [`d${at}`, [section(), section(), section()].join("\n")]);
}

async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** The search alone is a call less one whose query has no word, and so never reaches the index. */
async function growth() {
  const folders = [1000, 10_000].map((count) => workspace(mixed(count), values.model));
  const servers = [];
  for (const cwd of folders) {
    const first = await serve(cwd);
    await first.close();
    const again = await serve(cwd);
    report(`${first.indexed()} documents: start to first answer, s`, first.seconds.toFixed(1));
    report("the same, after a restart", again.seconds.toFixed(1));
    report("the same: documents indexed again", again.indexed(), again.indexed() === 0);
    servers.push(again);
  }
  const kinds = { "the collection's questions": queries, "the commonest words": queries.map(() => "flow pressure") };
  for (const [kind, asked] of Object.entries(kinds)) {
    // In turn, so that both meet the same load.
    const times = servers.map(() => []);
    const floor = [];
    for (const query of asked) {
      for (const [at, server] of servers.entries()) times[at].push(await timed(() => server.search(query)));
      floor.push(await timed(() => servers[0].search("?")));
    }
    const [small, large] = times.map(median);
    for (const [what, less] of [
      ["a whole call", 0],
      ["the search alone", median(floor)],
    ]) {
      const ratio = (large - less) / (small - less);
      const figure = `${(small - less).toFixed(1)} and ${(large - less).toFixed(1)}: ${ratio.toFixed(2)}×`;
      report(`${kind}, ${what}, median ms`, figure, ratio <= MOST_GROWTH);
    }
  }
  await Promise.all(servers.map((server) => server.close()));
}

execFileSync(process.execPath, ["scripts/build.js", "--no-types"], { cwd: ROOT, stdio: "inherit" });
console.log("| measure | figure |\n| --- | --- |");
try {
  for (const row of named.length > 0 ? named : Object.keys(ROWS)) await ROWS[row]();
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
