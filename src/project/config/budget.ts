import type * as z from "zod";
import { withoutUnset } from "../files/without-unset.ts";
import type { Budget } from "./config.ts";
import type { budgetSchema } from "./config-schema.ts";

export function toBudget({ tokens, tool_calls, model_calls, seconds }: z.output<typeof budgetSchema> = {}): Budget {
  return withoutUnset({ tokens, toolCalls: tool_calls, modelCalls: model_calls, seconds });
}
