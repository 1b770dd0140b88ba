import { mkdirSync, symlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, test } from "vitest";
import { mentionsIn } from "../../../src/adapters/pulumi/code/mentions.ts";
import { ProgramFiles } from "../../../src/adapters/pulumi/source-files.ts";
import { sketch } from "../../support/job.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";

const empty = (...paths: string[]) => Object.fromEntries(paths.map((path) => [path, ""]));
const projectFile = (runtime: string, more = "") => ({
  "infra/app/Pulumi.yaml": `name: app\nruntime: ${runtime}\n${more}`,
});

/** The lists for the program in `infra/app`, relative to the root. `outside` is the source beyond that folder. */
async function listsOf(files: Record<string, string>, stack = sketch(), root = tempDir()) {
  writeFiles(root, files);
  const module = { dir: join(root, "infra/app"), tree: root, generated: {} };
  const { firstRelease, ...lists } = await new ProgramFiles(root).of(module, stack);
  const names = (paths) => paths.map((path) => relative(root, path)).sort();
  const shown = Object.fromEntries(Object.entries(lists).map(([name, paths]) => [name, names(paths)]));
  return {
    ...shown,
    outside: shown.source.filter((path) => !path.startsWith("infra/app/")),
    first: names(firstRelease.source),
  };
}

const FILES = { nodejs: "index.ts", python: "__main__.py", go: "main.go", dotnet: "Program.cs", java: "src/App.java" };

test.each([
  ["nodejs", 'new pulumi.asset.FileArchive("../../lambda")'],
  ["nodejs", "new FileArchive(path.join(__dirname, '..', '..', 'lambda'))"],
  ["nodejs", 'const root: string = path.resolve(__dirname, "../..");\nnew FileArchive(`${root}/lambda`);'],
  ["nodejs", 'const up = "../../";\nnew AssetArchive({ ".": new FileArchive(up + "lambda") });'],
  ["nodejs", 'new FileArchive(fileURLToPath(new URL("../../lambda", import.meta.url)))'],
  ["nodejs", 'new FileArchive(config.get("code") ?? "../../lambda")'],
  ["nodejs", "for (const end of ends) new FileArchive(`../../lam${end}`);"],
  ["nodejs", 'const quote = /["\\/]/; // it\'s no string\nnew Site("www", { folder: "../../lambda" });'],
  ["nodejs", 'new docker.Image("api", { build: { context: "../../lambda" } });'],
  ["python", "code=pulumi.FileArchive(path='../../lambda')"],
  ["python", 'pulumi.FileArchive(os.path.join(os.path.dirname(os.path.abspath(__file__)), "..", "..", "lambda"))'],
  ["python", 'ROOT = Path(__file__).resolve().parents[2]\npulumi.FileArchive(str(ROOT / "lambda"))'],
  ["python", "top = pathlib.Path(__file__).parent.parent.parent  # it's the root\nFileArchive(f'{top}/lambda')"],
  ["go", 'cwd, err := os.Getwd()\ncode := pulumi.NewFileArchive(filepath.Join(cwd, "../../lambda"))'],
  ["go", 'const (\n\tname = "lambda"\n)\nvar code = pulumi.NewFileArchive(fmt.Sprintf("../../%s", name))'],
  ["dotnet", 'Code = new FileArchive(Path.Combine("..", "..", "lambda")),'],
  ["java", '.code(new FileArchive(Paths.get("../..", "lambda").toString()))'],
  ["yaml", "resources:\n  fn:\n    properties:\n      code:\n        fn::fileArchive: ../../lambda"],
  ["yaml", "variables:\n  top: ${pulumi.cwd}/../..\n  code:\n    Fn::FileArchive: ${top}/lambda"],
])("a sibling folder is source, and whole in the copy, where a %s program has: %s", async (runtime, code) => {
  const program =
    runtime === "yaml"
      ? projectFile(runtime, code)
      : { ...projectFile(runtime), [`infra/app/${FILES[runtime]}`]: code };
  const lists = await listsOf({ ...program, ...empty("lambda/main.js", "lambda/node_modules/a/index.js", "other/x") });
  expect(lists.outside).toEqual(["lambda/main.js"]);
  expect(lists.named).toContain("lambda");
  expect(lists.first).not.toContain("lambda/main.js");
});

