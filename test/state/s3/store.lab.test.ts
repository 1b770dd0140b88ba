import { randomUUID } from "node:crypto";
import { beforeAll, describe, expect, test } from "vitest";
import { backendServices } from "../../../src/state/s3/services.ts";
import { tableRows } from "../../../src/state/s3/table-rows.ts";
import { awsCaller, createParts, minio, newBackend, storeAt as open, problemOf } from "../../support/backend.ts";
import { forward, s3Error, serve } from "../../support/http.ts";
import { labEnv } from "../../support/lab.ts";
import { moto } from "../../support/moto.ts";
import { holder } from "../contract.ts";

const rowsOf = (backend, env) => tableRows(backendServices(backend, awsCaller(env), env));

async function created(backend, env) {
  await createParts(backend, env);
  return open(backend, env);
}

describe("an S3 store", () => {
  let server;
  beforeAll(async () => {
    server = await moto();
  });
  const through = (proxy, backend) => open(backend, labEnv({ AWS_ENDPOINT_URL: proxy.url }));
  const stubbed = async (answer, env = {}) => {
    const stub = await serve(answer);
    return { stub, store: open(newBackend({ bucket: "b" }), labEnv({ AWS_ENDPOINT_URL_S3: stub.url, ...env })) };
  };

  test("reads a missing bucket and table as empty, and refuses to write there", async () => {
    const store = open(newBackend({ lock: "both" }), server.env);
    expect([await store.read("a"), await store.list("a/"), await store.holder("a")]).toEqual([
      undefined,
      [],
      undefined,
    ]);
    await store.unlock("a");
    expect(await problemOf(store.write("a", ""))).toMatchObject({
      code: "backend-missing",
      hint: "run `stackctl bootstrap`",
    });
    expect((await problemOf(store.tofu.checksums.put("a", ""))).message).toContain("lock table");
  });

  test("lists every page", async () => {
    const store = await created(newBackend(), server.env);
    const keys = ["many/1", "many/2", "many/3", "many/4", "many/5"];
    for (const key of keys) await store.write(key, "");
    const proxy = await serve((call) => forward({ ...call, url: `${call.url}&max-keys=2` }, server.endpoint));
    expect(await through(proxy, store.config).list("many/")).toEqual(keys);
    expect(proxy.calls).toHaveLength(3);
  });

  test("on MinIO is versioned, and lacks only the encryption that needs a key server", async () => {
    const { endpoint, env } = await minio();
    const store = await created(newBackend({ endpoint }), env);
    expect(await store.provisioner.inspect()).toMatchObject([{ code: "bucket-not-encrypted" }]);
  });

  test("encrypts with the key behind an alias that appears after a first look", async () => {
    const backend = newBackend({ kmsKey: `alias/${randomUUID()}` });
    const proxy = await serve((call) => forward(call, server.endpoint));
    const store = through(proxy, backend);
    const keyArn = async () => (await store.tofu.settings("a", { env: {} })).kms_key_id;
    expect(await keyArn()).toBeUndefined();
    await created(backend, server.env);
    await store.write("a", "x");
    expect(await keyArn()).toMatch(/^arn:aws:kms:.*:key\//);
    expect(proxy.calls.at(-1).headers).toMatchObject({
      "x-amz-server-side-encryption": "aws:kms",
      "x-amz-server-side-encryption-aws-kms-key-id": await keyArn(),
    });
  });

  test("knows its own write and lock when the first answer to each request is lost", async () => {
    const { config: backend } = await created(newBackend({ lock: "both" }), server.env);
    let count = 0;
    const proxy = await serve(async (call) => {
      const reply = await forward(call, server.endpoint);
      return count++ % 2 === 0 ? "cut" : reply;
    });
    const store = through(proxy, backend);
    const me = holder();
    expect(await store.write("a", "same", { ifAbsent: true })).toBe(true);
    expect(await store.write("a", "same", { ifAbsent: true })).toBe(false);
    const rows = rowsOf(backend, labEnv({ AWS_ENDPOINT_URL: proxy.url }));
    expect(await rows.put("row", { Info: "mine" }, { ifAbsent: true })).toBe(true);
    expect(await rows.put("row", { Info: "other" }, { ifAbsent: true })).toBe(false);
    expect(await store.lock("lock", me)).toBeUndefined();
    expect(await store.lock("lock", holder())).toEqual(me);
  });

  test("gives back the bucket's lock when the table's is taken", async () => {
    const both = await created(newBackend({ lock: "both" }), server.env);
    const first = holder();
    await open({ ...both.config, lock: "dynamodb" }, server.env).lock("lock", first);
    expect(await both.lock("lock", holder())).toEqual(first);
    expect(await both.read("lock")).toBeUndefined();
  });

  test.each([
    ['{"version":2,"id":"x"}', "newer-format"],
    ["garbage", "lock-unreadable"],
  ])("treats the lock %s as held, until it is cleared", async (record, code) => {
    const store = await created(newBackend(), server.env);
    await store.write("lock", record);
    expect((await problemOf(store.lock("lock", holder()))).code).toBe(code);
    expect(String(await store.read("lock"))).toBe(record);
    await store.unlock("lock");
    expect(await store.holder("lock")).toBeUndefined();
  });

  test("retries throttling and conflicts, by path, on one connection", async () => {
    const answers = [
      s3Error(503, "SlowDown"),
      s3Error(409, "ConditionalRequestConflict"),
      s3Error(500, "InternalError"),
    ];
    const { stub, store } = await stubbed(() => answers.shift() ?? {});
    expect(await store.write("a", "x", { ifAbsent: true })).toBe(true);
    expect(stub.calls.map(({ url }) => url.split("?")[0])).toEqual(Array(4).fill("/b/a"));
    expect(stub.connections).toBe(1);
  });

  test.each([
    [s3Error(403, "AccessDenied"), "aws-denied", /s3:(GetObject|ListBucket)/],
    [
      s3Error(301, "PermanentRedirect", { "x-amz-bucket-region": "eu-west-3" }),
      "aws-wrong-region",
      /state.region to eu-west-3/,
    ],
    [s3Error(400, "ExpiredToken"), "aws-credentials-expired", /aws sso login/],
    [s3Error(403, "InvalidAccessKeyId"), "aws-credentials-invalid", /access key/],
    [{ status: 404, body: "<html>no such page</html>" }, "aws-error", /^$/],
    ["hang", "aws-unreachable", /state.endpoint/],
    ["stall", "aws-unreachable", /state.endpoint/],
  ])("never reads %j as empty", async (answer, code, hint) => {
    const { store } = await stubbed(() => answer, typeof answer === "string" && { STACKCTL_AWS_TIMEOUT: "0.2" });
    for (const problem of await Promise.all([store.read("a"), store.list("a/")].map(problemOf))) {
      expect(problem.code).toBe(code);
      expect(problem.hint ?? "").toMatch(hint);
    }
  });

  test("never reads a page that is no listing as empty", async () => {
    const { store } = await stubbed(() => ({ body: "<html><body>Welcome</body></html>" }));
    expect((await problemOf(store.list("a/"))).code).toBe("aws-error");
  });

  test("names an endpoint that nothing listens on, missing credentials and a missing region", async () => {
    const read = (env) => problemOf(open(newBackend(), labEnv(env)).read("a"));
    expect((await read({})).message).toMatch(/no answer from http:\/\/127.0.0.1:1 .*ECONNREFUSED/);
    expect((await read({ AWS_ACCESS_KEY_ID: undefined })).code).toBe("aws-no-credentials");
    expect((await read({ AWS_REGION: undefined, AWS_DEFAULT_REGION: undefined })).code).toBe("aws-no-region");
  });
});
