import type { Writable } from "node:stream";
import pino from "pino";
import type { JsonObject } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import { SECRET_FIELDS } from "../base/redact.ts";
import { printable } from "./terminal-text.ts";

export interface LogOptions {
  readonly level: keyof Log;
  readonly format: "text" | "json";
  readonly color: boolean;
  /** In the text format. JSON always has the time. */
  readonly showTime: boolean;
  readonly stream: Writable;
}

const MOST_UNREAD_BYTES = 8 * 1024 * 1024;

export function createLog(options: LogOptions): Log {
  const { stream } = options;
  let dropped = 0;
  const logger = pino(
    {
      level: options.level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      redact: [...SECRET_FIELDS],
    },
    {
      write(line: string): void {
        // Lines wait in memory for as long as a pipe is not read.
        if (stream.writableLength > MOST_UNREAD_BYTES) {
          dropped += 1;
          return;
        }
        stream.write(options.format === "json" ? line : asText(JSON.parse(line), options));
        const lines = dropped;
        dropped = 0;
        if (lines > 0) logger.warn({ lines }, "Log lines were dropped, as stderr was not being read");
      },
    },
  );
  const at =
    (level: keyof Log) =>
    (message: string, fields: JsonObject = {}): void =>
      logger[level](fields, message);
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

const DIM = 2;
const LABELS: Readonly<Record<string, readonly [label: string, style: number]>> = {
  debug: ["debug: ", DIM],
  warn: ["warning: ", 33],
  error: ["error: ", 31],
};

interface LogRecord extends JsonObject {
  readonly level: string;
  readonly time: string;
  readonly msg: string;
}

function asText({ level, time, msg, ...fields }: LogRecord, { color, showTime }: LogOptions): string {
  const paint = (text: string, style: number): string => (color && text ? `\x1b[${style}m${text}\x1b[0m` : text);
  const clock = showTime ? `${new Date(time).toTimeString().slice(0, 8)} ` : "";
  const pairs = Object.entries(fields).map(([name, value]) => {
    const bare = typeof value === "string" && /^[^\s"]+$/.test(value);
    return ` ${name}=${bare ? value : JSON.stringify(value)}`;
  });
  const label = paint(...(LABELS[level] ?? ["", DIM]));
  return `${paint(clock, DIM)}${label}${printable(msg)}${paint(printable(pairs.join("")), DIM)}\n`;
}
