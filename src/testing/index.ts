export { type EvalOptions, type Evals, loadEvals } from "./load-evals.ts";
export { type Script, type ScriptedModel, type ScriptedRequest, scriptedModel } from "./scripted-model.ts";
export type { ScriptedReply } from "./scripted-reply.ts";
export { type TestClient, type TestClientOptions, testClient } from "./test-client.ts";
