import {
  chmodSync,
  lstatSync,
  lutimesSync,
  readdirSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { Secret } from "../../src/core/values.ts";
import { writeFiles } from "../support/lab.ts";
import { isLink, read, tree } from "./rig.ts";

it("has what the stack names as real files, with their modes, times and symlinks, and links to the rest", async () => {
  const repo = tree({
    "modules/app/run me.sh": "#!/bin/sh",
    "modules/app/node_modules/x/index.js": "",
    "modules/app/env/pyvenv.cfg": "",
    "modules/app/lambda/node_modules/y/index.js": "",
    "modules/app/lambda/__pycache__/a.pyc": "archived",
    "modules/app/__pycache__/a.pyc": "",
    "modules/app/.terraform/x": "",
    "modules/app/terraform.tfstate": "",
    "modules/called/main.tf": "",
    "modules/other/main.tf": "other",
    "site/index.html": "page",
    "shared/common.tf": "common",
    ".git/HEAD": "",
  });
  symlinkSync("../../shared/common.tf", join(repo.root, "modules/app/common.tf"));
  symlinkSync("../..", join(repo.root, "modules/app/top"));
  utimesSync(join(repo.root, "site/index.html"), 1000, 1000);
  const copy = await repo.copy({ folders: ["modules/called"], named: ["site", "modules/app/lambda"] });
  const { dir } = copy;

  expect(readdirSync(dir).sort()).toEqual(["common.tf", "env", "lambda", "node_modules", "run me.sh", "top"]);
  expect(readdirSync(copy.projectDir).sort()).toEqual(["modules", "shared", "site"]);
  expect(
    copy
      .linksIn(copy.projectDir)
      .map((path) => copy.original(path))
      .sort(),
  ).toEqual(["modules/app/env", "modules/app/node_modules", "modules/other"].map((path) => join(repo.root, path)));
  expect([readlinkSync(join(dir, "common.tf")), isLink(dir, "../../shared/common.tf")]).toEqual([
    "../../shared/common.tf",
    false,
  ]);
  expect([read(dir, "../other/main.tf"), read(dir, "top/site/index.html")]).toEqual(["other", "page"]);
  expect(read(dir, "lambda/__pycache__/a.pyc")).toBe("archived");
  expect(statSync(join(dir, "run me.sh")).mode & 0o100).toBe(0o100);
  expect(statSync(join(dir, "../../site/index.html")).mtimeMs).toBe(1_000_000);
});

it("makes real what a script or an input names, but not what a comment or a README does", async () => {
  const names = ["site", "assets", "given", "deep", "notes", "docs"];
  const repo = tree({
    "modules/app/pack.sh":
      "#!/bin/sh\n# see ../../notes\nfind ../../site\nsh ../../scripts/inner.sh\ncd ../.. && tar c assets",
    "modules/app/README.md": "../../docs",
    "scripts/inner.sh": 'find "$(dirname "$0")/../deep"',
    ...Object.fromEntries(names.map((name) => [`${name}/file`, ""])),
  });
  const { projectDir } = await repo.copy({ texts: ["../../given"] });
  expect(names.filter((name) => isLink(projectDir, name))).toEqual(["notes", "docs"]);
});

it("is of the moment when the run began", async () => {
  const repo = tree({ "modules/app/main.tf": "then", "modules/app/db.tf": "db", "scripts/x.sh": "then" });
  const run = await repo.run({ named: ["scripts/x.sh", "scripts/later.sh"] });
  repo.write({ "modules/app/main.tf": "now", "modules/app/new.tf": "", "scripts/x.sh": "now", "scripts/later.sh": "" });
  rmSync(join(repo.root, "modules/app/db.tf"));
  const { dir, projectDir } = await run.copy();
  expect(readdirSync(dir).sort()).toEqual(["db.tf", "main.tf"]);
  expect(readdirSync(join(projectDir, "scripts"))).toEqual(["x.sh"]);
  expect([read(dir, "main.tf"), read(projectDir, "scripts/x.sh")]).toEqual(["then", "then"]);
});

it("follows the source, and keeps nothing of an earlier run but the tool's own files", async () => {
  const repo = tree({ "modules/app/old.txt": "", "modules/app/same-size": "1", "modules/b/x": "b" });
  const { dir } = await repo.copy();
  rmSync(join(dir, "../b"));
  writeFiles(dir, { ".terraform/x": "", "stray.tf": "", "../b/x": "stray" });
  rmSync(join(repo.root, "modules/app/old.txt"));
  repo.write({ "modules/app/same-size": "2" });
  await repo.copy({ toolFiles: /^\.terraform$/ });
  expect(readdirSync(dir).sort()).toEqual([".terraform", "same-size"]);
  expect([read(dir, "same-size"), read(dir, "../b/x")]).toEqual(["2", "b"]);
});

it("stores a large folder once for all stacks and runs, and mends a file that a tool wrote through", async () => {
  const repo = tree({
    "modules/app/main.tf": "",
    ...Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`site/${n}`, `${n}`])),
  });
  const inode = ({ projectDir }: { projectDir: string }) => lstatSync(join(projectDir, "site/7")).ino;
  const dev = await repo.copy({ named: ["site"] });
  const first = inode(dev);
  const prod = await repo.copy({ id: "prod/app", named: ["site"] });
  expect([inode(prod), inode(await repo.copy({ named: ["site"] }))]).toEqual([first, first]);
  expect(first).not.toBe(inode({ projectDir: repo.root }));

  writeFileSync(join(dev.projectDir, "site/7"), "spoilt");
  expect(read((await repo.copy({ id: "prod/app", named: ["site"] })).projectDir, "site/7")).toBe("7");
  expect(repo.read("site/7")).toBe("7");
});

