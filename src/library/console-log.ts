import { type Log, silentLog } from "../base/log.ts";

/** For a program that has not said where warnings and errors go. */
export const consoleLog: Log = {
  ...silentLog,
  warn: (message) => console.error(`agent-serve: ${message}`),
  error: (message) => console.error(`agent-serve: ${message}`),
};
