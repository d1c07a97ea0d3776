import { propertiesOf } from "../../base/json.ts";
import { visibleText } from "../../base/text.ts";
import { fillIn, type ReadAnswer, YES } from "../../fronts/typed-answers.ts";
import type { Answer } from "../../harness/harness.ts";
import type { Question } from "../../run/record.ts";
import { oneLine, printable } from "../../telemetry/terminal-text.ts";

export type { ReadAnswer };

export function describeQuestion(question: Question): string {
  if (question.kind === "approval") {
    return visibleText(
      `${question.agent} wants to call ${question.tool} ${JSON.stringify(question.arguments, null, 2)}`,
    );
  }
  return printable(`${question.agent} asks: ${question.message}${question.kind === "url" ? `\n${question.url}` : ""}`);
}

export async function askPerson(question: Question, prompt: ReadAnswer): Promise<Answer> {
  process.stderr.write(`${describeQuestion(question)}\n`);
  if (question.kind === "form" && Object.keys(propertiesOf(question.schema)).length > 0) {
    return fillIn(question.schema, (label) => prompt(`${oneLine(label)}: `));
  }
  const reply = await prompt(question.kind === "approval" ? "Allow it? [y/N] " : "Go on? [y/N] ");
  if (reply === undefined) return { action: "cancel" };
  return { action: YES.test(reply) ? "accept" : "decline" };
}
