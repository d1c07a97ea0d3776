import { join } from "node:path";
import * as z from "zod";
import { anything, count, parseFields, text, textMap } from "../files/fields.ts";
import { type Report, reportTo, reportUnder, warnOfIdleFields } from "../files/problem.ts";
import type { Env, ModelOverlay } from "./config.ts";
import { type ConfigFile, type ConfigSearch, readConfigFile } from "./config-files.ts";
import { expandVariables, variableOf } from "./variables.ts";

const overlaySchema = z.object({
  name: text,
  provider: text,
  model: text,
  connection: z
    .object({
      base_url: text.optional(),
      auth: z.enum(["none", "env", "secret_ref"]).optional(),
      api_key_env: text.optional(),
      secret_ref: text.optional(),
      default_headers: textMap.default({}),
      reasoning_field: anything,
    })
    .prefault({}),
  defaults: z.record(z.string(), z.string().nullable()).default({}),
  metadata: z.looseObject({ context_window: count.optional() }).optional(),
  picker: anything,
});

const secretsSchema = z.record(z.string(), z.object({ api_key: text.optional(), default_headers: textMap.optional() }));

/** Reads the named models in `paths`. Their keys may be in a secrets file in `home`. */
export async function loadOverlays(
  paths: readonly string[],
  home: string,
  env: Env,
  search: ConfigSearch,
): Promise<Record<string, ModelOverlay>> {
  const reportFor = (document: ConfigFile): Report =>
    reportTo(search.problems, (path) => ({ file: document.file, line: document.lineOf(path) }));
  const parse = <T extends z.ZodType>(schema: T, document: ConfigFile, data: unknown): z.output<T> | undefined =>
    parseFields(schema, expandVariables(data, env, reportFor(document)), { report: reportFor(document) });

  const secretsPath = join(home, "model-overlays.secrets.yaml");
  const secretsFile = search.files.isFile(secretsPath) ? await readConfigFile(secretsPath, search) : undefined;
  const secrets = secretsFile && parse(secretsSchema, secretsFile, secretsFile.data.overlays ?? secretsFile.data);
  const overlays = new Map<string, ModelOverlay>();
  for (const path of paths) {
    const document = await readConfigFile(path, search);
    const fields = document && parse(overlaySchema, document, document.data);
    if (!document || !fields) continue;
    const { provider, model, connection } = fields;
    const report = reportUnder(reportFor(document), "connection");
    warnOfIdleFields(connection, { reasoning_field: "Reasoning is sent in the provider's usual field." }, report);
    const secret = secrets?.[connection.secret_ref ?? ""];
    const auth = connection.auth ?? (connection.api_key_env ? "env" : connection.secret_ref && "secret_ref");
    const keys = { none: "", env: variableOf(env, connection.api_key_env ?? ""), secret_ref: secret?.api_key };
    if (auth && keys[auth] === undefined) {
      const hint = auth === "env" ? `Set ${connection.api_key_env ?? "api_key_env"}.` : `Add it to ${secretsPath}.`;
      report.warn([], "missing_key", `The model "${fields.name}" has no key.`, hint);
    }
    const options = Object.entries(fields.defaults).filter((pair): pair is [string, string] => pair[1] !== null);
    const query = options.length > 0 ? `?${new URLSearchParams(options)}` : "";
    overlays.set(fields.name, {
      model: `${model.startsWith(`${provider}.`) ? "" : `${provider}.`}${model}${query}`,
      baseUrl: connection.base_url,
      // Never the provider's own key in place of a missing one: the endpoint is somebody else's.
      apiKey: auth ? (keys[auth] ?? "") : undefined,
      headers: { ...connection.default_headers, ...secret?.default_headers },
      contextWindow: fields.metadata?.context_window,
    });
  }
  return Object.fromEntries(overlays);
}
