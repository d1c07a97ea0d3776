import type { JsonObject } from "../base/json.ts";
import type { Principal, RunRequest } from "../run/request.ts";
import type { Assertion } from "./assertions.ts";
import type { RecordedMessage } from "./recording.ts";

export interface Test {
  readonly description: string;
  /** Where it is written, from the workspace. */
  readonly file: string;
  readonly line: number;
  /** The absolute path of its recording, with no extension. */
  readonly recording: string;
  /** The default agent if unset. */
  readonly agent: string | undefined;
  /** The assertions of the whole test are among those of the last turn. */
  readonly turns: readonly (Pick<RunRequest, "input" | "attachments"> & { readonly assert: readonly Assertion[] })[];
  /** If set, the weighted mean of the assertions decides. */
  readonly threshold: number | undefined;
  /** Fixed results, by the tool's name. */
  readonly tools: JsonObject;
  /** Globs of the tools whose calls are approved. */
  readonly approve: readonly string[];
  readonly answers: readonly unknown[];
  /** What came before the first turn, for each agent. */
  readonly history: Readonly<Record<string, readonly RecordedMessage[]>>;
  /** The files that each agent remembers at the start. */
  readonly memory: Readonly<Record<string, Readonly<Record<string, string>>>>;
  readonly caller: Principal;
  readonly judge: string | undefined;
}
