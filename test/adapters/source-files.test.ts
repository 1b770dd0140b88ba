import { symlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, it } from "vitest";
import { listFiles } from "../../src/adapters/source-files.ts";
import { tempDir, writeFiles } from "../support/lab.ts";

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
  const root = writeFiles(tempDir(), Object.fromEntries(names.map((name) => [name, ""])));
  symlinkSync("..", join(root, "sub/up"));
  expect((await listFiles(root)).map((file) => relative(root, file))).toEqual([
    ".terraform.lock.hcl",
    "main.tf",
    "sub/é.txt",
  ]);
});
