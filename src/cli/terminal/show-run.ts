import { textOf } from "../../messages/messages.ts";
import type { RunResult } from "../../run/record.ts";
import { describeEvent, describeSources, type RunEvent } from "../../run/view.ts";
import { oneLine, printable } from "../../telemetry/terminal-text.ts";
import { describeUsage } from "../describe-runs.ts";
import type { Invocation } from "../invocation.ts";
import { isTerminal, printJson } from "../standard-streams.ts";

export interface RunDisplay {
  /** Tokens are shown only to a person: a pipe must get the answer and nothing else. */
  readonly streams: boolean;
  event(event: RunEvent): void;
  result(result: RunResult, runId: string): void;
}

/** Steps go to stderr, and the answer to stdout. */
export function showRun({ flags, log, stdout }: Invocation): RunDisplay {
  const streams = isTerminal(stdout) && !flags.json;
  let shown = { stepId: "", text: "" };
  let midLine = false;

  function endLine(): void {
    if (midLine) stdout.write("\n");
    midLine = false;
  }

  function write(text: string): void {
    stdout.write(streams ? printable(text) : text);
    if (text) midLine = !text.endsWith("\n");
  }

  return {
    streams,

    event(event) {
      if (event.type === "text" && event.final) {
        if (event.stepId !== shown.stepId) endLine();
        shown = { stepId: event.stepId, text: (event.stepId === shown.stepId ? shown.text : "") + event.text };
        return write(event.text);
      }
      const line = describeEvent(event);
      if (line === undefined) return;
      endLine();
      if (event.type === "retry") shown = { stepId: "", text: "" };
      if (event.type !== "question") log.info(`· ${oneLine(line, 300)}`);
    },

    result(result, runId) {
      if (flags.json) return printJson(stdout, { ...result, runId });
      const text = textOf(result.content);
      if (result.state === "completed" && text.trim() !== shown.text.trim()) {
        endLine();
        // In one write, as a second is queued, and the lines on stderr would come before it.
        write(text && !text.endsWith("\n") ? `${text}\n` : text);
      }
      endLine();
      for (const line of describeSources(result)?.split("\n") ?? []) log.info(line);
      log.info(`· ${runId}: ${describeUsage(result.usage)}`);
      if (result.state !== "completed") return log.error(text);
      const { files = [] } = result;
      for (const { name, size, path } of files) {
        if (path) log.info(`Saved ${oneLine(path, 4096)} (${size} bytes)`);
        else log.warn(`The file ${oneLine(name, 200)} was not saved. --output-dir names a folder for it.`);
      }
      const media = result.content.filter((block) => block.type !== "text");
      // The files come last.
      const others = media.slice(0, media.length - files.length).map((block) => block.type);
      if (others.length > 0) log.warn(`The answer also holds: ${others.join(", ")}. --json prints all of it.`);
    },
  };
}
