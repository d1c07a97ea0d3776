import { once } from "node:events";
import { createServer } from "node:http";
import { Client } from "@modelcontextprotocol/client";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer as OldServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { createMcpHandler, InMemoryTransport, McpServer } from "@modelcontextprotocol/server";
import { defineAgent } from "agent-serve";
import express from "express";
import { describe, expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { asker, calls, callThenRelay, heldScript, last, said } from "../support/harness.js";
import { call } from "../support/http-calls.js";
import { openLibrary } from "../support/library.js";
import { listenInTest } from "../support/loopback.js";
import { CLIENTS, connectHttp, textOf } from "../support/mcp-clients.js";

const echo = defineAgent({ name: "echo", instruction: "echo" });
const asking = defineAgent({ name: "asking", instruction: "asking", card: { human_input: true } });
const history = (request) =>
  said(request)
    .filter((_, index) => index % 2 === 0)
    .join(" ");
const askColour = callThenRelay("__human_input", { question: "Colour?" });
const blue = () => ({ action: "accept", content: { answer: "blue" } });

const listen = (app) => listenInTest(createServer(app));

describe.for([
  ["v2", McpServer],
  ["1.x", OldServer],
])("on the user's own %s server", ([, Server]) => {
  async function connect(register, { sessionId, authInfo } = {}) {
    const server = new Server({ name: "own", version: "1" });
    register(server);
    const [near, far] = InMemoryTransport.createLinkedPair();
    far.sessionId = sessionId;
    const send = near.send.bind(near);
    near.send = (message, options) => send(message, { ...options, authInfo });
    const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
    client.setRequestHandler("elicitation/create", blue);
    await server.connect(far);
    await client.connect(near);
    onTestFinished(() => client.close());
    return client;
  }

  test("an agent is published under any name and schema, with progress", async () => {
    const rater = defineAgent({ name: "rater", output: z.object({ stars: z.number() }) });
    const { harness, model } = await openLibrary([rater], ['{"stars":4}']);
    const options = { name: "rate", input: z.object({ dish: z.string() }), render: ({ dish }) => `Rate ${dish}.` };
    const client = await connect((server) => harness.registerAgent(server, rater, options));
    const [tool] = (await client.listTools()).tools;
    expect(tool).toMatchObject({
      name: "rate",
      inputSchema: { required: ["dish"] },
      outputSchema: { required: ["stars"] },
    });
    const progress = [];
    const result = await client.callTool(
      { name: "rate", arguments: { dish: "soup" } },
      { onprogress: ({ message }) => progress.push(message) },
    );
    expect(result.structuredContent).toEqual({ stars: 4 });
    expect(said(model.requests[0])).toEqual(["Rate soup."]);
    expect(progress).toContain("rater: asking generic.scripted");
  });

  test("a structured result names its files, unless the tool's schema is the user's to publish", async () => {
    const card = { builtin_tools: ["write_file"] };
    const writer = defineAgent({ name: "writer", output: z.strictObject({ rows: z.number() }), card });
    const write = calls("write_file", { file_path: "/outputs/a.csv", content: "a" });
    const { harness } = await openLibrary([writer], (request) =>
      last(request).role === "tool" ? '{"rows":1}' : write,
    );
    const client = await connect((server) => {
      harness.registerAgent(server, writer);
      server.registerTool("own", {}, (context) => harness.callFromTool(writer, "go", context));
    });
    await client.listTools();
    const resultOf = async (name) => (await client.callTool({ name, arguments: { message: "go" } })).structuredContent;
    expect(await resultOf("writer")).toMatchObject({ rows: 1, files: [{ name: "a.csv" }] });
    expect(await resultOf("own")).toEqual({ rows: 1 });
  });

  test("JSON Schema is published as it is written, and checked", async () => {
    const input = {
      type: "object",
      properties: { city: { type: "string" }, zip: { $ref: "#/$defs/zip" } },
      $defs: { zip: { type: "integer" } },
      anyOf: [{ required: ["city"] }, { required: ["zip"] }],
      not: { required: ["city", "zip"] },
    };
    const weather = defineAgent({ name: "weather", input });
    const { harness } = await openLibrary([echo, weather], history);
    const client = await connect((server) => {
      harness.registerAgent(server, weather);
      harness.registerAgent(server, echo, { input });
      expect(() => harness.registerAgent(server, echo, { input: { city: z.string() } })).toThrow("z.object");
    });
    const { tools } = await client.listTools();
    expect(tools.map(({ inputSchema: { $schema, ...schema } }) => schema)).toEqual([input, input]);
    expect(textOf(await client.callTool({ name: "echo", arguments: { zip: 7 } }))).toBe('{"zip":7}');
    expect(textOf(await client.callTool({ name: "echo", arguments: { zip: "7" } }))).toContain('"zip" must be integer');
  });

  test("text that render gives, now or later, is the message of an agent with a schema too", async () => {
    const weather = defineAgent({ name: "weather", input: z.object({ city: z.string() }) });
    const { harness } = await openLibrary([weather], history);
    const render = async ({ city }) => `Rain in ${city}?`;
    const client = await connect((server) => harness.registerAgent(server, weather, { render }));
    expect(textOf(await client.callTool({ name: "weather", arguments: { city: "Oslo" } }))).toBe("Rain in Oslo?");
  });

  test("sessions with no auth keep their histories apart", async () => {
    const { harness } = await openLibrary([echo], history);
    for (const sessionId of ["s1", "s2"]) {
      const client = await connect((server) => harness.registerAgent(server, echo), { sessionId });
      expect(textOf(await client.callTool({ name: "echo", arguments: { message: sessionId } }))).toBe(sessionId);
    }
  });

  test("the session and the signed-in caller keep histories apart, and scopes hold", async () => {
    const secret = defineAgent({ name: "secret", card: { required_scopes: ["admin"] } });
    const { harness } = await openLibrary([echo, secret], history);
    const register = (server) => {
      harness.registerAgent(server, "echo");
      harness.registerAgent(server, "secret");
      const inputSchema = z.object({ message: z.string() });
      server.registerTool("keyed", { inputSchema }, ({ message }, context) =>
        harness.callFromTool(echo, message, context, { conversation: "k" }),
      );
    };
    const as = (sessionId, sub) =>
      connect(register, { sessionId, authInfo: { token: "t", clientId: "app", scopes: [], extra: { sub } } });
    const [ann, annAgain, bob] = [await as("s1", "ann"), await as("s2", "ann"), await as("s3", "bob")];
    const say = async (client, name, message) => textOf(await client.callTool({ name, arguments: { message } }));
    expect([await say(ann, "echo", "1"), await say(annAgain, "echo", "2"), await say(ann, "echo", "3")]).toEqual([
      "1",
      "2",
      "1 3",
    ]);
    expect([await say(ann, "keyed", "4"), await say(bob, "keyed", "5"), await say(annAgain, "keyed", "6")]).toEqual([
      "4",
      "5",
      "4 6",
    ]);
    expect(await say(ann, "secret", "7")).toContain('no agent "secret"');
  });

  test("a cancel hangs up on the model, and a question reaches the client", async () => {
    const { script, asked } = heldScript(askColour, (request) => asker(request) === "echo");
    const { harness } = await openLibrary([echo, asking], script);
    const client = await connect((server) => [echo, asking].map((agent) => harness.registerAgent(server, agent)));
    const controller = new AbortController();
    client.callTool({ name: "echo", arguments: { message: "x" } }, { signal: controller.signal }).catch(() => {});
    const hungUp = once((await asked).signal, "abort");
    controller.abort();
    await hungUp;
    expect(textOf(await client.callTool({ name: "asking", arguments: { message: "x" } }))).toBe("got blue");
  });
});

test("a question reaches a 2026 client of the user's own server, and its calls share no history", async () => {
  const { harness } = await openLibrary([echo, asking], (request) =>
    (asker(request) === "echo" ? history : askColour)(request),
  );
  const handler = createMcpHandler(() => {
    const server = new McpServer({ name: "own", version: "1" });
    for (const agent of [echo, asking]) harness.registerAgent(server, agent);
    return server;
  });
  const { ask } = await connectHttp(await listen(express().all("/mcp", toNodeHandler(handler))), {
    client: "modern",
    onElicit: blue,
  });
  expect([await ask("asking", "x"), await ask("echo", "1"), await ask("echo", "2")]).toEqual(["got blue", "1", "2"]);
});

test("as express middleware it guards its own routes, and leaves the app's alone", async () => {
  const { harness } = await openLibrary([echo], () => "hello");
  const token = "a-long-enough-secret-for-tests";
  const app = express()
    .use(express.json())
    .use("/x", await harness.middleware({ tokens: [`ann:${token}`] }));
  const url = await listen(app.get("/x/api/mine", (_, response) => response.send("mine")));
  for (const client of CLIENTS)
    expect(await (await connectHttp(`${url}/x`, { client, token })).ask("echo", "hi")).toContain("hello");
  expect((await fetch(`${url}/x/api/agents`)).status).toBe(401);
  expect(await (await fetch(`${url}/x/api/mine`)).text()).toBe("mine");
});

test("middleware takes its principal from the app's sign-in, so that users are kept apart", async () => {
  const { harness } = await openLibrary([echo], () => "hello");
  const signIn = (request, _, next) => {
    request.auth = JSON.parse(request.get("x-auth"));
    next();
  };
  const token = "a-long-enough-secret-for-tests";
  const url = await listen(
    express()
      .use(signIn)
      .use("/own", await harness.middleware({ authenticate: (request) => request.auth.login }))
      .use("/tokens", await harness.middleware({ tokens: [`cat:${token}`] }))
      .use(await harness.middleware()),
  );
  const as = (auth, path, options) => call(url + path, { ...options, headers: { "x-auth": JSON.stringify(auth) } });
  const [ann, bob] = [{ extra: { sub: "ann" } }, { extra: { sub: "bob" } }];
  const { run_id, conversation_id } = (await as(ann, "/ask", { body: { prompt: "hi", conversation_id: "new" } })).json;
  expect((await as(ann, "/api/runs")).json.runs).toMatchObject([{ id: run_id }]);
  expect((await as(bob, "/api/runs")).json.runs).toEqual([]);
  expect((await as(bob, `/api/runs/${run_id}`)).status).toBe(404);
  expect((await as(bob, "/ask", { body: { prompt: "hi", conversation_id } })).status).toBe(404);
  expect((await as({ ...bob, login: "ann" }, `/own/api/runs/${run_id}`)).status).toBe(200);
  expect((await as(ann, `/tokens/api/runs/${run_id}`, { token })).status).toBe(404);
  expect(await as({ role: "user" }, "/api/runs")).toMatchObject({
    status: 403,
    text: expect.stringContaining("authenticate"),
  });
});

test("middleware with no tokens grants no scope", async () => {
  const { harness } = await openLibrary([echo, defineAgent({ name: "pay", card: { required_scopes: ["hr"] } })], []);
  const url = await listen(express().use(await harness.middleware()));
  const { agents } = await (await fetch(`${url}/api/agents`)).json();
  expect(agents.map(({ name }) => name)).toEqual(["echo"]);
});
