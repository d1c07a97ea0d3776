import { bearerCredential, type SignIn } from "../credentials.ts";
import type { ModelsOptions } from "../target.ts";
import { importPeer, notSignedIn } from "./peer.ts";

interface IdentityLibrary {
  readonly DefaultAzureCredential: new (options: object) => object;
  readonly ClientSecretCredential: new (tenant: string, client: string, secret: string, options: object) => object;
  /** Keeps a token until shortly before it expires. */
  getBearerTokenProvider(credential: object, scope: string): () => Promise<string>;
}

const SCOPE = "https://cognitiveservices.azure.com/.default";
const INSTEAD = "Or set AZURE_OPENAI_AD_TOKEN to a token.";

/** Microsoft Entra ID. */
export async function azureSignIn({ env, workspace }: ModelsOptions): Promise<SignIn> {
  const fixed = env.AZURE_OPENAI_AD_TOKEN?.trim();
  if (fixed) return async () => bearerCredential({ value: fixed, source: "AZURE_OPENAI_AD_TOKEN" });

  const identity = await importPeer<IdentityLibrary>("@azure/identity", workspace, INSTEAD);
  const { AZURE_TENANT_ID: tenantId, AZURE_CLIENT_ID: clientId, AZURE_CLIENT_SECRET: secret } = env;
  const options = { authorityHost: env.AZURE_AUTHORITY_HOST };
  // The library reads the variables of the process, which lack those of `.env`.
  const credential =
    tenantId && clientId && secret && secret !== process.env.AZURE_CLIENT_SECRET
      ? new identity.ClientSecretCredential(tenantId, clientId, secret, options)
      : new identity.DefaultAzureCredential({ ...options, tenantId, managedIdentityClientId: clientId });
  const token = identity.getBearerTokenProvider(credential, SCOPE);
  return async () => {
    const value = await token().catch((error: unknown) => {
      throw notSignedIn("Azure", error, `Run \`az login\`, or give the host a managed identity. ${INSTEAD}`);
    });
    return bearerCredential({ value, source: 'that the identity has the role "Cognitive Services OpenAI User"' });
  };
}
