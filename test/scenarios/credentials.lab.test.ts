import { cpSync, readFileSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { SSM } from "@aws-sdk/client-ssm";
import { expect, test } from "vitest";
import { awsCaller } from "../support/backend.ts";
import { s3Root } from "../support/chain.ts";
import { filesHolding, project } from "../support/cli.ts";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";
import { moto } from "../support/moto.ts";

// Its dev was applied by release 0.1, with these variables. The stacks use them in for_each, a hook's arguments, a
// label and the release, where a marked secret is refused.
const FIXTURE = resolve("test/fixtures/credentials-0.1");
const PLANTED = {
  DB_PASSWORD: "planted-db",
  API_TOKEN: "planted-api",
  LOGIN_SECRET: '{"word":"planted-inner"}',
  TF_VAR_admin_password: "planted-admin",
  DEPLOY_TOKEN: "planted-deploy",
};

test("credentials are shown and recorded nowhere, reach the tool as they are, and change no applied stack", async () => {
  const shop = project({}, labEnv(PLANTED));
  cpSync(join(FIXTURE, "project"), shop.root, { recursive: true });
  cpSync(join(FIXTURE, "store"), join(shop.root, "stackctl.state"), { recursive: true });
  const out = tempDir();
  const reports = (name: string) => ["html", "md", "json"].map((kind) => `--report ${out}/${name}.${kind}`).join(" ");
  async function discreet(args: string, env = {}, exitCode = 0) {
    const done = await shop.run(args, { env });
    expect(done.exitCode, done.all).toBe(exitCode);
    expect(done.all, args).not.toContain("planted");
    return done.all;
  }

  expect(JSON.parse(await discreet("status dev --json")).stacks).toMatchObject([
    { status: "applied" },
    { status: "applied" },
  ]);
  await discreet("plan dev --detailed-exitcode");

  // Prod passes its gate on the old receipts.
  expect(await discreet(`plan prod --out-dir ${out}/plans ${reports("plan")}`)).toContain(
    "postgres://app:(secret)@prod",
  );
  const applied = await discreet(`apply prod --plans ${out}/plans ${reports("apply")}`);
  expect(applied).toContain("hook: (secret) (secret)");
  expect(applied).toContain("tool: (secret) (secret)");
  expect((await shop.outputs("prod/db"))["prod/db"].url).toBe("postgres://app:planted-db@prod");
  const views = ["render prod", "explain prod/db inputs", "diff dev prod", "output prod", "list --json", "history"];
  for (const args of [...views, "promote prod --json"]) await discreet(args);
  expect(await discreet("output prod/db --key url", {}, 1)).toContain("--reveal");

  // A plan would print the old password beside the new one.
  await discreet("plan prod/db --detailed-exitcode", { DB_PASSWORD: "rotated-planted" }, 2);

  // Once the variables have changed, only the state has the old values. Its receipt says where, also after a move.
  const rotated = { DB_PASSWORD: "other-db", API_TOKEN: "other-api", LOGIN_SECRET: '{"word":"other-inner"}' };
  await discreet("output prod", rotated);
  await discreet("exec prod/db -- tofu state mv terraform_data.this terraform_data.old", rotated);
  expect(await discreet("plan prod/db --destroy", rotated)).toContain("postgres://app:(secret)@prod");

  shop.edit("live/prod/env.yaml", "shop:2", "shop:1");
  expect(await discreet("promote prod", {}, 1)).toContain("holds a credential");
  shop.edit("live/stacks.yaml", "${release.image}", "${vars[getenv('API_TOKEN')]}");
  expect(await discreet("plan dev", {}, 1)).toContain('no key "(secret)"');

  const records = ["receipts", "history"].map((shelf) =>
    join(shop.root, "stackctl.state/shop/_stackctl", shelf, "prod"),
  );
  const folders = [".stackctl", "modules"].map((name) => join(shop.root, name));
  for (const dir of [out, ...folders, ...records]) expect(filesHolding(dir, "planted")).toEqual([]);
});

test("promote and diff read state whose passphrase is in a secret store, and no other secret", async () => {
  const { env, endpoint } = await moto();
  const Name = `/${s3Root().bucket}/passphrase`;
  const ssm = new SSM({ ...(await awsCaller(env).clientConfig()), endpoint });
  await ssm.putParameter({ Name, Type: "SecureString", Value: "a passphrase that is long enough" });
  const shop = project(
    {
      "stackctl.yaml": "version: 1\nproject: shop\naws: {region: us-east-1}\n",
      "live/stacks.yaml": `stacks:
  app:
    source: modules/app
    tofu: {encryption: {passphrase: '\${ssm("${Name}")}'}}
    inputs: {image: "\${release.image}"}\n`,
      "live/dev/env.yaml": "release: {image: shop:2}\n",
      "live/prod/env.yaml": "promotion: {from: dev}\nrelease: {image: shop:1}\n",
      "modules/app/main.tf": 'variable "image" {}\noutput "image" { value = var.image }\n',
    },
    env,
  );
  await shop.ok("apply dev --yes");
  shop.edit("live/stacks.yaml", "    inputs:", `    env_vars: {OTHER: '\${ssm("/not/there")}'}\n    inputs:`);

  const diff = await shop.ok("diff dev prod");
  expect([diff.codes, diff.release[0].left]).toEqual([[], { written: "shop:2", applied: ["shop:2"] }]);
  await shop.ok("promote prod");
  expect(shop.read("live/prod/env.yaml")).toContain("shop:2");
});

test.each([
  ["a stack's turn", "throw bug;"],
  ["a callback", "setImmediate(() => { throw bug; }); return new Promise(() => {});"],
])("an internal error in %s leaves its masked stack trace in the log that it names", async (_, failing) => {
  const shop = project({
    "stackctl.yaml": "version: 1\nproject: shop\n",
    "live/dev/env.yaml": "stacks:\n  a: {source: m}\n",
    "m/main.tf": "",
  });
  const fault = `const fs = require("node:fs/promises"), { readFile } = fs;
fs.readFile = function plantedBug(path, ...rest) {
  if (!String(path).endsWith("a.json")) return readFile(path, ...rest);
  const bug = new TypeError("bad " + process.env.DB_PASSWORD);
  ${failing}
};`;
  const NODE_OPTIONS = `--require ${join(writeFiles(tempDir(), { "fault.cjs": fault }), "fault.cjs")}`;
  const { all, exitCode } = await shop.run("plan", { env: { NODE_OPTIONS, DB_PASSWORD: "hunter2-x" } });
  expect([exitCode, all]).toEqual([1, expect.stringContaining("error[internal-error]: bad (secret)")]);
  expect(all).not.toContain("plantedBug");
  const log = /stack trace is in (.*)/.exec(all)![1]!;
  expect(readFileSync(log, "utf8")).toMatch(/^TypeError: bad \(secret\)\n +at .*plantedBug/);
  expect([log.startsWith(join(shop.root, ".stackctl/logs")), statSync(log).mode & 0o777]).toEqual([true, 0o600]);
});

test("a misspelt name stops plan and apply, and the commit that puts it right is compared with it", async () => {
  const shop = project({
    "stackctl.yaml": "version: 1\nproject: shop\n",
    "live/stacks.yaml": "vars: {db_size: small}\nstacks:\n  db: {source: m, inputs: {size: '${vars.db_size}'}}\n",
    "live/prod/env.yaml": "vars: {db_szie: large}\ndefaults: {inputs: {replcas: 3}}\n",
    "m/main.tf": 'variable "size" {}\nvariable "replicas" { default = 1 }\n',
  });
  const base = shop.commit();
  expect((await shop.json("plan prod")).diagnostics).toMatchObject([{ hint: expect.stringContaining('"db_size"') }]);
  shop.edit("live/prod/env.yaml", "db_szie", "db_size");
  for (const args of ["apply prod --yes", "matrix --pending"]) {
    expect((await shop.json(args)).diagnostics).toMatchObject([{ hint: expect.stringContaining('"replicas"') }]);
  }
  shop.edit("live/prod/env.yaml", "replcas", "replicas");
  const affected = await shop.ok(`list --affected=${base}`);
  expect([affected.codes, affected.stacks[0].reason]).toEqual([[], expect.stringContaining("inputs")]);
});
