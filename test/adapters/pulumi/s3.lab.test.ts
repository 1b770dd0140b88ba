import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { pulumi } from "../../../src/adapters/pulumi/index.ts";
import { connect } from "../../../src/clouds/aws/identities.ts";
import { reveal, Secret } from "../../../src/core/values.ts";
import { createParts } from "../../support/backend.ts";
import { adapterRig } from "../../support/job.ts";
import { tempDir } from "../../support/lab.ts";
import { moto } from "../../support/moto.ts";
import { actions, applyOnly, contentsOf, problemOf, program } from "./support.ts";

const echo = program('export const password = config.requireSecret("password");\nexport const size = 3;');
const inputs = { password: new Secret("open sesame") };

async function bucket(extra = {}) {
  const { endpoint, env } = await moto();
  const name = `pulumi-${randomUUID()}`;
  const backend = { kind: "s3", bucket: name, region: "us-east-1", lock: "s3", lockTable: "", ...extra };
  // Go sends all but loopback through this proxy, so a request meant for the real AWS fails here.
  return { endpoint, backend, env };
}

test("a stack is planned before its bucket and key exist, and keeps bootstrap's key in a fresh checkout", async () => {
  const { backend, env } = await bucket({ kmsKey: `alias/pulumi-${randomUUID()}` });
  const rig = await adapterRig(pulumi, echo, { env, backend });

  const early = await (await rig.session({ inputs, access: "read", backendReady: false })).plan("normal");
  expect(early.kind).toBe("preview");
  expect(actions(early)).toEqual(["create output.password", "create output.size"]);

  await createParts(backend, env);
  await applyOnly(rig, { inputs });

  // With a passphrase at hand and no file that names the key, bare Pulumi would re-encrypt the stack.
  const checkout = await adapterRig(pulumi, echo, { env: { ...env, PULUMI_CONFIG_PASSPHRASE: "other" }, backend });
  const options = { inputs: { password: new Secret("rotated") }, settings: { secrets_provider: "passphrase" } };
  const stored = await contentsOf(rig.store);
  const plan = await (await checkout.session({ ...options, access: "read" })).plan("normal");
  expect(await contentsOf(rig.store)).toEqual(stored);
  expect(actions(plan)).toEqual(["update output.password"]);
  expect(plan.notes).toEqual([expect.stringContaining("change-secrets-provider")]);

  // The tool deploys as one role, and reaches state as another.
  const identities = connect(env);
  const [deploy, state] = ["deploy", "state"].map((role) =>
    identities({ region: "us-east-1", role: `arn:aws:iam::123456789012:role/${role}` }, "write"),
  );
  const tool = await deploy.toolEnv(state, tempDir());
  await applyOnly(checkout, {
    ...options,
    env: { ...env, PULUMI_CONFIG_PASSPHRASE: "other", ...tool },
  });
  const { latest } = JSON.parse(await rig.store.read("shop/.pulumi/stacks/app/dev.app.json")).checkpoint;
  expect(latest.secrets_providers.state.url).toEqual(
    expect.stringMatching(/^awskms:\/\/\/arn:aws:kms:[^?]+:key\/[\w-]+\?region=us-east-1&awssdk=v2$/),
  );
  expect(reveal((await (await checkout.state()).outputs()).password)).toBe("rotated");
});

test.each([
  ["state.endpoint", (endpoint) => ({ backend: { endpoint } })],
  [
    "pulumi.backend",
    (endpoint) => ({ query: `?endpoint=${new URL(endpoint).host}&disableSSL=true&s3ForcePathStyle=true` }),
  ],
])("Pulumi and stackctl find the same state at an endpoint in %s", async (_, make) => {
  const { endpoint, backend, env } = await bucket();
  const { backend: extra, query } = make(endpoint);
  await createParts(backend, env);
  const elsewhere = { ...env, AWS_ENDPOINT_URL: "http://127.0.0.1:1", PULUMI_CONFIG_PASSPHRASE: "" };
  const rig = await adapterRig(pulumi, echo, { env: elsewhere, backend: query ? undefined : { ...backend, ...extra } });
  const job = await rig.job({ settings: query ? { backend: `s3://${backend.bucket}/old/place${query}` } : {} });
  expect(job.state.location.uri).toBe(
    `s3://${backend.bucket}/${query ? "old/place" : "shop"}/.pulumi/stacks/app/dev.app.json`,
  );

  const shown = await (await rig.driver.run.prepare(job)).exec((place) =>
    job.work.runner.run("pulumi", ["stack"], place),
  );
  expect(shown.tail).toContain("Current stack is dev.app");
  expect((await rig.driver.state.read({ ...(await rig.access()), location: job.state.location })).exists).toBe(false);
});

test("awskms with no key names the setting to add", async () => {
  const rig = await adapterRig(pulumi, echo);
  const session = await rig.session({ inputs, settings: { secrets_provider: "awskms" }, access: "read" });
  expect(await problemOf(session.plan("normal"))).toMatchObject({ hint: expect.stringContaining("state.kms_key") });
});
