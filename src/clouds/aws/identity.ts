import type { Identity } from "../cloud.ts";

export interface AwsCredentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
  readonly expiration?: Date;
}

export interface AwsIdentity extends Identity {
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
}
