import { randomBytes } from "node:crypto";
import { renameSync } from "node:fs";
import { join } from "node:path";
import { S3 } from "@aws-sdk/client-s3";
import { expect, test } from "vitest";
import { once } from "../../../src/core/once.ts";
import { isMisspeltBucket, isMisspeltProject } from "../../../src/engine/records/misspelling.ts";
import { pathOfAddress } from "../../../src/host/repository.ts";
import { project, type TestProject } from "../../support/cli.ts";
import { forward, s3Error, serve } from "../../support/http.ts";
import { moto } from "../../support/moto.ts";
import { asFirstRelease, cloneOf, SHOP, shopWith, verdict } from "./support.ts";

const MOVED = "state-moved";
const newName = () => `state-${randomBytes(6).toString("hex")}`;
const root = (name: string, bucket: string) => ({
  "stackctl.yaml": `version: 1\nproject: ${name}\nstate: {bucket: ${bucket}, lock: s3}\n`,
});

/** An applied project, in an account of its own: the bounds of the search must not depend on other tests' buckets. */
const estate = once(async () => {
  const { endpoint } = await moto({ own: true });
  const bucket = newName();
  const shop = shopWith(root("shop", bucket), { AWS_ENDPOINT_URL: endpoint });
  shop.commit();
  await shop.ok("apply --yes");
  return { shop, bucket, endpoint, s3: new S3({ endpoint, forcePathStyle: true }) };
});

/** A shallow clone in which history shows nothing of the change. */
function amended(origin: TestProject, files: Record<string, string>) {
  const clone = cloneOf(origin, "--depth=1");
  clone.write(files);
  clone.git("commit", "-qa", "--amend", "--no-edit");
  clone.git("remote", "set-head", "origin", "--delete");
  clone.git("update-ref", "-d", "refs/remotes/origin/main");
  clone.git("reflog", "expire", "--expire=now", "--all");
  clone.git("gc", "-q", "--prune=now");
  return clone;
}

async function behind(cli: TestProject, answer: Parameters<typeof serve>[0]) {
  const proxy = await serve(answer);
  return { ...cli, env: { ...cli.env, AWS_ENDPOINT_URL: proxy.url }, calls: proxy.calls };
}

test("a fresh clone refuses a misspelt bucket and creates none, whatever is selected", async () => {
  const { shop, bucket, s3 } = await estate();
  const clone = amended(shop, root("shop", `${bucket}x`));
  clone.write({ "live/dev/new.yaml": "stacks:\n  new: {source: modules/net}\n" });
  const refused = await clone.json("apply dev/net --yes");
  expect(refused).toMatchObject({ exit_code: 1, codes: [MOVED], text: expect.stringContaining(`s3://${bucket}/`) });
  expect((await clone.json("bootstrap")).codes.sort()).toEqual(["backend-changed", MOVED]);
  expect([(await s3.listBuckets()).Buckets?.length, shop.made()]).toEqual([1, 1]);
});

test("a clone finds its state under any other name, by its repository", async () => {
  const { shop, bucket } = await estate();
  for (const files of [root("warehouse", bucket), root("shop", newName()), root("warehouse", newName())]) {
    expect(await verdict(amended(shop, files)), files["stackctl.yaml"]).toBe(MOVED);
  }
  const renamed = amended(shop, root("shop", newName()));
  renameSync(join(renamed.root, "live/dev"), join(renamed.root, "live/test"));
  expect(await verdict(renamed, "test/net")).toBe("duplicate-of-orphan");
});

test("history leads to the state where buckets can't be listed, and a search that is denied is no evidence", async () => {
  const { shop, bucket, endpoint } = await estate();
  const clone = cloneOf(shop);
  const listless = await behind(clone, (call) =>
    /^\/(\?|$)/.test(call.url) ? s3Error(403, "AccessDenied") : forward(call, endpoint),
  );
  clone.write(root("shop", newName()));
  expect(await verdict(listless)).toBe(MOVED);
  for (const n of [1, 2, 3, 4, 5]) {
    clone.write({ "live/vars.yaml": `vars: {n: ${n}}\n` });
    clone.commit();
  }
  expect(await verdict(listless)).toBe(MOVED);
  clone.write({ "stackctl.yaml": SHOP["stackctl.yaml"] });
  expect(await verdict(listless)).toBe(MOVED);

  const denied = await behind(clone, (call) =>
    call.url.includes(bucket) ? s3Error(403, "AccessDenied") : forward(call, endpoint),
  );
  expect(await verdict(denied)).toBe("new");
});

test("a copy with no repository is told by a near name and the same code", async () => {
  const { shop, bucket } = await estate();
  const copy = (files: object) => verdict(project({ ...SHOP, ...files }, shop.env));
  expect(await copy(root("shpo", bucket))).toBe(MOVED);
  expect(await copy(root("shop", bucket.replace("state", "stat")))).toBe(MOVED);
  expect(await copy({ ...root("shpo", bucket), "modules/net/more.tf": "locals {}\n" })).toBe("new");
  expect(await copy(root("blog", bucket))).toBe("new");
  expect(await copy(root("shop", newName()))).toBe("new");
});

