import * as z from "zod";
import type { JsonObject, JsonSchema } from "../../base/json.ts";
import { VERSION } from "../../base/version.ts";
import type { AgentInfo } from "../../harness/harness.ts";
import { START_RUN } from "./agent-operations.ts";
import type { Operation, RestCall } from "./operation.ts";
import * as schemas from "./schemas.ts";

const COMPONENTS = "#/components/schemas/";

// Not a parameter: whether a key is valid depends on earlier requests, which no schema can say.
const RETRIES = "A request that is sent again with the same `Idempotency-Key` header gets the first one's run.";

const NAMES = z.registry<{ id: string }>();
for (const [id, schema] of Object.entries(schemas)) {
  if (typeof schema !== "string" && !id.endsWith("Query")) NAMES.add(schema, { id });
}

/** Read as inputs, so that a response may gain a field without breaking a client that checks it. */
const SHARED = Object.entries(z.toJSONSchema(NAMES, { io: "input", uri: (id) => COMPONENTS + id }).schemas).map(
  ([id, { $schema, $id, ...schema }]) => [id, schema],
);

/** OpenAPI 3.1, in which each agent that the caller may run has a path with its own input and output. */
export function openApiDocument(operations: readonly Operation[], call: RestCall): JsonObject {
  const { baseUrl, needsToken } = call.response.locals;
  const agents = call.harness.agents(call.principal);
  const paths: Record<string, JsonObject> = {};
  for (const operation of operations) {
    if (operation === START_RUN) continue;
    paths[operation.path] = { ...paths[operation.path], [operation.method]: describe(operation, agents) };
  }
  for (const agent of agents) paths[START_RUN.path.replace("{agent}", agent.name)] = { post: describeRunOf(agent) };
  return {
    openapi: "3.1.0",
    info: { title: call.name, version: VERSION, description: RETRIES },
    servers: [{ url: baseUrl }],
    security: needsToken ? [{ bearer: [] }] : [],
    paths,
    components: {
      schemas: Object.fromEntries([
        ...SHARED,
        [
          "AskRequest",
          offering(
            schemas.AskRequest,
            agents.some((agent) => agent.takesAttachments),
          ),
        ],
        ...agents.flatMap(componentsOf),
      ]),
      securitySchemes: { bearer: { type: "http", scheme: "bearer" } },
    },
  };
}

function describe(operation: Operation, agents: readonly AgentInfo[]): JsonObject {
  const { id, path, summary, body, query, json } = operation;
  const inPath = Array.from(path.matchAll(/\{(\w+)\}/g), ([, name]) => {
    const examples = name === "agent" ? agents.slice(0, 1).map((agent) => agent.name) : undefined;
    return { name, in: "path", required: true, schema: { type: "string", minLength: 1, examples } };
  });
  const inQuery = Object.entries((query && z.toJSONSchema(query).properties) ?? {});
  return {
    operationId: id,
    summary,
    parameters: [...inPath, ...inQuery.map(([name, schema]) => ({ name, in: "query", schema }))],
    requestBody: body && { required: !body.safeParse({}).success, content: asJson(refTo(body)) },
    responses: responsesOf(operation, json && refTo(json)),
  };
}

function describeRunOf({ name, description, outputSchema, takesAttachments }: AgentInfo): JsonObject {
  const request = offering(schemas.RunRequest, takesAttachments);
  const properties = { ...request.properties, input: { $ref: `${COMPONENTS}${name}.input` } };
  const result = { properties: { structured: { $ref: `${COMPONENTS}${name}.output` } } };
  const run = outputSchema ? { allOf: [refTo(schemas.Run), { properties: { result } }] } : refTo(schemas.Run);
  return {
    operationId: `${START_RUN.id}_${name}`,
    summary: START_RUN.summary,
    description,
    requestBody: { required: true, content: asJson({ ...request, properties }) },
    responses: responsesOf(START_RUN, run),
  };
}

/** A request's schema, which allows no attachments where they would be refused. */
function offering(schema: z.ZodType, takesAttachments: boolean): JsonSchema & { properties: JsonObject } {
  const { $schema, properties, ...request } = z.toJSONSchema(schema, { io: "input" });
  return {
    ...request,
    properties: { ...properties, ...(!takesAttachments && { attachments: { type: "array", maxItems: 0 } }) },
  };
}

function responsesOf({ events, downloads, detaches }: Operation, json: JsonSchema | undefined): JsonObject {
  // OpenAPI 3.1 has no `itemSchema`, so tools take a stream's `schema` to be that of each event.
  const item = events && {
    type: "object",
    properties: { data: { contentMediaType: "application/json", contentSchema: refTo(events) } },
  };
  const content = {
    ...(json && asJson(json)),
    ...(downloads && { "*/*": {} }),
    ...(item && { "text/event-stream": { schema: item } }),
  };
  const problem = { content: { "application/problem+json": { schema: refTo(schemas.Problem) } } };
  return {
    ...(json || events || downloads
      ? { 200: { description: "Success.", content } }
      : { 204: { description: "Done." } }),
    ...(detaches && { 202: { description: "The run goes on, at `Location`.", content: asJson(refTo(schemas.Run)) } }),
    "4XX": { description: "The request was refused.", ...problem },
    "5XX": { description: "The run failed, or the server cannot take it now.", ...problem },
  };
}

function componentsOf({ name, inputSchema, outputSchema }: AgentInfo): [string, JsonSchema][] {
  const input = relocated(`${name}.input`, inputSchema);
  return outputSchema ? [input, relocated(`${name}.output`, outputSchema)] : [input];
}

/** A card's schema as a component. Its own references would otherwise point into the root of the document. */
function relocated(id: string, { $schema, $id, ...schema }: JsonSchema): [string, JsonSchema] {
  const rebase = (key: string, value: unknown): unknown =>
    key === "$ref" && typeof value === "string" ? value.replace(/^#(?=\/|$)/, COMPONENTS + id) : value;
  return [id, JSON.parse(JSON.stringify(schema), rebase)];
}

function refTo(schema: z.ZodType): JsonSchema {
  return { $ref: COMPONENTS + NAMES.get(schema)?.id };
}

function asJson(schema: JsonSchema): JsonObject {
  return { "application/json": { schema } };
}
