import type { ComponentChildren, VNode } from "preact";
import { path } from "../api.ts";
import type { Route } from "../state/route.ts";
import { useSession } from "../state/session.ts";
import { Icon, type IconName } from "./icon.tsx";

export function Sidebar({ route, isOnline }: { route: Route; isOnline: boolean }): VNode {
  const { server, agents, waiting } = useSession();
  const [section = "", name = ""] = route.segments;
  const current = section === "agents" ? path`#/agents/${name}` : `#/${section === "compare" ? "runs" : section}`;
  const link = (href: string, icon: IconName, label: string, badge?: ComponentChildren): VNode => (
    <a key={href} href={href} title={label} aria-current={href === current ? "page" : undefined}>
      <Icon name={icon} /> <span class="clip">{label}</span> {badge}
    </a>
  );
  const count = waiting.data?.length ?? 0;
  const badge = count > 0 && <span class="state waiting">{`${count}${waiting.hasMore ? "+" : ""} waiting`}</span>;

  return (
    <header class="sidebar">
      <div class="brand">
        <img src="console/icon.svg" alt="" width="28" height="28" />
        <div>
          <strong>{server.name}</strong>
          <small>
            v{server.version} · {server.scope} scope
          </small>
        </div>
      </div>
      <nav aria-label="Console">
        {link("#/waiting", "waiting", "Inbox", badge)}
        <div class="places">
          {link("#/runs", "runs", "Runs")}
          {link("#/conversations", "conversations", "Conversations")}
          {link("#/usage", "usage", "Usage")}
          {server.admin && link("#/audit", "audit", "Audit log")}
          {link("#/connect", "connect", "Connect")}
          <p class="label">Agents</p>
          {agents.map(({ name, type }) => link(path`#/agents/${name}`, type === "agent" ? "agent" : "workflow", name))}
        </div>
      </nav>
      <div class="account">
        <span class={`dot ${isOnline ? "completed" : "failed"}`} />
        <span class="clip">{!isOnline ? "Offline" : server.needs_token ? server.principal : "Live"}</span>
        {server.needs_token && (
          <button type="button" class="quiet" aria-label="Sign out" title="Sign out" onClick={signOut}>
            <Icon name="leave" />
          </button>
        )}
        <button type="button" class="quiet" aria-label="Switch theme" title="Switch theme" onClick={switchTheme}>
          <Icon name="theme" />
        </button>
      </div>
    </header>
  );
}

/** Drafts go with the token. */
function signOut(): void {
  sessionStorage.clear();
  location.reload();
}

function switchTheme(): void {
  const { dataset } = document.documentElement;
  dataset.theme = dataset.theme === "dark" ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}
