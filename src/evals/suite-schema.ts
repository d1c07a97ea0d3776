import * as z from "zod";
import type { JsonSchema } from "../base/json.ts";
import { isBlock } from "../messages/messages.ts";
import { editorSchema } from "../project/editor-schemas.ts";
import { anyMap, names, text, textMap } from "../project/files/fields.ts";
import { ASSERTION_TYPES } from "./assertions.ts";

export const TYPE_NAMES = [...Object.keys(ASSERTION_TYPES), "assert-set"].flatMap((name) => [name, `not-${name}`]);

const share = z.number().min(0).max(1);
const blocks = z.array(z.unknown().refine(isBlock, 'must be a block such as { type: "text", text: "…" }'));

const assertionFields = {
  type: z.enum(TYPE_NAMES),
  value: z.unknown().optional(),
  threshold: z.number().min(0).optional(),
  weight: z.number().min(0).optional(),
  metric: text.optional().describe("A name for it in reports"),
};

const assertionSchema = z.strictObject({
  ...assertionFields,
  assert: z.array(z.strictObject(assertionFields)).optional().describe("The members of an assert-set"),
});

const turnFields = {
  message: z.string().min(1).optional().describe("A message to the agent"),
  input: anyMap.optional().describe("Arguments for the agent's input schema"),
  vars: anyMap.optional().describe("Another name for input"),
  content: blocks.optional().describe("A message that is more than text, as MCP content blocks"),
  attachments: z.array(text).optional().describe("Files of the workspace that go with it"),
  assert: z.array(assertionSchema).optional(),
};

const conversation = z.array(
  z.strictObject({
    role: z.enum(["user", "assistant", "tool"]),
    text: z.string().optional(),
    content: blocks.optional(),
    calls: z.array(z.looseObject({ name: text, arguments: anyMap })).optional(),
    name: text.optional(),
    isError: z.literal(true).optional(),
  }),
);

const sharedFields = {
  agent: text.optional(),
  tools: anyMap.optional().describe("Fixed results by tool. Such a tool is not really called"),
  approve: names.optional().describe("The tools whose calls are approved. Any other approval is denied"),
  answers: z.array(z.unknown()).optional().describe("Answers to the agent's questions, in order. null declines"),
  caller: z
    .strictObject({ name: text.optional(), claims: anyMap.optional() })
    .optional()
    .describe("Whom the agent takes the caller for"),
  threshold: share.optional().describe("Pass if the weighted mean of the assertions reaches this"),
  assert: turnFields.assert,
};

export const testSchema = z.strictObject({
  description: text.optional(),
  ...turnFields,
  ...sharedFields,
  turns: z
    .array(
      z.union([z.string().min(1), z.strictObject(turnFields)], {
        error: "must be a message, or have a message or an input",
      }),
    )
    .min(1)
    .optional(),
  memory: z.record(z.string(), textMap).optional().describe("The files that each agent remembers at the start"),
  history: z.record(z.string(), conversation).optional().describe("What came before the first turn, by agent"),
});

const fileFields = {
  description: text.optional(),
  agent: sharedFields.agent,
  judge: text.optional().describe("The model for llm-rubric, unless --judge names one"),
  defaultTest: z.strictObject(sharedFields).optional().describe("What every test has, beside its own"),
};

/** Each test is checked by itself, so that all mistakes are told at once. */
export const fileSchema = z.strictObject({ ...fileFields, tests: z.array(z.unknown()).min(1) });

export type FileFields = z.output<typeof fileSchema>;
export type TestFields = z.output<typeof testSchema>;
export type AssertionFields = z.output<typeof assertionSchema>;

export function evalEditorSchema(): JsonSchema {
  const table = z.string().describe("file://cases.csv or file://cases.jsonl");
  const tests = z.union([table, z.array(z.union([table, testSchema]))]);
  return editorSchema("agent-serve tests", z.strictObject({ ...fileFields, tests }));
}
