import { resolve } from "node:path";
import { AgentServeError } from "../../base/errors.ts";
import { bearerCredential, type Key, type SignIn } from "../credentials.ts";
import { vertexLocation } from "../provider-settings.ts";
import type { ModelsOptions, Target } from "../target.ts";
import { importPeer, notSignedIn } from "./peer.ts";

interface AuthLibrary {
  readonly GoogleAuth: new (
    options: object,
  ) => { getRequestHeaders(): Promise<Headers>; getProjectId(): Promise<string> };
}

const SCOPE = "https://www.googleapis.com/auth/cloud-platform";
const PROJECT_VARIABLES = ["GOOGLE_CLOUD_PROJECT", "GOOGLE_PROJECT_ID", "GCLOUD_PROJECT", "GCP_PROJECT"];
const INSTEAD = "Or set GOOGLE_OAUTH_ACCESS_TOKEN to a token.";
const SET_PROJECT = "Set vertex_ai.project_id, or GOOGLE_CLOUD_PROJECT.";

/** Google's Application Default Credentials, or an access token that the operator gave. */
export async function vertexSignIn(target: Target, options: ModelsOptions, token: Key | undefined): Promise<SignIn> {
  const { env, workspace } = options;
  const isClaude = target.entry.api === "anthropic";
  const variables = isClaude ? ["ANTHROPIC_VERTEX_PROJECT_ID", ...PROJECT_VARIABLES] : PROJECT_VARIABLES;
  const projectId = target.settings.vertex_ai?.project_id || variables.map((name) => env[name]).find(Boolean);
  const location = vertexLocation(target.entry.api, target.settings, env);
  const folderOf = (project: string): string => `/v1/projects/${encodeURIComponent(project)}/locations/${location}`;
  if (token) {
    if (!projectId) throw new AgentServeError("missing_key", "Vertex AI needs a project.", { hint: SET_PROJECT });
    return async () => ({ ...bearerCredential(token), folder: folderOf(projectId) });
  }

  const { GoogleAuth } = await importPeer<AuthLibrary>("google-auth-library", workspace, INSTEAD);
  const keyFile = env.GOOGLE_APPLICATION_CREDENTIALS;
  const auth = new GoogleAuth({ scopes: SCOPE, projectId, keyFilename: keyFile && resolve(workspace ?? "", keyFile) });
  const failing = (hint: string) => (error: unknown) => Promise.reject(notSignedIn("Google Cloud", error, hint));
  return async () => {
    // Beside the token, these name the project that a person's own credentials bill to.
    const headers = await auth
      .getRequestHeaders()
      .catch(
        failing(`Run \`gcloud auth application-default login\`, or set GOOGLE_APPLICATION_CREDENTIALS. ${INSTEAD}`),
      );
    const signature = Object.fromEntries(new Headers(headers));
    return {
      source: 'that the Google account has the role "Vertex AI User"',
      secrets: [signature.authorization?.replace("Bearer ", "")],
      folder: folderOf(projectId ?? (await auth.getProjectId().catch(failing(SET_PROJECT)))),
      sign: ({ headers }) => ({ ...signature, ...headers }),
    };
  };
}
