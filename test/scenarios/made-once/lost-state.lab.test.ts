import { cpSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { project } from "../../support/cli.ts";
import { labEnv, tempDir } from "../../support/lab.ts";
import { APPLY, followHints, ID, ordeal, STATE_KEY } from "../../support/ordeal.ts";
import { asFirstRelease, shopWith, verdict } from "./support.ts";

const STATE = "stackctl.state/shop/dev/net/terraform.tfstate";
const RECEIPT = "stackctl.state/shop/_stackctl/receipts/dev/net.json";
const remove = ({ root }: { root: string }, path: string) => rmSync(join(root, path), { recursive: true });

test("state that was deleted or emptied stops every command, and its dependents, until it is restored or given up", async () => {
  const shop = shopWith({
    "live/dev/app.yaml": "stacks:\n  app: {source: modules/app, inputs: {id: '${outputs.net.id}'}}\n",
    "modules/app/main.tf": 'variable "id" {}\n',
  });
  await shop.ok("apply dev/net --yes");
  const [state, receipt] = [shop.read(STATE), shop.read(RECEIPT)];

  remove(shop, STATE);
  for (const command of ["plan dev/app", "apply dev/net --yes", "destroy dev/net --yes", "drift dev/net", "output"]) {
    expect(await shop.json(command), command).toMatchObject({
      exit_code: 1,
      codes: expect.arrayContaining(["state-missing"]),
    });
  }
  expect(await shop.run("exec dev/net -- true")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("state-missing"),
  });
  expect(await shop.run("doctor")).toMatchObject({ exitCode: 1, all: expect.stringContaining("missing or empty") });
  const status = await shop.json("status");
  expect(status.stack("dev/net").reason).toContain("missing or empty");
  expect(status.stack("dev/app").reason).toContain("reads the outputs of dev/net");

  const emptied = { ...JSON.parse(state), resources: [], outputs: {} };
  for (const text of ["", JSON.stringify(emptied), JSON.stringify({ ...emptied, serial: 9 })]) {
    shop.write({ [STATE]: text });
    expect(await verdict(shop), text).toBe("state-missing");
  }
  shop.write({ [RECEIPT]: asFirstRelease(receipt) });
  expect(await verdict(shop)).toBe("state-missing");

  // The history is evidence too, also for a checkout that remembers nothing.
  for (const path of [RECEIPT, ".stackctl"]) remove(shop, path);
  expect(await verdict(shop)).toBe("state-missing");

  // A rename does not hide the loss.
  shop.write({ [RECEIPT]: receipt, "live/dev/env.yaml": "stacks:\n  vpc: {source: modules/net}\n" });
  expect(await verdict(shop, "dev/vpc")).toBe("duplicate-of-orphan");
  shop.edit("live/dev/env.yaml", "vpc:", "net:");

  expect(shop.made()).toBe(1);
  await shop.ok("destroy dev/net --yes --allow-new dev/net");
  expect(await verdict(shop)).toBe("new");
});

test("--allow-new goes on though the lock table still has the digest of the lost state", async () => {
  const trial = await ordeal();
  await trial.cli.ok(APPLY);
  await trial.store.remove(STATE_KEY);
  const other = trial.checkout();
  expect((await other.json(APPLY)).codes).toEqual(["state-missing"]);
  expect((await other.ok([...APPLY, "--allow-new", ID])).statuses).toEqual({ [ID]: "applied" });
});

test("a destroy through exec counts as one, and `state rm` does not", async () => {
  const shop = shopWith({ "modules/net/main.tf": 'resource "terraform_data" "this" {}\n' });
  await shop.ok("apply --yes");
  const state = shop.read(STATE);
  expect((await shop.run("exec dev/net -- tofu state rm terraform_data.this")).exitCode).toBe(0);
  expect(await verdict(shop)).toBe("state-missing");
  shop.write({ [STATE]: state });
  expect((await shop.run("exec dev/net -- tofu destroy -auto-approve")).exitCode).toBe(0);
  expect(await verdict(shop)).toBe("new");
});

test("a module with no resources, a first apply that made nothing, and a destroyed stack need no flag", async () => {
  const shop = shopWith({
    "live/dev/more.yaml": "stacks:\n  empty: {source: modules/empty}\n  broken: {source: modules/broken}\n",
    "modules/empty/main.tf": "locals { a = 1 }\n",
    "modules/broken/main.tf": `locals { never = "2000-01-01T00:00:00Z" }
resource "terraform_data" "this" {
  lifecycle {
    precondition {
      condition     = timestamp() == local.never
      error_message = "It fails in the apply."
    }
  }
}
`,
  });
  const first = await shop.json("apply --yes");
  expect(first.statuses).toEqual({ "dev/net": "applied", "dev/empty": "unchanged", "dev/broken": "failed" });
  await shop.ok("destroy dev/net --yes");
  const verdicts = () => Promise.all(Object.keys(first.statuses).map((id) => verdict(shop, id)));
  expect(await verdicts()).toEqual(["new", "new", "new"]);
  for (const name of ["net", "empty", "broken"]) {
    const path = RECEIPT.replace("net", name);
    shop.write({ [path]: asFirstRelease(shop.read(path)) });
  }
  expect(await verdicts()).toEqual(["new", "new", "new"]);
  remove(shop, "stackctl.state/shop/dev/net");
  expect(await verdict(shop)).toBe("new");
});

