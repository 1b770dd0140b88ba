import { join } from "node:path";
import { CreateBucketCommand, S3Client } from "@aws-sdk/client-s3";
import { execa } from "execa";
import { describe, expect, it } from "vitest";
import { newBackend } from "../../support/backend.ts";
import { BIN, project, resourceChanges } from "../../support/cli.ts";
import { sketch } from "../../support/job.ts";
import { labEnv, tempDir, writeFiles } from "../../support/lab.ts";
import { moto } from "../../support/moto.ts";
import { BINARIES, tofuRig } from "./rig.ts";

const state = (outputs: object) => JSON.stringify({ version: 4, lineage: "l", serial: 1, outputs, resources: [] });
const [FULL, EMPTY] = [state({ a: { value: 1 } }), state({})];
const block = (text: string) => ({ "main.tf": `terraform {\n${text}\n}` });
const s3 = (bucket: string, key: string, more = "") =>
  block(`backend "s3" {\nbucket = "${bucket}"\nkey = "${key}"\n${more}\n}`);
const record = (type: string, config: object) => ({
  ".terraform/terraform.tfstate": JSON.stringify({ backend: { type, config } }),
});

async function signs(
  files: object,
  { variables = {}, generated = {}, settings = {}, inputs = {}, rig: more = {} }: any = {},
) {
  const inModule = Object.entries({ "main.tf": "", ...files }).map(([name, text]) => [`module/${name}`, text]);
  const rig = await tofuRig(Object.fromEntries(inModule), more);
  const stack = sketch(settings, inputs, "dev/app", labEnv(variables));
  return rig.driver.state.elsewhere!(rig.module("module", generated), stack, await rig.access({ settings }));
}

it.each([
  ['module/main.tf names the s3 backend with bucket "b", key "k"', s3("b", "k")],
  ['names the s3 backend with key "k"', block('backend "s3" { key = "k" }')],
  ['names a cloud workspace with organization "o"', block('cloud {\norganization = "o"\nworkspaces { name = "w" }\n}')],
  ['organization "o"', block("cloud {}"), { variables: { TF_CLOUD_ORGANIZATION: "o" } }],
  ['names the local backend with path "../a.tfstate"', block('backend "local" { path = "../a.tfstate" }')],
  [
    'b.tf.json names the gcs backend with bucket "b"',
    { "b.tf.json": '{"terraform":[{"backend":{"gcs":{"bucket":"b"}}}]}' },
  ],
  [
    'a_override.tf names the s3 backend with bucket "b"',
    { ...block('backend "s3" {}'), "a_override.tf": s3("b", "k")["main.tf"] },
  ],
  ["the generated made.tf names", {}, { generated: { "made.tf": s3("b", "k")["main.tf"] } }],
  ['key "dev/k"', { ...s3("b", "${var.env}/k"), "v.tf": 'variable "env" {}' }, { inputs: { env: "dev" } }],
  [
    'env/dev.tfbackend names the s3 backend with bucket "b"',
    { ...block('backend "s3" {}'), "env/dev.tfbackend": 'bucket = "b"' },
  ],
  [
    'TF_CLI_ARGS_init names the s3 backend with key "k"',
    block('backend "s3" {}'),
    { variables: { TF_CLI_ARGS_init: '-backend-config="key=k"' } },
  ],
  [
    '.terraform/terraform.tfstate names the s3 backend with bucket "b"',
    { ...block('backend "s3" {}'), ...record("s3", { bucket: "b", key: null }) },
  ],
  ["its module has state in module/terraform.tfstate", { "terraform.tfstate": FULL }],
  ["its module has state in", { "terraform.tfstate": '{"lineage":"l","serial":1,"encrypted_data":"x"}' }],
  [
    'workspace "dev" has state',
    { "terraform.tfstate.d/a/terraform.tfstate": FULL, "terraform.tfstate.d/dev/terraform.tfstate": FULL },
  ],
  ['environment selects the workspace "w"', { ...block('backend "s3" {}'), ".terraform/environment": "w" }],
  ['TF_WORKSPACE selects the workspace "w"', block('backend "pg" {}'), { variables: { TF_WORKSPACE: "w" } }],
])("finds: %s", async (finding, files, options?: object) => {
  expect((await signs(files, options))[0]?.finding).toContain(finding);
});

it("shows no password of a backend's address", async () => {
  const found = await signs(block('backend "pg" { conn_str = "postgres://me:hunter2@db/state" }'));
  expect(found).toMatchObject([{ finding: "module/main.tf names the pg backend", at: { line: 2 } }]);
  expect(JSON.stringify(found)).not.toContain("hunter2");
});

