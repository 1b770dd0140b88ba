import type { AuthClient } from "google-auth-library";
import type { Identity } from "../cloud.ts";

/** Someone who is signed in to Google Cloud. */
export interface Session {
  /** Who that is, as far as the credentials say. */
  readonly name: string;
  /** The client that signs requests. Each call renews its token if that is about to expire. */
  client(): Promise<AuthClient>;
}

export interface GoogleIdentity extends Identity {
  readonly project?: string;
  /** Signs in on first use, and confirms that the credentials reach `google.project`. */
  session(): Promise<Session>;
}
