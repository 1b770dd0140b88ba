import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { gunzipSync, gzipSync } from "node:zlib";
import { S3 } from "@aws-sdk/client-s3";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { parseCheckpoint, SECRET, SIGNATURE } from "../../../src/adapters/pulumi/checkpoint.ts";
import { decrypt, encrypt } from "../../../src/adapters/pulumi/cipher.ts";
import { storedOutputs } from "../../../src/adapters/pulumi/outputs.ts";
import { sealingBackend } from "../../../src/adapters/pulumi/relay/sealing-backend.ts";
import { restoreSeals, sealCheckpoint, unsealCheckpoint } from "../../../src/adapters/pulumi/seal.ts";
import { refuseSecretNames } from "../../../src/adapters/pulumi/secret-names.ts";
import { SecretTexts, secretTextsIn } from "../../../src/adapters/pulumi/secret-texts.ts";
import { failure } from "../../../src/core/diagnostics.ts";
import { Numeral, redact, Secret } from "../../../src/core/values.ts";
import { createLoopback } from "../../../src/state/s3/loopback.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";
import { problemOf } from "./support.ts";

const key = randomBytes(32);
const keys = new Map([["salt", key]]);
const PASSWORD = "open-sesame";
const texts = new SecretTexts([PASSWORD, "73519046"]);
const KEY = "stacks/app/dev.json";

function checkpoint(properties: object, salt = "salt") {
  const resource = { urn: "urn:a", type: "pulumi:pulumi:Stack", inputs: properties, outputs: properties };
  const latest = {
    secrets_providers: { type: "passphrase", state: { salt } },
    resources: [resource],
    pending_operations: [{ type: "updating", resource }],
  };
  return JSON.stringify({ version: 3, checkpoint: { latest } });
}

/** With Pulumi's own secrets decrypted, as each encryption draws a new nonce. */
function opened(text: string) {
  return JSON.parse(text, (name, value) => (name === "ciphertext" ? decrypt(key, value) : value));
}

test("a sealed checkpoint gives no secret away, and unsealed it is what Pulumi wrote", () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom<unknown>(null, true, 1.5, "plain", 73519046, PASSWORD, `pg://${PASSWORD}@db`, btoa(PASSWORD)),
      fc.constant({ [SIGNATURE]: SECRET, ciphertext: encrypt(key, '"marked"') }),
      fc.constant({ [SIGNATURE]: "archive", assets: { env: { [SIGNATURE]: "asset", text: `PW=${PASSWORD}` } } }),
      fc.array(tie("value"), { maxLength: 3 }),
      fc.dictionary(fc.constantFrom("a", "b", "__proto__", PASSWORD), tie("value"), { maxKeys: 3 }),
    ),
  }));
  const holds = fc.property(value, (data) => {
    const text = checkpoint({ data });
    const sealed = sealCheckpoint(text, texts, keys);
    for (const form of [PASSWORD, btoa(PASSWORD), "73519046"]) expect(sealed).not.toContain(form);
    expect(sealCheckpoint(sealed, texts, keys)).toBe(sealed);
    expect(opened(unsealCheckpoint(sealed, keys).text)).toEqual(opened(text));
  });
  fc.assert(holds, { seed: 21, numRuns: 300 });
});

test("seals remember their secrets, come back after Pulumi drops them, and leave other outputs plain", async () => {
  const sealed = sealCheckpoint(checkpoint({ url: `pg://${PASSWORD}@db`, by: { [PASSWORD]: "x" }, n: 1 }), texts, keys);
  expect(unsealCheckpoint(sealed, keys).secrets).toEqual([PASSWORD]);
  const dropped = JSON.stringify(JSON.parse(sealed, (name, value) => (name === "stackctl" ? undefined : value)));
  expect(unsealCheckpoint(restoreSeals(dropped, sealed), keys)).toEqual(unsealCheckpoint(sealed, keys));
  const outputs = await storedOutputs(parseCheckpoint(Buffer.from(sealed), ""), [], async () => key);
  expect(redact(outputs)).toEqual({ url: "(secret)", by: { [PASSWORD]: "x" }, n: Numeral.of(1) });
});

