import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { KMS } from "@aws-sdk/client-kms";
import { SecretsManager } from "@aws-sdk/client-secrets-manager";
import { SSM } from "@aws-sdk/client-ssm";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { connect } from "../../src/clouds/aws/identities.ts";
import { connectClouds } from "../../src/clouds/identities.ts";
import { readSecret } from "../../src/clouds/secrets.ts";
import { stringifyJson } from "../../src/core/json.ts";
import { leaves, reveal, Secret } from "../../src/core/values.ts";
import { problemOf } from "../support/backend.ts";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";
import { moto } from "../support/moto.ts";

const root = tempDir();
const age = { SOPS_AGE_KEY_FILE: join(root, "key") };
let recipient;
beforeAll(async () => {
  const { stderr } = await execa("age-keygen", ["-o", age.SOPS_AGE_KEY_FILE], { env: labEnv(), extendEnv: false });
  recipient = /age1\w+/.exec(stderr)[0];
});

const read = (kind, name, env, aws = {}) =>
  readSecret(
    { kind: "secret", store: kind, args: [name], environment: "dev" },
    { root, env, identities: connectClouds(env)({ aws }, "read") },
  );

async function encrypted(name, text, keys = ["--age", recipient], env = labEnv()) {
  writeFiles(root, { [name]: text });
  await execa("sops", ["--encrypt", "--in-place", ...keys, join(root, name)], { env, extendEnv: false });
  return name;
}

async function revealed(reading) {
  const value = await reading;
  expect(leaves(value).every((leaf) => leaf instanceof Secret)).toBe(true);
  return stringifyJson(reveal(value));
}

test.each([
  [
    "my é.sops.yaml",
    'db: {id: 9007199254740993, key: "a\\nb"}\n__proto__: [no]\n',
    '{"db":{"id":9007199254740993,"key":"a\\nb"},"__proto__":["no"]}',
  ],
  ["-a.env", "TOKEN=012\n", '{"TOKEN":"012"}'],
  ["key.pem", "line 1\nline 2\n", '"line 1\\nline 2\\n"'],
])("sops decrypts %s to secret leaves, with no AWS", async (name, text, json) => {
  expect(await revealed(read("sops", await encrypted(name, text), labEnv(age), { account: "111111111111" }))).toBe(
    json,
  );
});

test("sops uses KMS as the environment's role, or else another key, but never the wrong account", async () => {
  const { endpoint, env } = await moto();
  const aws = { account: "210987654321", role: "deploy" };
  const config = await connect(env)(aws, "read").clientConfig();
  const { Arn } = (await new KMS({ ...config, endpoint }).createKey({})).KeyMetadata;
  const { accessKeyId } = await config.credentials();
  const name = await encrypted("kms.yaml", "a: b", ["--kms", Arn, "--age", recipient], {
    ...env,
    AWS_ACCESS_KEY_ID: accessKeyId,
  });

  expect(await revealed(read("sops", name, env, aws))).toBe('{"a":"b"}');
  const wrong = { account: "999999999999" };
  expect((await problemOf(read("sops", name, { ...env, AWS_ACCESS_KEY_ID: accessKeyId }, wrong))).code).toBe(
    "aws-wrong-account",
  );
  expect(await revealed(read("sops", name, { ...env, ...age }, wrong))).toBe('{"a":"b"}');
});

test("a failure of sops names the cause and quotes nothing", async () => {
  const name = await encrypted("edited.yaml", "a: hunter2\nb_unencrypted: 1");
  const problem = (file, env = age) => problemOf(read("sops", file, labEnv(env)));
  expect((await problem(name, {})).message).toBe("sops could not decrypt edited.yaml: none of its keys is available");
  expect((await problem(name, { PATH: root })).code).toBe("missing-tool");
  expect((await problem("absent.yaml")).code).toBe("secret-not-found");
  writeFileSync(
    join(root, name),
    readFileSync(join(root, name), "utf8").replace("b_unencrypted: 1", "b_unencrypted: 2"),
  );
  expect((await problem(name)).message).toContain("edited without sops");
  writeFiles(root, { "plain.env": "hunter2\n" });
  expect((await problem("plain.env")).message).toBe(
    "sops could not decrypt plain.env: it is not a file that sops encrypted",
  );
});

test("SSM and Secrets Manager give secrets, from the region that an ARN names", async () => {
  const { endpoint, env } = await moto();
  const Name = `/${randomUUID()}`;
  await new SSM({ endpoint }).putParameter({ Name, Type: "SecureString", Value: "hunter2" });
  const manager = new SecretsManager({ endpoint, region: "eu-west-2" });
  const text = await manager.createSecret({ Name, SecretString: "012" });
  const binary = await manager.createSecret({ Name: `${Name}-bytes`, SecretBinary: Uint8Array.of(255, 0) });

  expect(await revealed(read("ssm", Name, env))).toBe('"hunter2"');
  expect(await revealed(read("secretsmanager", text.ARN, env))).toBe('"012"');
  expect(await revealed(read("secretsmanager", binary.ARN, env))).toBe('"/wA="');
  expect((await problemOf(read("secretsmanager", Name, env))).message).toBe(
    `there is no Secrets Manager secret "${Name}" in us-east-1`,
  );
  expect((await problemOf(read("ssm", `${Name}-absent`, env))).code).toBe("secret-not-found");
});
