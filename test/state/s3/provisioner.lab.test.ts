import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { KMS } from "@aws-sdk/client-kms";
import { S3 } from "@aws-sdk/client-s3";
import { build } from "esbuild";
import { execa } from "execa";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { createBucket, hardenBucket } from "../../../src/state/s3/bucket.ts";
import { backendServices } from "../../../src/state/s3/services.ts";
import { awsCaller, createParts, newBackend, problemOf, storeAt } from "../../support/backend.ts";
import { forward, s3Error, serve } from "../../support/http.ts";
import { labEnv, tempDir } from "../../support/lab.ts";
import { moto } from "../../support/moto.ts";

let server;
let s3;
let kms;
beforeAll(async () => {
  server = await moto();
  s3 = new S3({ endpoint: server.endpoint, forcePathStyle: true });
  kms = new KMS({ endpoint: server.endpoint });
});

const on = (url) => labEnv({ AWS_ENDPOINT_URL: url });
const missing = async (backend, env = server.env) =>
  (await storeAt(backend, env).provisioner.missing()).map(({ kind }) => kind);
const warnings = async (backend, env = server.env) =>
  (await storeAt(backend, env).provisioner.inspect()).map(({ code }) => code);
const isRead = ({ method, headers }) => /^(GET|HEAD)$/.test(method) || /\.Describe/.test(headers["x-amz-target"] ?? "");
const fullBackend = () => newBackend({ lock: "both", kmsKey: `alias/${randomUUID()}` });

async function create(backend, env = server.env) {
  const kinds = [];
  await createParts(backend, env, ({ kind }) => kinds.push(kind));
  return kinds.sort();
}

async function keysMadeFor(alias) {
  const { Keys } = await kms.listKeys({ Limit: 1000 });
  const keys = await Promise.all(Keys.map(async ({ KeyId }) => (await kms.describeKey({ KeyId })).KeyMetadata));
  return keys.filter(({ Description }) => Description?.includes(alias));
}

test("looking only reads, and creating makes each part once, in the backend's region", async () => {
  const backend = { ...fullBackend(), region: "eu-west-1" };
  const proxy = await serve((call) => forward(call, server.endpoint));
  expect(await missing(backend, on(proxy.url))).toEqual(["bucket", "lock-table", "kms-key"]);
  expect(await warnings(backend, on(proxy.url))).toEqual(Array(3).fill("backend-missing"));
  expect(await create(backend)).toEqual(["bucket", "kms-key", "lock-table"]);
  expect(await create(backend, on(proxy.url))).toEqual([]);
  expect(await warnings(backend, on(proxy.url))).toEqual([]);
  expect(proxy.calls.filter((call) => !isRead(call))).toEqual([]);
  expect((await s3.getBucketLocation({ Bucket: backend.bucket })).LocationConstraint).toBe("eu-west-1");
});

test("S1: eight processes at once all succeed, and leave one hardened bucket, one table and one key", async () => {
  const backend = fullBackend();
  const script = join(tempDir(), "bootstrap.cjs");
  const contents = `
    import { openStore } from "./src/state/registry.ts";
    import { connectClouds } from "./src/clouds/identities.ts";
    openStore(${JSON.stringify(backend)}, connectClouds(process.env)({}, "write"), process.env).provisioner.create(() => {});`;
  await build({
    stdin: { contents, resolveDir: "." },
    outfile: script,
    bundle: true,
    platform: "node",
    logLevel: "error",
  });

  // No process may write before all have found the bucket missing. After that, moto gets one request at a time.
  let looked = 0;
  let start;
  let last = new Promise((resolve) => (start = resolve));
  const proxy = await serve(async (call) => {
    if (isRead(call) && looked < 8) {
      const reply = await forward(call, server.endpoint);
      if (call.method === "HEAD" && ++looked === 8) start();
      return reply;
    }
    last = last.then(() => forward(call, server.endpoint));
    return last;
  });
  const env = {
    ...on(proxy.url),
    STACKCTL_AWS_TIMEOUT: "120",
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: undefined,
  };
  const runs = await Promise.all(Array.from({ length: 8 }, () => execa("node", [script], { env, extendEnv: false })));

  expect(runs.map(({ stderr }) => stderr).join("")).toBe("");
  expect(await warnings(backend)).toEqual([]);
  expect(await keysMadeFor(backend.kmsKey)).toMatchObject([{ KeyState: "Enabled" }]);
  expect((await s3.listObjectsV2({ Bucket: backend.bucket })).KeyCount).toBe(0);
});

test.each(["versioning", "publicAccessBlock", "encryption"])(
  "a run cut off at %s is finished by the next",
  async (step) => {
    const backend = newBackend();
    const proxy = await serve((call) =>
      call.method === "PUT" && call.url.includes(step) ? s3Error(403, "AccessDenied") : forward(call, server.endpoint),
    );
    expect((await problemOf(create(backend, on(proxy.url)))).code).toBe("aws-denied");
    expect(await missing(backend)).toEqual(["bucket"]);
    expect(await create(backend)).toEqual(["bucket"]);
    expect(await warnings(backend)).toEqual([]);
  },
);

test("a run cut off between a key and its alias leaves no second key", async () => {
  const backend = fullBackend();
  const proxy = await serve((call) =>
    call.headers["x-amz-target"]?.endsWith("CreateAlias")
      ? { status: 400, body: '{"__type":"AccessDeniedException"}' }
      : forward(call, server.endpoint),
  );
  expect((await problemOf(create(backend, on(proxy.url)))).message).toContain("kms:CreateAlias");
  // The next run first waits for the claim's holder, so its clock is made to race.
  const now = Date.now;
  const began = now();
  const clock = vi.spyOn(Date, "now").mockImplementation(() => began + (now() - began) * 40);
  onTestFinished(() => clock.mockRestore());
  expect(await create(backend)).toEqual(["bucket", "kms-key"]);
  expect(await keysMadeFor(backend.kmsKey)).toHaveLength(1);
});

