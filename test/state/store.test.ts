import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { createParts } from "../../src/bootstrap/bootstrap.ts";
import { inspectBackend } from "../../src/bootstrap/inspect.ts";
import { once } from "../../src/core/once.ts";
import { openStore } from "../../src/state/open.ts";
import { callerIn, minio, newBackend, problemOf } from "../support/backend.ts";
import { forward, s3Error, serve } from "../support/http.ts";
import { labEnv, tempDir } from "../support/lab.ts";
import { moto } from "../support/moto.ts";

const holder = (who = "ana@laptop") =>
  ({ version: 1, id: randomUUID(), who, pid: 1, operation: "apply", since: "2026-01-01T00:00:00Z" }) as const;
const times = (count, work) => Promise.all(Array.from({ length: count }, (_, index) => work(index)));
const open = (backend, env) => openStore(backend, callerIn(env), env);
const local = () => open({ kind: "local", dir: join(tempDir(), "stackctl.state") }, labEnv());
const sharedMinio = once(minio);

async function created(backend, env) {
  await createParts(backend, callerIn(env), env, () => {});
  return open(backend, env);
}

async function onMinio() {
  const { endpoint, env } = await sharedMinio();
  return created(newBackend({ endpoint }), env);
}

/** moto checks a condition and writes in two steps, so its races are put in a row, as S3 and DynamoDB do. */
async function onMoto(lock) {
  const { endpoint } = await moto();
  let last = Promise.resolve({});
  const proxy = await serve((call) => {
    last = last.then(() => forward(call, endpoint));
    return last;
  });
  return created(newBackend({ lock }), labEnv({ AWS_ENDPOINT_URL: proxy.url }));
}

describe.each([
  ["a local folder", local],
  ["MinIO", onMinio],
  ["moto with DynamoDB locks", () => onMoto("dynamodb")],
  ["moto with both locks", () => onMoto("both")],
])("a store on %s", (_name, make) => {
  test("keeps bytes under any key, lists them in order and removes them", async () => {
    const store = await make();
    const keys = ["p/b/é +%20&.json", "p/a/x", "p/a-b", "pq/other"];
    for (const key of keys) await store.write(key, key);
    await store.write("p/a/x", Uint8Array.of(0, 255, 10));
    await store.write("empty", "");

    expect(await store.list("p/")).toEqual(["p/a-b", "p/a/x", "p/b/é +%20&.json"]);
    expect(await store.read("p/a/x")).toEqual(Buffer.of(0, 255, 10));
    expect(await store.read("empty")).toEqual(Buffer.of());
    expect(String(await store.read(keys[0]))).toBe(keys[0]);
    await store.remove("p/a/x");
    await store.remove("p/a/x");
    expect(await store.read("p/a/x")).toBeUndefined();
    expect(await store.list("p/a/")).toEqual([]);
  });

  test("lets one of many racing writers and lockers win", async () => {
    const store = await make();
    const wrote = await times(8, (index) => store.write("once", String(index), { ifAbsent: true }));
    expect(wrote.filter(Boolean)).toHaveLength(1);
    expect(String(await store.read("once"))).toBe(String(wrote.indexOf(true)));

    const holders = Array.from({ length: 8 }, () => holder());
    const rivals = await times(8, (index) => store.lock("p/lock", holders[index]));
    const winner = holders[rivals.indexOf(undefined)];
    expect(rivals.filter(Boolean)).toEqual(Array(7).fill(winner));

    await store.unlock("p/lock", "someone else");
    expect(await store.holder("p/lock")).toEqual(winner);
    await store.unlock("p/lock", winner.id);
    expect(await store.lock("p/lock", holder())).toBeUndefined();
    await store.unlock("p/lock");
    expect(await store.holder("p/lock")).toBeUndefined();
    expect(await store.list("p/")).toEqual([]);
  });
});

