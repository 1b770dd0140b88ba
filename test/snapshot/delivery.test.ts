import { chmodSync, mkdirSync, readdirSync, readlinkSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { keepLeftovers, markUndelivered } from "../../src/snapshot/leftovers.ts";
import { writeFiles } from "../support/lab.ts";
import { read, type StackOptions, tree } from "./rig.ts";

const PROD = { id: "prod/app" };

function shop(files: Record<string, string> = {}) {
  const repo = tree({ "modules/app/main.tf": "code", "modules/web/main.tf": "", ...files });
  return {
    ...repo,
    async apply(stack: StackOptions, written: Record<string, string> = {}, byHand = false) {
      const copy = await repo.copy(stack);
      writeFiles(copy.dir, written);
      return copy.deliver(byHand);
    },
    sees: async (stack: StackOptions, path: string) => read((await repo.copy(stack)).dir, path),
  };
}

it("delivers new, changed and removed files, folders, modes and symlinks", async () => {
  const repo = shop({ "modules/app/old/gone": "", "modules/app/run.sh": "run" });
  const copy = await repo.copy();
  writeFiles(copy.dir, { "../../out/kubeconfig": "config", "main.tf": "changed" });
  rmSync(join(copy.dir, "old"), { recursive: true });
  rmSync(join(copy.dir, "../web"));
  mkdirSync(join(copy.dir, "empty"));
  chmodSync(join(copy.dir, "run.sh"), 0o700);
  symlinkSync(join(copy.dir, "run.sh"), join(copy.dir, "latest"));
  const { created } = await copy.deliver();

  expect(created.toSorted()).toEqual(["modules/app/latest", "out/kubeconfig"].map((path) => join(repo.root, path)));
  expect([repo.read("out/kubeconfig"), repo.read("modules/app/main.tf")]).toEqual(["config", "changed"]);
  expect(["modules/app/old", "modules/app/empty", "modules/web/main.tf"].map(repo.exists)).toEqual([false, true, true]);
  expect(statSync(join(repo.root, "modules/app/run.sh")).mode & 0o777).toBe(0o700);
  expect(readlinkSync(join(repo.root, "modules/app/latest"))).toBe(join(repo.root, "modules/app/run.sh"));
});

it("never overwrites an edit made meanwhile, and keeps what the tool wrote", async () => {
  const repo = shop({ "modules/app/removed": "" });
  const copy = await repo.copy();
  writeFiles(copy.dir, { "main.tf": "tool", fresh: "tool" });
  rmSync(join(copy.dir, "removed"));
  const edits = { "modules/app/main.tf": "mine", "modules/app/fresh": "mine", "modules/app/removed": "mine" };
  repo.write(edits);
  const { withheld } = await copy.deliver();
  expect(Object.keys(edits).map(repo.read)).toEqual(["mine", "mine", "mine"]);
  expect(withheld.map(({ keptAt }) => keptAt && read(keptAt)).sort()).toEqual(["tool", "tool", undefined]);
  for (const name of ["main.tf", "fresh", "removed"]) expect(await repo.sees({}, name)).toBe("mine");
});

it("gives each stack its own version of a file, with or without .stackctl, and after a commit", async () => {
  const repo = shop();
  await repo.apply({}, { "credentials/db": "dev" });
  expect(await repo.sees(PROD, "credentials/db")).toBeUndefined();
  repo.commit();
  expect(await repo.sees(PROD, "credentials/db")).toBeUndefined();
  await repo.apply(PROD, { "credentials/db": "prod" });
  rmSync(join(repo.root, ".stackctl"), { recursive: true });
  expect([await repo.sees({}, "credentials/db"), await repo.sees(PROD, "credentials/db")]).toEqual(["dev", "prod"]);
  expect(repo.read("modules/app/credentials/db")).toBe("prod");
  await repo.apply({});
  expect(repo.read("modules/app/credentials/db")).toBe("dev");

  // An edit, or a removal, is to the version that the repository showed.
  repo.write({ "modules/app/credentials/db": "rotated" });
  expect([await repo.sees({}, "credentials/db"), await repo.sees(PROD, "credentials/db")]).toEqual(["rotated", "prod"]);
  await repo.apply(PROD, { "credentials/db": "prod 2" });
  expect([repo.read("modules/app/credentials/db"), await repo.sees(PROD, "credentials/db")]).toEqual([
    "rotated",
    "prod 2",
  ]);
  rmSync(join(repo.root, "modules/app/credentials"), { recursive: true });
  expect([await repo.sees({}, "credentials/db"), await repo.sees(PROD, "credentials/db")]).toEqual([
    undefined,
    "prod 2",
  ]);
});

it("shows a stack its own environment's version, also within one run", async () => {
  const repo = shop();
  const web = (environment: string) => ({
    id: `${environment}/web`,
    source: "modules/web",
    named: ["out/config"],
    dependencies: [`${environment}/app`],
  });
  const run = await repo.run({}, PROD, web("dev"), web("prod"));
  const [dev, prod] = [await run.copy({}), await run.copy(PROD)];
  writeFiles(dev.projectDir, { "out/config": "dev" });
  await dev.deliver();
  expect(read((await run.copy(web("prod"))).projectDir, "out/config")).toBeUndefined();
  writeFiles(prod.projectDir, { "out/config": "prod" });
  expect((await prod.deliver()).withheld).toEqual([]);
  for (const name of ["dev", "prod"]) expect(read((await run.copy(web(name))).projectDir, "out/config")).toBe(name);
});

it("keeps an apply's change of a user's file from other environments until it is edited or committed", async () => {
  const repo = shop();
  repo.commit();
  await repo.apply({}, { "main.tf": "by dev" });
  expect([await repo.sees({}, "main.tf"), await repo.sees(PROD, "main.tf")]).toEqual(["by dev", "code"]);
  await repo.apply(PROD, { "main.tf": "by prod" });
  repo.commit();
  expect([await repo.sees({}, "main.tf"), await repo.sees(PROD, "main.tf")]).toEqual(["by prod", "by prod"]);

  await repo.apply({}, { "main.tf": "formatted" }, true);
  expect(await repo.sees(PROD, "main.tf")).toBe("formatted");
});

it("carries over what a killed run, or release 0.1, left in a copy", async () => {
  const repo = shop();
  const run = await repo.run({});
  const copy = await run.copy();
  const keep = () =>
    keepLeftovers(copy.workDir, { plan: copy.view.plan!, writer: copy.writer }, run.checkout.repository.written());
  markUndelivered(copy);
  writeFiles(copy.dir, { password: "killed" });
  await keep();
  writeFiles(copy.dir, { key: "old" });
  writeFileSync(join(copy.workDir, "tree.list"), ["", "modules", "modules/app", "modules/app/main.tf"].join("\0"));
  await keep();

  expect([await repo.sees({}, "password"), await repo.sees({}, "key"), await repo.sees(PROD, "key")]).toEqual([
    "killed",
    "old",
    undefined,
  ]);
  expect(repo.exists("modules/app/key")).toBe(false);
  await repo.apply({});
  expect([repo.read("modules/app/password"), repo.read("modules/app/key")]).toEqual(["killed", "old"]);
});

it("keeps each file's mode, and what another run has written for the stack meanwhile", async () => {
  const repo = shop();
  const waiting = await repo.run({});
  await waiting.copy();
  const copy = await repo.copy();
  writeFiles(copy.dir, { key: "same", public: "same" });
  chmodSync(join(copy.dir, "key"), 0o600);
  await copy.deliver();
  const { dir } = await waiting.copy();
  expect(["key", "public"].map((name) => statSync(join(dir, name)).mode & 0o777)).toEqual([0o600, 0o644]);
});

it("takes a file that replaced a link to the repository for a change of the user's file", async () => {
  const repo = shop({ VERSION: "1", NOTES: "1" });
  for (const [name, byHand] of [
    ["VERSION", false],
    ["NOTES", true],
  ] as const) {
    const copy = await repo.copy();
    rmSync(join(copy.projectDir, name));
    writeFiles(copy.projectDir, { [name]: "2" });
    await copy.deliver(byHand);
  }
  expect([repo.read("VERSION"), repo.read("NOTES")]).toEqual(["2", "2"]);
  expect([await repo.sees(PROD, "../../VERSION"), await repo.sees(PROD, "../../NOTES")]).toEqual(["1", "2"]);
});

it("keeps a password that a person changed for dev from prod's first apply", async () => {
  const repo = shop();
  await repo.apply({}, { password: "dev" });
  repo.write({ "modules/app/password": "rotated" });
  expect(await repo.sees(PROD, "password")).toBeUndefined();
  await repo.apply(PROD, { password: "prod" });
  expect([await repo.sees({}, "password"), await repo.sees(PROD, "password")]).toEqual(["rotated", "prod"]);
});

it("hides from prod the folders that dev made, but not an empty one of the user's", async () => {
  const repo = shop();
  mkdirSync(join(repo.root, "modules/app/out"));
  await repo.apply({}, { "certs/private/ca": "dev", "out/log": "dev" });
  await repo.apply({}, { "certs/private/ca": "dev 2" });
  expect(readdirSync((await repo.copy(PROD)).dir).sort()).toEqual(["main.tf", "out"]);
});

it("keeps a clone that a tool made whole, and writes nothing into the user's own .git", async () => {
  const repo = shop();
  repo.commit();
  const head = repo.read(".git/HEAD");
  await repo.apply(
    {},
    { "clone/.git/HEAD": "cloned", "clone/file": "", "../../.git/HEAD": "other", "../../.git/new": "" },
  );
  expect([repo.read(".git/HEAD"), repo.exists(".git/new")]).toEqual([head, false]);
  expect([await repo.sees({}, "clone/.git/HEAD"), await repo.sees(PROD, "clone/.git/HEAD")]).toEqual([
    "cloned",
    undefined,
  ]);
});

it("keeps what dev wrote out of prod's source, also where only release 0.1 counted that path", async () => {
  const repo = tree({ "modules/app/main.tf": "" });
  const dev = await repo.copy({ written: ["modules/app/password"] });
  writeFileSync(join(dev.dir, "password"), "dev");
  await dev.deliver();

  const prod = await repo.view({ id: "prod/app", counted: ["modules/app/main.tf"] });
  const [file] = await prod.contents([join(repo.root, "modules/app/password")], () => "untracked");
  expect(file).toMatchObject({ source: undefined, seen: undefined, asItStands: expect.any(String) });
});