test("local state survives git clean and stays out of git, and where it is lost anyway the repository remembers", async () => {
  const shop = shopWith({
    "live/dev/flat.yaml": "stacks:\n  flat: {source: modules/net, tofu: {state_key: flat.tfstate}}\n",
  });
  // It is applied before there is a repository.
  await shop.ok("apply dev/net --yes");
  shop.commit();
  shop.git("clean", "-fdxq");
  expect(shop.exists(STATE)).toBe(true);

  await shop.ok("status");
  const copy = project({}, shop.env);
  cpSync(shop.root, copy.root, { recursive: true, filter: (path) => path !== join(shop.root, ".git") });
  copy.commit();
  expect(copy.git("ls-files", "stackctl.state")).toBe("");

  await shop.ok("apply dev/flat --yes");
  shop.git("clean", "-fdxq");
  shop.git("add", "-A");
  expect([shop.git("status", "--porcelain"), shop.exists(STATE), shop.exists("stackctl.state/flat.tfstate")]).toEqual([
    "",
    true,
    true,
  ]);

  const tree = tempDir();
  shop.git("worktree", "add", "-q", "--detach", tree);
  expect(await verdict({ ...shop, root: tree })).toBe("state-missing");
  shop.git("clean", "-ffdxq");
  expect(shop.exists("stackctl.state")).toBe(false);
  expect((await shop.json("apply --yes")).codes).toEqual(["state-missing", "state-missing"]);
  expect(shop.made()).toBe(2);
});

test("the state folder of release 0.1 is protected by the first command, and Ansible's lost state is refused", async () => {
  const shop = project({}, labEnv());
  const release = resolve("test/fixtures/release-0.1");
  cpSync(join(release, "project"), shop.root, { recursive: true });
  shop.commit();
  cpSync(join(release, "store"), join(shop.root, "stackctl.state"), { recursive: true });
  await shop.ok("list");
  shop.git("clean", "-fdxq");
  expect(await verdict(shop, "dev/db")).toBe("new");
  expect(shop.exists("stackctl.state/shop/dev/db/terraform.tfstate")).toBe(true);
  remove(shop, "stackctl.state/shop/dev/host");
  expect(await verdict(shop, "dev/host")).toBe("state-missing");

  shop.edit("stackctl.yaml", "project: shop", "project: warehouse");
  for (const path of [".git", ".stackctl"]) remove(shop, path);
  expect(await verdict(shop, "dev/db")).toBe("state-moved");
});

test("a destroyed encrypted stack is no orphan once it has left the files, and blocks no destroy", async () => {
  const shop = shopWith({ "live/dev/vault.yaml": "stacks:\n  vault: {source: modules/net, depends_on: [net]}\n" });
  const path = STATE.replace("net", "vault");
  /** An orphan has no key, so this envelope is all that it sees of encrypted state. */
  const seal = (change: number) => {
    const { lineage, serial } = JSON.parse(shop.read(path));
    shop.write({ [path]: JSON.stringify({ lineage, serial: serial + change, encrypted_data: "c2VhbGVk" }) });
  };
  await shop.ok("apply --yes");
  await shop.ok("destroy dev/vault --yes");
  remove(shop, "live/dev/vault.yaml");

  // State that has moved on since the destroy may hold anything.
  seal(1);
  expect((await shop.json("destroy dev/net --yes")).codes).toContain("has-dependents");
  seal(-1);
  expect(await shop.ok("destroy dev/net --yes")).toMatchObject({ orphans: [], statuses: { "dev/net": "destroyed" } });
});

test("a module that the bare tool has applied is refused until its state is copied, and an empty backend block is no evidence", async () => {
  const shop = shopWith({ "modules/net/backend.tf": 'terraform {\n  backend "s3" {}\n}\n' });
  expect(await verdict(shop)).toBe("new");
  shop.write({ "modules/net/backend.tf": 'terraform {\n  backend "local" { path = "../../elsewhere.tfstate" }\n}\n' });
  await execa("sh", ["-c", "tofu init && tofu apply -auto-approve"], {
    cwd: join(shop.root, "modules/net"),
    env: shop.env,
    extendEnv: false,
  });
  const refused = await shop.json("apply --yes");
  expect(refused).toMatchObject({ exit_code: 1, codes: ["state-elsewhere"] });
  await followHints(shop, refused.diagnostics);
  expect([(await shop.ok("apply --yes")).statuses, shop.made()]).toEqual([{ "dev/net": "unchanged" }, 1]);
});
