import { createHash } from "node:crypto";
import { stringifyExact } from "../../base/exact-json.ts";
import { head } from "../../base/text.ts";
import { type Block, textBlocks } from "../../messages/messages.ts";
import type { InstanceResources, ToolResult } from "../../tools/tool.ts";
import { LOOP_SOURCE, type OfferedTool } from "./offered-tool.ts";
import { unshownData } from "./unshown-data.ts";

const MOST_CHARS_KEPT = 32 * 2 ** 20;

/** The whole text of the results that were cut, oldest first. It lives as long as the instance is in memory. */
class CutResults {
  readonly #texts = new Map<number, string>();
  #chars = 0;

  get isEmpty(): boolean {
    return this.#texts.size === 0;
  }

  get(id: number): string | undefined {
    return this.#texts.get(id);
  }

  /** An id stays in a stored history or a recording, so it must name the same text in every process. */
  add(text: string): number {
    const id = createHash("sha256").update(text).digest().readUInt32BE() % 1e9;
    this.#chars -= this.#texts.get(id)?.length ?? 0;
    this.#texts.delete(id);
    for (const [oldId, old] of this.#texts) {
      if (this.#chars + text.length <= MOST_CHARS_KEPT) break;
      this.#texts.delete(oldId);
      this.#chars -= old.length;
    }
    this.#chars += text.length;
    this.#texts.set(id, text);
    return id;
  }

  close(): void {
    this.#texts.clear();
  }
}

export function cutResultsOf(instance: InstanceResources, agent: string): CutResults {
  return instance.own(`cut results of ${agent}`, () => new CutResults());
}

/** What the model is shown of a result: its structured data exactly once, and no more text than `limit`. */
export function shownContent(result: ToolResult, limit: number, kept: CutResults): Block[] {
  const content = [...result.content];
  const data = result.structuredContent === undefined ? undefined : unshownData(result.structuredContent, content);
  if (data !== undefined) content.push(...textBlocks(stringifyExact(data)));
  const texts = content.flatMap((block) => textIn(block) ?? []);
  if (texts.reduce((sum, text) => sum + text.length, 0) <= limit) return content;
  const whole = texts.join("\n");
  return [
    ...textBlocks(page(whole, kept.add(whole), 0, limit)),
    ...content.filter((block) => textIn(block) === undefined),
  ];
}

/** Offered only once a result has been cut. */
export function pagingTool(limit: number): OfferedTool {
  return {
    name: "read_tool_result",
    description: "Read on in a tool result that was cut.",
    inputSchema: {
      type: "object",
      properties: { id: { type: "integer" }, offset: { type: "integer", minimum: 0 } },
      required: ["id", "offset"],
    },
    source: LOOP_SOURCE,
    annotations: { readOnlyHint: true },
    async call({ id, offset }, { instance, agent }) {
      const whole = cutResultsOf(instance, agent).get(Number(id));
      if (whole === undefined) return { isError: true, content: textBlocks(`Result ${id} is no longer kept.`) };
      return { content: textBlocks(page(whole, Number(id), Number(offset), limit)) };
    },
  };
}

function page(whole: string, id: number, offset: number, limit: number): string {
  const shown = head(whole.slice(offset, offset + limit + 1), limit);
  const next = offset + shown.length;
  if (next >= whole.length) return shown;
  const more = `read_tool_result {"id": ${id}, "offset": ${next}}`;
  return `${shown}\n\n[Cut at limits.tool_result_chars: ${whole.length - next} more characters. To read on, call ${more}.]`;
}

function textIn(block: Block): string | undefined {
  if (block.type === "text") return block.text;
  return block.type === "resource" && "text" in block.resource ? block.resource.text : undefined;
}
