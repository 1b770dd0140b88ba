import type { CallerFact } from "../clouds/cloud.ts";
import type { CloudSettings } from "../core/backend.ts";
import type { Value } from "../core/values.ts";
import type { Env } from "../host/runner.ts";

export type IamSetting =
  "iam_role" | "iam_web_identity_token" | "iam_assume_role_session_name" | "iam_assume_role_duration";

/** What Terragrunt takes from its command line and its `TG_*` variables. */
export interface Flags {
  /** In Terragrunt's words: `plan`, `apply`, `destroy`, `output` and so on. */
  readonly command: string;
  /** What followed `--`. */
  readonly args?: readonly string[];
  readonly features?: Readonly<Record<string, string>>;
  readonly sourceMap?: Readonly<Record<string, string>>;
  readonly source?: string;
  readonly tfPath?: string;
  /** By the attribute that each goes over. */
  readonly iam?: Readonly<Record<IamSetting, string | undefined>>;
  readonly experiments?: readonly string[];
  readonly downloadDir?: string;
}

/** All that reading units needs from outside, besides their files. Paths are absolute. */
export interface Host {
  /** Ids and positions are relative to it. */
  readonly root: string;
  /** The top of the repository. A copy of an earlier commit has no `.git` to tell it by. */
  readonly tree: string;
  readonly cwd: string;
  readonly env: Env;
  readonly flags: Flags;
  readonly signal?: AbortSignal;
  /** Downloads a module address, and gives the folder that it names. */
  download(address: string): Promise<string>;
  /** The text of a file that sops encrypted, in the file's own format. */
  decrypt(file: string): Promise<string>;
  /** Asks AWS who the caller is, after assuming the settings' role if they have one. */
  awsCaller(fact: CallerFact, settings: CloudSettings): Promise<string>;
  /** Told of each secret and credential that a function yields, so that it can be masked in what tools print. */
  onSecret(secret: Value): void;
}
