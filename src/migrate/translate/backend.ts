import { posix } from "node:path";
import type { Position } from "../../core/diagnostics.ts";
import { field, type Value, type ValueMap } from "../../core/values.ts";
import { asBool, expand } from "../symbolic/operators.ts";
import { concatenate, fingerprint, Gap, map, needed, orGap, Stuck, text, truth } from "../symbolic/term.ts";
import type { Section, Settings } from "../terragrunt/settings.ts";
import type { Module } from "./module.ts";
import { present, type Unit } from "./unit.ts";

export interface Backend {
  readonly key: Value;
  /** The blocks that its environment needs: `state`, and a cloud's. Undefined if the backend wasn't translated. */
  readonly home?: Readonly<Record<string, ValueMap>>;
  /** The stack's own blocks for clouds, where it doesn't deploy as the one who reaches its state. */
  readonly deployAs?: Readonly<Record<string, ValueMap>>;
}

/** Who the unit's tool runs as in AWS. */
interface AwsCaller {
  readonly role?: Value;
  readonly profile?: Value;
}

/** It is given only the settings that are set. */
type Translation = (unit: Unit, backend: Section, tool: AwsCaller) => Backend;

const TRANSLATIONS: Readonly<Record<string, Translation>> = {
  s3: translateS3,
  gcs: translateGcs,
  azurerm: translateAzure,
};

/** These only say how Terragrunt creates a backend, or which checks to skip. */
const NO_EFFECT_ON_STATE =
  /^(encrypt|skip_\w+|\w+_tags|accesslogging_\w+|bucket_sse_\w+|enable_lock_table_ssencryption|disable_(bucket_update|aws_client_checksums)|(force|use)_path_style|session_name|max_retries|workspace_key_prefix|gcs_bucket_labels|enable_bucket_policy_only|snapshot)$/;

/** `profile` is the `AWS_PROFILE` that the unit sets for its tool. */
export function translateBackend(unit: Unit, settings: Settings, module: Module, profile: Value | undefined): Backend {
  const backend = orGap(unit.at, () => findBackend(settings, module));
  if (backend instanceof Gap) return { key: backend };
  const { label, value, at } = backend;
  const translate = field(TRANSLATIONS, label);
  if (!translate) return { key: new Gap(`stackctl has no setting for the backend "${label}"`, at) };
  const given = Object.fromEntries(Object.entries(value).filter(([, item]) => item !== null && item !== ""));
  const translated = orGap(at, () =>
    translate(unit, { label, value: given, at }, { role: iamRole(settings), profile }),
  );
  return translated instanceof Gap ? { key: translated } : translated;
}

function iamRole(settings: Settings): Value | undefined {
  return settings.attributes.get("iam_role")?.value || undefined;
}

function findBackend(settings: Settings, { backend }: Module): Section {
  const [remote] = settings.sections("remote_state");
  if (!remote) {
    if (backend) return backend;
    throw new Stuck(
      "this unit keeps its state in a local file, which two tools can't share: move it to a bucket first",
    );
  }
  if (remote.value.encryption)
    throw new Gap("set `tofu.encryption` to match this state's encryption, and the state's key", remote.at);
  const label = text(needed(remote.value.backend ?? null));
  // Without `generate`, Terragrunt only adds to the module's own backend block.
  const below = !remote.value.generate && backend?.label === label ? backend.value : {};
  return { label, value: { ...below, ...map(expand(needed(remote.value.config ?? {}))) }, at: remote.at };
}

function leaveOut(unit: Unit, settings: ValueMap, at: Position): void {
  for (const name of Object.keys(settings)) {
    if (!NO_EFFECT_ON_STATE.test(name)) unit.gaps.push(new Gap(`the backend's "${name}" has no equivalent`, at));
    else if (name !== "encrypt")
      unit.note(`the backend's "${name}" is left out: it doesn't locate state`, at, "left-out");
  }
}

function translateS3(unit: Unit, { value: given, at }: Section, tool: AwsCaller): Backend {
  const { bucket, key, region, dynamodb_table, lock_table, use_lockfile, kms_key_id, endpoint, endpoints, ...others } =
    given;
  const { profile, role_arn, external_id, assume_role, ...rest } = others;
  if (bucket === undefined || key === undefined) throw new Stuck("this backend has no bucket or no key");
  const { s3, ...otherEndpoints } = map(needed(endpoints ?? {}));
  const { role_arn: assumedRole, external_id: assumedId, ...assumeRest } = map(needed(assume_role ?? {}));

  leaveOut(unit, { ...rest, ...assumeRest }, at);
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
  return {
    key,
    home: { state, aws },
    deployAs: { aws: present({ profile: differing("profile"), role: differing("role") }) },
  };
}

function translateGcs(unit: Unit, { value, at }: Section, tool: AwsCaller): Backend {
  const { bucket, prefix = "", project, location, kms_encryption_key, impersonate_service_account, ...rest } = value;
  if (bucket === undefined) throw new Stuck("this backend has no bucket");
  leaveOut(unit, rest, at);
  // The tool cleans the prefix as a path, and `tofu.state_key` is the object's own name.
  const path = concatenate([needed(prefix), "/default.tfstate"]);
  const key = typeof path === "string" ? posix.normalize(path).replace(/^\//, "") : path;
  const state = present({ backend: "gcs", bucket, project, location, kms_key: kms_encryption_key });
  const google = present({ service_account: impersonate_service_account });
  const own = present({ service_account: impersonate_service_account && null });
  return { key, home: { state, google }, deployAs: { aws: present({ ...tool }), google: own } };
}

function translateAzure(unit: Unit, { value, at }: Section, tool: AwsCaller): Backend {
  const { storage_account_name: account, container_name: container, key, resource_group_name, ...others } = value;
  const { subscription_id: subscription, tenant_id: tenant, use_azuread_auth: byRole, ...rest } = others;
  if (account === undefined || container === undefined || key === undefined) {
    throw new Stuck("this backend has no storage account, no container or no key");
  }
  leaveOut(unit, rest, at);
  const place = { account, container, resource_group: resource_group_name, subscription };
  const state = present({ backend: "azure", ...place, use_azuread_auth: byRole && asBool(byRole) });
  return { key, home: { state, azure: present({ tenant }) }, deployAs: { aws: present({ ...tool }) } };
}