it.each([
  ["no block", {}],
  ["an empty block", block('backend "s3" {}')],
  [
    "a block that says nothing of the place",
    block('backend "s3" {\nbucket = ""\nregion = "eu-west-1"\nencrypt = true\n}'),
  ],
  [
    "the usual local path with no file",
    { ...block('backend "local" { path = "./terraform.tfstate" }'), ...record("local", { path: null }) },
  ],
  ["our own location", block('backend "local" { path = "../stackctl.state/shop/dev/app/terraform.tfstate" }')],
  ["a block that an override empties", { ...s3("b", "k"), "override.tf": block('backend "local" {}')["main.tf"] }],
  ["a file that a generated one hides", s3("b", "k"), { generated: { "main.tf": "" } }],
  [
    "destroyed state",
    { "terraform.tfstate": EMPTY, "terraform.tfstate.backup": FULL, "terraform.tfstate.d/a/terraform.tfstate": "" },
  ],
  ["a local workspace with no state", { ".terraform/environment": "w" }, { variables: { TF_WORKSPACE: "x" } }],
])("takes %s for no sign", async (_, files, options?: object) => {
  expect(await signs(files, options)).toEqual([]);
});

it("in a bucket, tells our own key and its workspaces from others", async () => {
  const { env, endpoint } = await moto();
  const backend = newBackend();
  const { bucket } = backend;
  const credentials = { accessKeyId: "testing", secretAccessKey: "testing" };
  await new S3Client({ endpoint, region: "us-east-1", credentials, forcePathStyle: true }).send(
    new CreateBucketCommand({ Bucket: bucket }),
  );
  const { store } = await tofuRig({}, { env, backend });
  await store.write("env:/dev/net/state", FULL);
  await store.write("env:/gone/app/state", EMPTY);
  await store.write("env:/dev/other/app/state", FULL);
  const remedies = async (files: object, state_key?: string) =>
    (await signs(files, { settings: state_key ? { state_key } : {}, rig: { env, backend } })).map(
      ({ remedy }) => remedy,
    );

  expect(await remedies(s3(bucket, "app/state"), "app/state")).toEqual([]);
  expect(await remedies(s3(bucket, "net/state"), "env:/stage/net/state")).toEqual([]);
  expect(await remedies(s3(bucket, "stand-in"), "app/state")).toEqual([]);
  expect(
    await remedies({ ...block('backend "s3" {}'), "a.tfbackend": 'key = "a"', "b.tfbackend": 'key = "b"' }, "b"),
  ).toEqual([]);
  expect(await remedies(s3(bucket, "net/state"), "net/state")).toEqual([
    `if that is this stack's, set tofu.workspace to "dev"`,
  ]);
  expect(await remedies({ ...s3(bucket, "net/state"), ".terraform/environment": "dev" })).toContain(
    'to go on with that state, set tofu.state_key to "env:/dev/net/state", or set `tofu.backend: module` and `tofu.workspace: dev`',
  );
});

describe.each(BINARIES)("%s", (binary) => {
  it("refuses stacks that the bare tool has applied, and their remedies leave nothing to create", async () => {
    const resource = 'resource "terraform_data" "it" {}';
    const repo = project({
      "stackctl.yaml": "version: 1\nproject: shop\n",
      "live/dev/env.yaml": "{}\n",
      "live/stacks.yaml": `defaults: {tofu: {binary: ${binary}}}\nstacks: {a: {source: my a}, b: {source: b}}\n`,
      "my a/main.tf": resource,
      "b/main.tf": `${resource}\nterraform {\nbackend "local" { path = "${join(tempDir(), "b.tfstate")}" }\n}`,
    });
    const bin = writeFiles(tempDir(), { stackctl: `#!/bin/sh\nexec '${process.execPath}' '${BIN}' "$@"\n` });
    const env = { ...repo.env, PATH: `${bin}:${repo.env.PATH}` };
    const shell = (script: string) => execa("sh", ["-ec", script], { cwd: repo.root, env, extendEnv: false });
    await shell(
      `cd 'my a'; ${binary} workspace new dev; ${binary} apply -auto-approve; cd ../b; ${binary} init; ${binary} apply -auto-approve`,
    );

    const refused = await repo.json("apply dev --yes");
    expect(refused.codes).toEqual(["state-elsewhere", "state-elsewhere"]);
    for (const { hint } of refused.diagnostics) await shell(/`([^`]*state push[^`]*)`/.exec(hint)![1]!);
    expect((await repo.ok("plan dev")).stacks.map(resourceChanges)).toEqual([[], []]);
  });
});