test("a bucket that someone else made stays as it is, and doctor says what it lacks", async () => {
  const backend = newBackend({ lock: "dynamodb" });
  await s3.createBucket({ Bucket: backend.bucket });
  expect(await create(backend)).toEqual(["lock-table"]);
  const found = await storeAt(backend, server.env).provisioner.inspect();
  expect(found.map(({ code }) => code)).toEqual(["bucket-not-versioned", "bucket-not-private", "bucket-not-encrypted"]);
  expect(found[0].hint).toContain(`aws s3api put-bucket-versioning --bucket ${backend.bucket}`);
});

test("on AWS itself a bucket is marked as it is made, and takes TLS only, beside what an organisation put there", async () => {
  const backend = newBackend({ region: "us-gov-west-1" });
  const Bucket = backend.bucket;
  const proxy = await serve((call) => forward(call, server.endpoint));
  const real = backendServices(backend, awsCaller(server.env), on(proxy.url));
  const services = { ...real, s3: { call: real.s3.call } };
  await createBucket(services);
  expect(String(proxy.calls[0].body)).toMatch(/<Key>stackctl:bootstrap<\/Key><Value>unfinished/);

  const s3 = new S3({ endpoint: server.endpoint, forcePathStyle: true, region: backend.region });
  const theirs = { Sid: "Theirs", Effect: "Allow", Principal: "*", Action: "s3:GetBucketLocation", Resource: "*" };
  await s3.putBucketPolicy({ Bucket, Policy: JSON.stringify({ Statement: theirs }) });
  const { TagSet } = await s3.getBucketTagging({ Bucket });
  await s3.putBucketTagging({ Bucket, Tagging: { TagSet: [...TagSet, { Key: "team", Value: "ops" }] } });
  await hardenBucket(services, undefined);
  const sent = (setting) => proxy.calls.findLast(({ method, url }) => method === "PUT" && url.includes(setting)).body;
  expect(JSON.parse(sent("policy")).Statement).toMatchObject([
    theirs,
    {
      Effect: "Deny",
      Resource: [`arn:aws-us-gov:s3:::${Bucket}`, `arn:aws-us-gov:s3:::${Bucket}/*`],
      Condition: { Bool: { "aws:SecureTransport": "false" } },
    },
  ]);
  expect(String(sent("tagging"))).toMatch(/team.*>finished/);
});

test("a caller that may not tag still gets a hardened bucket", async () => {
  const backend = newBackend();
  const proxy = await serve((call) =>
    call.url.includes("tagging") ? s3Error(403, "AccessDenied") : forward(call, server.endpoint),
  );
  expect(await create(backend, on(proxy.url))).toEqual(["bucket"]);
  expect(await warnings(backend)).toEqual([]);
});

test("a conflict and a bucket that is not visible yet are waited out", async () => {
  const backend = newBackend();
  const troubles = [s3Error(409, "OperationAborted"), s3Error(404, "NoSuchBucket")];
  const proxy = await serve(
    (call) => (call.url.includes("versioning") && troubles.shift()) || forward(call, server.endpoint),
  );
  await create(backend, on(proxy.url));
  expect([troubles, await warnings(backend)]).toEqual([[], []]);
});

test.each([
  [s3Error(403, "AccessDenied"), "aws-denied", /another account/],
  [s3Error(403, "InvalidAccessKeyId"), "aws-credentials-invalid", /access key/],
  [s3Error(400, "ExpiredToken"), "aws-credentials-expired", /sso login/],
  [s3Error(301, "PermanentRedirect", { "x-amz-bucket-region": "ap-south-1" }), "aws-wrong-region", /ap-south-1/],
])("a bucket that answers %j is never created", async (answer, code, hint) => {
  const stub = await serve(() => answer);
  expect(await problemOf(create(newBackend(), on(stub.url)))).toMatchObject({
    code,
    hint: expect.stringMatching(hint),
  });
  expect(stub.calls.filter((call) => !isRead(call))).toEqual([]);
});

test("a caller that may use a bucket but not read its settings can work, and doctor says what it couldn't check", async () => {
  const stub = await serve(({ method }) => (method === "HEAD" ? {} : s3Error(403, "AccessDenied")));
  expect(await missing(newBackend(), on(stub.url))).toEqual([]);
  expect(await warnings(newBackend(), on(stub.url))).toEqual(Array(3).fill("bucket-unchecked"));
});

test("a table with another key, a disabled key and a missing key ARN are refused", async () => {
  const backend = newBackend({ lock: "dynamodb" });
  await new DynamoDB({ endpoint: server.endpoint }).createTable({
    TableName: backend.lockTable,
    BillingMode: "PAY_PER_REQUEST",
    KeySchema: [{ AttributeName: "id", KeyType: "HASH" }],
    AttributeDefinitions: [{ AttributeName: "id", AttributeType: "S" }],
  });
  expect((await problemOf(missing(backend))).code).toBe("lock-table-unusable");

  const { Arn, KeyId } = (await kms.createKey({})).KeyMetadata;
  await kms.disableKey({ KeyId });
  expect((await problemOf(missing(newBackend({ kmsKey: Arn })))).code).toBe("kms-key-unusable");
  const absent = Arn.replace(/key\/.*/, `key/${randomUUID()}`);
  expect((await problemOf(missing(newBackend({ kmsKey: absent })))).code).toBe("kms-key-missing");
});
