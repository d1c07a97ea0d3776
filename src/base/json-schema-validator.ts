import { Ajv, type Options } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { inKeyOrder } from "./digest.ts";

// Checking a schema against the meta-schema costs far more than compiling it, and each keyword checks its own value.
const OPTIONS: Options = {
  useDefaults: true,
  strict: false,
  validateSchema: false,
  meta: false,
  logger: false,
  code: { regExp: Object.assign(regExpOf, { code: "new RegExp" }) },
};

/** A validator for one schema only, because Ajv keeps all that it compiles, by `$id`. */
export function newValidator(dialect: string, allErrors: boolean): Ajv {
  const options = { ...OPTIONS, allErrors };
  const ajv = /draft-0[467]/.test(dialect) ? new Ajv(options) : new Ajv2020(options);
  formats.default(ajv);
  // Ajv's own take quadratic time: on a list of objects, and on a text full of colons.
  ajv.addFormat("url", (text) => /^(https?|ftp):\/\/\S+$/i.test(text) && URL.canParse(text));
  return ajv.removeKeyword("uniqueItems").addKeyword({
    keyword: "uniqueItems",
    type: "array",
    schemaType: "boolean",
    errors: false,
    error: { message: "must not have duplicate items" },
    validate: (unique: boolean, items: unknown[]) =>
      !unique || new Set(items.map((item) => JSON.stringify(item, inKeyOrder))).size === items.length,
  });
}

/** Unicode mode refuses needless escapes such as `\-` and `\_`, which are common in zod's and Python's patterns. */
function regExpOf(pattern: string, flags: string): RegExp {
  try {
    return new RegExp(pattern, flags);
  } catch {
    return new RegExp(pattern);
  }
}
