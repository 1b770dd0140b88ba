/** A sign-in with an OpenID Connect token, which takes the place of the caller's own credentials. */
export interface WebIdentity {
  readonly role: string;
  /** The token is read from this file if it exists at the time. Otherwise `token` is sent. */
  readonly file: string;
  readonly token: string;
  readonly session?: string;
  readonly seconds?: number;
}

/** Settings are printed and stored. Under a symbol, a token is left out of both. */
export const WEB_IDENTITY: unique symbol = Symbol("web identity");

/** One cloud's block of settings, such as `aws:`, under the keys that users write. */
export interface CloudSettings {
  readonly [key: string]: string | undefined;
  readonly [WEB_IDENTITY]?: WebIdentity;
}

/** The blocks of an environment or a stack, by cloud. A cloud that no file mentions has an empty one. */
export type SettingsByCloud = Readonly<Record<string, CloudSettings>>;

/** Where an environment keeps state, receipts and locks. Each backend adds its own fields. It is stored as JSON. */
export interface BackendConfig {
  /** The backend's name. */
  readonly kind: string;
}

/** Something that a backend needs and `bootstrap` can create. */
export interface BackendPart {
  /** Words joined by hyphens, such as `bucket` or `lock-table`. */
  readonly kind: string;
  readonly name: string;
  readonly region: string;
}
