import type { AwsSettings } from "../../core/backend.ts";
import type { Env } from "../runner.ts";

export interface AwsCredentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
  readonly expiration?: Date;
}

/** One way of being in AWS. Making one costs nothing: the SDK loads, and STS is called, on first use. */
export interface Identity {
  /** The setting, else the caller's own. A `Failure` if there is none. */
  region(): Promise<string>;
  /**
   * What an SDK client needs to act as this identity, with `aws.account` confirmed. Credentials renew themselves.
   * The profile is there for its other settings, such as FIPS endpoints.
   */
  clientConfig(region?: string): Promise<{
    readonly region: string;
    readonly profile?: string;
    readonly credentials: () => Promise<AwsCredentials>;
  }>;
  /** Has STS confirm `aws.account`, once. Does nothing where that is not set. */
  confirmAccount(): Promise<void>;
  /** The ARN that STS reports for it. */
  arn(): Promise<string>;
}

/** How a tool is told who to be. */
export interface ToolIdentity {
  /** To lay over the caller's environment. Empty where no `aws` setting applies. */
  readonly env: Env;
  /** The profile, under `env`, through which the tool reaches state, where that differs from what it deploys as. */
  readonly stateProfile?: string;
}

/** The identities of one run. Equal settings give the same identity, so each role is assumed once. */
export interface Identities {
  /** `read` takes `planRole` where it is set. */
  get(settings: AwsSettings, access: "read" | "write"): Identity;
  /** Whatever files it needs go in `privateDir`. The tool renews its own credentials, even if stackctl is gone. */
  forTool(deploy: Identity, state: Identity | undefined, privateDir: string): Promise<ToolIdentity>;
}
