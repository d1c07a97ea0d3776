import { mkdirSync, writeFileSync } from "node:fs";
import { createJiti } from "jiti";

const jiti = createJiti(import.meta.url);
const { editorSchemas } = await jiti.import("../src/project/editor-schemas.ts");
const { evalEditorSchema } = await jiti.import("../src/evals/suite-schema.ts");

const folder = new URL("../schemas/", import.meta.url);
mkdirSync(folder, { recursive: true });
for (const [name, schema] of Object.entries({ ...editorSchemas(), "eval.schema.json": evalEditorSchema() })) {
  writeFileSync(new URL(name, folder), `${JSON.stringify(schema, null, 2)}\n`);
}