test("a checkpoint that an import saved, with its names in capitals, is read and sealed like any other", () => {
  const imported = checkpoint({ PASSWORD }).replace('"latest"', '"Latest"');
  expect(parseCheckpoint(Buffer.from(imported), "").outputs).toEqual({ PASSWORD });
  expect(sealCheckpoint(imported, texts, keys)).not.toContain(PASSWORD);
});

test("a short secret counts only as a whole value, and a connection string's password by itself", () => {
  const inputs = [new Secret("ab"), new Secret({ count: Numeral.of(3), url: "pg://me:hunter2@db" }), "plain"];
  const { reveals } = new SecretTexts(secretTextsIn(inputs));
  expect(["ab", "PW=hunter2", "about", "3", "plain"].map(reveals)).toEqual([true, true, false, false, false]);
});

test("the relay takes large and compressed state, serves only its own client, and passes on a refusal", async () => {
  const stored = new Map<string, Buffer>();
  const backend = {
    read: async (name) => stored.get(name),
    async write(name, body) {
      if (name.includes("denied")) throw failure("aws-denied", "s3:PutObject <is> denied");
      stored.set(name, body);
    },
    remove: async (name) => void stored.delete(name),
    list: async (folder) => [...stored.keys()].filter((name) => name.startsWith(folder)).sort(),
  };
  const sealing = { name: { project: "app", stack: "dev" }, secrets: [PASSWORD], keys };
  const server = createLoopback(sealingBackend(backend, sealing, "unsealed"), "token");
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const client = (accessKeyId: string) =>
    new S3({
      endpoint: `http://127.0.0.1:${server.address().port}`,
      region: "us-east-1",
      forcePathStyle: true,
      credentials: { accessKeyId, secretAccessKey: "unused" },
    });
  const s3 = client("token");
  const object = { Bucket: "relay", Key: `.pulumi/${KEY}.gz` };

  const body = gzipSync(checkpoint({ PASSWORD }));
  const { UploadId } = await s3.createMultipartUpload(object);
  await s3.uploadPart({ ...object, UploadId, PartNumber: 2, Body: body.subarray(20) });
  await s3.uploadPart({ ...object, UploadId, PartNumber: 1, Body: body.subarray(0, 20) });
  await s3.completeMultipartUpload({ ...object, UploadId });
  await s3.copyObject({ ...object, Key: `${object.Key}.bak`, CopySource: encodeURIComponent(`relay/${object.Key}`) });
  expect([...stored.keys()]).toEqual([`${KEY}.gz`, `${KEY}.gz.bak`]);
  for (const kept of stored.values()) expect(String(gunzipSync(kept))).not.toContain(PASSWORD);
  const read = await (await s3.getObject(object)).Body.transformToByteArray();
  expect(JSON.parse(String(gunzipSync(read)))).toEqual(JSON.parse(checkpoint({ PASSWORD })));
  const listed = await s3.listObjectsV2({ Bucket: "relay", Prefix: ".pulumi/stacks/", Delimiter: "/" });
  expect(listed.CommonPrefixes).toEqual([{ Prefix: ".pulumi/stacks/app/" }]);

  await expect(client("other").getObject(object)).rejects.toMatchObject({ name: "AccessDenied" });
  await expect(s3.putObject({ ...object, Key: ".pulumi/denied", Body: "x" })).rejects.toThrow("<is> denied");
  const rekeyed = checkpoint({ PASSWORD }, "another salt");
  await expect(s3.putObject({ ...object, Body: rekeyed })).rejects.toThrow("its key has changed");
});

test("a new resource may not be named after a secret, unless that text is in the open anyway", async () => {
  const dir = writeFiles(tempDir(), { "index.ts": 'new Database("postgres-main");' });
  const inputs = { password: new Secret(PASSWORD), db: new Secret({ engine: "postgres", user: "admin" }) };
  const job = { id: "dev/app", inputs, positionOf: (path) => ({ file: path.join(".") }) };
  const check = (op, name) =>
    refuseSecretNames([{ op, type: "a:b:C", urn: `urn:pulumi:d::app::a:b:C::${name}` }], job, dir);
  const problem = await problemOf(check("create", `user-${PASSWORD}`));
  expect(problem).toMatchObject({ code: "pulumi-secret-name", at: { file: "inputs.password" } });
  expect(problem.message).not.toContain(PASSWORD);
  await Promise.all([check("same", PASSWORD), check("create", "postgres-main"), check("create", "admin-role")]);
});
