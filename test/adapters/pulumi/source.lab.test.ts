import { symlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, test } from "vitest";
import { REPOSITORY } from "../../../lab/environment.ts";
import { pulumi } from "../../../src/adapters/pulumi/index.ts";
import { Unknown } from "../../../src/core/values.ts";
import { adapterRig, sketch } from "../../support/job.ts";
import { writeFiles } from "../../support/lab.ts";
import { problemOf, program } from "./support.ts";

test("source follows imports out of the folder, and stack files count as settings", async () => {
  const rig = await adapterRig(pulumi, {
    ...program('import { tags } from "../lib/tags.js";\nconst sizes = require("../lib/sizes");'),
    "module/Pulumi.dev.app.yaml": "",
    "module/Pulumi.prod.yaml": "",
    "module/node_modules/left/index.js": "",
    "lib/tags.ts": 'export * from "./deep";',
    "lib/deep/index.ts": 'import "../tags";',
    "lib/sizes.json": "{}",
    "lib/unused.ts": "",
  });
  const { module } = (await rig.job()).stack;
  const names = (files) => files.map((file) => relative(rig.root, file));
  const files = await rig.driver.source.files(module, sketch());
  expect(names(files.source)).toEqual([
    "lib/deep/index.ts",
    "lib/sizes.json",
    "lib/tags.ts",
    "module/Pulumi.yaml",
    "module/index.ts",
    "module/package.json",
  ]);
  expect(names(files.settings)).toEqual(["module/Pulumi.dev.app.yaml"]);
  expect(files.firstRelease.source).toEqual(files.source);
  expect(names(files.firstRelease.settings)).toEqual(["module/Pulumi.dev.app.yaml", "module/Pulumi.prod.yaml"]);
  expect(names((await rig.driver.source.files(module, sketch({ stack: "prod" }))).settings)).toEqual([
    "module/Pulumi.prod.yaml",
  ]);
});

test.each([
  {
    "module/Pulumi.yaml": "\ufeff---\r\n# café\r\nname: app\r\nruntime:\r\n  name: nodejs\r\nconfig:\r\n  size: 3\r\n",
  },
  { "module/Pulumi.yml": "name: app\nruntime: python\nconfig: old-style-folder\n" },
  { "module/Pulumi.json": '{\n\t"name": "app",\n\t"runtime": "go"\n}' },
])("state is located by the project's name, however its file was saved: %#", async (files) => {
  const rig = await adapterRig(pulumi, files);
  const { location } = await rig.access({ id: "prod/eu/app" });
  expect(location.uri).toBe("stackctl.state/shop/.pulumi/stacks/app/prod.eu.app.json");
});

test.each([
  [{ "module/index.ts": "" }, /module has no Pulumi.yaml/],
  [{ "module/Pulumi.yaml": "# nothing\n" }, /not a valid Pulumi project\nname: /],
  [{ "module/Pulumi.yaml": "name: ../up\nruntime: go\n" }, /name: expected letters/],
  [{ "module/Pulumi.yaml": "name: a\nname: b\n" }, /Pulumi.yaml:2: /],
])("a bad project names its cause: %#", async (files, message) => {
  expect((await problemOf((await adapterRig(pulumi, files)).access())).message).toMatch(message);
});

test("validate checks Pulumi.yaml and the program's types, with no passphrase and unknown inputs", async () => {
  const rig = await adapterRig(pulumi, program("", { project: "config:\n  size: {type: array}\n" }));
  const validate = async () => (await rig.session({ inputs: { size: new Unknown() }, access: "read" })).validate();
  expect((await problemOf(validate())).message).toContain("size");

  writeFiles(rig.root, program(""));
  await validate();

  symlinkSync(join(REPOSITORY, "node_modules"), join(rig.root, "module/node_modules"));
  writeFiles(rig.root, {
    "module/tsconfig.json": '{"compilerOptions": {"types": [], "lib": ["es5"]}}',
    "module/index.ts": 'export const size: number = "large";',
  });
  expect((await problemOf(validate())).message).toContain("index.ts(1,14): error TS2322");
  expect(await rig.store.list("shop/")).toEqual([]);
});

test("the version is a bare semantic one", async () => {
  const rig = await adapterRig(pulumi, program(""));
  expect(await rig.version()).toEqual({
    program: "pulumi",
    version: expect.stringMatching(/^3\.\d+\.\d+$/),
  });
});
