import type { Agent } from "node:http";
import pLimit from "p-limit";
import { once } from "../../core/once.ts";
import { errorName } from "../../host/expected.ts";
import type { Env } from "../../host/runner.ts";
import { withRetries } from "../retry.ts";
import { type Action, awsFailure, troubleOf } from "./errors.ts";
import type { AwsIdentity } from "./identity.ts";

/** By the name that each service has in `AWS_ENDPOINT_URL_*`. */
const CLIENTS = {
  S3: async () => (await import("@aws-sdk/client-s3")).S3,
  DYNAMODB: async () => (await import("@aws-sdk/client-dynamodb")).DynamoDB,
  IAM: async () => (await import("@aws-sdk/client-iam")).IAM,
  KMS: async () => (await import("@aws-sdk/client-kms")).KMS,
  SECRETS_MANAGER: async () => (await import("@aws-sdk/client-secrets-manager")).SecretsManager,
  SSM: async () => (await import("@aws-sdk/client-ssm")).SSM,
  STS: async () => (await import("@aws-sdk/client-sts")).STS,
};

type ServiceName = keyof typeof CLIENTS;
type ClientOf<Name extends ServiceName> = InstanceType<Awaited<ReturnType<(typeof CLIENTS)[Name]>>>;

/** An AWS service as one identity. Its client loads on first use, and keeps its connections alive. */
export interface Service<Name extends ServiceName> {
  readonly endpoint?: string;
  /** Retries `send` while that may help, and turns what it still throws into a `Failure`. */
  call<T>(action: Action, send: (client: ClientOf<Name>, repeated: boolean) => Promise<T>): Promise<T>;
}

const CONNECTIONS = 50;

export function service<Name extends ServiceName>(
  name: Name,
  identity: Pick<AwsIdentity, "clientConfig">,
  env: Env,
  place: { readonly region?: string; readonly endpoint?: string } = {},
): Service<Name> {
  const endpoint = place.endpoint ?? endpointOf(name, env);
  const connect = once(async () => {
    const [Client, config] = await Promise.all([CLIENTS[name](), identity.clientConfig(place.region)]);
    const options = {
      ...config,
      ...(await transport(name, { region: config.region, endpoint }, env)),
      // The SDK's own retries don't cover reading a body, and wait as long on a silent server as on a busy one.
      maxAttempts: 1,
      cacheMiddleware: true,
      expectContinueHeader: false,
      ...(endpoint && { endpoint, forcePathStyle: true, requestChecksumCalculation: "WHEN_REQUIRED" as const }),
    };
    return { client: new Client(options) as ClientOf<Name>, region: config.region };
  });
  // Requests queue here, because time spent waiting for a free socket would count towards their timeouts.
  const limit = pLimit(CONNECTIONS);
  return {
    endpoint,
    async call(action, send) {
      const { client, region } = await connect();
      return withRetries(
        (repeated) => limit(() => send(client, repeated)),
        (thrown) => (errorName(thrown) === action.transient ? "busy" : troubleOf(thrown)),
      ).catch((thrown) => Promise.reject(awsFailure(thrown, action, { region, endpoint })));
    },
  };
}

export function endpointOf(name: ServiceName | "SSO", env: Env): string | undefined {
  if (env.AWS_IGNORE_CONFIGURED_ENDPOINT_URLS === "true") return undefined;
  return env[`AWS_ENDPOINT_URL_${name}`] || env.AWS_ENDPOINT_URL || undefined;
}

/** What every client is made with, those inside the SDK's credential providers too. */
export async function transport(
  name: string,
  { region, endpoint }: { region: string; endpoint?: string },
  env: Env,
): Promise<{ requestHandler: { connectionTimeout: number; socketTimeout: number; httpsAgent?: Agent } }> {
  // The SDK reads this when a client is made. Users can do nothing about its advice on Node versions.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const seconds = Number(env.STACKCTL_AWS_TIMEOUT);
  const timeout = (seconds > 0 ? seconds : 10) * 1000;
  const { proxyAgent } = await import("../../host/proxy.ts");
  const httpsAgent = proxyAgent(endpoint ?? `https://${name.replace("_", "").toLowerCase()}.${region}.amazonaws.com`);
  return { requestHandler: { connectionTimeout: timeout, socketTimeout: timeout, httpsAgent } };
}

/** The region in an ARN. Undefined for any other name. */
export function regionOf(name: string): string | undefined {
  return /^arn:[^:]+:[^:]+:([^:]+):/.exec(name)?.[1];
}
