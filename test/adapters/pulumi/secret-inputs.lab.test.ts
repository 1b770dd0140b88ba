import { randomUUID } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { KMS } from "@aws-sdk/client-kms";
import { S3 } from "@aws-sdk/client-s3";
import { execa } from "execa";
import { expect, test, vi } from "vitest";
import { pulumi } from "../../../src/adapters/pulumi/index.ts";
import { reveal, Secret } from "../../../src/core/values.ts";
import { filesHolding, project, resourceChanges } from "../../support/cli.ts";
import { adapterRig } from "../../support/job.ts";
import { labEnv, tempDir } from "../../support/lab.ts";
import { moto } from "../../support/moto.ts";
import { applyOnly, program } from "./support.ts";

/** With no `diff`, Pulumi compares the inputs itself, and takes a value that has become secret for a change. */
const careless = program(`
const provider = {
  async create(inputs) {
    const fs = require("fs");
    if (inputs.gate) fs.writeFileSync(inputs.gate + ".reached", "");
    while (inputs.gate && !fs.existsSync(inputs.gate)) await require("timers/promises").setTimeout(50);
    return { id: "one", outs: { ...inputs, echo: "login " + inputs.password } };
  },
};
const db = new pulumi.dynamic.Resource(provider, "db", { password: config.require("password"), gate: config.get("gate") });
export const url = pulumi.interpolate\`pg://\${config.require("password")}@\${db.id}\`;
export const token = config.get("token");
`);

test("no version of any object holds a secret input, and every write names state.kms_key", async () => {
  const { endpoint, env } = await moto();
  const aws = { endpoint, region: "us-east-1", credentials: { accessKeyId: "testing", secretAccessKey: "testing" } };
  const s3 = new S3({ ...aws, forcePathStyle: true });
  // The bucket has no default encryption, so an object has the key only if its write named it.
  const Bucket = `pulumi-${randomUUID()}`;
  await s3.createBucket({ Bucket });
  await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Enabled" } });
  const kmsKey = (await new KMS(aws).createKey({})).KeyMetadata.Arn;
  const backend = { kind: "s3", bucket: Bucket, region: "us-east-1", lock: "s3", lockTable: "", kmsKey };
  const files = { ...careless, ...program("export const size = 3;", { folder: "plain" }) };
  const rig = await adapterRig(pulumi, files, { env: { ...env, API_TOKEN: "token-marker" }, backend });

  await applyOnly(rig, { inputs: { password: new Secret("password-marker"), token: "token-marker" } });
  await applyOnly(rig, { id: "dev/plain", source: "plain" });

  const { Versions } = await s3.listObjectVersions({ Bucket });
  for (const stack of ["dev.app", "dev.plain"]) {
    const kinds = Versions.filter(({ Key }) => Key.includes(stack)).map(({ Key }) => Key.split("/")[2]);
    expect(kinds).toEqual(expect.arrayContaining(["backups", "history", "locks", "stacks"]));
  }
  for (const { Key, VersionId } of Versions) {
    const { Body, SSEKMSKeyId } = await s3.getObject({ Bucket, Key, VersionId });
    expect(await Body.transformToString(), Key).not.toContain("-marker");
    expect(SSEKMSKeyId, Key).toBe(kmsKey);
  }
  expect(reveal(await (await rig.state()).outputs())).toEqual({
    url: "pg://password-marker@one",
    token: "token-marker",
  });
});

const estate = (inputs = "") => ({
  ...careless,
  "stackctl.yaml": "version: 1\nproject: shop\n",
  "live/dev/env.yaml": `stacks:
  app:
    tool: pulumi
    source: module
    inputs:
      password: \${secret(getenv("WORD"))}
      ${inputs}
`,
});

test("state that holds a secret in clear is sealed with no change, and stays sealed through exec and a new value", async () => {
  const cli = project(estate(), labEnv({ WORD: "first-marker", PULUMI_CONFIG_PASSPHRASE: "correct horse" }));
  const state = join(cli.root, "stackctl.state");
  cli.write({ "stackctl.state/shop/.pulumi/meta.yaml": "version: 1\n" });
  const env = { ...cli.env, PULUMI_HOME: tempDir(), PULUMI_BACKEND_URL: pathToFileURL(join(state, "shop")).href };
  const bare = (...args: string[]) => execa("pulumi", args, { cwd: join(cli.root, "module"), env, extendEnv: false });
  await bare("stack", "init", "dev.app");
  await bare("up", "--yes", "--skip-preview", "--config", "password=first-marker");
  cli.edit("module/Pulumi.dev.app.yaml", "first-marker", "overridden");
  expect(filesHolding(state, "-marker").length).toBeGreaterThan(3);

  expect(resourceChanges((await cli.ok("apply dev --yes")).stack("dev/app"))).toEqual([]);
  expect(filesHolding(state, "-marker")).toEqual([]);
  expect((await bare("stack", "output", "url", "--show-secrets")).stdout).toBe("pg://first-marker@one");

  // This saves the state as an import does, under another key.
  const rekeyed = await cli.run([
    "exec",
    "dev/app",
    "--",
    "sh",
    "-c",
    "echo new | pulumi stack change-secrets-provider passphrase",
  ]);
  cli.env.PULUMI_CONFIG_PASSPHRASE = "new";
  expect(rekeyed.exitCode, rekeyed.all).toBe(0);
  expect(resourceChanges((await cli.ok("plan dev")).stack("dev/app"))).toEqual([]);

  const rotated = await cli.run("apply dev --yes", { env: { WORD: "second-marker" } });
  expect(rotated.exitCode, rotated.all).toBe(0);
  expect(rotated.all).toContain("password");
  expect(rotated.all).not.toContain("-marker");
  expect(filesHolding(cli.root, "-marker")).toEqual([]);
});

test("Pulumi saves its state, sealed, after stackctl has been killed", async () => {
  const gate = join(tempDir(), "gate");
  const cli = project(estate(`gate: ${gate}`), labEnv({ WORD: "first-marker", PULUMI_CONFIG_PASSPHRASE: "" }));
  const latest = () => JSON.parse(cli.read("stackctl.state/shop/.pulumi/stacks/app/dev.app.json")).checkpoint.latest;
  const running = cli.run("apply dev --yes");
  await vi.waitFor(() => expect(existsSync(`${gate}.reached`)).toBe(true), { timeout: 60_000, interval: 100 });
  expect(latest().pending_operations).toHaveLength(1);
  running.kill("SIGKILL");
  await running;
  writeFileSync(gate, "");
  const backups = join(cli.root, "stackctl.state/shop/.pulumi/backups");
  await vi.waitFor(() => expect(filesHolding(backups, '"one"')).toHaveLength(1), { timeout: 60_000, interval: 100 });
  expect(latest().pending_operations).toBeUndefined();
  expect(filesHolding(join(cli.root, "stackctl.state"), "-marker")).toEqual([]);
});
