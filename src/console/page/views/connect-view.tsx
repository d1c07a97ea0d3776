import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Json } from "../api.ts";
import { Heading } from "../parts/controls.tsx";
import { Pending } from "../parts/notices.tsx";
import { useSession } from "../state/session.ts";
import { useResource } from "../state/use-resource.ts";

type ClientJson = Json<"ClientList">["clients"][number];

export function ConnectView(): VNode {
  const { server } = useSession();
  const platform = /Windows/.test(navigator.userAgent) ? "win32" : /Mac/.test(navigator.userAgent) ? "darwin" : "linux";
  const list = useResource<Json<"ClientList">>(`/clients?platform=${platform}`);
  const about = (
    <>
      Each agent is an MCP tool at <code>{server.url}/mcp</code>. Add an entry beside those that a file already has.
    </>
  );
  return (
    <>
      <Heading title="Connect a client" about={about} />
      {list.data ? (
        <div class="setups">
          {[...list.data.clients, curlSetup(server)].map((setup) => (
            <Setup key={setup.client} {...setup} />
          ))}
        </div>
      ) : (
        <Pending of={list} />
      )}
    </>
  );
}

function curlSetup({ url, needs_token }: Json<"Server">): ClientJson {
  const words = [
    `curl ${url}/ask`,
    ...(needs_token ? ['--header "Authorization: Bearer YOUR_TOKEN"'] : []),
    `--header "Content-Type: application/json"`,
    `--data '{"prompt":"Hello"}'`,
  ];
  return { client: "curl", place: "In a terminal", text: words.join(" \\\n  ") };
}

const COPIED_MS = 2000;

function Setup({ client, place, text, note }: ClientJson): VNode {
  const [copied, setCopied] = useState(false);
  const block = useRef<HTMLPreElement>(null);

  async function copy(): Promise<void> {
    // Over plain HTTP off loopback a page has no clipboard, and selecting is all that it can do.
    if (block.current) getSelection()?.selectAllChildren(block.current);
    if (!isSecureContext) return;
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), COPIED_MS);
  }

  return (
    <section class="setup" aria-label={client}>
      <div>
        <h2>{client}</h2>
        <small>{place}</small>
      </div>
      <button type="button" aria-live="polite" onClick={copy}>
        {copied ? "Copied" : "Copy"}
      </button>
      <pre ref={block}>{text}</pre>
      {note && <small>{note}</small>}
    </section>
  );
}
