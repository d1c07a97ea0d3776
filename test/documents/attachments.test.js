import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { createHarness } from "agent-serve";
import { scriptedModel } from "agent-serve/testing";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { connectA2a, textOfTask } from "../support/a2a-client.js";
import { acpClient } from "../support/acp-client.js";
import { dataUri, docx, PNG, pdf } from "../support/documents.js";
import { call } from "../support/http-calls.js";
import { connectHttp, connectStdio, textOf } from "../support/mcp-clients.js";
import { certificateFor } from "../support/proxy.js";
import { agentServe, serveHttp } from "../support/serve.js";
import { toolCard } from "../support/tool-bench.js";
import { newFolder, removeFolder, writeFiles } from "../support/workspace.js";

const BILL = pdf([["Invoice 17"], ["Total: 615"]]);
const BILL_TEXT = "[Page 1]\nInvoice 17\n\n[Page 2]\nTotal: 615";
const LETTER = docx(["# Offer", "We pay 90."]);
const PHOTO = { type: "string", contentMediaType: "image/png", contentEncoding: "base64" };
const WORKSPACE = { filesystem: "workspace", builtin_tools: ["read_file"] };

const FILES = {
  "agents/reader.md": toolCard({ attachments: true, default: true }),
  "agents/open.md": toolCard({ attachments: true, ...WORKSPACE }),
  "agents/plain.md": toolCard({}),
  "agents/blind.md": toolCard({ attachments: true, model: "generic.scripted?vision=off" }),
  "agents/native.md": toolCard({ attachments: true, ...WORKSPACE, model: "openai.gpt-test" }),
  "agents/boss.md": toolCard({ attachments: true, agents: ["reader"] }),
  "agents/relay.md": toolCard({ type: "chain", attachments: true, sequence: ["plain"], use_history: undefined }, ""),
  "agents/closed.md": toolCard({
    attachments: true,
    tool_input_schema: { type: "object", properties: { topic: { type: "string" } }, additionalProperties: false },
  }),
  "agents/own.md": toolCard({ tool_input_schema: { type: "object", properties: { attachments: { type: "array" } } } }),
  "agents/plants.md": toolCard({
    tool_input_schema: {
      type: "object",
      properties: { leaves: { type: "array", items: { $ref: "#/$defs/photo" } }, note: { type: "string" } },
      $defs: { photo: PHOTO },
    },
  }),
  "agents/guide.md": toolCard({ knowledge: ["bill.pdf"] }),
  "bill.pdf": BILL,
  "my letter.DOCX": LETTER,
  "dot.png": PNG,
  "note.txt": "\uFEFFKey under the mat.",
  "scan.pdf": pdf([[]]),
  "locked.pdf": pdf([["x"]], { encrypted: true }),
  "cut.pdf": BILL.subarray(0, 60),
  "cut.docx": LETTER.subarray(0, 80),
  "empty.txt": "",
  "huge.pdf": Buffer.alloc(2 ** 24 + 1),
  "blob.bin": Buffer.from([0, 1, 2]),
  ".env": "TOKEN=hidden",
};

/** Makes the tool call that the user's first words spell out. Otherwise it echoes all that it was shown since. */
function echo({ messages }) {
  const partsOf = ({ content }) => [content ?? []].flat().map((part) => part.text ?? part.type ?? part);
  const asked = messages.findIndex(({ role }) => role === "user");
  const [first] = partsOf(messages[asked]);
  if (!first.startsWith("[[")) return partsOf(messages[asked]).join("\n");
  if (asked < messages.length - 1)
    return messages
      .slice(asked + 2)
      .flatMap(partsOf)
      .join("\n");
  const [[name, given]] = JSON.parse(first.split("\n")[0]);
  return { toolCalls: [{ name, arguments: given }] };
}

let outside, cwd, model, site, siteUrl, args, env, local, hosted, remote;
let holdSlowFile;

