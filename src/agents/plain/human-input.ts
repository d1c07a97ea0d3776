import { textBlocks } from "../../messages/messages.ts";
import { LOOP_SOURCE, type OfferedTool } from "./offered-tool.ts";

export const humanInputTool: OfferedTool = {
  name: "__human_input",
  description: "Ask the user a question and wait for the answer.",
  inputSchema: {
    type: "object",
    properties: {
      question: { type: "string" },
      choices: { type: "array", items: { type: "string" }, description: "The only answers allowed, if they are few" },
    },
    required: ["question"],
  },
  source: LOOP_SOURCE,
  annotations: { readOnlyHint: true },
  async call({ question, choices }, context) {
    const allowed = Array.isArray(choices) && choices.length > 0 ? { enum: choices } : {};
    const answer = { type: "string", title: "Answer", ...allowed };
    const schema = { type: "object", properties: { answer }, required: ["answer"] };
    const { action, content } = await context.ask({ kind: "form", message: String(question), schema });
    return { content: textBlocks(action === "accept" ? String(content?.answer) : "The user chose not to answer.") };
  },
};
