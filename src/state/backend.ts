import type { ZodObject } from "zod";
import type { Cloud, Identities, StateServer } from "../clouds/cloud.ts";
import type { BackendConfig, SettingsByCloud } from "../core/backend.ts";
import type { Env } from "../host/runner.ts";
import type { StateStore } from "./store.ts";

/** A kind of place for state, as the registry holds it. Every command loads this, so its SDK must load on first use. */
export interface Backend<Config extends BackendConfig = BackendConfig> {
  /** The value of `state.backend`. */
  readonly name: Config["kind"];
  /** Its name in a sentence. */
  readonly title: string;
  readonly cloud?: Cloud;
  /** Whether its files lie in the checkout, where no other clone or CI job can see them. */
  readonly inCheckout?: boolean;
  /** Its own keys under `state:`, all optional. Backends may share a key. */
  readonly settings: ZodObject;
  /** The keys that must be set, each with an example of a value. The first names the store. */
  readonly required: Readonly<Record<string, string>>;
  /** Setting this key chooses the backend where `state.backend` is not set. */
  readonly impliedBy?: string;
  /** For `init --cloud`: the cloud's block and `state:`, as YAML. `unique` is six random hex digits, for global names. */
  starter?(project: string, unique: string): string;
  /** Fills in the defaults. `written` has passed `settings` and `required`. */
  configure(written: Readonly<Record<string, unknown>>, project: { root: string; clouds: SettingsByCloud }): Config;
  /** The settings in effect, under the keys that users write. They must be the same in every checkout. */
  effective(config: Config): Readonly<Record<string, unknown>>;
  /** Equal for two configs exactly when they name the same objects. Records are filed under it, so it can't change. */
  placeOf(config: Config): string;
  /** The name that users chose, and so can misspell, such as the bucket's. */
  nameOf?(config: Config): string;
  server?(config: Config, env: Env): StateServer;
  /** Makes no request. */
  open(config: Config, identities: Identities, env: Env): StateStore;
  readonly tofu: TofuLayout;
  readonly pulumi: {
    /** The scheme of Pulumi's URLs for it, without the colon. */
    readonly scheme: string;
    /** The store that such a URL names, and the prefix in it, which is empty or ends in `/`. */
    open(url: string, identities: Identities, host: { root: string; env: Env }): { store: StateStore; prefix: string };
  };
}

/** The settings of a module's own `backend` block, as far as they are known. */
export type BlockSettings = ReadonlyMap<string, string>;

/** How OpenTofu's backend for the same kind of place lays out state. */
export interface TofuLayout {
  /** The label of its `backend` block. */
  readonly type: string;
  /** The last part of a stack's default key. */
  readonly stateFile: string;
  /** Why the backend can't keep state at a key that `tofu.state_key` names. Undefined if it can. */
  refuseKey?(key: string): string | undefined;
  /** Whether the tool writes an empty state wherever it finds none, even for a plan. */
  readonly writesEmptyState?: boolean;
  /** Where a module's own block keeps the default workspace: the `state:` settings that name that store, and the key. */
  locate?(block: BlockSettings): {
    readonly state: Readonly<Record<string, string | undefined>>;
    readonly key?: string;
  };
  /** The key of another workspace, given that of the default one. */
  workspaceKey?(key: string, workspace: string, block?: BlockSettings): string;
}
