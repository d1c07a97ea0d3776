import type { Caller } from "../../models/model.ts";
import type { RemoteServer, ServerConfig } from "../../project/config/config.ts";
import type { UpstreamSetup } from "./setup.ts";

/** A Space's own app may use `Authorization`, so the platform reads another header. */
const TOKEN_HEADERS = [
  { host: /^(hf|huggingface)\.co$/, header: "authorization" },
  { host: /^[a-z0-9-]+\.hf\.space$/, header: "x-hf-authorization" },
] as const;

function tokenHeader(server: RemoteServer): string | undefined {
  const { protocol, hostname } = new URL(server.url);
  return protocol === "https:" ? TOKEN_HEADERS.find(({ host }) => host.test(hostname))?.header : undefined;
}

export function forwardedToken(server: ServerConfig, caller: Caller | undefined): string | undefined {
  return "auth" in server && server.auth.forward && tokenHeader(server) ? caller?.huggingFaceToken : undefined;
}

/** The header that signs in to Hugging Face's own hosts. With `forward`, a caller never acts as the operator. */
export function huggingFaceHeaders({
  server,
  project,
  callerToken,
}: UpstreamSetup<RemoteServer>): Record<string, string> {
  const header = tokenHeader(server);
  const token = server.auth.forward ? callerToken : project.env.HF_TOKEN;
  const configured = Object.keys(server.headers).some((name) => /^(x-hf-)?authorization$/i.test(name));
  return header && token && !configured ? { [header]: `Bearer ${token}` } : {};
}
