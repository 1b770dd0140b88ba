import { existsSync, lstatSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, it } from "vitest";
import { listFiles } from "../../src/adapters/source-files.ts";
import { type CopyOptions, copyModule } from "../../src/adapters/work-copy.ts";
import { Secret, type ValueMap } from "../../src/core/values.ts";
import { tempDir, writeFiles } from "../support/lab.ts";

function tree(files: Record<string, string>) {
  const root = writeFiles(tempDir(), files);
  const [workDir, privateDir] = [join(root, ".stackctl/work"), tempDir()];
  const copy = (options: Partial<CopyOptions> = {}, generated: ValueMap = {}, source = "modules/app") =>
    copyModule({ dir: join(root, source), tree: root, generated }, workDir, { privateDir, ...options });
  return { root, privateDir, copy };
}

const read = (...path: string[]) => readFileSync(path.join("/"), "utf8");
const isLink = (...path: string[]) => lstatSync(join(...path)).isSymbolicLink();

it("copies the module and what it calls, and links the rest in the tree's layout", async () => {
  const { root, copy } = tree({
    "modules/app/run me.sh": "#!/bin/sh",
    "modules/app/node_modules/x/index.js": "",
    "modules/app/.terraform/x": "",
    "modules/app/terraform.tfstate": "",
    "modules/called/main.tf": "",
    "site/index.html": "page",
    ".git/HEAD": "",
  });
  symlinkSync("../../site/index.html", join(root, "modules/app/linked.html"));
  symlinkSync("nowhere", join(root, "modules/app/.#main.tf"));
  const dir = await copy({ copy: [join(root, "modules/called")] });
  expect(readdirSync(dir).sort()).toEqual(["linked.html", "node_modules", "run me.sh"]);
  expect(readdirSync(join(dir, "../..")).sort()).toEqual(["modules", "site"]);
  expect(["linked.html", "../called", "node_modules", "../../site"].map((name) => isLink(dir, name))).toEqual([
    false,
    false,
    true,
    true,
  ]);
  expect(read(dir, "../../site/index.html")).toBe("page");
  expect(statSync(join(dir, "run me.sh")).mode & 0o100).toBe(0o100);
});

it("follows the source, and keeps of the tool's own files only those that it is told to", async () => {
  const { root, copy } = tree({ "modules/app/old.txt": "", "modules/app/same-size": "1" });
  const dir = await copy();
  writeFiles(dir, { "cache/x": "", "made.txt": "", stray: "" });
  rmSync(join(root, "modules/app/old.txt"));
  writeFiles(root, { "modules/app/same-size": "2" });
  await copy({ keep: ["cache"], keepMade: (name) => name.endsWith(".txt") });
  expect(readdirSync(dir).sort()).toEqual(["cache", "made.txt", "same-size"]);
  expect(read(dir, "same-size")).toBe("2");
});

it("leaves a link that is right, and mends one that a tool replaced", async () => {
  const { root, copy } = tree({
    "modules/app/main.tf": "",
    "modules/a/x": "a",
    "modules/b/x": "b",
    "modules/c/x": "c",
  });
  const modules = join(await copy(), "..");
  const made = lstatSync(join(modules, "a"), { bigint: true }).ctimeNs;
  for (const name of ["b", "c"]) rmSync(join(modules, name));
  symlinkSync(join(root, "modules/a"), join(modules, "b"));
  writeFiles(modules, { "c/x": "stray" });
  await copy();
  expect(["a", "b", "c"].map((name) => read(modules, name, "x"))).toEqual(["a", "b", "c"]);
  expect(lstatSync(join(modules, "a"), { bigint: true }).ctimeNs).toBe(made);
});

it("never writes through a link into the user's tree", async () => {
  const { root, privateDir, copy } = tree({
    "modules/app/main.tf": "",
    "modules/other/main.tf": "mine",
    "shared/a": "mine",
  });
  symlinkSync("../../shared", join(root, "modules/app/shared"));
  await copy();
  const dir = await copy({}, { "shared/a": "generated", "deep/key": new Secret("hush") });
  expect([read(dir, "shared/a"), read(root, "shared/a"), read(dir, "deep/key")]).toEqual(["generated", "mine", "hush"]);
  expect(read(privateDir, "generated/deep/key")).toBe("hush");
  expect(isLink(dir, "deep/key")).toBe(true);

  // What was a link to a sibling is now the module itself.
  await copy({}, { "main.tf": "generated", "new.tf": "" }, "modules/other");
  expect(read(root, "modules/other/main.tf")).toBe("mine");
  expect(existsSync(join(root, "modules/other/new.tf"))).toBe(false);
  await expect(copy({}, { "../escape": "" })).rejects.toThrow("not inside the module's folder");
});

it("lists source without caches, state or editors' files, and survives a circle of links", async () => {
  const names = [
    "main.tf",
    ".terraform.lock.hcl",
    "sub/é.txt",
    ".terraform/x",
    "terraform.tfstate.backup",
    "main.tf~",
    ".DS_Store",
    ".venv/x",
  ];
  const { root } = tree(Object.fromEntries(names.map((name) => [name, ""])));
  symlinkSync("..", join(root, "sub/up"));
  expect((await listFiles(root)).map((file) => relative(root, file))).toEqual([
    ".terraform.lock.hcl",
    "main.tf",
    "sub/é.txt",
  ]);
});
