import type { VNode } from "preact";
import { type Json, path, request, withQuery } from "../api.ts";
import { timeText } from "../format.ts";
import { ConfirmButton, Heading, Pager } from "../parts/controls.tsx";
import { Empty, Pending } from "../parts/notices.tsx";
import type { Route } from "../state/route.ts";
import { useResource } from "../state/use-resource.ts";

export function ConversationsView({ route }: { route: Route }): VNode {
  const { cursor } = route.query;
  const list = useResource<Json<"ConversationList">>(withQuery("/conversations", { cursor }), {
    isOutdatedBy: (news) => (news.type === "run" ? news.run.conversation_id !== undefined : news.type === "acted"),
  });
  const conversations = list.data?.conversations;

  return (
    <>
      <Heading title="Conversations" about="Yours, the last used first." />
      {!conversations && <Pending of={list} />}
      {conversations?.length === 0 && (
        <Empty title={cursor ? "No older conversations" : "No conversations yet"}>
          Each chat with an agent is one.
        </Empty>
      )}
      {conversations?.[0] && (
        <ol class="page conversations" aria-label="Conversations">
          {conversations.map(({ id, agent = "", title, updated_at }) => (
            <li key={id}>
              <a href={path`#/agents/${agent}?conversation=${id}`}>
                <span class="clip">{title || "Untitled"}</span>
                <small>{[agent, timeText(updated_at)].filter(Boolean).join(" · ")}</small>
              </a>
              <ConfirmButton
                label="Delete"
                question={`Delete "${title || "Untitled"}"? Its unfinished runs are cancelled. Their records stay under Runs.`}
                onConfirm={() => request(path`/conversations/${id}`, { method: "DELETE" })}
              />
            </li>
          ))}
        </ol>
      )}
      <Pager route={route} next={list.data?.next_cursor} />
    </>
  );
}