it("lays our files over the module and takes them off again, and never writes through a link", async () => {
  const repo = tree({ "modules/app/main.tf": "mine", "shared/a": "mine", "shared/b": "b" });
  symlinkSync("../../shared", join(repo.root, "modules/app/shared"));
  const copy = await repo.copy({ generated: { "shared/a": "generated", "deep/key": new Secret("hush") } });
  const { dir } = copy;
  expect([read(dir, "shared/a"), read(dir, "shared/b"), repo.read("shared/a")]).toEqual(["generated", "b", "mine"]);
  expect([isLink(dir, "deep/key"), read(copy.privateDir, "generated/deep/key")]).toEqual([true, "hush"]);

  copy.add({ "main.tf": "rewritten", "override.tf": "" });
  expect(read(dir, "main.tf")).toBe("rewritten");
  copy.add({});
  expect([read(dir, "main.tf"), read(dir, "override.tf")]).toEqual(["mine", undefined]);
  expect(await copy.deliver()).toEqual({ created: [], withheld: [] });
  expect(() => copy.add({ "../escape": "" })).toThrow("not inside the module's folder");
});

it("gives folders and symlinks their own modes and times in every run, since archives record those", async () => {
  const repo = tree({ "modules/app/lambda/lib/a.py": "", "site/private/key": "" });
  symlinkSync("private/key", join(repo.root, "site/link"));
  chmodSync(join(repo.root, "site/private"), 0o750);
  const paths = ["modules/app/lambda", "modules/app/lambda/lib", "site", "site/private", "site/link"];
  for (const [index, path] of paths.entries()) lutimesSync(join(repo.root, path), 1000, 1000 + index);
  const attributesIn = (root: string) =>
    paths.map((path) => lstatSync(join(root, path))).map(({ mode, mtimeMs }) => [mode, mtimeMs]);

  for (const _run of ["first", "second"]) {
    const copy = await repo.copy({ named: ["site"], generated: { "lambda/lib/version": "1" } });
    copy.add({ "lambda/settings": "" });
    expect(attributesIn(copy.projectDir)).toEqual(attributesIn(repo.root));
    writeFileSync(join(copy.projectDir, "site/private/left by a plan"), "");
  }
});
