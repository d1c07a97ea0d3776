import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { listenInTest } from "../../support/loopback.js";
import { workspace } from "../../support/workspace.js";
import { rig } from "./rig.js";

/** An SDK would round the digits, so this answers by hand: with the text of the arguments, and with them as data. */
function answer(line) {
  const { id, method } = JSON.parse(line);
  const args = /"arguments":(\{.*?\})/.exec(line)?.[1];
  const result = {
    initialize: '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}',
    "tools/list": '{"tools":[{"name":"remove","inputSchema":{"type":"object","maxProperties":9223372036854775807}}]}',
    "tools/call": `{"content":[{"type":"text","text":${JSON.stringify(args)}}],"structuredContent":${args}}`,
  }[method];
  return id === undefined ? "" : `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${result}}`;
}

async function overHttp(type, frame) {
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const reply = answer(await text(request));
    response.writeHead(reply ? 200 : 202, { "content-type": type }).end(reply && frame(reply));
  });
  return rig({ url: await listenInTest(server), protocolMode: "legacy" });
}

function overStdio() {
  const program = `import { createInterface } from "node:readline"; ${answer}
    for await (const line of createInterface({ input: process.stdin })) console.log(answer(line) + "\\r");`;
  return rig({ command: "s.mjs", protocolMode: "legacy" }, { workspace: workspace({ "s.mjs": program }) });
}

test.each([
  ["stdio", overStdio],
  ["HTTP with JSON", () => overHttp("application/json", (reply) => reply)],
  ["HTTP with events", () => overHttp("text/event-stream", (reply) => `event: message\r\ndata: ${reply}\r\n\r\n`)],
])("an integer past 2^53 keeps its digits both ways over %s", async (_, serve) => {
  const args = { id: 1234567890123456789n, more: [-9007199254740993n, 0.1], word: "é:1234567890123456789" };
  expect(await (await serve()).call("remove", args)).toEqual({
    content: [
      {
        type: "text",
        text: '{"id":1234567890123456789,"more":[-9007199254740993,0.1],"word":"é:1234567890123456789"}',
      },
    ],
    structuredContent: args,
  });
});
