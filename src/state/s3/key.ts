import { setTimeout as sleep } from "node:timers/promises";
import type { S3 } from "@aws-sdk/client-s3";
import { failure } from "../../core/diagnostics.ts";
import { onError } from "../../host/expected.ts";
import { type BackendServices, findKey } from "./services.ts";

/** How long to wait for another run's key, and for KMS to show an alias that it has accepted. */
const PATIENCE_MS = 20_000;

/** The key's ARN, or undefined if it is missing and can be created. */
export async function existingKey({ kms }: BackendServices, name: string): Promise<string | undefined> {
  const arn = await findKey(kms, name);
  if (arn !== undefined || /^alias\/(?!aws\/)/.test(name)) return arn;
  throw failure("kms-key-missing", `the KMS key ${name} does not exist`, {
    hint: "check state.kms_key: only a key named as alias/NAME is created for you",
  });
}

/**
 * KMS makes a key and its alias in two steps, and can't delete a key at once. So runs take turns through a claim in
 * the bucket, which must exist. The claim records the new key, for the next run if this one is cut off.
 */
export async function createKey(services: BackendServices, alias: string): Promise<string> {
  const { kms } = services;
  const claim = claimOn(services, alias);
  const first = await claim.take();
  const existing = first ? await findKey(kms, alias) : await awaitKey(services, alias);
  if (existing !== undefined) {
    if (first) await claim.drop();
    return existing;
  }

  const inherited = first ? undefined : await claim.recorded();
  const key = inherited || (await newKey(services, alias));
  await claim.record(key);
  await kms.call({ permission: "kms:EnableKeyRotation", resource: key, transient: "NotFoundException" }, (client) =>
    client.enableKeyRotation({ KeyId: key }),
  );
  await kms.call({ permission: "kms:CreateAlias", resource: alias, transient: "NotFoundException" }, (client) =>
    client.createAlias({ AliasName: alias, TargetKeyId: key }).catch(onError(["AlreadyExistsException"], undefined)),
  );
  const winner = await awaitKey(services, alias);
  if (winner === undefined) {
    throw failure("kms-key-missing", `the KMS alias ${alias} was created, but is not visible yet`, {
      hint: "run the command again in a minute",
    });
  }
  // Environments with different buckets may share an alias, and then no claim keeps them apart.
  if (winner !== key && !inherited) {
    await kms.call({ permission: "kms:ScheduleKeyDeletion", resource: key }, (client) =>
      client.scheduleKeyDeletion({ KeyId: key, PendingWindowInDays: 7 }),
    );
  }
  await claim.drop();
  return winner;
}

async function newKey({ kms }: BackendServices, alias: string): Promise<string> {
  const created = await kms.call({ permission: "kms:CreateKey", resource: alias }, (client) =>
    client.createKey({ Description: `stackctl state (${alias})` }),
  );
  return String(created.KeyMetadata?.Arn);
}

async function awaitKey({ kms }: BackendServices, alias: string): Promise<string | undefined> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const arn = await findKey(kms, alias);
    if (arn !== undefined || Date.now() > deadline) return arn;
    await sleep(500);
  }
}

interface Claim {
  /** False if another run has it. */
  take(): Promise<boolean>;
  record(keyArn: string): Promise<unknown>;
  recorded(): Promise<string | undefined>;
  drop(): Promise<unknown>;
}

/** A claim only avoids creating a spare key, so its errors are ignored. */
function claimOn({ backend, s3 }: BackendServices, alias: string): Claim {
  const object = { Bucket: backend.bucket, Key: `.stackctl/creating-v1/${alias}` };
  const action = { permission: "s3:PutObject", resource: object.Key, transient: "NoSuchBucket" };
  const attempt = <T>(send: (client: S3) => Promise<T>): Promise<T | undefined> =>
    s3.call(action, send).catch(() => undefined);
  return {
    async take() {
      const outcome = await attempt((client) =>
        client.putObject({ ...object, Body: "\n", IfNoneMatch: "*" }).catch(onError(["PreconditionFailed"], "taken")),
      );
      return outcome !== "taken";
    },
    record: (keyArn) => attempt((client) => client.putObject({ ...object, Body: keyArn })),
    recorded: () =>
      attempt(async (client) => (await (await client.getObject(object)).Body?.transformToString())?.trim()),
    drop: () => attempt((client) => client.deleteObject(object)),
  };
}
