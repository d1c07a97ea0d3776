import { isDeepStrictEqual } from "node:util";
import type { ContentBlock, SessionUpdate, StopReason } from "@agentclientprotocol/sdk";
import * as z from "zod";
import { onAbort } from "../../base/abort.ts";
import { unknownAgent } from "../../base/errors.ts";
import { clip } from "../../base/text.ts";
import { ANONYMOUS, type Host } from "../../harness/harness.ts";
import { type Block, textOf } from "../../messages/messages.ts";
import { blocksOf, saying } from "./blocks.ts";
import { AVAILABLE_COMMANDS, COMMANDS, commandIn } from "./commands.ts";
import type { AcpOptions, Editor, SessionContext } from "./context.ts";
import { EditorRun } from "./editor-run.ts";
import { hostOf } from "./host.ts";
import { choicesOf, type ModeChoices } from "./modes.ts";
import { Permissions } from "./permissions.ts";

const TITLE_CHARS = 80;

/** One thread in the editor. Its prompts take turns. */
export class EditorSession implements SessionContext {
  readonly id: string;
  readonly editor: Editor;
  readonly options: AcpOptions;
  readonly host: Host;
  readonly permissions: Permissions;
  readonly usage = { inputTokens: 0, outputTokens: 0, modelCalls: 0, toolCalls: 0 };
  #data: SessionData;
  #kept: SessionData | undefined;
  #run: EditorRun | undefined;
  #queue: Promise<unknown> = Promise.resolve();
  #cancels = 0;

  constructor(id: string, data: SessionData, servers: Host["servers"], editor: Editor, options: AcpOptions) {
    this.id = id;
    this.editor = editor;
    this.options = options;
    this.#data = data;
    this.permissions = new Permissions(data.cwd, options.harness.project, options.log);
    this.host = hostOf(this, { workspace: data.cwd, servers }, (id, args) => this.#run?.showTerminal(id, args));
  }

  /** The default agent, until another is chosen, and again if a reload takes that one away. */
  get mode(): string {
    const agents = this.options.harness.agents(ANONYMOUS);
    const chosen = agents.find(({ name }) => name === this.#data.mode);
    return (chosen ?? agents.find(({ isDefault }) => isDefault) ?? agents[0])?.name ?? "";
  }

  choices(): ModeChoices {
    return choicesOf(this.options.harness.agents(ANONYMOUS), this.mode);
  }

  async setMode(mode: string): Promise<void> {
    const names = this.options.harness.agents(ANONYMOUS).map(({ name }) => name);
    if (!names.includes(mode)) throw unknownAgent(mode, names);
    // A session that nobody has written in is not worth listing.
    if (this.#data.spokenTo.length === 0) this.#data = { ...this.#data, mode };
    else await this.#keep({ mode });
    this.announceAgents();
  }

  folderOf(agent: string): string | undefined {
    const card = this.options.harness.project.cards.find(({ name }) => name === agent);
    return card?.type === "agent" && card.filesystem === "scratch" ? undefined : this.#data.cwd;
  }

  send(update: SessionUpdate): void {
    // This fails only when the connection has closed, which stops the server.
    this.editor.client.notify("session/update", { sessionId: this.id, update }).catch(() => {});
  }

  announceCommands(): void {
    this.send({ sessionUpdate: "available_commands_update", availableCommands: AVAILABLE_COMMANDS });
  }

  announceAgents(): void {
    this.send({ sessionUpdate: "config_option_update", configOptions: this.choices().configOptions });
    this.send({ sessionUpdate: "current_mode_update", currentModeId: this.mode });
  }

  prompt(prompt: readonly ContentBlock[], signal: AbortSignal): Promise<StopReason> {
    const content = blocksOf(prompt);
    const cancels = this.#cancels;
    const isCancelled = (): boolean => signal.aborted || this.#cancels !== cancels;
    const stopReason = this.#queue.then(async () => {
      if (isCancelled()) return "cancelled";
      const unlink = onAbort(signal, () => this.#run?.cancel());
      const reason = await this.#take(content, isCancelled).finally(unlink);
      return isCancelled() ? "cancelled" : reason;
    });
    this.#queue = stopReason.catch(() => {});
    return stopReason;
  }

  /** Ends the turn in progress, and the prompts that wait behind it. */
  cancel(): void {
    this.#cancels++;
    this.#run?.cancel();
  }

  async clear(): Promise<void> {
    this.#run?.cancel();
    await this.#run?.over;
    if (this.#data.spokenTo.length > 0) await this.options.harness.conversations.clear(this.id, ANONYMOUS);
  }

  async #take(content: readonly Block[], isCancelled: () => boolean): Promise<StopReason> {
    const text = textOf(content);
    const command = commandIn(text);
    if (this.#run?.awaitsReply && (!command || command === "skip")) {
      return this.#run.reply(command ? undefined : text);
    }
    if (command) {
      this.send(saying(await COMMANDS[command].run(this)));
      return "end_turn";
    }
    // One whose question lapsed may still be at work.
    await this.#run?.finish();
    const { mode } = this;
    const title = this.#data.title ?? (clip(text.trim().split(/\r?\n/, 1)[0] ?? "", TITLE_CHARS) || undefined);
    if (title !== this.#data.title) this.send({ sessionUpdate: "session_info_update", title });
    await this.#keep({ mode, title, spokenTo: [...this.#data.spokenTo.filter((agent) => agent !== mode), mode] });
    if (isCancelled()) return "cancelled";
    this.#run = new EditorRun(this, mode, content);
    return this.#run.next();
  }

  async #keep(change: Partial<SessionData>): Promise<void> {
    const data = { ...this.#data, ...change };
    if (isDeepStrictEqual(data, this.#kept)) return;
    this.#data = data;
    await this.options.harness.conversations.keep(this.id, ANONYMOUS, data);
    this.#kept = data;
  }
}

/** What is stored with a session's conversation. The editor's servers are not, as they may hold keys. */
export const sessionData = z.object({
  front: z.literal("acp"),
  cwd: z.string(),
  title: z.string().optional(),
  mode: z.string().optional(),
  /** The agents that were prompted, the latest last. Others may have a history too, as members of a workflow. */
  spokenTo: z.array(z.string()),
});

export type SessionData = z.output<typeof sessionData>;
