import { stat } from "node:fs/promises";
import { isAbsolute, resolve } from "node:path";
import type {
  ListSessionsRequest,
  ListSessionsResponse,
  NewSessionRequest,
  NewSessionResponse,
  ResumeSessionRequest,
} from "@agentclientprotocol/sdk";
import { AgentServeError } from "../../base/errors.ts";
import { clip } from "../../base/text.ts";
import { ANONYMOUS } from "../../harness/harness.ts";
import type { AcpOptions, Editor } from "./context.ts";
import { lentServers } from "./host.ts";
import type { ModeChoices } from "./modes.ts";
import { replayOf } from "./replay.ts";
import { EditorSession, type SessionData, sessionData } from "./session.ts";

/** The sessions that this editor has open. Each is a conversation of the harness, and has its id. */
export class EditorSessions {
  readonly #options: AcpOptions;
  readonly #editor: () => Editor;
  readonly #open = new Map<string, EditorSession>();

  constructor(options: AcpOptions, editor: () => Editor) {
    this.#options = options;
    this.#editor = editor;
  }

  find(id: string): EditorSession | undefined {
    return this.#open.get(id);
  }

  get(id: string): EditorSession {
    return this.find(id) ?? unknownSession(id);
  }

  async create({ cwd, mcpServers }: NewSessionRequest): Promise<NewSessionResponse> {
    const data: SessionData = { front: "acp", cwd: await existingFolder(cwd), spokenTo: [] };
    const servers = lentServers(mcpServers, data.cwd, this.#options);
    const sessionId = await this.#options.harness.conversations.create(ANONYMOUS, data);
    return { sessionId, ...this.#begin(new EditorSession(sessionId, data, servers, this.#editor(), this.#options)) };
  }

  async reopen(request: ResumeSessionRequest, { replay }: { replay: boolean }): Promise<ModeChoices> {
    const { sessionId, mcpServers = [] } = request;
    const cwd = await existingFolder(request.cwd);
    const servers = lentServers(mcpServers, cwd, this.#options);
    const { data, histories } = await this.#options.harness.conversations.read(sessionId, ANONYMOUS);
    const kept = sessionData.safeParse(data).data ?? unknownSession(sessionId);
    this.find(sessionId)?.cancel();
    const session = new EditorSession(sessionId, { ...kept, cwd }, servers, this.#editor(), this.#options);
    for (const agent of replay ? kept.spokenTo : []) {
      for (const update of replayOf(histories[agent] ?? [], agent, session.folderOf(agent))) session.send(update);
    }
    return this.#begin(session);
  }

  async list({ cwd }: ListSessionsRequest): Promise<ListSessionsResponse> {
    const wanted = cwd ? absolute(cwd) : undefined;
    const { conversations } = await this.#options.harness.conversations.list(ANONYMOUS, { limit: 200 });
    const sessions = conversations.flatMap(({ id, data, updatedAt }) => {
      const kept = sessionData.safeParse(data).data;
      if (!kept || (wanted && kept.cwd !== wanted)) return [];
      return { sessionId: id, cwd: kept.cwd, title: kept.title, updatedAt: new Date(updatedAt).toISOString() };
    });
    return { sessions };
  }

  announceAgents(): void {
    for (const session of this.#open.values()) session.announceAgents();
  }

  cancelAll(): void {
    for (const session of this.#open.values()) session.cancel();
  }

  #begin(session: EditorSession): ModeChoices {
    this.#open.set(session.id, session);
    // An editor drops updates for a session until the reply has told it of that session.
    setImmediate(() => session.announceCommands());
    return session.choices();
  }
}

function unknownSession(id: string): never {
  const hint = "Begin one with session/new, or open a stored one with session/load.";
  throw new AgentServeError("unknown_conversation", `There is no session ${JSON.stringify(clip(id, 100))}.`, { hint });
}

function absolute(cwd: string): string {
  if (isAbsolute(cwd)) return resolve(cwd);
  throw new AgentServeError("invalid_input", `${JSON.stringify(cwd)} is not an absolute path.`, { place: "cwd" });
}

async function existingFolder(cwd: string): Promise<string> {
  const folder = absolute(cwd);
  if ((await stat(folder).catch(() => undefined))?.isDirectory()) return folder;
  throw new AgentServeError("invalid_input", `There is no folder ${folder}.`, { place: "cwd" });
}
