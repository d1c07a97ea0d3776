import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import { cutResultsOf, shownContent } from "../agents/plain/tool-output.ts";
import { digest } from "../base/digest.ts";
import { AgentServeError, choiceHint } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { clip } from "../base/text.ts";
import { textBlocks } from "../messages/messages.ts";
import type { ToolSpec } from "../models/model.ts";
import type { ServerUse } from "../project/cards/card.ts";
import type { Project } from "../project/project.ts";
import { ROOT_STEP } from "../run/budget.ts";
import type { InterceptedRun, Interceptor, Meter, UpstreamReader } from "../run/interceptor.ts";
import type { Began, Entry, MemoryKey, StepOutput } from "../run/record.ts";
import { MEMORIES, OUTPUTS } from "../tools/files/folders.ts";
import { resultOf } from "../tools/functions/result.ts";
import type { UpstreamListing } from "../tools/sources.ts";
import { type Difference, firstDifference } from "./difference.ts";
import type { Mode } from "./modes.ts";
import {
  type Listing,
  messagesOf,
  outputOf,
  PAGING_TOOL,
  type RecordedStep,
  type Recording,
  type RecordingContext,
  recordedSteps,
  requestOf,
  type StepRequest,
} from "./recording.ts";
import { RECORD_AGAIN } from "./recording-file.ts";
import type { Spend } from "./spend.ts";
import type { Test } from "./test.ts";
import { nearestTool, unprefixed } from "./tool-names.ts";

type StepWork = (meter: Meter) => Promise<StepOutput>;

export interface PlayerOptions extends RecordingContext {
  readonly test: Test;
  readonly mode: Mode;
  /** What is replayed. */
  readonly recording: Recording | undefined;
  /** The recording is made of a stored run, which has no lists of tools, so the upstreams are asked for them. */
  readonly asksUpstreams?: boolean | undefined;
  readonly spend: Spend | undefined;
  readonly project: Project;
}

/** Why a test cannot pass, whatever its assertions say. */
export interface TestFault {
  readonly status: "failed" | "error";
  readonly message: string;
  readonly difference?: Difference | undefined;
}

const FILE_TOOLS = ["ls", "read_file", "write_file", "edit_file", "delete", "glob", "grep"];
const NOT_RUN = "This call was not made: the test has no recorded result for these arguments.";

/** Plays the world to the runs of one test, from its fixed results, its recording or the real thing, and notes it all. */
export class Player implements Interceptor {
  /** One for each turn. */
  readonly records: (readonly Entry[])[] = [];
  /** The calls that `replay-tools` did not make. */
  readonly unrecorded: StepRequest[] = [];
  /** The names of the tools that any model was offered. */
  readonly offered = new Set<string>();
  fault: TestFault | undefined;
  readonly #options: PlayerOptions;
  readonly #unplayed: Set<RecordedStep>;
  readonly #listings = new Map<string, Listing>();
  readonly #resources = new Map<string, Recording["resources"][number]>();
  readonly #answers: unknown[];
  readonly #id = randomUUID();
  #run: InterceptedRun | undefined;

  constructor(options: PlayerOptions) {
    this.#options = options;
    this.#unplayed = new Set(options.recording?.steps);
    this.#answers = [...options.test.answers];
  }

  /** The test's answer to the next question. */
  nextAnswer(): unknown {
    return this.#answers.shift();
  }

