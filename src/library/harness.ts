import { setMaxListeners } from "node:events";
import { AgentServeError, choiceHint } from "../base/errors.ts";
import { once } from "../base/once.ts";
import type { Attachment } from "../documents/document.ts";
import { ANONYMOUS, type InstanceScope } from "../harness/harness.ts";
import type { HttpFront } from "../http/http-options.ts";
import { textBlocks } from "../messages/messages.ts";
import type { Harness, HarnessOptions, RunOptions } from "./api.ts";
import { consoleLog } from "./console-log.ts";
import { type AnyAgent, cardFieldsOf, nameOf } from "./define-agent.ts";
import { conversationsOf, runsOf } from "./history.ts";
import { PRINCIPAL_OPTIONS, principalIn } from "./principal.ts";
import { type Run, startRun } from "./run.ts";
import { refuseUnknownOptions } from "./unknown-options.ts";

const SOURCE_OPTIONS = ["agents", "agentCards", "trustCards", "model", "workspace", "configPath", "env"] as const;
const SCOPES: readonly InstanceScope[] = ["shared", "connection", "request"];

/**
 * Runs agents in your own program.
 *
 * ```ts
 * const harness = await createHarness({ agentCards: "agents" });
 * const { text } = await harness.run("poet", "Hello", { conversation: "user-7" }).result;
 * await harness.close();
 * ```
 */
export async function createHarness(options: HarnessOptions = {}): Promise<Harness> {
  const {
    agents = [],
    agentCards = [],
    scope = "connection",
    store,
    record,
    admins,
    log = consoleLog,
    model,
    workspace,
    configPath,
    env,
  } = options;
  refuseUnknownOptions("createHarness", options, [...SOURCE_OPTIONS, "scope", "store", "record", "admins", "log"]);
  refuseUnknownChoice("scope", scope, SCOPES);
  refuseUnknownChoice("record", record, ["content", "metadata", "off"]);
  const [{ openHarness }, { ownServer }, { mintId }] = await Promise.all([
    import("./open-harness.ts"),
    import("./own-server.ts"),
    import("../harness/instances.ts"),
  ]);
  const source = {
    model,
    workspace,
    configPath,
    env,
    agentCards: [agentCards].flat(),
    trustCards: options.trustCards === true,
    definitions: cardFieldsOf(agents),
  };
  const harness = await openHarness(source, {
    log,
    scope,
    record,
    admins: admins && [admins].flat(),
    store: store ?? "memory",
    adoptRuns: true,
  });
  const fronts: HttpFront[] = [];
  let baseUrl: string | undefined;
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);

  function run<Output>(agent: AnyAgent | string, given: unknown, settings: RunOptions = {}): Run<Output> {
    refuseUnknownOptions("run", settings, ["conversation", ...PRINCIPAL_OPTIONS, "context", "signal", "attachments"]);
    const { conversation, context, signal, attachments } = settings;
    if (attachments !== undefined && !(Array.isArray(attachments) && attachments.every(isAttachment))) {
      const hint = "Each is a workspace path, a URI, or { name, bytes }.";
      throw new AgentServeError("usage", '"attachments" must be a list of files.', { place: "run", hint });
    }
    const outputSchema = typeof agent === "string" ? undefined : agent.definition.output;
    return startRun(
      { harness, log, outputSchema },
      {
        id: mintId("run"),
        agent: nameOf(agent),
        input: typeof given === "string" ? { content: textBlocks(given) } : { arguments: Object(given) },
        instance: { key: conversation },
        principal: principalIn(settings),
        context,
        front: "library",
        caller: { baseUrl },
        attachments,
        isLocal: true,
        signal,
      },
    );
  }

  return {
    agents: harness
      .agents(ANONYMOUS)
      .map(({ name, description, inputSchema, outputSchema }) => ({ name, description, inputSchema, outputSchema })),
    run,
    runs: runsOf(harness, log, closing.signal),
    conversations: conversationsOf(harness),
    ...ownServer(harness),
    async middleware(guards = {}) {
      refuseUnknownOptions("middleware", guards, [
        "tokens",
        "authenticate",
        "allowedHosts",
        "allowedOrigins",
        "publicUrl",
        "routes",
      ]);
      const { mountFronts } = await import("./mount-fronts.ts");
      const mounted = await mountFronts({ harness, log, name: "agent-serve" }, guards, fronts);
      baseUrl ??= mounted.pagesUrl;
      return mounted.middleware;
    },
    close: once(async () => {
      await harness.drain(0);
      closing.abort();
      await Promise.all(fronts.map((front) => front.close()));
      await harness.close();
    }),
  };
}

function isAttachment(given: Attachment): boolean {
  return typeof given === "string" || (typeof given?.name === "string" && given.bytes instanceof Uint8Array);
}

function refuseUnknownChoice(option: string, given: string | undefined, choices: readonly string[]): void {
  if (given === undefined || choices.includes(given)) return;
  const hint = choiceHint(String(given), choices);
  throw new AgentServeError("usage", `There is no ${option} "${given}".`, { place: "createHarness", hint });
}
