import { expect, test } from "vitest";
import { gcs } from "../../../src/state/gcs/index.ts";
import { googleError, googleLab, PROJECT, storeIn } from "../../clouds/google/support.ts";
import { problemOf } from "../../support/backend.ts";
import { forward, serve } from "../../support/http.ts";
import { tempDir } from "../../support/lab.ts";

/** A bucket with one object, behind a proxy at which `meddle` may answer in the service's place. */
async function proxied(meddle, variables = {}) {
  const lab = await googleLab();
  lab.buckets.add(PROJECT, { name: "state" });
  const direct = storeIn(lab.env);
  await direct.write("a/b", "content");
  const send = (call) => forward(call, lab.endpoint);
  const proxy = await serve(async (call) => (await meddle(call, send, proxy.calls.length)) ?? send(call));
  const store = storeIn({ ...lab.env, GOOGLE_STORAGE_CUSTOM_ENDPOINT: `${proxy.url}/storage/v1/`, ...variables });
  return { lab, direct, store, proxy };
}

test.each([200, 404])("a proxy's page with status %d is not taken for an answer", async (status) => {
  const { store } = await proxied(() => ({ status, body: "<html>Blocked</html>" }));
  const attempts = [store.read("a/b"), store.write("a/b", "x"), store.list("a/"), store.provisioner.missing()];
  const problems = await Promise.all(attempts.map(problemOf));
  expect(problems.map(({ code }) => code)).toEqual(Array(4).fill("google-error"));
});

test("a download's plain 404 counts as absent once the JSON API agrees", async () => {
  const plain = { status: 404, body: "No such object: state/a/c" };
  const { store, proxy } = await proxied(({ url }) => (url.includes("alt=media") ? plain : undefined));
  expect(await store.read("a/c")).toBeUndefined();
  expect(proxy.calls).toHaveLength(2);
  expect((await problemOf(store.read("a/b"))).code).toBe("google-error");
});

test("a download that was changed on its way is fetched again", async () => {
  const { store } = await proxied(async (call, send, count) =>
    count === 1 ? { ...(await send(call)), body: "c0ntent" } : undefined,
  );
  expect(String(await store.read("a/b"))).toBe("content");
});

test("an upload that was changed on its way is refused, and the object stays as it was", async () => {
  const { store, direct } = await proxied((call, send) =>
    send({ ...call, body: Buffer.from(String(call.body).replace("newer", "n3wer")) }),
  );
  expect((await problemOf(store.write("a/b", "newer"))).code).toBe("google-error");
  expect(String(await direct.read("a/b"))).toBe("content");
});

test.each(["hang", "stall"])("a read that meets a %s is given up", async (answer) => {
  const { store } = await proxied(() => answer, { STACKCTL_GOOGLE_TIMEOUT: "0.5" });
  expect((await problemOf(store.read("a/b"))).code).toBe("google-unreachable");
});

test("a write that an organisation's policy refuses is not taken for a lost race", async () => {
  const { store } = await proxied(() => googleError(412, "Request violates constraint 'gcp.restrictNonCmekServices'"));
  expect((await problemOf(store.write("a/c", "x", { ifAbsent: true }))).message).toContain("restrictNonCmekServices");
});

test("a 412 fails a request that had no condition", async () => {
  const { store } = await proxied(() => googleError(412, "Precondition Failed"));
  const problems = await Promise.all([store.write("a/b", "x"), store.remove("a/b")].map(problemOf));
  expect(problems.map(({ code }) => code)).toEqual(["google-error", "google-error"]);
});

test("a listing is whole across pages, and leaves out the console's folders", async () => {
  const { lab, direct } = await proxied(() => undefined);
  lab.objects.pageSize = 2;
  await Promise.all(["a/c", "a/d/", "a/d/e", "a/f", "ab"].map((key) => direct.write(key, "")));
  expect(await direct.list("a/")).toEqual(["a/b", "a/c", "a/d/e", "a/f"]);
});

test("stackctl, OpenTofu and Pulumi all go to the server that STORAGE_EMULATOR_HOST names", async () => {
  const { lab } = await proxied(() => undefined);
  const { host } = new URL(lab.endpoint);
  const env = { ...lab.env, GOOGLE_STORAGE_CUSTOM_ENDPOINT: undefined, STORAGE_EMULATOR_HOST: host };
  const store = storeIn(env);
  const tool = { env, privateDir: tempDir() };
  expect(String(await store.read("a/b"))).toBe("content");
  expect(await store.tofu.settings("a/default.tfstate", tool)).toEqual({
    bucket: "state",
    prefix: "a",
    storage_custom_endpoint: `${lab.endpoint}/storage/v1/`,
  });
  expect(await store.pulumi.env("", tool)).toEqual({ PULUMI_BACKEND_URL: "gs://state", STORAGE_EMULATOR_HOST: host });
  const keyed = { ...tool, env: { GOOGLE_ENCRYPTION_KEY: "a2V5" } };
  expect((await problemOf(store.tofu.settings("a/default.tfstate", keyed))).code).toBe("google-encryption-key");
});

test("only a key that the tool would use as it is can name a state", () => {
  const keys = ["default.tfstate", "a/b/default.tfstate", "a/b.tfstate", "/a/default.tfstate", "a/../default.tfstate"];
  expect(keys.filter((key) => gcs.tofu.refuseKey(key) === undefined)).toEqual(keys.slice(0, 2));
  expect(gcs.tofu.locate(new Map(Object.entries({ bucket: "old", prefix: "/envs//prod/" })))).toEqual({
    state: { bucket: "old" },
    key: "envs/prod/default.tfstate",
  });
});
