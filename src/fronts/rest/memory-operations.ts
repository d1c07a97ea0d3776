import type { Memory } from "../../harness/harness.ts";
import { findAgent } from "./agent-operations.ts";
import type { Json } from "./json.ts";
import { type Operation, operation, type RestCall } from "./operation.ts";
import * as schemas from "./schemas.ts";

const path = "/api/agents/{agent}/memory";

export const MEMORY_OPERATIONS: readonly Operation[] = [
  operation({
    id: "getMemory",
    method: "get",
    path,
    summary: "Show what an agent remembers of the caller. A memory that all callers share is not shown.",
    json: schemas.Memory,
    async handle(call): Promise<Json<"Memory">> {
      const files = (await ownMemories(call)).flatMap(({ files, workspace }) =>
        Object.entries(files).map(([path, text]) => ({ path, text, workspace: workspace || undefined })),
      );
      const card = call.harness.project.cards.find(({ name }) => name === call.target);
      return { scope: card?.type === "agent" ? card.memory?.scope : undefined, files };
    },
  }),
  operation({
    id: "clearMemory",
    method: "delete",
    path,
    summary: "Remove what an agent remembers of the caller. A memory that all callers share stays.",
    async handle(call) {
      for (const memory of await ownMemories(call)) await call.harness.memories.clear(call.principal, memory);
    },
  }),
];

/** They stay the caller's also where the agent is not theirs to call, such as a child or a card that is gone. */
async function ownMemories(call: RestCall): Promise<Memory[]> {
  const found: Memory[] = [];
  for await (const memory of call.harness.memories.read(call.principal, { agent: call.target })) found.push(memory);
  if (found.length === 0) findAgent(call);
  return found;
}
