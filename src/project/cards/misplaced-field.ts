import { fold } from "../files/yaml-document.ts";
import { CARD_SCHEMAS } from "./card-schema.ts";

const IN_BODY = 'Write the system prompt as the body, or as "instruction".';
const GUESSES = new Map([
  ["systemprompt", IN_BODY],
  ["prompt", IN_BODY],
  ["mcpservers", 'Name servers of the config under "servers", or define them under "mcp_connect".'],
]);

/** Where a field belongs that a card's type does not have, if anywhere. */
export function misplacedField(key: string): string | undefined {
  const isIn = ({ shape }: { readonly shape: object }): boolean =>
    Object.keys(shape).some((field) => fold(field) === fold(key));
  const types = Object.entries(CARD_SCHEMAS).flatMap(([type, schema]) => (isIn(schema) ? [type] : []));
  if (types.length > 0) return `It needs another "type": ${types.join(", ")}.`;
  const isParameter = isIn(CARD_SCHEMAS.agent.shape.request_params.unwrap());
  return GUESSES.get(fold(key)) ?? (isParameter ? 'Put it under "request_params".' : undefined);
}
