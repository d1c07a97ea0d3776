import { type Artifact, type Message, type Part, Role, type StreamResponse, TaskState } from "@a2a-js/sdk";
import { blocksOf } from "../../messages/a2a-parts.ts";
import { textOf } from "../../messages/messages.ts";
import type { Call } from "../agent.ts";

/** What the remote agent has told of one task so far. Its text and progress are passed on as they come. */
export class RemoteTask {
  /** Empty until it is known, and for an agent that answers with a bare message. */
  id = "";
  contextId: string;
  state = TaskState.TASK_STATE_UNSPECIFIED;
  /** The message of its status. */
  remark: Message | undefined;
  readonly #call: Call;
  readonly #artifacts = new Map<string, Part[]>();
  #lastMessage: Message | undefined;
  #streamed = "";
  #progress = "";

  constructor(call: Call, contextId: string) {
    this.#call = call;
    this.contextId = contextId;
  }

  get remarkText(): string {
    return textOf(blocksOf(this.remark?.parts.filter(({ content }) => content?.$case === "text") ?? []));
  }

  get needsInput(): boolean {
    return this.state === TaskState.TASK_STATE_INPUT_REQUIRED;
  }

  /** Its artifacts, or else its last words. */
  get answer(): Part[] {
    const parts = [...this.#artifacts.values()].flat();
    return parts.length > 0 ? parts : ((this.remark ?? this.#lastMessage)?.parts ?? []);
  }

  take(payload: StreamResponse["payload"]): void {
    if (!payload) return;
    const { $case, value } = payload;
    this.contextId = value.contextId || this.contextId;
    if ($case === "artifactUpdate") {
      this.#add(value.artifact, value.append);
      return;
    }
    if ($case === "message") {
      this.state = TaskState.TASK_STATE_COMPLETED;
      this.remark = value;
      return;
    }
    if ($case === "task") {
      for (const artifact of value.artifacts) this.#add(artifact, false);
      this.#lastMessage = value.history.findLast(({ role }) => role === Role.ROLE_AGENT);
    }
    this.id = $case === "task" ? value.id : value.taskId;
    this.state = value.status?.state ?? TaskState.TASK_STATE_UNSPECIFIED;
    this.remark = value.status?.message;
    if (this.state === TaskState.TASK_STATE_WORKING) this.showRemark();
  }

  showRemark(): void {
    const message = this.remarkText;
    if (!message || message === this.#progress) return;
    this.#progress = message;
    this.#call.run.emit({ type: "progress", stepId: this.#call.stepId, message });
  }

  #add(artifact: Artifact | undefined, append: boolean): void {
    if (!artifact) return;
    const parts = (append && this.#artifacts.get(artifact.artifactId)) || [];
    this.#artifacts.set(artifact.artifactId, parts);
    for (const part of artifact.parts) {
      const last = parts.at(-1)?.content;
      // Appended text is the rest of a sentence, not a block of its own.
      if (append && last?.$case === "text" && part.content?.$case === "text") last.value += part.content.value;
      else parts.push(structuredClone(part));
    }
    if (this.#call.run.request?.stream) this.#stream(append ? artifact.parts : undefined);
  }

  #stream(appended: readonly Part[] | undefined): void {
    const { run, stepId, final } = this.#call;
    const parts = appended ?? [...this.#artifacts.values()].flat();
    let text = parts.map(({ content }) => (content?.$case === "text" ? content.value : "")).join("");
    if (!appended && !text.startsWith(this.#streamed)) {
      run.emit({ type: "retry", stepId, message: `${this.#call.agent}: began its answer again` });
      this.#streamed = "";
    }
    if (!appended) text = text.slice(this.#streamed.length);
    this.#streamed += text;
    if (text) run.emit({ type: "text", stepId, text, final });
  }
}
