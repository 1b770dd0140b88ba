import { basename, dirname } from "node:path";
import type { StateSettings } from "../config/model.ts";
import type { SettingsByCloud } from "../core/backend.ts";
import { failure } from "../core/diagnostics.ts";
import { partAt, textOf, type ValueMap } from "../core/values.ts";
import type { UnitBackend } from "./backend.ts";

/** Where stackctl keeps a unit's records, and how it finds the unit's state. */
export interface UnitStore {
  readonly state: StateSettings;
  readonly clouds: SettingsByCloud;
  readonly locator: ValueMap;
}

export function storeOf(
  { type, config, at }: UnitBackend,
  caller: { role?: string; env: ValueMap },
  _root: string,
): UnitStore {
  const text = (...path: string[]): string | undefined => textOf(partAt(config, path)) || undefined;
  const [path, bucket, key, table] = [text("path"), text("bucket"), text("key"), text("dynamodb_table")];
  if (type === "local" && path) {
    const backend = { kind: "local", dir: dirname(path) } as const;
    return { state: { backend, mustExist: false }, clouds: {}, locator: { state_key: basename(path) } };
  }
  if (type !== "s3" || !bucket || !key)
    throw failure("unsupported-unit", `stackctl can't use this ${type} backend`, { at });
  const lock = table === undefined ? "s3" : text("use_lockfile") === "true" ? "both" : "dynamodb";
  const endpoint = text("endpoints", "s3") ?? text("endpoint");
  const backend = {
    kind: "s3",
    bucket,
    region: text("region"),
    lock,
    lockTable: table ?? "",
    kmsKey: text("kms_key_id"),
    endpoint,
  } as const;
  const aws = {
    profile: text("profile") ?? textOf(caller.env.AWS_PROFILE),
    role: text("assume_role", "role_arn") ?? caller.role,
  };
  return { state: { backend, mustExist: false }, clouds: { aws }, locator: { state_key: key } };
}