beforeAll(async () => {
  outside = newFolder();
  cwd = join(outside, "workspace");
  const tls = await certificateFor("localhost");
  site = createServer(tls, (request, response) => {
    if (request.url === "/slow.pdf") return holdSlowFile(() => response.end(BILL));
    if (request.url === "/away") response.writeHead(302, { location: model.url });
    else if (!request.url.startsWith("/bill")) response.writeHead(404);
    response.end(BILL);
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  siteUrl = `https://localhost:${site.address().port}`;
  const config = { web: { allow_hosts: [new URL(siteUrl).host] } };
  writeFiles(cwd, { ...FILES, "agent-serve.yaml": JSON.stringify(config) });
  writeFiles(outside, { "far.txt": "Far away.", "ca.pem": tls.cert });
  symlinkSync(join(outside, "far.txt"), join(cwd, "link.txt"));
  model = await scriptedModel(echo);
  args = ["--agent-cards", "agents", "--store", "memory"];
  const openai = { OPENAI_BASE_URL: model.url, OPENAI_API_KEY: "test-key" };
  env = { ...model.env, ...openai, AGENT_SERVE_MODEL: model.model, NODE_EXTRA_CA_CERTS: join(outside, "ca.pem") };
  [local, hosted] = await Promise.all([
    connectStdio([...args, "--allow-web"], { cwd, env, keep: true }),
    serveHttp([...args, "--transport", "http,a2a"], { cwd, env, keep: true }),
  ]);
  remote = await connectHttp(hosted.url, { keep: true });
});

afterAll(async () => {
  await remote.close();
  await Promise.all([local.close(), hosted.stop(), model.close()]);
  site.close().closeAllConnections();
  removeFolder(outside);
});

const attach = (mcp, agent, ...attachments) => mcp.call(agent, { message: "Read.", attachments });
const shown = async (...given) => textOf(await attach(...given));
const using = (name, given) => JSON.stringify([[name, given]]);
const lastParts = () => model.requests.at(-1).messages.at(-1).content;

async function refusal(calling) {
  const before = model.requests.length;
  const result = await calling();
  expect([result.isError, model.requests.length], textOf(result)).toEqual([true, before]);
  return textOf(result);
}

describe("over MCP", () => {
  test("only a card that asks for it has the argument, which is optional", async () => {
    const schemas = Object.fromEntries((await local.tools()).map(({ name, inputSchema }) => [name, inputSchema]));
    expect(schemas.reader).toMatchObject({ properties: { attachments: { type: "array" } }, required: ["message"] });
    expect(Object.keys(schemas.plain.properties)).toEqual(["message"]);
    expect(await local.ask("reader", "Hello")).toBe("Hello");
    expect(await shown(local, "reader")).toBe("Read.");
    expect(await refusal(() => attach(local, "plain", "note.txt"))).toContain('needs "attachments: true"');
    expect(await refusal(() => attach(local, "reader", 7))).toContain("Invalid arguments");
  });

  test("a path, a file: URI and a data: URI are each read by their kind", async () => {
    const letter = pathToFileURL(join(cwd, "my letter.DOCX")).href;
    expect(await shown(local, "reader", "bill.pdf", letter, "./note.txt", "data:;name=a.txt,caf%C3%A9")).toBe(
      [
        "Read.",
        `[Attachment: bill.pdf]\n${BILL_TEXT}`,
        "[Attachment: my letter.DOCX]\n# Offer\nWe pay 90.",
        "[Attachment: ./note.txt]\nKey under the mat.",
        "[Attachment: a.txt]\ncafé",
      ].join("\n"),
    );
  });

  test("an image goes as an image, whatever type it is said to have", async () => {
    await attach(local, "reader", dataUri(PNG, "application/octet-stream"));
    expect(lastParts().at(-1)).toEqual({ type: "image_url", image_url: { url: dataUri(PNG, "image/png") } });
  });

  test("a PDF, even a scan, goes as it is to a provider that reads one", async () => {
    for (const name of ["bill.pdf", "scan.pdf"]) {
      await attach(local, "native", name);
      expect(lastParts().at(-1).file.file_data).toBe(dataUri(FILES[name], "application/pdf"));
    }
  });

  test.each([
    ["blind", "dot.png", /cannot see the attachment dot.png: it does not take image\/png/],
    ["reader", "scan.pdf", /scan.pdf.*has no text/s],
    ["reader", "locked.pdf", /locked.pdf: The PDF is encrypted/],
    ["reader", "cut.pdf", /cut.pdf: The file is broken/],
    ["reader", "cut.docx", /cut.docx: The file is broken/],
    ["reader", "empty.txt", /empty.txt: The file is empty/],
    ["reader", "huge.pdf", /over the limit of 16 MiB/],
    ["reader", "blob.bin", /blob.bin: The file is not an image/],
    ["reader", "gone.pdf", /gone.pdf/],
    ["reader", "agents", /is a folder/],
    ["reader", ".env", /is private/],
    ["reader", "../far.txt", /is outside/],
    ["reader", "link.txt", /is outside/],
    ["reader", "data:application/pdf;base64,<html>", /not base64/],
    ["reader", dataUri("Hello", "image/png"), /is no image\/png/],
    ["reader", "ftp://localhost/a.pdf", /ftp: URLs cannot be attached/],
  ])("%s fails with %s, and no model is called", async (agent, file, reason) => {
    expect(await refusal(() => attach(local, agent, file))).toMatch(reason);
  });

  test("there is a limit to the number of files", async () => {
    expect(await refusal(() => attach(local, "reader", ...Array(21).fill("note.txt")))).toContain("up to 20");
  });

  test("a URL needs --allow-web, and passes the guard", async () => {
    expect(await shown(local, "reader", `${siteUrl}/bill?signature=secret`)).toBe(
      `Read.\n[Attachment: ${siteUrl}/bill]\n${BILL_TEXT}`,
    );
    expect(await refusal(() => attach(local, "reader", `${siteUrl}/gone`))).toContain("status 404");
    expect(await refusal(() => attach(local, "reader", `${siteUrl}/away`))).toMatch(/redirect.*is refused/);
    expect(await refusal(() => attach(remote, "reader", `${siteUrl}/bill`))).toContain("--allow-web");
  });

  test("a slow file holds up no other call", async () => {
    const held = new Promise((resolve) => {
      holdSlowFile = resolve;
    });
    const slow = shown(local, "reader", `${siteUrl}/slow.pdf`);
    const release = await held;
    expect(await shown(local, "reader", "bill.pdf")).toContain("Total: 615");
    release();
    expect(await slow).toContain("Total: 615");
  });

  test("a caller of a hosted server names a path only if the card has the workspace", async () => {
    for (const path of ["bill.pdf", pathToFileURL(join(cwd, "bill.pdf")).href, "gone.pdf"]) {
      expect(await refusal(() => attach(remote, "reader", path))).toContain("filesystem: workspace");
    }
    expect(await shown(remote, "reader", dataUri(BILL))).toContain(BILL_TEXT);
    expect(await shown(remote, "open", "bill.pdf")).toContain(BILL_TEXT);
    expect(await refusal(() => attach(remote, "open", ".env"))).toContain("is private");
  });

  test("it joins a closed schema, and leaves a card's own argument alone", async () => {
    expect(textOf(await local.call("closed", { topic: "Tax", attachments: ["note.txt"] }))).toBe(
      '{"topic": "Tax"}\n[Attachment: note.txt]\nKey under the mat.',
    );
    expect(textOf(await local.call("own", { attachments: ["note.txt"] }))).toBe('{"attachments": ["note.txt"]}');
  });

  test("a base64 field of the schema goes as its medium", async () => {
    const result = await local.call("plants", { leaves: [PNG.toString("base64")], note: "Green" });
    expect(textOf(result)).toBe(
      '{"leaves": ["[Attachment: leaves[0]]"], "note": "Green"}\n[Attachment: leaves[0]]\nimage_url',
    );
    expect(await refusal(() => local.call("plants", { leaves: ["a leaf!"] }))).toContain(
      "leaves[0]: This is not base64",
    );
  });

  test("a workflow's member gets the file", async () => {
    expect(await shown(local, "relay", "bill.pdf")).toContain(BILL_TEXT);
  });

  test("an agent hands its child an attachment, and no other file of the workspace", async () => {
    const handing = (name) => using("agent__reader", { message: "Look.", attachments: [name] });
    const ask = async (name) => textOf(await local.call("boss", { message: handing(name), attachments: ["bill.pdf"] }));
    expect(await ask("bill.pdf")).toBe(`Look.\n[Attachment: bill.pdf]\n${BILL_TEXT}`);
    expect(await ask("note.txt")).toContain("takes no files of the server's workspace");
  });

  test.each([
    ["open", "bill.pdf", BILL_TEXT],
    ["open", "my letter.DOCX", "We pay 90."],
    ["open", "dot.png", "image_url"],
    ["open", "scan.pdf", "The PDF has no text"],
    ["open", "locked.pdf", "The PDF is encrypted"],
    ["native", "bill.pdf", "\nfile"],
  ])("read_file of %s shows %s", async (agent, file_path, seen) => {
    expect(await local.ask(agent, using("read_file", { file_path }))).toContain(seen);
  });
});

test("REST takes attachments beside a prompt and among the arguments", async () => {
  const attachments = [dataUri(BILL)];
  const ask = (body) => call(`${hosted.url}/ask`, { body: { prompt: "Read.", attachments, ...body } });
  expect((await ask()).json.answer).toContain(BILL_TEXT);
  const run = await call(`${hosted.url}/api/agents/reader/runs`, {
    body: { input: { message: "Read.", attachments } },
  });
  expect(run.json.result.answer).toContain(BILL_TEXT);
  for (const body of [{ agent: "plain" }, { attachments: ["bill.pdf"] }]) {
    expect((await ask(body)).json).toMatchObject({ code: "invalid_input" });
  }
});

test("A2A's files are read for any agent", async () => {
  const a2a = await connectA2a(hosted.url);
  const send = async (agent, ...parts) => textOfTask(await a2a.send(parts, { agent }));
  const raw = (bytes, filename) => ({ raw: bytes.toString("base64"), filename });
  expect(await send("plain", { text: "Read." }, raw(BILL, "bill.pdf"), raw(LETTER, "offer.docx"))).toBe(
    `Read.\n[Attachment: bill.pdf]\n${BILL_TEXT}\n[Attachment: offer.docx]\n# Offer\nWe pay 90.`,
  );
  expect(await send("reader", { data: { message: "Read.", attachments: [dataUri(BILL)] } })).toContain(BILL_TEXT);
  await expect(send("plain", raw(FILES["locked.pdf"], "locked.pdf"))).rejects.toThrow(/encrypted/);
});

const SEARCH = using("search_knowledge", { query: "total" });
const SOURCES = [{ file: "bill.pdf", page: 2 }];
const SOURCES_TEXT = "Sources:\n- bill.pdf, page 2";

test("the sources that an agent was shown are in the result, and in the stored run", async () => {
  const { content, _meta } = await remote.call("guide", { message: SEARCH });
  expect([content[1].text, _meta.sources]).toEqual([SOURCES_TEXT, SOURCES]);
  expect((await call(`${hosted.url}/api/runs/${_meta.run_id}`)).json.result.sources).toEqual(SOURCES);
  expect((await call(`${hosted.url}/ask`, { body: { agent: "guide", prompt: SEARCH } })).json.sources).toEqual(SOURCES);
  const { artifacts } = await (await connectA2a(hosted.url)).send(SEARCH, { agent: "guide" });
  expect(artifacts[1]).toMatchObject({ parts: [{ text: SOURCES_TEXT }], metadata: { sources: SOURCES } });
  expect((await remote.call("guide", { message: "Hello" }))._meta).not.toHaveProperty("sources");
});

test("ACP's embedded files and links are read, and its answers name their sources", async () => {
  const editor = await acpClient([...args, "--no-permissions"], { cwd, env });
  const session = await editor.newSession();
  const { text } = await session.prompt([
    { type: "resource", resource: { uri: "file:///offer.docx", blob: LETTER.toString("base64") } },
    { type: "resource_link", name: "bill.pdf", uri: pathToFileURL(join(cwd, "bill.pdf")).href },
  ]);
  expect(text).toBe(`[Attachment: offer.docx]\n# Offer\nWe pay 90.\n[Attachment: bill.pdf]\n${BILL_TEXT}`);
  await session.setMode("guide");
  expect((await session.prompt(SEARCH)).text).toContain(SOURCES_TEXT);
});

test("run takes files as the shell names them, and binary stdin", async () => {
  const run = (more, input) =>
    agentServe(["run", "plain", ...more, "--workspace", cwd, "--card", join(cwd, "agents")], {
      cwd: outside,
      env,
      input,
    });
  const [both, secret] = await Promise.all([
    run(["Read.", "-", "--attach", "far.txt", "--attach", "note.txt"], BILL),
    run(["Read.", "--attach", "workspace/.env"]),
  ]);
  expect(both.stdout.trim(), both.stderr).toBe(
    `Read.\n[Attachment: far.txt]\nFar away.\n[Attachment: note.txt]\nKey under the mat.\n[Attachment: stdin]\n${BILL_TEXT}`,
  );
  expect([secret.code, secret.stderr]).toEqual([2, expect.stringContaining("is private")]);
});

test("the library takes paths and bytes for any agent", async () => {
  const harness = await createHarness({ agentCards: "agents/plain.md", workspace: cwd, env });
  onTestFinished(() => harness.close());
  const attachments = ["note.txt", { name: "b.pdf", bytes: BILL }];
  expect((await harness.run("plain", "Read.", { attachments }).result).text).toBe(
    `Read.\n[Attachment: note.txt]\nKey under the mat.\n[Attachment: b.pdf]\n${BILL_TEXT}`,
  );
  expect(() => harness.run("plain", "Read.", { attachments: [BILL] })).toThrow(/list of files/);
});
