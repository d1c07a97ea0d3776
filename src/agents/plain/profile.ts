import type { Model } from "../../models/model.ts";
import type { Config, Profile } from "../../project/config/config.ts";
import { readModelKey } from "../../project/config/providers.ts";

/** The model's profile over its provider's: sets unite, and what is unset is inherited. */
export function profileFor({ profiles }: Config, { provider, name }: Pick<Model, "provider" | "name">): Profile {
  const keyed = Object.entries(profiles).map(([key, profile]) => ({ ...readModelKey(key), profile }));
  const named = (model: string): Profile | undefined =>
    keyed.find((key) => key.provider === provider && key.name === model)?.profile;
  const [general, specific] = [named(""), named(name)];
  return {
    excludedTools: [...(general?.excludedTools ?? []), ...(specific?.excludedTools ?? [])],
    toolDescriptionOverrides: { ...general?.toolDescriptionOverrides, ...specific?.toolDescriptionOverrides },
    systemPromptSuffix: specific?.systemPromptSuffix ?? general?.systemPromptSuffix,
    generalPurposeSubagent: specific?.generalPurposeSubagent ?? general?.generalPurposeSubagent,
  };
}
