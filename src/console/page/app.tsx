import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { Json } from "./api.ts";
import { CardProblem } from "./parts/card-panel.tsx";
import { Empty, Notice } from "./parts/notices.tsx";
import { Sidebar } from "./parts/sidebar.tsx";
import { joinFeed } from "./state/feed.ts";
import { type Route, useRoute } from "./state/route.ts";
import { type ConsoleSession, isReload, POLL_SECONDS, SessionContext, useWaiting } from "./state/session.ts";
import { useResource } from "./state/use-resource.ts";
import { AgentView } from "./views/agent-view.tsx";
import { AuditView } from "./views/audit-view.tsx";
import { CompareView } from "./views/compare-view.tsx";
import { ConnectView } from "./views/connect-view.tsx";
import { ConversationsView } from "./views/conversations-view.tsx";
import { RunsView } from "./views/runs-view.tsx";
import { SignIn } from "./views/sign-in.tsx";
import { UsageView } from "./views/usage-view.tsx";
import { WaitingView } from "./views/waiting-view.tsx";

export function App(): VNode {
  const { data: server, error } = useResource<Json<"Server">>("", {
    isOutdatedBy: ({ type }) => type === "reload" || type === "acted",
    pollSeconds: (known) => known && POLL_SECONDS,
  });
  const agents = useResource<Json<"AgentList">>(server && "/agents", { isOutdatedBy: isReload });

  if (error?.status === 401) return <SignIn refusal={error} />;
  if (server && agents.data) {
    return <Console key={server.principal} server={server} agents={agents.data.agents} outage={error?.message} />;
  }
  const problem = error ?? agents.error;
  return (
    <main class="centered">
      <h1>agent-serve</h1>
      <p role="status">{problem ? `${problem.message} ${problem.isPassing ? "Trying again…" : ""}` : "Connecting…"}</p>
    </main>
  );
}

const VIEWS = new Map<string, (props: { route: Route }) => VNode>([
  ["agents", AgentView],
  ["waiting", WaitingView],
  ["runs", RunsView],
  ["compare", CompareView],
  ["conversations", ConversationsView],
  ["usage", UsageView],
  ["audit", AuditView],
  ["connect", ConnectView],
]);

function Console({ server, agents, outage }: Omit<ConsoleSession, "waiting"> & { outage: string | undefined }): VNode {
  const main = useRef<HTMLElement>(null);
  const waiting = useWaiting(server);
  const asked = useRoute();
  const section = asked.segments[0] || "agents";
  const usual = agents.find((agent) => agent.default) ?? agents[0];
  const route =
    section === "agents" ? { ...asked, segments: [section, asked.segments[1] || usual?.name || ""] } : asked;
  const View = VIEWS.get(section) ?? NoSuchPage;
  const count = waiting.data?.length;

  useEffect(() => joinFeed(server.principal), []);
  useEffect(() => {
    document.title = `${count ? `(${count}) ` : ""}${server.name}`;
  }, [count, server.name]);

  return (
    <SessionContext.Provider value={{ server, agents, waiting }}>
      <div class="shell">
        <button type="button" class="skip" onClick={() => main.current?.focus()}>
          Skip to the content
        </button>
        <Sidebar route={route} isOnline={!outage} />
        <main ref={main} tabIndex={-1}>
          <div class="banners">
            <Notice>{outage && `${outage} What you see may be out of date. Trying again…`}</Notice>
            {server.errors.length > 0 && (
              <Notice>
                <strong>The latest edit could not be loaded.</strong>
                {server.errors.map(CardProblem)}
              </Notice>
            )}
            {server.shares_history && (
              <p class="notice warning">
                <strong>History is shared between all callers.</strong> What one says over MCP or REST, another can get
                back. Chats here are private. To keep callers apart, serve with <code>--instance-scope connection</code>
                .
              </p>
            )}
          </div>
          <View route={route} />
        </main>
      </div>
    </SessionContext.Provider>
  );
}

function NoSuchPage(): VNode {
  return (
    <Empty title="There is no such page" isPage>
      Check the address, or <a href="#/">go to the start</a>.
    </Empty>
  );
}
