import * as z from "zod";
import { anything, flag, textMap } from "../files/fields.ts";

/** The keys of a block that are defaults for model options, each with its option, which checks the value. */
export const OPTION_KEYS: ReadonlyMap<string, string> = new Map([
  ...["reasoning", "streaming_timeout", "service_tier", "web_search", "web_fetch", "x_search", "vision", "api"].map(
    (key) => [key, key] as const,
  ),
  ["reasoning_effort", "reasoning"],
  ["text_verbosity", "verbosity"],
  ["context_window", "context"],
]);

// A sample file leaves values empty, which counts as unset.
const text = z.string().optional();

export const providerSchema = z.object({
  api_key: text,
  base_url: text,
  default_model: text,
  default_headers: textMap.optional(),
  default_provider: text,
  resource_name: text,
  azure_deployment: text,
  api_version: text,
  cache_mode: z.enum(["auto", "prompt", "off"]).optional(),
  cache_ttl: z.enum(["5m", "1h"]).optional(),
  region: text,
  profile: text,
  vertex_ai: z
    .looseObject({ enabled: flag.optional(), project_id: text, location: text, base_url: text, access_token: text })
    .optional(),
  use_default_azure_credential: flag.optional(),
  ...Object.fromEntries([...OPTION_KEYS.keys()].map((key) => [key, anything])),
});
