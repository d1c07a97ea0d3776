import { Sha256 } from "@smithy/core/checksum";
import { SignatureV4 } from "@smithy/signature-v4";
import type { Env } from "../../project/config/config.ts";
import type { Credential, SignIn } from "../credentials.ts";
import { awsRegion } from "../provider-settings.ts";
import type { ModelsOptions, Target } from "../target.ts";
import { importPeer, notSignedIn } from "./peer.ts";

interface AwsKeys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string | undefined;
}

interface ProviderLibrary {
  defaultProvider(options: object): () => Promise<AwsKeys>;
}

const INSTEAD = "Or set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";

/** Signs with the keys in the environment, else with those of AWS's own chain, which also renews them. */
export async function awsSignIn({ settings }: Target, { env, workspace }: ModelsOptions): Promise<SignIn> {
  const region = awsRegion(settings, env);
  // As in AWS's tools, a profile that is named beats keys in the environment.
  const profile = settings.profile || env.AWS_PROFILE || undefined;
  const fixed = profile ? undefined : keysIn(env);
  if (fixed) return async () => signing(fixed, region, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");

  const { defaultProvider } = await importPeer<ProviderLibrary>(
    "@aws-sdk/credential-provider-node",
    workspace,
    INSTEAD,
  );
  const provide = defaultProvider({
    // fast-agent's name for having none, which must not turn off the rest of the chain.
    profile: profile === "default" ? undefined : profile,
    filepath: env.AWS_SHARED_CREDENTIALS_FILE,
    configFilepath: env.AWS_CONFIG_FILE,
    parentClientConfig: { region },
  });
  return async () => {
    const keys = await provide().catch((error: unknown) => {
      throw notSignedIn("AWS", error, `Run \`aws sso login\` or \`aws configure\`. ${INSTEAD}`);
    });
    return signing(keys, region, profile ? `the AWS profile ${profile}` : "the AWS credentials");
  };
}

function keysIn(env: Env): AwsKeys | undefined {
  const [accessKeyId, secretAccessKey, sessionToken] = ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"].map(
    (name) => env[`AWS_${name}`]?.trim() || undefined,
  );
  return accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : undefined;
}

function signing(credentials: AwsKeys, region: string, source: string): Credential {
  const signer = new SignatureV4({ credentials, region, service: "bedrock", sha256: Sha256 });
  return {
    source,
    secrets: [credentials.secretAccessKey, credentials.sessionToken],
    async sign({ url, headers }, body) {
      const signed = await signer.sign({
        method: body === undefined ? "GET" : "POST",
        protocol: url.protocol,
        hostname: url.hostname,
        path: url.pathname,
        query: Object.fromEntries(url.searchParams),
        headers: { ...headers, host: url.host },
        body,
      });
      return signed.headers;
    },
  };
}
