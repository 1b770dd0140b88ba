import type { Backend } from "../core/backend.ts";
import type { Identity } from "../host/aws/identity.ts";

/** Who holds one of stackctl's own locks. */
export interface LockHolder {
  readonly version: 1;
  /** Unique to one taking of the lock. */
  readonly id: string;
  /** `user@host`. */
  readonly who: string;
  readonly pid: number;
  readonly operation: string;
  /** ISO 8601. */
  readonly since: string;
}

/** The DynamoDB lock table, for adapters whose tool keeps rows of its own there. Attributes are strings. */
export interface LockTable {
  /** Undefined also where the table doesn't exist. */
  get(lockId: string): Promise<Readonly<Record<string, string>> | undefined>;
  /** With `ifAbsent`, false if the row was there. */
  put(lockId: string, row: Readonly<Record<string, string>>, options?: { ifAbsent?: boolean }): Promise<boolean>;
  remove(lockId: string): Promise<void>;
}

export interface ReadOptions {
  /** Saves the request that confirms an object's absence. For one that is seldom there, and harmless to miss once. */
  readonly peek?: boolean;
}

/**
 * An environment's bucket or local folder. One that doesn't exist reads as empty, and reading never creates it.
 * Every other trouble is a `Failure` that names the cause and the fix. Nothing is cached.
 */
export interface StateStore {
  readonly backend: Backend;
  /** Who it is reached as. */
  readonly identity: Identity;
  /** Present where the backend locks in DynamoDB. */
  readonly table?: LockTable;
  /** Where S3 really is: the region, and the endpoint from `state.endpoint` or the caller's environment. */
  connection(): Promise<{ readonly region: string; readonly endpoint?: string } | undefined>;
  /** The ARN of the key that `state.kms_key` names. Undefined where that is not set, or does not exist yet. */
  kmsKeyArn(): Promise<string | undefined>;
  /** `s3://BUCKET/KEY` or `stackctl.state/KEY`: the same in every checkout. */
  uri(key: string): string;
  read(key: string, options?: ReadOptions): Promise<Buffer | undefined>;
  /** Whole or not at all, and private. With `ifAbsent`, false if the object was there. */
  write(key: string, body: string | Uint8Array, options?: { ifAbsent?: boolean }): Promise<boolean>;
  remove(key: string): Promise<void>;
  /** Every key under a prefix that ends in `/`, sorted. */
  list(prefix: string): Promise<string[]>;
  /** Takes a lock of stackctl's own, or returns who has it. */
  lock(key: string, holder: LockHolder): Promise<LockHolder | undefined>;
  holder(key: string): Promise<LockHolder | undefined>;
  /** Releases the lock if `id` still holds it; with no id, whoever does. */
  unlock(key: string, id?: string): Promise<void>;
}
