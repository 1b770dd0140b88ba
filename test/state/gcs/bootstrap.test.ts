import { expect, test, vi } from "vitest";
import { googleEndpoints } from "../../../lab/google/index.ts";
import { googleError, googleLab, KEY, PROJECT, storeIn } from "../../clouds/google/support.ts";
import { problemOf } from "../../support/backend.ts";
import { forward, serve } from "../../support/http.ts";

const REPOSITORY = `sha256:${"ab".repeat(32)}`;
const withKey = (env) => storeIn(env, { kms_key: KEY });
const create = (store) => store.provisioner.create(() => {}, REPOSITORY);

async function expectReady(lab) {
  const store = withKey(lab.env);
  expect(await store.provisioner.inspect()).toEqual([]);
  await store.write("a", "content");
  expect(lab.buckets.named("state").objects.get("a").resource.kmsKeyName).toContain(KEY);
  expect(lab.kms.keys.get(KEY).policy.bindings).toHaveLength(1);
}

test("runs that race create one versioned, private bucket, and a key that it can use", async () => {
  const lab = await googleLab();
  expect(await withKey(lab.env).provisioner.missing()).toEqual([
    { kind: "bucket", name: "state", region: "europe-west1" },
    { kind: "kms-key", name: KEY, region: "europe-west1" },
  ]);
  await Promise.all(Array.from({ length: 5 }, () => create(withKey(lab.env))));
  await expectReady(lab);
  expect(lab.buckets.named("state").resource).toMatchObject({
    location: "EUROPE-WEST1",
    versioning: { enabled: true },
    iamConfiguration: { uniformBucketLevelAccess: { enabled: true }, publicAccessPrevention: "enforced" },
  });
  expect(lab.kms.keys.get(KEY).resource.rotationPeriod).toBe("31536000s");
});

test("a run that is cut off after any change is finished by the next", async () => {
  let allowed = 0;
  for (let finished = false; !finished; allowed++) {
    const lab = await googleLab();
    let changes = 0;
    const { url } = await serve((call) =>
      call.method !== "GET" && ++changes > allowed ? googleError(400, "cut off") : forward(call, lab.endpoint),
    );
    finished = await create(withKey({ ...lab.env, ...googleEndpoints(url) })).then(
      () => true,
      () => false,
    );
    expect((await withKey(lab.env).provisioner.missing()).length > 0).toBe(!finished);
    await create(withKey(lab.env));
    await expectReady(lab);
  }
  // The ring, the key, its policy, its label and the bucket.
  expect(allowed - 1).toBe(5);
});

test("the bucket waits for a new key's policy to take effect", async () => {
  const lab = await googleLab();
  vi.spyOn(lab.kms, "grants").mockReturnValueOnce(false).mockReturnValueOnce(false);
  await create(withKey(lab.env));
  await expectReady(lab);
});

test("a bucket that exists is left alone, and doctor names what it lacks", async () => {
  const lab = await googleLab();
  const before = structuredClone(lab.buckets.add(PROJECT, { name: "state" }).resource);
  await storeIn(lab.env).provisioner.create(() => expect.fail("nothing is missing"));
  expect(lab.buckets.named("state").resource).toEqual(before);
  lab.kms.addKey(KEY);
  const flags = (await withKey(lab.env).provisioner.inspect()).map(({ hint }) => hint.split("gs://state ")[1]);
  expect(flags).toEqual([
    "--versioning",
    "--public-access-prevention",
    "--uniform-bucket-level-access",
    `--default-encryption-key ${KEY}`,
  ]);
});

test("a key that someone else made is not altered, and the error says how to let the bucket use it", async () => {
  const lab = await googleLab();
  lab.kms.addKey(KEY);
  expect((await problemOf(create(withKey(lab.env)))).hint).toContain("--authorize-cmek");
  expect(lab.kms.keys.get(KEY).policy.bindings).toBeUndefined();
  lab.kms.keys.get(KEY).resource.primary.state = "DESTROY_SCHEDULED";
  expect((await problemOf(create(withKey(lab.env)))).code).toBe("kms-key-unusable");
});

test("the right to use objects is enough for a run, and doctor says what it could not check", async () => {
  const lab = await googleLab();
  await create(withKey(lab.env));
  lab.signIn.denies = ({ permission }) => !/^(storage\.objects|resourcemanager)\./.test(permission);
  const { provisioner } = withKey(lab.env);
  expect(await provisioner.missing()).toEqual([]);
  expect((await provisioner.inspect()).map(({ code }) => code)).toEqual(["bucket-unchecked"]);
});

test("a stranger's bucket is denied, and never taken for a missing one", async () => {
  const lab = await googleLab();
  lab.buckets.add("stranger", { name: "state" });
  lab.signIn.denies = ({ resource }) => resource.startsWith("state");
  expect(await problemOf(create(storeIn(lab.env)))).toMatchObject({
    code: "google-denied",
    hint: expect.stringContaining("choose another state.bucket"),
  });
});

test.each([
  [{ project: PROJECT }, "state.location"],
  [{ region: "europe-west1" }, "state.project"],
])("with only %j, a missing bucket has nowhere to go", async (google, key) => {
  const { env } = await googleLab();
  expect((await problemOf(storeIn(env, {}, google).provisioner.missing())).hint).toContain(key);
});

test("a bucket is found from a misspelt name by its project, its label and its folders", async () => {
  const lab = await googleLab();
  await create(storeIn(lab.env));
  await storeIn(lab.env).write("shop/dev/app/default.tfstate", "{}");
  lab.buckets.add("stranger", { name: "other" });
  const { neighbours } = storeIn(lab.env, { bucket: "staet" });
  const [found, ...others] = await neighbours.list();
  expect([found.bucket, others, await neighbours.folders(found)]).toEqual(["state", [], ["shop"]]);
  expect(await neighbours.mayBeMadeFor(found, [REPOSITORY])).toBe(true);
  expect(await neighbours.mayBeMadeFor(found, [`sha256:${"cd".repeat(32)}`])).toBe(false);
});
