import { pathToFileURL } from "node:url";
import type { ToolCall, ToolCallContent } from "@agentclientprotocol/sdk";
import { textOf } from "../../messages/messages.ts";
import type { RunResult } from "../../run/record.ts";
import { describeSources, type RunEvent, type Step } from "../../run/view.ts";
import { fenced, saying } from "./blocks.ts";
import type { SessionContext } from "./context.ts";
import { outputOf, type ShownCall, toolCallOf } from "./tool-calls.ts";

/** Shows one run in the editor. */
export class RunUpdates {
  readonly #session: SessionContext;
  readonly #runId: string;
  /** The calls that have not ended, by step. */
  readonly #calls = new Map<string, ToolCall>();
  /** The text of the latest model step that spoke to the user. */
  #said: { readonly stepId: string; text: string } | undefined;
  #midText = false;

  constructor(session: SessionContext, runId: string) {
    this.#session = session;
    this.#runId = runId;
  }

  show(event: RunEvent): void {
    const session = this.#session;
    switch (event.type) {
      case "text":
        if (event.final) this.#stream(event.stepId, event.text);
        return;
      case "thought":
        if (event.final) this.#think(event.text);
        return;
      case "retry":
        // What was sent cannot be taken back, so the reader is told why it begins again.
        if (this.#said?.stepId === event.stepId) this.say(`(${event.message})`);
        else this.#think(`${event.message}\n`);
        return;
      case "progress":
        if (!this.#calls.has(event.stepId)) this.#think(`${event.message}\n`);
        else this.#update(event.stepId, { content: outputOf(event.message) });
        return;
      case "plan": {
        const entries = event.entries.map((entry) => ({ ...entry, priority: "medium" as const }));
        session.send({ sessionUpdate: "plan", entries });
        return;
      }
      case "step":
        this.#step(event.step);
        return;
      case "finished":
        for (const stepId of this.#calls.keys()) this.#update(stepId, { status: "failed" });
        if (event.result.state === "completed") this.#answer(event.result);
    }
  }

  /** A paragraph of its own. */
  say(text: string): void {
    this.endParagraph();
    this.#session.send(saying(text));
    this.#said = undefined;
    this.#midText = true;
  }

  endParagraph(): void {
    if (this.#midText) this.#session.send(saying("\n\n"));
    this.#midText = false;
  }

  /** The user's next prompt begins a new message. */
  pause(): void {
    this.#midText = false;
  }

  announce(stepId: string, agent: string, facts: ShownCall, status: "pending" | "in_progress"): ToolCall {
    const call = { ...toolCallOf(`${this.#runId}:${stepId}`, facts, this.#session.folderOf(agent)), status };
    this.#calls.set(stepId, call);
    this.#session.send({ sessionUpdate: "tool_call", ...call });
    this.#midText = false;
    return call;
  }

  /** Puts the editor's own terminal into the call whose command it runs. */
  showTerminal(terminalId: string, args: readonly string[]): void {
    const waiting = [...this.#calls].filter(([, { kind, content }]) => kind === "execute" && !content);
    // The shell wraps the command, and one command may be part of another.
    const fitting = waiting
      .filter(([, { title }]) => waiting.length === 1 || args.at(-1)?.includes(title))
      .sort(([, one], [, other]) => other.title.length - one.title.length);
    const [stepId, call] = fitting[0] ?? [];
    if (!stepId || !call) return;
    call.content = [{ type: "terminal", terminalId }];
    this.#update(stepId, { content: call.content });
  }

  #stream(stepId: string, text: string): void {
    if (this.#said?.stepId === stepId) this.#session.send(saying(text));
    else this.say(text);
    this.#said = { stepId, text: (this.#said?.text ?? "") + text };
  }

  #think(text: string): void {
    this.#session.send({ sessionUpdate: "agent_thought_chunk", content: { type: "text", text } });
  }

  #step({ id, parentId, kind, agent, name, source, input = {}, state, output = "" }: Step): void {
    if (kind === "model" || parentId === undefined) return;
    const call = this.#calls.get(id);
    if (state !== "running") {
      // A diff or a terminal says more than the tool's own words, unless the edit failed.
      const [shown] = call?.content ?? [];
      const keeps = shown?.type === "terminal" || (shown && state === "completed");
      if (call) this.#update(id, { status: state, rawOutput: output, ...(!keeps && { content: outputOf(output) }) });
      this.#calls.delete(id);
    } else if (call) this.#update(id, { status: "in_progress" });
    else if (kind === "tool") this.announce(id, agent, { name, source, input }, "in_progress");
    // An agent that is called as a tool is already shown as that call.
    else if (this.#calls.get(parentId)?.name === undefined) this.#member(id, name);
  }

  #member(stepId: string, title: string): void {
    const call = { toolCallId: `${this.#runId}:${stepId}`, title, kind: "think", status: "in_progress" } as const;
    this.#calls.set(stepId, call);
    this.#session.send({ sessionUpdate: "tool_call", ...call });
  }

  #update(stepId: string, change: Pick<ToolCall, "status" | "rawOutput"> & { content?: ToolCallContent[] }): void {
    this.#session.send({ sessionUpdate: "tool_call_update", toolCallId: `${this.#runId}:${stepId}`, ...change });
  }

  /** Sends what streaming has not: media, and the answer of a workflow, a hook or a model that does not stream. */
  #answer(result: RunResult): void {
    const { content, structured, files } = result;
    const text = textOf(content);
    const squeezed = (words: string): string => words.replace(/\s+/g, "");
    if (structured !== undefined) this.say(fenced(JSON.stringify(structured, null, 2), "json"));
    else if (text && squeezed(text) !== squeezed(this.#said?.text ?? "")) this.say(text);
    for (const block of content) {
      if (block.type === "text") continue;
      // An editor can open a real file, and no link of ours.
      const path = block.type === "resource_link" && files?.find(({ uri }) => uri === block.uri)?.path;
      const shown = path ? { ...block, uri: pathToFileURL(path).href } : block;
      this.#session.send({ sessionUpdate: "agent_message_chunk", content: shown });
    }
    const sources = describeSources(result);
    if (sources) this.say(sources);
  }
}
