import { AgentServeError, choiceHint } from "../base/errors.ts";
import { PROVIDER_SYNONYMS, PROVIDERS } from "../project/config/providers.ts";
import { ALIASES, providerOf } from "./catalogue.ts";
import { type ModelOptions, parseOptions } from "./model-options.ts";

export interface ModelSpec {
  /** A key of `PROVIDERS`. */
  readonly provider: string;
  /** Unset: the provider's default. */
  readonly name: string | undefined;
  readonly options: ModelOptions;
}

const LONGEST = 2000;

/** Reads `[provider(.|/|:)]model[:suffix][?option=value&...]`. Throws `no_model`. */
export function parseModelString(text: string): ModelSpec {
  if (text.length > LONGEST) throw new AgentServeError("no_model", `A model string has at most ${LONGEST} characters.`);
  const place = `model "${text}"`;
  const [written, query] = splitQuery(text);
  const [model, aliasQuery] = expandAlias(written);
  const options = parseOptions([...new URLSearchParams(aliasQuery), ...new URLSearchParams(query)], place);

  const effort = /\.(minimal|low|medium|high|xhigh)$/.exec(model);
  if (effort) {
    const hint = `Write ${model.slice(0, effort.index)}?reasoning=${effort[1]}.`;
    throw new AgentServeError("no_model", "The reasoning effort is an option.", { place, hint });
  }

  const [, prefix = "", rest] = /^([^./:]*)[./:]?(.*)$/s.exec(model) ?? [];
  const named = providerNamed(prefix);
  if (named) return { provider: named, name: rest?.trim() || undefined, options };

  const name = model.toLowerCase();
  const provider = providerOf(name);
  if (provider) return { provider, name, options };

  const nearest = choiceHint(
    prefix,
    rest ? [...PROVIDERS.keys()] : ["passthrough", ...PROVIDERS.keys(), ...ALIASES.keys()],
  );
  const hint =
    prefix.length > 2 && nearest.startsWith("Did")
      ? nearest
      : "Write it as <provider>.<model>, as in openai.gpt-4.1 or generic.llama3.2.";
  throw new AgentServeError("no_model", "No provider is known for this model.", { place, hint });
}

export function splitQuery(text: string): [model: string, query: string] {
  const [model = "", ...query] = text.split("?");
  return [model.trim(), query.join("?")];
}

function providerNamed(prefix: string): string | undefined {
  const lowered = prefix.toLowerCase();
  return PROVIDERS.has(lowered) ? lowered : PROVIDER_SYNONYMS.get(lowered);
}

/** The user's suffix replaces the alias's own: `kimi:groq`. */
function expandAlias(written: string): [model: string, query: string] {
  const [, base = written, suffix] = /^([^:]*)(:[^:]+)$/.exec(written) ?? [];
  const alias = ALIASES.get(base.toLowerCase());
  if (!alias) return [written, ""];
  const [model, query] = splitQuery(alias);
  return [suffix ? model.replace(/:.*|$/, () => suffix) : model, query];
}
