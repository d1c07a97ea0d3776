import { mkdirSync, writeFileSync } from "node:fs";
import { createJiti } from "jiti";

const { editorSchemas } = await createJiti(import.meta.url).import("../src/project/editor-schemas.ts");

const folder = new URL("../schemas/", import.meta.url);
mkdirSync(folder, { recursive: true });
for (const [name, schema] of Object.entries(editorSchemas())) {
  writeFileSync(new URL(name, folder), `${JSON.stringify(schema, null, 2)}\n`);
}
