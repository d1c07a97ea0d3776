import type { StreamResponse } from "@a2a-js/sdk";
import {
  PushNotificationNotSupportedError,
  TaskNotCancelableError,
  UnsupportedOperationError,
} from "@a2a-js/sdk/errors";
import type { A2ARequestHandler, ServerCallContext } from "@a2a-js/sdk/server";
import { type A2aOptions, type A2aRequest, requestOf } from "./a2a-request.ts";
import { agentCard } from "./agent-card.ts";
import { listTasks } from "./list-tasks.ts";
import { refusalOf } from "./refusal.ts";
import { sendAndStream, sendAndWait } from "./send.ts";
import { findRun, taskOf } from "./task.ts";
import { listenTo, updatesOf } from "./updates.ts";

type Updates = AsyncGenerator<StreamResponse, void, undefined>;

/** A2A's operations. The SDK's own handler would keep a second copy of each run, known to one process only. */
export function requestHandler(options: A2aOptions): A2ARequestHandler {
  const versions = agentCard(options.name, [], { baseUrl: "", needsToken: false });

  function answering<Params, Result>(operate: (call: A2aRequest, params: Params) => Promise<Result>) {
    return (params: Params, context: ServerCallContext): Promise<Result> => {
      const call = requestOf(options, context);
      return operate(call, params).catch((error) => Promise.reject(refusalOf(error, call)));
    };
  }

  function streaming<Params>(operate: (call: A2aRequest, params: Params) => Promise<Updates>) {
    return async function* (params: Params, context: ServerCallContext): Updates {
      const call = requestOf(options, context);
      try {
        yield* await operate(call, params);
      } catch (error) {
        throw refusalOf(error, call);
      }
    };
  }

  const noPush = (): Promise<never> => Promise.reject(new PushNotificationNotSupportedError());

  return {
    // The bindings ask for it only to learn the protocol's versions.
    getAgentCard: async () => versions,
    getAuthenticatedExtendedAgentCard: answering(async ({ name, harness, principal, response }, { tenant }) =>
      agentCard(name, harness.agents(principal), response.locals, tenant || undefined),
    ),
    sendMessage: answering(sendAndWait),
    sendMessageStream: streaming(sendAndStream),
    getTask: answering(async (call, { id, historyLength }) => taskOf(call, await findRun(call, id), historyLength)),
    listTasks: answering(listTasks),
    cancelTask: answering(async (call, { id }) => {
      await findRun(call, id);
      await call.harness.runs.cancel(id, call.principal);
      const run = await findRun(call, id);
      if (run.result && run.state !== "cancelled") throw new TaskNotCancelableError(`Task ${id} has ${run.state}.`);
      return taskOf(call, run);
    }),
    resubscribe: streaming(async (call, { id }) => {
      const run = await findRun(call, id);
      if (run.result) throw new UnsupportedOperationError(`Task ${id} has ended. Get the task to see how.`);
      return updatesOf(call, run, listenTo(call, id));
    }),
    createTaskPushNotificationConfig: noPush,
    getTaskPushNotificationConfig: noPush,
    listTaskPushNotificationConfigs: noPush,
    deleteTaskPushNotificationConfig: noPush,
  };
}
