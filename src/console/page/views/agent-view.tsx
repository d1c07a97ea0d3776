import type { VNode } from "preact";
import type { Json } from "../api.ts";
import { CardPanel } from "../parts/card-panel.tsx";
import { Composer } from "../parts/composer.tsx";
import { Heading } from "../parts/controls.tsx";
import { Empty } from "../parts/notices.tsx";
import { Questions } from "../parts/question.tsx";
import { Transcript } from "../parts/transcript.tsx";
import type { Route } from "../state/route.ts";
import { useSession } from "../state/session.ts";
import { useChat } from "../state/use-chat.ts";

export function AgentView({ route: { segments, query } }: { route: Route }): VNode {
  const [, name] = segments;
  const agent = useSession().agents.find((each) => each.name === name);
  if (agent) return <Playground key={name} agent={agent} conversation={query.conversation} />;
  return (
    <Empty title={name ? `There is no agent "${name}"` : "There are no agents for you"} isPage>
      Each card in the served folder becomes one, for those who have the scopes that it requires.
    </Empty>
  );
}

function Playground({ agent, conversation }: { agent: Json<"Agent">; conversation: string | undefined }): VNode {
  const chat = useChat(agent.name, conversation);
  return (
    <div class="agent-view">
      <div class="try">
        <Heading title={agent.title ?? agent.name} about={agent.description}>
          {chat.turns.length > 0 && (
            <button type="button" onClick={chat.startOver}>
              New conversation
            </button>
          )}
        </Heading>
        <Transcript chat={chat} />
        {chat.waiting.length > 0 && (
          // Outside the transcript, so that it holds still while that grows.
          <div class="asks">
            {chat.waiting.map((run) => (
              <Questions key={run.id} run={run} />
            ))}
          </div>
        )}
        <Composer agent={agent} chat={chat} />
      </div>
      <CardPanel name={agent.name} />
    </div>
  );
}
