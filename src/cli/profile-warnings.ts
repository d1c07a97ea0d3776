import { choiceHint } from "../base/errors.ts";
import { readProfileKey } from "../models/profile-key.ts";
import { PROVIDERS } from "../models/providers.ts";
import type { Problem, Project } from "../project/project.ts";

export function profileWarnings({ config }: Project): Problem[] {
  return Object.keys(config.profiles).flatMap((key) => {
    const { provider } = readProfileKey(key);
    if (PROVIDERS.has(provider)) return [];
    const message = `The profile "${key}" applies to no model, as its key is not provider or provider:model.`;
    return { code: "invalid_config", message, hint: choiceHint(provider, [...PROVIDERS.keys()]) };
  });
}
