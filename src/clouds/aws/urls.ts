import type { Env } from "../../host/runner.ts";
import type { StateServer } from "../cloud.ts";
import { connect } from "./identities.ts";
import type { AwsIdentity } from "./identity.ts";

/** Where the options of one of Pulumi's URLs say that an AWS service is. */
export function serverIn(options: URLSearchParams): StateServer {
  const endpoint = options.get("endpoint") ?? undefined;
  const scheme = options.get("disableSSL") === "true" || options.get("disable_https") === "true" ? "http" : "https";
  return {
    region: options.get("region") ?? undefined,
    endpoint: endpoint === undefined || endpoint.includes("://") ? endpoint : `${scheme}://${endpoint}`,
  };
}

/** A URL's `profile` outranks whoever the caller is. */
export function identityIn(options: URLSearchParams, otherwise: AwsIdentity, env: Env): AwsIdentity {
  const profile = options.get("profile");
  return profile === null ? otherwise : connect(env)({ profile }, "write");
}