describe("a local store", () => {
  test("creates nothing until it writes, and then is private and ignored by git", async () => {
    const store = local();
    const { dir } = store.backend;
    await store.remove("a/b");
    await store.unlock("a/lock");
    expect([await store.read("a/b"), await store.list("a/"), await store.holder("a/lock")]).toEqual([
      undefined,
      [],
      undefined,
    ]);
    expect(existsSync(dir)).toBe(false);

    await store.write("a/b", "x");
    expect([".", "a", "a/b"].map((path) => statSync(join(dir, path)).mode & 0o777)).toEqual([0o700, 0o700, 0o600]);
    expect(readFileSync(join(dir, ".gitignore"), "utf8")).toBe("*\n");
    expect(readdirSync(join(dir, "a"))).toEqual(["b"]);
    expect(store.uri("a/b")).toBe("stackctl.state/a/b");
  });

  test.each(["../x", "a/../../x", "/x", "a//b", ""])("refuses the key %j", async (key) => {
    const store = local();
    for (const work of [() => store.read(key), () => store.write(key, ""), () => store.lock(key, holder())]) {
      expect((await problemOf(work())).code).toBe("invalid-state-key");
    }
  });

  test("never has two holders of a lock that changes hands quickly", async () => {
    const store = local();
    let inside = 0;
    const most = await times(6, async () => {
      let seen = 0;
      for (let taken = 0; taken < 5; ) {
        const me = holder();
        if (await store.lock("lock", me)) continue;
        seen = Math.max(seen, ++inside);
        expect(await store.holder("lock")).toEqual(me);
        inside--;
        taken++;
        await times(2, () => store.unlock("lock", me.id));
      }
      return seen;
    });
    expect(Math.max(...most)).toBe(1);
  });
});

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
    expect((await problemOf(store.table.put("a", {}))).message).toContain("lock table");
  });

  test("lists every page", async () => {
    const store = await created(newBackend(), server.env);
    const keys = ["many/1", "many/2", "many/3", "many/4", "many/5"];
    for (const key of keys) await store.write(key, "");
    const proxy = await serve((call) => forward({ ...call, url: `${call.url}&max-keys=2` }, server.endpoint));
    expect(await through(proxy, store.backend).list("many/")).toEqual(keys);
    expect(proxy.calls).toHaveLength(3);
  });

  test("on MinIO is versioned, and lacks only the encryption that needs a key server", async () => {
    const { backend, identity } = await onMinio();
    expect(await inspectBackend(backend, identity, labEnv())).toMatchObject([{ code: "bucket-not-encrypted" }]);
  });

  test("encrypts with the key behind an alias that appears after a first look", async () => {
    const backend = newBackend({ kmsKey: `alias/${randomUUID()}` });
    const proxy = await serve((call) => forward(call, server.endpoint));
    const store = through(proxy, backend);
    expect(await store.kmsKeyArn()).toBeUndefined();
    await created(backend, server.env);
    await store.write("a", "x");
    expect(await store.kmsKeyArn()).toMatch(/^arn:aws:kms:.*:key\//);
    expect(proxy.calls.at(-1).headers).toMatchObject({
      "x-amz-server-side-encryption": "aws:kms",
      "x-amz-server-side-encryption-aws-kms-key-id": await store.kmsKeyArn(),
    });
  });

  test("knows its own write and lock when the first answer to each request is lost", async () => {
    const { backend } = await created(newBackend({ lock: "both" }), server.env);
    let count = 0;
    const proxy = await serve(async (call) => {
      const reply = await forward(call, server.endpoint);
      return count++ % 2 === 0 ? "cut" : reply;
    });
    const store = through(proxy, backend);
    const me = holder();
    expect(await store.write("a", "same", { ifAbsent: true })).toBe(true);
    expect(await store.write("a", "same", { ifAbsent: true })).toBe(false);
    expect(await store.table.put("row", { Info: "mine" }, { ifAbsent: true })).toBe(true);
    expect(await store.table.put("row", { Info: "other" }, { ifAbsent: true })).toBe(false);
    expect(await store.lock("lock", me)).toBeUndefined();
    expect(await store.lock("lock", holder())).toEqual(me);
  });

  test("gives back the bucket's lock when the table's is taken", async () => {
    const both = await created(newBackend({ lock: "both" }), server.env);
    const first = holder();
    await open({ ...both.backend, lock: "dynamodb" }, server.env).lock("lock", first);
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
