import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { CreateTableCommand, DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { CreateKeyCommand, KMSClient } from "@aws-sdk/client-kms";
import { CreateBucketCommand, S3Client } from "@aws-sdk/client-s3";
import { expect, it } from "vitest";
import { Secret } from "../../../src/core/values.ts";
import { spanText } from "../../support/job.ts";
import { moto } from "../../support/moto.ts";
import { actions, BINARIES, problems, shown, tofuRig } from "./rig.ts";

const FILES = { "module/main.tf": 'resource "terraform_data" "it" {}\noutput "word" { value = "visible" }' };
const KEY = "shop/dev/app/terraform.tfstate";

const stateText = (serial: number, ...names: string[]) =>
  JSON.stringify({
    version: 4,
    lineage: "one",
    serial,
    resources: names.map((name) => ({ mode: "managed", type: "t", name, instances: [{}] })),
  });

async function onS3(lock: "s3" | "dynamodb") {
  const { endpoint, env } = await moto();
  const bucket = `state-${randomUUID()}`;
  const config = { endpoint, region: "us-east-1", credentials: { accessKeyId: "testing", secretAccessKey: "testing" } };
  const rig = await tofuRig(FILES, { env, backend: { kind: "s3", bucket, lock, lockTable: bucket } });
  const createBucket = () =>
    new S3Client({ ...config, forcePathStyle: true }).send(new CreateBucketCommand({ Bucket: bucket }));
  return { ...rig, bucket, config, createBucket };
}

it.each(BINARIES)(
  "%s previews against a stand-in until the backend is there, and reading writes nothing",
  async (binary) => {
    const rig = await onS3("s3");
    const settings = { binary };
    expect(await rig.plan({ settings, access: "read", backendReady: false })).toMatchObject({ kind: "preview" });
    await rig.createBucket();
    expect(await rig.plan({ settings, access: "read" })).toMatchObject({ kind: "applicable" });
    expect(await rig.store.list("shop/")).toEqual([]);
    await rig.apply({ settings });
    expect(await rig.store.list("shop/")).toEqual([KEY]);
    expect(rig.started().filter((name) => name === "init")).toHaveLength(1);
    // As when only the lock table is missing.
    expect(actions(await rig.plan({ settings, access: "read", backendReady: false }))).toEqual([]);

    const lock = { ID: "1", Who: "ann@laptop", Operation: "OperationTypeApply", Created: "2026-01-02T03:04:05.678Z" };
    await rig.store.write(`${KEY}.tflock`, JSON.stringify(lock));
    expect(await rig.driver.state.lockHolder(await rig.access())).toBe(
      "ann@laptop (apply, since 2026-01-02T03:04:05Z)",
    );
    expect(await problems(rig.plan({ settings }))).toMatchObject([
      { hint: expect.stringContaining("stackctl unlock") },
    ]);
    await rig.driver.state.unlock(await rig.access());
    expect(await rig.driver.state.lockHolder(await rig.access())).toBeUndefined();
  },
);

it("moves state with its digest in the lock table", async () => {
  const rig = await onS3("dynamodb");
  await rig.createBucket();
  await new DynamoDBClient(rig.config).send(
    new CreateTableCommand({
      TableName: rig.bucket,
      BillingMode: "PAY_PER_REQUEST",
      KeySchema: [{ AttributeName: "LockID", KeyType: "HASH" }],
      AttributeDefinitions: [{ AttributeName: "LockID", AttributeType: "S" }],
    }),
  );
  // Terraform warns of the table ahead of its plan.
  const settings = { binary: "terraform" };
  const { plan } = await rig.apply({ settings, args: ["-lock=false"] });
  expect(spanText(plan.display)).toMatch(/^Terraform used .*will be created.*"visible"\n$/s);
  const digest = await rig.store.tofu.checksums!.get(KEY);
  const moved = { settings: { ...settings, state_key: "elsewhere/app.tfstate" } };
  await rig.driver.state.move(await rig.access(), await rig.access(moved));
  expect(await rig.store.tofu.checksums!.get("elsewhere/app.tfstate")).toBe(digest);
  expect(digest).toMatch(/^[0-9a-f]{32}$/);
  expect(await rig.store.tofu.checksums!.get(KEY)).toBeUndefined();
  expect(actions(await rig.plan({ ...moved, access: "read" }))).toEqual([]);
});

it("loses nothing when a move is cut off at any step, and never overwrites another state", async () => {
  const rig = await tofuRig({});
  const [from, to] = [await rig.access(), await rig.access({ id: "dev/new" })];
  const held = async () =>
    Promise.all([KEY, to.location.details.key!].map(async (key) => (await rig.store.read(key))?.toString()));
  for (let cut = 0, finished = false; !finished; cut++) {
    await rig.store.remove(to.location.details.key!);
    await rig.store.write(KEY, stateText(1, "a"));
    let steps = 0;
    const failing = (name: "read" | "write" | "remove") => (key: string, body: string, options: object) =>
      steps++ >= cut ? Promise.reject(new Error("cut")) : rig.store[name](key, body, options);
    const store: any = { ...rig.store, read: failing("read"), write: failing("write"), remove: failing("remove") };
    finished = await rig.driver.state.move({ ...from, store }, { ...to, store }).then(
      () => true,
      () => false,
    );
    expect(await held()).toContain(stateText(1, "a"));
    await rig.driver.state.move(from, to);
    expect(await held()).toEqual([undefined, stateText(1, "a")]);
  }
  await rig.store.write(KEY, stateText(2, "b"));
  expect(await problems(rig.driver.state.move(from, to))).toMatchObject([{ code: "state-exists" }]);
  expect(await held()).toEqual([stateText(2, "b"), stateText(1, "a")]);

  // This is what a destroy leaves, or an init on Cloud Storage.
  await rig.store.write(to.location.details.key!, JSON.stringify({ version: 4, serial: 1, lineage: "new" }));
  await rig.driver.state.move(from, to);
  expect(await held()).toEqual([undefined, stateText(2, "b")]);
});

it("takes a rescue file as pushed only once the state holds its resources", async () => {
  const rig = await tofuRig({});
  const unpushed = async (current: string) => {
    await rig.store.write(KEY, current);
    return rig.driver.state.unpushed!(await rig.access(), Buffer.from(stateText(2, "a", "b")));
  };
  expect(await unpushed("")).toEqual(["tofu", "state", "push"]);
  expect(await unpushed(stateText(3, "a"))).toEqual(["tofu", "state", "push"]);
  expect(await unpushed(stateText(3, "a", "b"))).toBeUndefined();
  const changed = (serial: number, change: (state: any) => unknown) => {
    const state = JSON.parse(stateText(serial, "a", "b"));
    change(state);
    return unpushed(JSON.stringify(state));
  };
  expect(await changed(1, (state) => (state.lineage = "begun by the push"))).toBeUndefined();
  expect(await changed(3, (state) => (state.resources[1].instances[0].attributes = { id: "twin" }))).toBeDefined();
});

it("refuses state that is damaged or newer, without quoting it", async () => {
  const rig = await tofuRig({});
  await rig.store.write(KEY, '{"password": hunter2}');
  expect(await problems(rig.state())).toMatchObject([
    { code: "bad-state", message: expect.not.stringContaining("hunter2") },
  ]);
  await rig.store.write(KEY, '{"version": 5}');
  expect(await problems(rig.state())).toMatchObject([{ code: "newer-format" }]);
});

it("encrypts plain state with a passphrase, and still reads its outputs", async () => {
  const rig = await tofuRig(FILES);
  const passphrase = new Secret('a "long" ${pass}phrase \\ é');
  await rig.apply();
  await rig.apply({ settings: { encryption: { passphrase, migrate: true } }, receiptMatches: async () => true });
  expect(String(await rig.store.read(KEY))).not.toContain("visible");
  expect(existsSync(join(rig.root, "stackctl.state", `${KEY}.backup`))).toBe(false);
  expect(shown(await (await rig.state({ settings: { encryption: { passphrase } } })).outputs())).toEqual({
    word: "visible",
  });

  const wrong = { encryption: { passphrase: "another long passphrase" } };
  expect(await problems(rig.state({ settings: wrong }))).toMatchObject([{ code: "encrypted-state" }]);
  expect(await rig.state()).toMatchObject({ applied: true });
  expect(await problems(rig.session({ id: "dev/new", settings: { ...wrong, binary: "terraform" } }))).toMatchObject([
    { code: "encryption-unsupported" },
  ]);
});

it("encrypts state with a KMS key", async () => {
  const rig = await onS3("s3");
  await rig.createBucket();
  const { KeyMetadata } = await new KMSClient(rig.config).send(new CreateKeyCommand({}));
  const settings = { encryption: { kms_key: KeyMetadata!.Arn } };
  await rig.apply({ settings });
  expect(String(await rig.store.read(KEY))).not.toContain("visible");
  expect(shown(await (await rig.state({ settings })).outputs())).toEqual({ word: "visible" });
});
