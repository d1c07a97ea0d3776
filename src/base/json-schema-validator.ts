import { Ajv, type Options } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { fullFormats } from "ajv-formats/dist/formats.js";
import { inKeyOrder } from "./digest.ts";

// Checking a schema against the meta-schema costs far more than compiling it, and each keyword checks its own value.
const OPTIONS: Options = { useDefaults: true, strict: false, validateSchema: false, meta: false, logger: false };

/** Ajv's regular expressions for formats run out of stack on a few million characters. */
const LONGEST_FORMATTED = 100_000;

/** Hears of each pattern as it is compiled, and gives what is to test texts in its place. */
export type PatternTester = (pattern: string, compiled: RegExp) => (text: string) => boolean;

/** A validator for one schema only, because Ajv keeps all that it compiles, by `$id`. */
export function newValidator(dialect: string, allErrors: boolean, tester: PatternTester): Ajv {
  // Ajv tells patterns apart by their `toString`.
  const regExp = (pattern: string, flags: string): { test(text: string): boolean; toString(): string } => ({
    test: tester(pattern, regExpOf(pattern, flags)),
    toString: () => pattern,
  });
  const options = { ...OPTIONS, allErrors, code: { regExp: Object.assign(regExp, { code: "new RegExp" }) } };
  const ajv = /draft-0[467]/.test(dialect) ? new Ajv(options) : new Ajv2020(options);
  formats.default(ajv);
  for (const [name, test] of Object.entries(FORMATS)) ajv.addFormat(name, test);
  // Ajv's own takes quadratic time on a list of objects.
  return ajv.removeKeyword("uniqueItems").addKeyword({
    keyword: "uniqueItems",
    type: "array",
    schemaType: "boolean",
    errors: false,
    error: { message: "must not have duplicate items" },
    validate: (unique: boolean, items: unknown[]) => !unique || new Set(items.map(identityOf)).size === items.length,
  });
}

function identityOf(item: unknown): unknown {
  return typeof item === "object" || typeof item === "string" ? JSON.stringify(item, inKeyOrder) : item;
}

type Format = (text: string) => boolean;

function short(name: keyof typeof fullFormats): Format {
  const format = fullFormats[name] as RegExp | Format;
  return (text) => text.length <= LONGEST_FORMATTED && (format instanceof RegExp ? format.test(text) : format(text));
}

/** A `data:` URI may have megabytes. Past its start, only its characters are checked. */
function longUri(name: "uri" | "uri-reference"): Format {
  const isUri = short(name);
  return (text) =>
    text.length <= LONGEST_FORMATTED
      ? isUri(text)
      : isUri(text.slice(0, LONGEST_FORMATTED).replace(/%.?$/, "")) &&
        !/[^\w.~!$&'()*+,;=:@/?#%[\]-]|%(?![\da-f]{2})/i.test(text);
}

const SHORT = [
  "email",
  "regex",
  "uri-template",
  "json-pointer",
  "json-pointer-uri-fragment",
  "relative-json-pointer",
] as const;

const FORMATS: Readonly<Record<string, Format>> = {
  ...Object.fromEntries(SHORT.map((name) => [name, short(name)])),
  uri: longUri("uri"),
  "uri-reference": longUri("uri-reference"),
  // Ajv's own takes quadratic time on a text full of colons.
  url: (text) => /^(https?|ftp):\/\/\S+$/i.test(text) && URL.canParse(text),
  byte(text) {
    const unwrapped = text.replace(/\r?\n/g, "");
    return unwrapped.length % 4 === 0 && /^[A-Za-z\d+/]*={0,2}$/.test(unwrapped);
  },
};

/** The usual start of a pattern for base64. With its count spelled out, V8 repeats it without using up its stack. */
const GROUPS_OF_FOUR = /(?<=^\^|\|\^)\((?:\?:)?(\[[\w+/-]+\])\{4\}\)(?!.*\\\d)/;

/** Unicode mode refuses needless escapes such as `\-` and `\_`, which are common in zod's and Python's patterns. */
function regExpOf(written: string, flags: string): RegExp {
  const pattern = written.replace(GROUPS_OF_FOUR, "(?:$1$1$1$1)");
  try {
    return new RegExp(pattern, flags);
  } catch {
    return new RegExp(pattern);
  }
}
