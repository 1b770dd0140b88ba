import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { pulumi } from "../../../src/adapters/pulumi/index.ts";
import { connect } from "../../../src/clouds/aws/identities.ts";
import { program, settings } from "../../adapters/pulumi/support.ts";
import { createParts } from "../../support/backend.ts";
import { adapterRig } from "../../support/job.ts";
import { tempDir } from "../../support/lab.ts";
import { moto } from "../../support/moto.ts";

test("Pulumi assumes a role from a container whose credentials are at a full address", async () => {
  const tokens: (string | undefined)[] = [];
  const server = createServer(({ headers }, response) => {
    tokens.push(headers.authorization);
    const Expiration = new Date(Date.now() + 3_600_000).toISOString();
    response.end(JSON.stringify({ AccessKeyId: "testing", SecretAccessKey: "testing", Token: "testing", Expiration }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const { env } = await moto();
  const inPod = {
    ...env,
    AWS_ACCESS_KEY_ID: undefined,
    AWS_SECRET_ACCESS_KEY: undefined,
    AWS_CONTAINER_CREDENTIALS_FULL_URI: `http://127.0.0.1:${server.address().port}/credentials`,
    AWS_CONTAINER_AUTHORIZATION_TOKEN: "pod",
  };
  const backend = { kind: "s3", bucket: `pulumi-${randomUUID()}`, region: "us-east-1", lock: "s3", lockTable: "" };
  const rig = await adapterRig(pulumi, program(""), { env, backend });
  await createParts(backend, env);
  const identities = connect(inPod);
  const role = identities({ region: "us-east-1", role: "arn:aws:iam::123456789012:role/deploy" }, "write");
  const tool = await role.toolEnv(role, tempDir());

  tokens.length = 0;
  const job = await rig.job({ settings, env: { ...inPod, ...tool } });
  const shown = await (await rig.driver.run.prepare(job)).exec((place) =>
    job.work.runner.run("pulumi", ["stack"], place),
  );
  expect(shown.tail).toContain("Current stack is dev.app");
  expect(new Set(tokens)).toEqual(new Set(["pod"]));
});
