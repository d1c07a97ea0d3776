import { anthropic } from "./anthropic.ts";
import { google } from "./google.ts";
import type { Wire } from "./wire.ts";

/** A name may also be the model's whole resource name. */
function modelPath(publisher: string, name: string): string {
  if (/^projects\/[\w./@-]+$/.test(name)) return `/v1/${name}`;
  return `/publishers/${publisher}/models/${encodeURIComponent(name.replace(/^.*models\//, "")).replace("%40", "@")}`;
}

/** Vertex AI speaks each maker's own format, at paths under a project and a location. */
export const geminiOnVertex: Wire = {
  ...google,
  path: ({ name }) => `${modelPath("google", name)}:streamGenerateContent?alt=sse`,
  modelsPath: undefined,
};

export const claudeOnVertex: Wire = {
  ...anthropic,
  // Vertex AI puts an @ before a model's date.
  path: ({ name }) => `${modelPath("anthropic", name.replace(/(?<=^claude-.*)-(?=\d{8}$)/, "@"))}:streamRawPredict`,
  modelsPath: undefined,
  body: (...terms) => ({ ...anthropic.body(...terms), model: undefined, anthropic_version: "vertex-2023-10-16" }),
};