  async step(began: Began, work: StepWork, meter: Meter, run: InterceptedRun): Promise<StepOutput> {
    const { mode, test, spend, project } = this.#options;
    if (began.id === ROOT_STEP) await this.#beginTurn(run);
    if (mode === "replay-tools" && began.kind === "code" && began.id.endsWith(".engine")) {
      const message = `${began.agent} runs on an engine, which calls its own tools, so they cannot be replayed.`;
      throw this.stop({ status: "error", message });
    }
    const fixed = this.#fixedName(began);
    if (fixed !== undefined) {
      const result = resultOf(test.tools[fixed]);
      const content = shownContent(
        result,
        project.config.limits.toolResultChars,
        cutResultsOf(run.keeper.instance, began.agent),
      );
      return { content, ...(result.isError && { isError: true }) };
    }
    const asked = requestOf(began, run.record, this.#options);
    if (!asked) return work(meter);
    if (asked.kind === "model") {
      for (const { name } of asked.request.tools ?? []) this.offered.add(name);
      this.#checkFixedNames(began);
    }
    if (mode === "replay") return this.#play(this.#sameStep(began, asked.request), began, work, meter, run);
    if (asked.kind === "model") {
      if (spend?.isUsedUp) throw this.stop({ status: "error", message: spend.reason });
      const used: Meter["used"] = (usage) => {
        meter.used(usage);
        spend?.add(usage);
      };
      return work({ ...meter, used });
    }
    if (mode !== "replay-tools" || this.#isHarmless(began)) return work(meter);

    const recorded = this.#sameCall(began, asked.request);
    if (recorded) return this.#play({ ...recorded, usage: undefined }, began, work, meter, run);
    this.unrecorded.push({ tool: began.name, arguments: asked.request.arguments ?? asked.request.messages?.at(-1) });
    if (asked.kind === "agent") throw new AgentServeError("not_recorded", NOT_RUN);
    return { content: textBlocks(NOT_RUN), isError: true };
  }

  upstreams(real: UpstreamReader): UpstreamReader {
    const { mode, recording, asksUpstreams } = this.#options;
    const refuseInReplay = (what: string): void => {
      if (mode === "replay" && !asksUpstreams) throw this.#stale(`The recording does not have ${what}.`);
    };
    return {
      list: async (use, context) => {
        const [server, filters] = [use.server.name, filtersOf(use)];
        const key = digest([server, filters]);
        let listing = recording?.listings.find((one) => digest([one.server, one.filters]) === key);
        let live: UpstreamListing | undefined;
        if (!listing) {
          refuseInReplay(`the tools of "${server}" as the cards now choose them`);
          live = await real.list(use, context).catch((error) => (asksUpstreams ? undefined : Promise.reject(error)));
          const tools = (live?.tools ?? offeredBy(server, recording)).map((tool) => {
            const { name, description, inputSchema, annotations = {} } = tool as Listing["tools"][number];
            return { name, description, inputSchema, annotations };
          });
          listing = { server, filters, instructions: live?.instructions, tools };
        }
        if (!this.#listings.has(key)) this.#listings.set(key, listing);
        const call = (): never => {
          throw new AgentServeError("not_recorded", NOT_RUN);
        };
        const source = `upstream:${server}`;
        return live ?? { ...listing, tools: listing.tools.map((tool) => ({ ...tool, source, call })) };
      },
      readResource: async (use, uri, context) => {
        const server = use.server.name;
        const key = `${server} ${uri}`;
        let resource = this.#resources.get(key);
        resource ??= recording?.resources.find((one) => one.server === server && one.uri === uri);
        if (!resource) refuseInReplay(`the resource ${uri} of "${server}"`);
        resource ??= { server, uri, text: await real.readResource(use, uri, context) };
        this.#resources.set(key, resource);
        return resource.text;
      },
    };
  }

  memoryOf(agent: string): MemoryKey {
    return { principal: this.#id, agent, workspace: "" };
  }

  /** Ends the test. The first fault is the one that counts. */
  stop(fault: TestFault): AgentServeError {
    this.fault ??= fault;
    const error = new AgentServeError("cancelled", fault.message);
    this.#run?.abort(error);
    return error;
  }

  /** To be called after the last turn: a recording that was not played to its end is stale too. */
  finish(): void {
    const { mode, recording, test } = this.#options;
    if (mode !== "replay") return;
    const left = [...this.#unplayed].find(({ unfinished }) => !unfinished);
    if (left) this.#stale(`The recording has ${describe(left.request, left.agent)}, which the run did not make.`);
    const difference = firstDifference(recording?.answers, test.answers, this.#tidy, "answers");
    if (difference) this.#stale("The test's answers differ from the recording's.", difference);
  }

  recording(): Omit<Recording, "verdicts"> {
    const inOrder = <T>(found: Map<string, T>): T[] => [...found.keys()].sort().map((key) => found.get(key) as T);
    return {
      steps: recordedSteps(this.records, this.#options, (began) => this.#fixedName(began) !== undefined),
      listings: inOrder(this.#listings),
      resources: inOrder(this.#resources),
      answers: this.#options.test.answers,
    };
  }

  readonly #tidy = (text: string): string => this.#options.portable.text(text);

  async #beginTurn(run: InterceptedRun): Promise<void> {
    this.#run = run;
    if (this.records.push(run.record) > 1) return;
    for (const [agent, said] of Object.entries(this.#options.test.history)) {
      run.draft.remember(`history of ${agent}`, { agent, messages: messagesOf(said) });
    }
    for (const [agent, files] of Object.entries(this.#options.test.memory)) {
      const memory = await run.draft.recall(this.memoryOf(agent), async () => new Map());
      for (const [path, text] of Object.entries(files)) memory?.set(posix.resolve(MEMORIES, path), text);
    }
  }

  #fixedName({ kind, name, refused }: Began): string | undefined {
    if (kind !== "tool" || refused) return undefined;
    return [name, unprefixed(name)].find((one) => Object.hasOwn(this.#options.test.tools, one));
  }

  /** With a slip in its name, a tool that the test means to fix would really be called. */
  #checkFixedNames({ agent, parentId }: Began): void {
    const { test, cards } = this.#options;
    const card = cards.get(agent);
    const seesAll = parentId === ROOT_STEP && card?.type === "agent" && card.agents.length === 0 && !card.toolSearch;
    const names = [...this.offered].flatMap((name) => [name, unprefixed(name)]);
    for (const name of Object.keys(test.tools).filter((one) => !names.includes(one))) {
      const real = [...this.offered].filter(
        (one) => ![one, unprefixed(one)].some((key) => Object.hasOwn(test.tools, key)),
      );
      // Elsewhere it may be the tool of another agent, which has not been asked yet.
      if (seesAll || nearestTool(name, real))
        throw this.stop({ status: "error", message: `"${agent}" has no tool "${name}". ${choiceHint(name, real)}` });
    }
  }

  /** It reaches nothing but the test's own scratch files, output files and memory. */
  #isHarmless({ kind, agent, name, source, input }: Began): boolean {
    const { cards, project } = this.#options;
    const card = cards.get(agent);
    if (kind !== "tool" || card?.type !== "agent") return false;
    if (source !== "builtin") return name === PAGING_TOOL;
    if (!FILE_TOOLS.includes(name)) return name === "write_todos";
    if (card.filesystem === "scratch") return true;
    const { file_path: file, path } = Object(input?.arguments);
    const named = `${["ls", "glob", "grep"].includes(name) ? path : file}/`;
    const isIn = (folder: string): boolean => named.startsWith(`${folder}/`) && !project.workspace.startsWith(folder);
    return !named.includes("..") && (isIn(OUTPUTS) || (card.memory !== undefined && isIn(MEMORIES)));
  }

  #sameStep({ id, agent }: Began, request: StepRequest): RecordedStep {
    const step = [...this.#unplayed].find((one) => one.id === id && one.turn === this.records.length);
    if (!step) throw this.#stale(`The run made ${describe(request, agent)}, which the recording does not have.`);
    const difference = firstDifference(comparable(step.request), comparable(request), this.#tidy);
    if (difference)
      throw this.#stale(`Step ${id}, ${describe(request, agent)}, differs from the recording.`, difference);
    this.#unplayed.delete(step);
    return step;
  }

  /** A call that was made several times has its results in order, and then the last one again. */
  #sameCall({ kind, agent }: Began, request: StepRequest): RecordedStep | undefined {
    const same = (this.#options.recording?.steps ?? []).filter(
      (step) =>
        !step.unfinished &&
        (kind === "tool" || step.agent === agent) &&
        !firstDifference(step.request, request, this.#tidy),
    );
    const step = same.find((one) => this.#unplayed.has(one)) ?? same.at(-1);
    if (step) this.#unplayed.delete(step);
    return step;
  }

  async #play(
    step: RecordedStep,
    began: Began,
    work: StepWork,
    meter: Meter,
    run: InterceptedRun,
  ): Promise<StepOutput> {
    if (step.usage) meter.used(step.usage);
    this.#answers.splice(0, step.questions ?? 0);
    if (step.error) throw new AgentServeError(step.error.code, step.error.message);
    // For the files that it leaves.
    if (this.#isHarmless(began)) await work(meter);
    if (typeof step.reply?.model === "string") meter.answeredBy(step.reply.model);
    const output = outputOf(step);
    // The model is offered the rest of a result that was cut.
    if (output.whole) shownContent(output.whole, 0, cutResultsOf(run.keeper.instance, began.agent));
    return output;
  }

  #stale(message: string, difference?: Difference): AgentServeError {
    return this.stop({ status: "failed", message: `${message} ${RECORD_AGAIN}`, difference });
  }
}

function filtersOf({ tools, resources, prompts, server }: ServerUse): JsonObject {
  const { includeTools, excludeTools, includeInstructions } = server;
  return { tools, resources, prompts, includeTools, excludeTools, instructions: includeInstructions && undefined };
}

/** The tools of a server that cannot be asked, as a stored run's model saw them. */
function offeredBy(server: string, recording: Recording | undefined): ToolSpec[] {
  const offered = recording?.steps.flatMap(({ request }) => request.tools ?? []) ?? [];
  return [...new Map(offered.map((tool) => [tool.name, tool])).values()].filter(({ name }) =>
    name.startsWith(`${server}__`),
  );
}

/** A tool that has come or gone is named, and not told as a change in every tool after it. */
function comparable({ tools, ...request }: StepRequest): JsonObject {
  if (!tools) return request;
  const { messages, ...rest } = request;
  const byName = Object.fromEntries(tools.map((tool) => [tool.name, tool]));
  return { ...rest, tools: byName, "the order of tools": tools.map(({ name }) => name).join(", "), messages };
}

function describe({ model, tool, arguments: given }: StepRequest, agent: string): string {
  if (tool) return `a call of ${tool} ${clip(JSON.stringify(given), 200)}`;
  return model ? `a model request of "${agent}"` : `a message to "${agent}"`;
}
