import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { head, visibleText } from "../../../base/text.ts";
import type { Block } from "../../../messages/messages.ts";
import { type Json, saveAs } from "../api.ts";
import { countText } from "../format.ts";
import { Icon } from "./icon.tsx";
import { Value } from "./value.tsx";

const FIRST_CHARS = 1500;

/** A long text begins folded. */
export function LongText({ text, startsWhole = false }: { text: string; startsWhole?: boolean | undefined }): VNode {
  const [isWhole, setWhole] = useState(startsWhole);
  const isLong = text.length > FIRST_CHARS * 1.5;
  return (
    <div class="text">
      {visibleText(isLong && !isWhole ? `${head(text, FIRST_CHARS)}…` : text)}
      {isLong && (
        <button type="button" class="link" onClick={() => setWhole(!isWhole)}>
          {isWhole ? "Show less" : `Show all ${countText(text.length, "character")}`}
        </button>
      )}
    </div>
  );
}

/** The blocks of a message or a result, as they are. */
export function Content({ blocks, isWhole }: { blocks: readonly Json<"Block">[]; isWhole?: boolean }): VNode {
  return <>{(blocks as readonly Block[]).map((block) => blockView(block, isWhole))}</>;
}

function blockView(block: Block, isWhole: boolean | undefined): VNode {
  switch (block.type) {
    case "text":
      return <LongText text={block.text} startsWhole={isWhole} />;
    case "image":
      return (
        <img src={`data:${block.mimeType};base64,${block.data}`} alt={block.attachment ?? "Part of the message"} />
      );
    case "audio":
      // biome-ignore lint/a11y/useMediaCaption: a model's audio comes with no captions
      return <audio src={`data:${block.mimeType};base64,${block.data}`} controls />;
    case "resource": {
      const { resource, attachment = resource.uri } = block;
      if ("text" in resource) return <LongText text={resource.text} />;
      const save = (): void => saveAs(bytesOf(resource.blob), attachment);
      return (
        <button type="button" class="file" onClick={save}>
          <Icon name="download" /> {attachment}
        </button>
      );
    }
    default:
      return <Value value={block} />;
  }
}

function bytesOf(base64: string): Uint8Array<ArrayBuffer> {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}
