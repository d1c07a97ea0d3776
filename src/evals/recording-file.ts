import { readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { AgentServeError, messageOf, systemCodeOf } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { decodeText, SourceFiles } from "../project/files/files.ts";
import type { Portable } from "./portable.ts";
import type { RecordedMessage, RecordedStep, Recording } from "./recording.ts";
import type { Test } from "./test.ts";

// In the file, a text is a list of its lines, and a model request has only what differs from its agent's request
// before: `null` is a field that has gone, and `earlier` counts the messages that stay. So an edit of a prompt changes
// one line of it.

const FORMAT = 1;

export const RECORD_AGAIN = "If the change is meant, record again with --mode record.";

export function recordingText({ steps, ...rest }: Recording, portable: Portable): string {
  const before = new Map<string, RecordedStep>();
  // A secret of several lines cannot be found once they are apart.
  const written = portable.withoutSecrets(steps).map((step) => {
    const { messages, ...fields } = step.request;
    const request: JsonObject = fields;
    let earlier = 0;
    if (step.kind === "model") {
      const last = before.get(step.agent);
      before.set(step.agent, step);
      for (const [field, value] of Object.entries(last?.request ?? {})) {
        if (isSame(value, request[field])) delete request[field];
        else if (field !== "messages") request[field] ??= null;
      }
      for (const known = conversationAfter(last); known[earlier] && isSame(known[earlier], messages?.[earlier]); )
        earlier++;
    }
    return {
      ...step,
      request: {
        ...inLines(request, "instruction"),
        earlier: earlier || undefined,
        messages: messages?.slice(earlier).map((said) => inLines(said, "text")),
      },
      reply: step.reply && inLines(step.reply, "text"),
    };
  });
  const { listings, resources, answers, verdicts } = rest;
  const parts = Object.entries({ steps: written, verdicts, answers, listings, resources });
  const file = { format: FORMAT, ...Object.fromEntries(parts.filter(([, list]) => list.length > 0)) };
  const tidy = (_key: string, value: unknown): unknown => (typeof value === "string" ? portable.text(value) : value);
  return `${portable.redact(JSON.stringify(file, tidy, 2))}\n`;
}

/** `shown` is the file's name for a message. */
export function readRecording(path: string, shown: string, portable: Portable): Recording {
  try {
    return parseRecording(decodeText(readFileSync(path)), portable);
  } catch (cause) {
    const reason =
      systemCodeOf(cause) === "ENOENT" ? "There is no such recording." : `It cannot be read (${messageOf(cause)}).`;
    throw new AgentServeError("not_recorded", reason, { place: shown, hint: "Make it with --mode record.", cause });
  }
}

/** The recordings beside those of `tests` whose own test has gone, or has another description now. */
export function orphanedRecordings(tests: readonly Test[]): string[] {
  const used = new Set(tests.map(({ recording }) => recording));
  return [...new Set([...used].map((path) => dirname(path)))].flatMap((folder) =>
    new SourceFiles()
      .list(folder, /^[^.].*\.json$/)
      .filter((path) => !used.has(join(folder, basename(path).replace(/\..*/, "")))),
  );
}

function parseRecording(text: string, portable: Portable): Recording {
  const { format, steps = [], ...rest } = JSON.parse(portable.localJson(text));
  if (format !== FORMAT) throw new Error(`its format is ${format}, and this version reads ${FORMAT}`);
  const before = new Map<string, RecordedStep>();
  const read = (steps as RecordedStep[]).map((written) => {
    const { earlier = 0, messages, ...fields } = written.request;
    const last = written.kind === "model" ? before.get(written.agent) : undefined;
    const merged = Object.entries({ ...last?.request, ...fromLines(fields, "instruction") });
    const kept = conversationAfter(last).slice(0, Number(earlier));
    const step = {
      ...written,
      request: {
        ...Object.fromEntries(merged.filter(([, value]) => value !== null)),
        messages: messages && [...kept, ...messages.map((said) => fromLines(said, "text"))],
      },
      reply: written.reply && fromLines(written.reply, "text"),
    };
    if (step.kind === "model") before.set(step.agent, step);
    return step;
  });
  return { listings: [], resources: [], answers: [], verdicts: [], ...rest, steps: read };
}

function conversationAfter(step: RecordedStep | undefined): RecordedMessage[] {
  if (!step) return [];
  const { text, content, calls } = step.reply ?? {};
  return [...(step.request.messages ?? []), { role: "assistant", text, content, calls }];
}

function isSame(a: unknown, b: unknown): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

function inLines(fields: object, field: string): object {
  const text: unknown = Reflect.get(fields, field);
  return typeof text === "string" && text.includes("\n") ? { ...fields, [field]: text.split("\n") } : fields;
}

function fromLines<Fields extends object>(fields: Fields, field: string): Fields {
  const lines: unknown = Reflect.get(fields, field);
  return Array.isArray(lines) ? { ...fields, [field]: lines.join("\n") } : fields;
}
