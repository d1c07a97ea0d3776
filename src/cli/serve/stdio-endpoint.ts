import { type FlagKey, GROUPS, longName } from "../flags.ts";
import type { Invocation } from "../invocation.ts";
import { warnOfShell } from "../shell-warning.ts";
import type { ServerEndpoint } from "./endpoint.ts";
import { announce } from "./endpoint.ts";
import { type Lifetime, onParentGone } from "./lifetime.ts";
import type { TransportOnStdio } from "./transports.ts";

const NEED_A_PORT = new Set([...Object.keys(GROUPS["Authentication and hosting"]), "host", "port"] as FlagKey[]);

export async function stdioEndpoint(
  transport: TransportOnStdio,
  { flags, typed, stdout, log }: Invocation,
  lifetime: Lifetime,
): Promise<ServerEndpoint> {
  stdout.on("error", () => lifetime.stop({ reason: "a closed stdout" }));
  onParentGone(() => lifetime.stop({ reason: "the end of the parent process" }));
  const attach = await transport.load(flags);

  return {
    // A host that sends SIGTERM has stopped reading, and kills within seconds.
    drainSeconds: 0,
    async open(options) {
      const front = attach(options, { stdin: process.stdin, stdout });
      void front.ended.then(() => lifetime.stop({ reason: "the end of stdin" }));

      const ignored = new Set(typed.filter(({ key }) => NEED_A_PORT.has(key)).map(({ key }) => longName(key)));
      if (ignored.size > 0) log.warn(`Ignored on stdio: ${[...ignored].join(", ")}`);
      warnOfShell(options.harness.project, log, { remote: false });
      const install = "Add it to Claude Code: agent-serve install claude-code, with the same flags";
      const isMcp = transport.protocol === "MCP";
      await announce(options, `Listening on stdio (${transport.protocol})`, isMcp ? [install] : [], isMcp);
      return front;
    },
  };
}
