import { AgentServeError } from "../../base/errors.ts";
import type { EngineReply, ModelRequest } from "../../models/model.ts";
import type { PlainCard } from "../../project/cards/card.ts";
import { step } from "../../run/step.ts";
import type { Call } from "../agent.ts";
import type { EngineSession } from "./engine-session.ts";

/** More are refused, not queued: an engine that calls this server over HTTP would wait for itself. */
const MOST_AT_ONCE = 8;
const running = new WeakMap<object, Set<EngineSession>>();

/** The engines that the model calls below one step have started. They end with `close()`. */
export class Engines {
  readonly #owner: Call;
  readonly #card: PlainCard | undefined;
  readonly #sessions = new Map<string, EngineSession>();
  readonly #running: Set<EngineSession>;

  /** Throws if an engine was at work here before a restart: what it did by itself is not in the record. */
  constructor(owner: Call, card?: PlainCard) {
    const { run, roster, stepId, agent } = owner;
    if (run.past.has(`${stepId}.engine`)) {
      const reason = `The server restarted while the engine of "${agent}" was at work, so its outcome is unknown. It is not run again.`;
      throw new AgentServeError("workflow_failed", reason);
    }
    this.#owner = owner;
    this.#card = card;
    this.#running = running.get(roster.models) ?? new Set();
    running.set(roster.models, this.#running);
  }

  /** `call` is at the step of this model call. */
  async ask(name: string, request: ModelRequest, call: Call): Promise<EngineReply> {
    return (this.#sessions.get(name) ?? (await this.#open(name, request, call))).generate(request, call);
  }

  async close(): Promise<void> {
    const sessions = [...this.#sessions.values()];
    await Promise.all(sessions.map((session) => session.close().finally(() => this.#running.delete(session))));
  }

  async #open(name: string, request: ModelRequest, call: Call): Promise<EngineSession> {
    if (call.roster.card(call.agent).isUntrusted) {
      throw new AgentServeError("forbidden", "A card from a repository gets no engine without --trust-cards.");
    }
    const { EngineSession } = await import("./engine-session.ts");
    await step(this.#owner, { id: `${this.#owner.stepId}.engine`, kind: "code", name }, async () => ({}));
    if (this.#running.size >= MOST_AT_ONCE) {
      const hint = "Try again later. If an engine has this server installed, it may be calling itself.";
      throw new AgentServeError("overloaded", `${MOST_AT_ONCE} engines are running, which is the most.`, { hint });
    }
    const session = new EngineSession(name, this.#card, request, call);
    this.#sessions.set(name, session);
    this.#running.add(session);
    return session;
  }
}
