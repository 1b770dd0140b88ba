import type { Value, ValueMap } from "../../core/values.ts";
import { expand } from "../symbolic/operators.ts";
import { fingerprint, Gap, map, needed, orGap, Stuck, text, truth } from "../symbolic/term.ts";
import type { Section, Settings } from "../terragrunt/settings.ts";
import type { Module } from "./module.ts";
import { present, type Unit } from "./unit.ts";

export interface Backend {
  readonly key: Value;
  /** The `state` and `aws` settings that its environment needs. Undefined if the backend wasn't translated. */
  readonly home?: { readonly state: ValueMap; readonly aws: ValueMap };
  /** The stack's own `aws`, where it doesn't deploy as the one who reaches its state. */
  readonly deployAs: ValueMap;
}

/** These only say how Terragrunt creates a bucket and a table, or which checks to skip. */
const NO_EFFECT_ON_STATE =
  /^(encrypt|skip_\w+|\w+_tags|accesslogging_\w+|bucket_sse_\w+|enable_lock_table_ssencryption|disable_(bucket_update|aws_client_checksums)|(force|use)_path_style|session_name|max_retries|workspace_key_prefix)$/;

/** `profile` is the `AWS_PROFILE` that the unit sets for its tool. */
export function translateBackend(unit: Unit, settings: Settings, module: Module, profile: Value | undefined): Backend {
  const backend = orGap(unit.at, () => findBackend(settings, module));
  if (backend instanceof Gap) return { key: backend, deployAs: {} };
  const translated = orGap(backend.at, () => translateS3(unit, backend, { role: iamRole(settings), profile }));
  return translated instanceof Gap ? { key: translated, deployAs: {} } : translated;
}

function iamRole(settings: Settings): Value | undefined {
  return settings.attributes.get("iam_role")?.value || undefined;
}

function findBackend(settings: Settings, { backend }: Module): Section {
  const [remote] = settings.sections("remote_state");
  if (!remote) {
    if (backend) return backend;
    throw new Stuck("this unit keeps its state in a local file, which two tools can't share: move it to S3 first");
  }
  if (remote.value.encryption)
    throw new Gap("set `tofu.encryption` to match this state's encryption, and the state's key", remote.at);
  const label = text(needed(remote.value.backend ?? null));
  // Without `generate`, Terragrunt only adds to the module's own backend block.
  const below = !remote.value.generate && backend?.label === label ? backend.value : {};
  return { label, value: { ...below, ...map(expand(needed(remote.value.config ?? {}))) }, at: remote.at };
}

function translateS3(unit: Unit, { label, value, at }: Section, tool: { role?: Value; profile?: Value }): Backend {
  if (label !== "s3")
    throw new Stuck(`stackctl can share only S3 state with Terragrunt, and this backend is "${label}"`);
  const given = Object.fromEntries(Object.entries(value).filter(([, item]) => item !== null && item !== ""));
  const { bucket, key, region, dynamodb_table, lock_table, use_lockfile, kms_key_id, endpoint, endpoints, ...others } =
    given;
  const { profile, role_arn, external_id, assume_role, ...rest } = others;
  if (bucket === undefined || key === undefined) throw new Stuck("this backend has no bucket or no key");
  const { s3, ...otherEndpoints } = map(needed(endpoints ?? {}));
  const { role_arn: assumedRole, external_id: assumedId, ...assumeRest } = map(needed(assume_role ?? {}));

  for (const name of Object.keys({ ...rest, ...assumeRest })) {
    if (!NO_EFFECT_ON_STATE.test(name)) unit.gaps.push(new Gap(`the backend's "${name}" has no equivalent`, at));
    else if (name !== "encrypt")
      unit.note(`the backend's "${name}" is left out: it doesn't locate state`, at, "left-out");
  }
  for (const [service, address] of Object.entries(otherEndpoints)) {
    if (address !== s3) unit.gaps.push(new Gap(`the backend's endpoint for ${service} has no equivalent`, at));
  }

  const table = dynamodb_table ?? lock_table;
  const lockFile = truth(needed(use_lockfile ?? false));
  if (table === undefined && !lockFile) {
    unit.note("Terragrunt takes no lock on this state, so don't run both tools at once: stackctl uses an S3 lock", at);
  }
  const lock = table === undefined ? "s3" : lockFile ? "both" : undefined;
  const state = present({ bucket, region, lock, lock_table: table, kms_key: kms_key_id, endpoint: s3 ?? endpoint });
  const aws = present({
    profile: profile ?? tool.profile,
    role: assumedRole ?? role_arn ?? tool.role,
    external_id: assumedId ?? external_id,
  });
  const differing = (name: "role" | "profile"): Value | undefined =>
    fingerprint(aws[name] ?? null) === fingerprint(tool[name] ?? null) ? undefined : (tool[name] ?? null);
  return { key, home: { state, aws }, deployAs: present({ profile: differing("profile"), role: differing("role") }) };
}
