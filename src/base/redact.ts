/** `API_KEY`, `x-auth-token`, `clientSecret` and `TOKEN_PROD`, but not `max_tokens`, `GIT_AUTHOR` or `KEY_FILE`. */
const SECRET_NAME =
  /(key|token|secrets?|pass(word|wd|phrase)?|auth(orization|entication)?|credentials?|cookies?|dsn)(?![a-z])/i;
const NAME_OF_A_PLACE = /(file|path|dir|sock|ur[il]|host|endpoint|method|type|scopes?)$/i;
/** A shorter value, such as the `ollama` that stands in for a key, would blot out ordinary words. */
const SHORTEST_SECRET = 8;
/** Credentials that are known by their shape: a bearer token, and a key with its middle starred out. */
const QUOTED = [String.raw`(?<=\bBearer )[\w.~+/=-]{16,}`, String.raw`[\w-]{0,16}(?<!\*)\*{4,}\w{2,8}`];

/** The fields of a log line that are never written out. */
export const SECRET_FIELDS: readonly string[] = [
  "authorization",
  "apiKey",
  "api_key",
  "token",
  "secret",
  "password",
  "headers",
  "env",
];

export type Redact = (text: string) => string;

/** Blots out `secrets`, as they are and as JSON and URLs spell them. All other text stays as it is. */
export function redactor(secrets: Iterable<string | undefined>, mask = "[redacted]"): Redact {
  return replacer(patternsOf(secrets), mask);
}

/** For an error or a log line of a service, which may also quote a credential that we do not hold. */
export function redactMessage(text: string, secrets: Iterable<string | undefined>): string {
  return replacer([...patternsOf(secrets), ...QUOTED], "[redacted]")(text);
}

/** The secrets in settings of any shape and depth: the texts with a secret's name, and those inside URLs. */
export function secretsIn(settings: unknown, shortest = SHORTEST_SECRET): string[] {
  const found = new Set<string>();
  const seen = new Set<unknown>();
  const visit = (name: string, value: unknown): void => {
    if (typeof value === "string") {
      if (isSecretName(name)) found.add(withoutScheme(value));
      const url = /^[a-z][\w+.-]*:\/\//i.test(value) ? URL.parse(value) : null;
      if (url) visit(name, { password: url.password, ...Object.fromEntries(url.searchParams) });
    } else if (isPlainData(value) && !seen.has(value)) {
      seen.add(value);
      for (const field of Object.entries(value)) visit(...field);
    }
  };
  visit("", settings);
  return [...found].filter((secret) => secret.length >= shortest);
}

export function isSecretName(name: string): boolean {
  return SECRET_NAME.test(name) && !NAME_OF_A_PLACE.test(name);
}

/** The credential in a header's value, such as the token of `Bearer <token>`. */
export function withoutScheme(value: string): string {
  return value.trim().replace(/^\w+ (?=\S+$)/, "");
}

function isPlainData(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  return Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

function patternsOf(secrets: Iterable<string | undefined>): string[] {
  const spellings = [...secrets].flatMap((secret) =>
    secret ? [secret, JSON.stringify(secret).slice(1, -1), new URLSearchParams({ s: secret }).toString().slice(2)] : [],
  );
  // The longest first, as one secret may begin with another.
  return [...new Set(spellings)]
    .sort((a, b) => b.length - a.length)
    .map((secret) => {
      const literal = secret.replace(/\W/g, "\\$&");
      return secret.length < SHORTEST_SECRET ? `(?<!\\w)${literal}(?!\\w)` : literal;
    });
}

function replacer(patterns: readonly string[], mask: string): Redact {
  if (patterns.length === 0) return (text) => text;
  const pattern = new RegExp(patterns.join("|"), "g");
  return (text) => text.replace(pattern, mask);
}
