import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../src/base/log.ts";
import { startTracing } from "../../src/telemetry/start-tracing.ts";
import { attributesOf, expectOneTrace, spansIn, tracedCall } from "./traced-call.js";

async function receiver(status = 200) {
  const batches = [];
  const server = createServer(async (request, response) => {
    batches.push(await json(request));
    response.writeHead(status).end("{}");
  });
  onTestFinished(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const OTEL_EXPORTER_OTLP_ENDPOINT = `http://127.0.0.1:${server.address().port}`;
  return { batches, variables: { OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" } };
}

test("a call is one trace from the caller to the upstream, with no content", async () => {
  const { batches, variables } = await receiver();
  const { passedOn } = await tracedCall({ ...variables, OTEL_SERVICE_NAME: "poets" });
  expectOneTrace(batches, passedOn);
  expect(attributesOf(batches[0].resourceSpans[0].resource)).toMatchObject({ "service.name": "poets" });
  expect(JSON.stringify(batches)).not.toContain("private");
});

test("--log-content adds a tool's arguments, and a receiver that refuses costs only a warning", async () => {
  const { batches, variables } = await receiver(400);
  const { result, code, stderr } = await tracedCall(variables, ["--log-content"]);
  const tool = spansIn(batches).find(({ name }) => name === "execute_tool up__echo");
  expect(attributesOf(tool)["gen_ai.tool.call.arguments"]).toBe('{"text":"private"}');
  expect({ code, content: result.content }).toEqual({ code: 0, content: [{ type: "text", text: "Done." }] });
  expect(stderr).toContain("Traces could not be sent");
});

const endpoint = { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:0" };
test.each([
  [{}, []],
  [{ OTEL_SERVICE_NAME: "a" }, []],
  [{ ...endpoint, OTEL_SDK_DISABLED: "TRUE" }, []],
  [{ ...endpoint, OTEL_TRACES_EXPORTER: "none" }, []],
  [{ ...endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" }, [expect.stringMatching(/"grpc" .*http\/protobuf/)]],
])("there is no tracing with %j", async (env, warnings) => {
  const warned = [];
  const log = { ...silentLog, warn: (message) => warned.push(message) };
  expect(await startTracing({ env, log, content: false })).toBeUndefined();
  expect(warned).toEqual(warnings);
});
