import { execSync } from "node:child_process";
import { cpSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { once } from "../../../src/core/once.ts";
import type { TestProject } from "../../support/cli.ts";
import { cloneOf, refusalOf, shopWith, verdict } from "./support.ts";

const ENV = "live/dev/env.yaml";
const RECEIPT = "stackctl.state/shop/_stackctl/receipts/dev/net.json";
const REFUSED = "duplicate-of-orphan";
const named = (name: string) => ({ [ENV]: `stacks:\n  ${name}: {source: modules/net}\n` });

const applied = once(async () => {
  const shop = shopWith();
  await shop.ok("apply --yes");
  return shop;
});

/** Gives a checkout the state of `dev/net`, as release 0.1 leaves it after an apply of that commit. */
async function plant(shop: TestProject, commit: string, more: object = {}) {
  cpSync(join((await applied()).root, "stackctl.state"), join(shop.root, "stackctl.state"), { recursive: true });
  shop.write({ [RECEIPT]: JSON.stringify({ ...JSON.parse(shop.read(RECEIPT)), commit, ...more }) });
  return shop;
}

/** A repository whose main branch has the module and no stack, on a branch that adds `dev/net`. */
function onFeature() {
  const shop = shopWith({ [ENV]: "" });
  shop.commit();
  shop.git("checkout", "-qb", "feature");
  shop.write(named("net"));
  return { shop, commit: shop.commit() };
}

function squash(shop: TestProject) {
  shop.git("checkout", "-q", "main");
  shop.git("merge", "-q", "--squash", "feature");
  shop.commit();
}

async function verdictsOf(shop: TestProject, commit: string, more?: object) {
  const checkouts = [cloneOf(shop), cloneOf(shop, "--depth=1"), shop];
  return Promise.all(checkouts.map(async (one) => verdict(await plant(one, commit, more), "dev/vpc")));
}

test("a rename whose commit is amended is refused, also when the module's folder is renamed with it", async () => {
  const shop = shopWith();
  const commit = shop.commit();
  shop.git("mv", "modules/net", "modules/vpc");
  shop.write({ [ENV]: "stacks:\n  vpc: {source: modules/vpc}\n" });
  shop.git("commit", "-qa", "--amend", "--no-edit");
  expect(await verdictsOf(shop, commit)).toEqual([REFUSED, REFUSED, REFUSED]);
  expect(await shop.json("apply --yes")).toMatchObject({ exit_code: 1, codes: ["orphan", REFUSED] });
  expect(shop.made()).toBe(0);
});

test("a rename is refused though its module was moved and edited, and a module of other resources passes", async () => {
  const shop = shopWith();
  await plant(shop, shop.commit());
  const code = shop.read("modules/net/main.tf");
  shop.git("mv", "modules/net", "modules/vpc");
  shop.write({
    [ENV]: "stacks:\n  vpc: {source: modules/vpc}\n  dns: {source: modules/dns}\n",
    "modules/vpc/main.tf": `${code}resource "terraform_data" "more" {}\n`,
    "modules/dns/main.tf": 'resource "terraform_data" "zone" {}\n',
  });
  expect([await verdict(shop, "dev/vpc"), await verdict(shop, "dev/dns")]).toEqual([REFUSED, "new"]);
  // While the orphan's own module is there, another that uses the same names is another.
  shop.write({ "modules/net/main.tf": code });
  expect(await verdict(shop, "dev/vpc")).toBe("new");
});

test("a project that is moved within its repository is refused until its local state follows", async () => {
  const shop = shopWith();
  await plant(shop, shop.commit());
  const moved = { root: join(shop.root, "my infra"), env: shop.env };
  mkdirSync(moved.root);
  for (const path of ["stackctl.yaml", "live", "modules"]) {
    cpSync(join(shop.root, path), join(moved.root, path), { recursive: true });
  }
  // So far it is a second project beside the first.
  expect(await verdict(moved)).toBe("new");

  shop.git("rm", "-qr", "stackctl.yaml", "live", "modules");
  const refusal = await refusalOf(moved);
  expect(refusal?.code).toBe("state-moved");
  execSync(/`(.+)`/.exec(refusal?.hint ?? "")?.[1] ?? "false", { env: shop.env });
  expect(await refusalOf(moved)).toBeUndefined();
});

test("an amended rename is refused though a backup branch still has the old name", async () => {
  const { shop, commit } = onFeature();
  shop.git("branch", "backup");
  shop.write(named("vpc"));
  shop.git("commit", "-qa", "--amend", "--no-edit");
  expect(await verdict(await plant(shop, commit), "dev/vpc")).toBe(REFUSED);
  expect(await verdict(await plant(cloneOf(shop), commit, { branch: "feature" }), "dev/vpc")).toBe(REFUSED);
});

test("a rename on a branch that is then squash-merged is refused", async () => {
  const { shop, commit } = onFeature();
  shop.write(named("vpc"));
  shop.commit();
  squash(shop);
  expect(await verdictsOf(shop, commit)).toEqual([REFUSED, REFUSED, REFUSED]);
});

test("a rename long after a squash-merge is refused, though the merged branch lives on", async () => {
  const { shop, commit } = onFeature();
  squash(shop);
  for (const change of [
    named("vpc"),
    ...[1, 2, 3, 4, 5, 6, 7].map((n) => ({ "live/vars.yaml": `vars: {n: ${n}}\n` })),
  ]) {
    shop.write(change);
    shop.commit();
  }
  expect(await verdictsOf(shop, commit)).toEqual([REFUSED, REFUSED, REFUSED]);
});

test("two branches may each add a stack from one module, also after the first is rebased", async () => {
  const { shop, commit } = onFeature();
  shop.git("checkout", "-qb", "second", "main");
  shop.write(named("vpc"));
  shop.commit();
  // A shallow clone has no other branch to see.
  expect(await verdictsOf(shop, commit)).toEqual(["new", REFUSED, "new"]);

  shop.git("checkout", "-q", "feature");
  shop.git("commit", "-q", "--amend", "-m", "reworded");
  shop.git("checkout", "-q", "second");
  expect(await verdict(await plant(cloneOf(shop), commit, { branch: "feature" }), "dev/vpc")).toBe("new");
});
