import { type JsonSchema, propertiesOf } from "../../base/json.ts";
import { isClosed, subschemasOf, withField } from "../../base/subschemas.ts";
import type { AgentInfo } from "../../harness/harness.ts";

// Some clients show their model only a result's structured form, so what the text tells beside the answer goes there too.

type Field = "sources" | "files";

/** The name of each field that an agent's structured result has room for. */
export type ResultFields = Partial<Record<Field, string>>;

/** With no type, since a schema that takes any name lets an answer have a field of its own under the same one. */
const SCHEMAS: Record<Field, JsonSchema> = {
  sources: { description: "The places in its documents that the agent was shown." },
  files: { description: "The files that come with this answer." },
};

/** A card's names are published as written, so in a clash it is ours that changes. */
export function freeName(name: string, isTaken: (name: string) => boolean): string {
  return isTaken(name) ? freeName(`agent_serve_${name}`, isTaken) : name;
}

export function freeField(name: string, schemas: readonly (JsonSchema | undefined)[]): string {
  const parts = schemas.flatMap((schema) => (schema ? subschemasOf(schema, schema) : []));
  return freeName(name, (tried) => parts.some((part) => Object.hasOwn(propertiesOf(part), tried)));
}

/** Almost any tool might return a file, which is too little reason to publish a closed schema otherwise than as written. */
export function resultFieldsOf({ outputSchema, hasKnowledge, writesFiles }: AgentInfo): ResultFields {
  if (!outputSchema) return {};
  const isOpen = !isClosed(outputSchema);
  return {
    ...((isOpen || hasKnowledge) && { sources: freeField("sources", [outputSchema]) }),
    ...((isOpen || writesFiles) && { files: freeField("files", [outputSchema]) }),
  };
}

/** The agent's output schema, with room for those fields. */
export function resultSchemaOf(agent: AgentInfo): JsonSchema | undefined {
  const { outputSchema } = agent;
  if (!outputSchema || !isClosed(outputSchema)) return outputSchema;
  const fields = Object.entries(resultFieldsOf(agent)) as [Field, string][];
  return fields.reduce((schema, [field, name]) => withField(schema, name, SCHEMAS[field]), outputSchema);
}
