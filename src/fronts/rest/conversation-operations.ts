import type { ConversationInfo } from "../../harness/harness.ts";
import { type Json, timeJson } from "./json.ts";
import { type Operation, operation } from "./operation.ts";
import * as schemas from "./schemas.ts";

export const CONVERSATION_OPERATIONS: readonly Operation[] = [
  operation({
    id: "listConversations",
    method: "get",
    path: "/api/conversations",
    summary: "List the caller's conversations, the last used first, a page at a time.",
    query: schemas.PageQuery,
    json: schemas.ConversationList,
    async handle({ harness, principal, query }): Promise<Json<"ConversationList">> {
      const { conversations, nextCursor } = await harness.conversations.list(principal, query);
      return { conversations: conversations.map(conversationJson), next_cursor: nextCursor };
    },
  }),
  operation({
    id: "getConversation",
    method: "get",
    path: "/api/conversations/{id}",
    summary: "Show a conversation's messages and answers.",
    json: schemas.Conversation,
    async handle({ harness, principal, target }): Promise<Json<"Conversation">> {
      const conversation = await harness.conversations.transcript(target, principal);
      const messages = conversation.messages.map(({ runId, content, ...message }) => ({
        ...message,
        content: [...content],
        run_id: runId,
      }));
      return { ...conversationJson(conversation), messages };
    },
  }),
  operation({
    id: "deleteConversation",
    method: "delete",
    path: "/api/conversations/{id}",
    summary: "Delete a conversation, and cancel its unfinished runs. The records of its runs stay.",
    handle: ({ harness, principal, target }) => harness.conversations.delete(target, principal),
  }),
];

function conversationJson({ id, agent, title, createdAt, updatedAt }: ConversationInfo): Json<"ConversationSummary"> {
  const created = createdAt === undefined ? undefined : timeJson(createdAt);
  return { id, agent, title, created_at: created, updated_at: timeJson(updatedAt) };
}