test("a namesake in another repository, a sibling project, a new environment and a new stack are all new", async () => {
  const { shop, bucket, endpoint } = await estate();
  for (const files of [root("shop", `${bucket}x`), root("ship", bucket)]) {
    const other = project({ ...SHOP, ...files }, { ...shop.env, GIT_AUTHOR_DATE: "2020-01-01T00:00:00Z" });
    other.commit();
    expect(await verdict(other)).toBe("new");
  }

  const clone = cloneOf(shop);
  const sibling = Object.entries({ ...SHOP, ...root("ship", bucket) }).map(([path, text]) => [`ship/${path}`, text]);
  clone.write({
    ...Object.fromEntries(sibling),
    "live/dev/new.yaml": "stacks:\n  new: {source: modules/net}\n",
    "live/prod/env.yaml": `state: {bucket: ${bucket}p}\n${SHOP["live/dev/env.yaml"]}`,
  });
  expect(await verdict({ ...clone, root: join(clone.root, "ship") })).toBe("new");
  expect([await verdict(clone, "dev/new"), await verdict(clone, "prod/net")]).toEqual(["new", "new"]);

  const sandbox = amended(shop, root("shop", `'\${getenv("BUCKET")}'`));
  const inBucket = (BUCKET: string) => verdict({ ...sandbox, env: { ...sandbox.env, BUCKET } });
  expect([await inBucket(newName()), await inBucket(`${bucket}x`)]).toEqual(["new", MOVED]);

  // A stack that has state is never searched for.
  const watched = await behind(clone, (call) => forward(call, endpoint));
  await verdict(watched);
  expect(watched.calls.map(({ url }) => url.split("?")[0]).sort()).toEqual([
    `/${bucket}/shop/_stackctl/receipts/dev/net.json`,
    `/${bucket}/shop/dev/net/terraform.tfstate`,
  ]);
});

test("a false 404 is seen through, by stackctl and for the tool", async () => {
  const { shop, endpoint } = await estate();
  const hidden = new Map<string, number>();
  let fromTool = false;
  const { env } = await behind(shop, (call) => {
    const isObject = /^(GET|HEAD)$/.test(call.method) && /\.(json|tfstate)(\?|$)/.test(call.url.split("?")[0]!);
    if (/OpenTofu/.test(call.headers["user-agent"] ?? "")) {
      return isObject && fromTool ? s3Error(404, "NoSuchKey") : forward(call, endpoint);
    }
    hidden.set(call.url, (hidden.get(call.url) ?? 0) + 1);
    return isObject && hidden.get(call.url)! % 3 !== 0 ? s3Error(404, "NoSuchKey") : forward(call, endpoint);
  });
  const clone = cloneOf(shop);
  expect((await clone.ok("apply --yes", { env })).statuses).toEqual({ "dev/net": "unchanged" });
  fromTool = true;
  // The lock was released, or this would say so.
  expect((await clone.json("apply --yes", { env })).codes).toEqual(["state-not-read"]);
  expect(shop.made()).toBe(1);
});

test("what release 0.1 left is found too, and state move brings it along from a fresh clone", async () => {
  const { shop, bucket: Bucket, s3 } = await estate();
  const Key = "shop/_stackctl/receipts/dev/net.json";
  const Body = asFirstRelease(await (await s3.getObject({ Bucket, Key })).Body!.transformToString());
  await s3.putObject({ Bucket, Key, Body });
  await s3.putBucketTagging({ Bucket, Tagging: { TagSet: [{ Key: "stackctl:bootstrap", Value: "finished" }] } });
  for (const files of [root("shpo", Bucket), root("shop", `${Bucket}x`), root("shop", `${Bucket}-old`)]) {
    expect(await verdict(amended(shop, files)), files["stackctl.yaml"]).toBe(MOVED);
  }
  const edited = { ...root("shpo", Bucket), "modules/net/more.tf": "locals {}\n" };
  expect(await verdict(amended(shop, edited))).toBe(MOVED);

  // A shallow clone lacks the commit that was applied, but names it as a parent.
  shop.write(root("shop", newName()));
  shop.commit();
  const clone = cloneOf(shop, "--depth=1");
  expect(await verdict(clone)).toBe(MOVED);
  await clone.ok("state move dev");
  expect((await clone.ok("status")).statuses).toEqual({ "dev/net": "applied" });
});

test("numbered names are no misspellings, and one repository has one address however it is cloned", () => {
  expect(["shpo", "shopp", "sho", "shop2", "blog"].filter((name) => isMisspeltProject(name, "shop"))).toHaveLength(3);
  expect(["stat-1", "state-2", "state-12"].filter((name) => isMisspeltBucket(name, "state-1"))).toEqual(["stat-1"]);
  const remote = [
    "git@example.com:Acme/infra.git",
    "https://ci:token@example.com/acme/infra",
    "ssh://work:22/acme/infra/",
  ];
  expect(new Set(remote.map((address) => pathOfAddress(address, "/")))).toEqual(new Set(["acme/infra"]));
  const local = ["/src/infra", "file:///src/infra/.git", "../infra"];
  expect(new Set(local.map((address) => pathOfAddress(address, "/src/clone")))).toEqual(new Set(["/src/infra"]));
});
