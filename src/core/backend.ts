/** One cloud's block of settings, such as `aws:`, under the keys that users write. */
export type CloudSettings = Readonly<Record<string, string | undefined>>;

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