test("only what running code names is exempt from git's ignore rules, and a base or a written path is no source", async () => {
  const lists = await listsOf({
    ...projectFile("nodejs"),
    "infra/app/index.ts": `import "./generated/ids";
      // new FileArchive("../../commented");
      const services = path.join(__dirname, "../../services");
      for (const name of names) new FileArchive(path.join(services, name, "dist"));
      const site = "www";
      fs.readdirSync(site); fs.readdirSync(__dirname); name.split("."); list.join("/"); tags.push("dist");
      fs.writeFileSync("../../out/kubeconfig", text);
      new Command("build", { create: "sh ../../scripts/build.sh ../../other", dir: "../.." });
      new Image("all", { context: "../.." });`,
    "infra/app/dist/stale.js": 'require("./more"); new FileArchive("../../other");',
    ...empty("infra/app/generated/ids.ts", "infra/app/dist/more.js", "infra/app/www/index.html", "out/kubeconfig"),
    ...empty("services/api/dist/main.js", "services/api/notes.md", "commented/x", "other/x", "scripts/build.sh"),
  });
  expect(lists.outside).toEqual(["scripts/build.sh", "services/api/dist/main.js"]);
  expect(lists.named.filter((path) => /dist|generated|www/.test(path))).toEqual([
    "infra/app/generated/ids.ts",
    "infra/app/www",
    "services/api/dist",
  ]);
  expect(lists.named).not.toContain("infra/app");
  expect(lists.written).toEqual(["out/kubeconfig"]);
  expect(lists.folders).toContain("");
});

test("a path from config belongs to its stack, and is no part of the source that environments share", async () => {
  const files = {
    ...projectFile("nodejs", "config:\n  name: {default: one}\n"),
    "infra/app/index.ts":
      'new FileArchive(`../../fns/${config.require("name")}`); read(`../../vars/${pulumi.getStack()}.json`);',
    "infra/app/Pulumi.prod.app.yaml": "config:\n  app:name: two\n",
    ...empty("fns/one/a", "fns/two/a", "site/a", "vars/dev.app.json", "vars/prod.app.json"),
  };
  const dev = await listsOf(files, sketch({}, { sites: [{ folder: "../../site" }] }));
  const prod = await listsOf(files, sketch({}, {}, "prod/app"));
  expect(dev.source).toEqual(prod.source);
  expect(dev.settings).toEqual(["fns/one/a", "site/a", "vars/dev.app.json"]);
  expect(prod.settings).toEqual(["fns/two/a", "infra/app/Pulumi.prod.app.yaml", "vars/prod.app.json"]);
});

test("manifests above the program, workspace packages and TypeScript's aliases count, installed or not", async () => {
  const files = {
    ...projectFile("nodejs"),
    "package.json": '{"workspaces": ["packages/*", "infra/*"]}',
    "tsconfig.base.json": '{\n  // shared\n  "compilerOptions": {"paths": {"~/*": ["shared/*"],}}}',
    "infra/app/tsconfig.json": '{"extends": "../../tsconfig.base"}',
    "infra/app/package.json": '{"dependencies": {"vendored": "file:../../vendored"}}',
    "infra/app/index.ts": 'import "@shop/net";\nimport "~/tags";\nimport "@pulumi/pulumi";',
    "packages/net/package.json": '{"name": "@shop/net", "main": "dist/index.js", "dependencies": {"@shop/base": "*"}}',
    "packages/base/package.json": '{"name": "@shop/base"}',
    "packages/web/package.json": '{"name": "@shop/web"}',
    ...empty("package-lock.json", "packages/net/src/index.ts", "shared/tags.ts", "shared/unused.ts", "vendored/a.js"),
  };
  const lists = await listsOf(files);
  expect(lists.outside).toEqual([
    ...["package-lock.json", "package.json", "packages/base/package.json", "packages/net/package.json"],
    ...["packages/net/src/index.ts", "shared/tags.ts", "tsconfig.base.json", "vendored/a.js"],
  ]);
  expect(lists.named).toContain("packages/net/dist/index.js");

  const root = tempDir();
  mkdirSync(join(root, "node_modules/@shop"), { recursive: true });
  symlinkSync("../../packages/net", join(root, "node_modules/@shop/net"));
  expect((await listsOf(files, sketch(), root)).source).toEqual(lists.source);

  const alone = { ...projectFile("nodejs"), ...empty("infra/app/package.json", "infra/app/yarn.lock", "package.json") };
  expect((await listsOf(alone)).outside).toEqual([]);
});

