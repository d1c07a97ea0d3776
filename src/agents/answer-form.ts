import type { JsonSchema } from "../base/json.ts";

/** The form for a question that brings none of its own. */
export const ANSWER_FORM: JsonSchema = {
  type: "object",
  properties: { answer: { type: "string", title: "Answer" } },
  required: ["answer"],
};