test("Python's imports, search paths, requirement files and local packages count, and its environment does not", async () => {
  const lists = await listsOf({
    ...projectFile("{name: python, options: {virtualenv: env}}"),
    "infra/app/__main__.py": "import os, helper\nfrom net.vpc import (\n  make as m,\n)\nimport kit, late\n",
    "infra/app/helper.py":
      'import sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "..", "lib"))\n',
    "infra/app/requirements.txt": "pulumi>=3\n-r ../base.txt\n-e ../../kit  # ours\n",
    "lib/net/vpc.py": "from ..late import x\nfrom . import cidr\n",
    ...empty("infra/base.txt", "lib/net/cidr.py", "lib/late.py", "lib/unused.py", "pyproject.toml", "poetry.lock"),
    ...empty("kit/setup.py", "kit/src/kit/__init__.py", "kit/src/kit/data.json", "requirements.txt", "tool.py"),
    ...empty("infra/app/env/pyvenv.cfg", "infra/app/env/lib/six.py"),
  });
  expect(lists.outside).toEqual([
    ...["infra/base.txt", "kit/setup.py", "kit/src/kit/__init__.py", "kit/src/kit/data.json", "lib/late.py"],
    ...["lib/net/cidr.py", "lib/net/vpc.py", "poetry.lock", "pyproject.toml"],
  ]);
  expect(lists.source.filter((path) => path.includes("/env/"))).toEqual([]);
});

test("Go's module files, imported packages, replaced modules and embedded files count", async () => {
  const lists = await listsOf({
    ...projectFile("go"),
    "infra/go.mod": "module example.com/shop\n\nreplace (\n\texample.com/kit => ../kit\n)\n",
    "infra/app/main.go": 'package main\n\nimport (\n\t"fmt"\n\tn "example.com/shop/net"\n)\n',
    "infra/net/net.go": 'package net\n\nimport "example.com/kit/tags"\n\n//go:embed rules/*.json\nvar rules embed.FS\n',
    "kit/go.mod": "module example.com/kit\n",
    ...empty("infra/go.sum", "infra/net/net_test.go", "infra/net/rules/a.json", "infra/web/web.go", "kit/tags/tags.go"),
  });
  expect(lists.outside).toEqual([
    ...["infra/go.mod", "infra/go.sum", "infra/net/net.go", "infra/net/rules/a.json", "kit/go.mod", "kit/tags/tags.go"],
  ]);
});

test("a built entry point, a local plugin and a .NET project's references are loaded by Pulumi", async () => {
  const more = "main: dist/index.js\nplugins:\n  providers:\n    - {name: own, path: ../../provider/bin}\n";
  const built = await listsOf({ ...projectFile("nodejs", more), ...empty("provider/bin/own") });
  expect(built.named).toEqual(
    expect.arrayContaining(["infra/app/dist/index.js", "infra/app/Pulumi.yaml", "provider/bin"]),
  );
  const reference = { "infra/app/App.csproj": '<ProjectReference Include="..\\Lib\\Lib.csproj" />' };
  const dotnet = await listsOf({ ...projectFile("dotnet"), ...reference, ...empty("infra/Lib/Net.cs", "global.json") });
  expect(dotnet.outside).toEqual(["global.json", "infra/Lib/Net.cs"]);
});

test("paths start from the real folder of a module that is a link, whatever characters lead to it", async () => {
  const root = writeFiles(join(tempDir(), "a*b"), { "infra/.keep": "", ...empty("deep/lambda/a", "infra/lambda/a") });
  writeFiles(root, { "deep/app/index.ts": 'new FileArchive(path.join(__dirname, "../lambda"))' });
  symlinkSync("../deep/app", join(root, "infra/app"));
  expect((await listsOf(projectFile("nodejs"), sketch(), root)).source).toEqual([
    "deep/app/Pulumi.yaml",
    "deep/app/index.ts",
    "deep/lambda/a",
  ]);
});

test("code that is cut off, circular or deeply nested is read without an error", () => {
  const code = `let a = b + "x", b = a; new FileArchive(join(a, ${"(".repeat(5000)} \`\${\` ${'"y" + '.repeat(5000)}`;
  expect(mentionsIn(`new FileArchive("./app"); ${code}`, "/p/index.ts")).toContainEqual({
    use: "archive",
    pattern: "./app",
  });
});
