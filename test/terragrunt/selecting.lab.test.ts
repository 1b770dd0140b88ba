import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { findProject } from "../../src/engine/model/context.ts";
import type { Query } from "../../src/engine/select/query.ts";
import { select } from "../../src/engine/select/select.ts";
import { openProject } from "../support/context.ts";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";

const unit = (module: string, ...dependencies: string[]) => `
terraform { source = "\${get_repo_root()}/modules//${module}" }
dependencies { paths = ${JSON.stringify(dependencies)} }
`;

const FILES = {
  "modules/net/main.tf": "",
  "modules/app/main.tf": "",
  "shared.hcl": "locals { size = 1 }",
  "dev/vpc/terragrunt.hcl": unit("net"),
  "dev/db/terragrunt.hcl": `${unit("app", "../vpc")}locals { all = read_terragrunt_config("../../shared.hcl") }`,
  "dev/app/terragrunt.hcl": unit("app", "../db"),
  "dev/app/worker/terragrunt.hcl": unit("app", ".."),
  "prod/eu.1/vpc/terragrunt.hcl": unit("net"),
  "prod/.peering/terragrunt.hcl": unit("net", "../eu.1/vpc", "../../dev/vpc"),
};

function repository(more: Record<string, string> = {}) {
  const root = writeFiles(tempDir(), { ...FILES, ...more });
  execFileSync("sh", ["-c", "git init -q -b main && git add . && git commit -qm Start"], { cwd: root, env: labEnv() });
  return root;
}

const root = repository();

async function chosen(cwd: string, query: Partial<Query>, top = root) {
  const context = await openProject(await findProject(`${top}/${cwd}`), { cwd: `${top}/${cwd}`.replace(/\/$/, "") });
  return select(context, { selectors: [], ...query });
}

const idsOf = async (...args: Parameters<typeof chosen>) => (await chosen(...args)).stacks.map(({ id }) => id).sort();

test.each([
  ["", ["vpc"]],
  ["", ["name=*p*"]],
  ["", ["./dev/*"]],
  ["", ["./dev/app/**"]],
  ["", ["./**/vpc"]],
  ["", ["{prod/eu.1/vpc}", "db"]],
  ["", ["!./dev/**"]],
  ["", ["./dev/** | !app", "!worker"]],
  ["", ["!vpc | !db"]],
  ["", ["app..."]],
  ["", ["...db"]],
  ["", ["...^db"]],
  ["", ["worker...1", "1...{./dev/vpc}"]],
  ["", ["^worker... | name=vpc"]],
  ["", ["reading=shared.hcl"]],
  ["", ["type=unit | external=false"]],
  ["prod", [".peering..."]],
  ["prod", ["./eu.1/*"]],
])("in '%s', the filters %j choose what Terragrunt's do", async (cwd, filters) => {
  const args = ["find", ...filters.flatMap((filter) => ["--filter", filter])];
  const found = execFileSync("terragrunt", args, { cwd: `${root}/${cwd}`, env: labEnv(), encoding: "utf8" });
  const theirs = found
    .split("\n")
    .filter(Boolean)
    .map((path) => new URL(path, `file:///${cwd && `${cwd}/`}`).pathname.slice(1));
  expect(theirs).not.toEqual([]);
  expect(await idsOf(cwd, { filters })).toEqual(theirs.sort());
});

test("in a unit's folder a command means that unit, and --all those below", async () => {
  expect(await idsOf("dev/app", {})).toEqual(["dev/app"]);
  expect(await idsOf("dev/app", { all: true })).toEqual(["dev/app", "dev/app/worker"]);
  expect(await idsOf("dev/app/worker", { all: true })).toEqual(["dev/app/worker"]);
  expect(await idsOf("prod", { selectors: ["eu.1"] })).toEqual(["prod/eu.1/vpc"]);
  expect(await idsOf("", { selectors: ["prod/.peering..."] })).toEqual(["dev/vpc", "prod/.peering", "prod/eu.1/vpc"]);
  await expect(chosen("dev", { mustName: true })).rejects.toThrow("needs to be told");
  expect(await idsOf("dev/db", { mustName: true })).toEqual(["dev/db"]);
});

test("the files of filters and excludes count, and a git filter takes what has changed", async () => {
  const top = repository({
    ".terragrunt-filters": "\uFEFF# ours\r\n./dev/**\r\n",
    ".terragrunt-excludes": "dev/app/worker\n",
  });
  expect(await idsOf("", { all: true }, top)).toEqual(["dev/app", "dev/db", "dev/vpc"]);
  writeFiles(top, { "modules/net/main.tf": "# edited" });
  expect(await idsOf("prod", { filters: ["[main...HEAD]"] }, top)).toEqual(["prod/.peering", "prod/eu.1/vpc"]);
});

test("a unit that can't be read is named with its line, and the others are still chosen", async () => {
  const top = repository({ "dev/db/terragrunt.hcl": "\nterraform { source = nothing() }" });
  const { stacks, broken, graph } = await chosen("dev", { all: true }, top);
  expect(stacks.map(({ id }) => id).sort()).toEqual(["dev/app", "dev/app/worker", "dev/vpc"]);
  expect(broken.get("dev/db")).toMatchObject([{ at: { file: "dev/db/terragrunt.hcl", line: 2 } }]);
  expect(graph.get("dev/app")).toEqual(["dev/db"]);
});

test("a run leaves out an excluded unit, unless it is the only one named", async () => {
  const exclude = 'exclude {\n if = true\n actions = ["plan"]\n exclude_dependencies = true\n}';
  const top = repository({ "dev/db/terragrunt.hcl": unit("app", "../vpc") + exclude });
  const { stacks, warnings } = await chosen("dev", { all: true, runs: true }, top);
  expect(stacks.map(({ id }) => id)).toEqual(["dev/app", "dev/app/worker"]);
  expect(warnings.map(({ code }) => code)).toEqual(["excluded", "excluded"]);
  expect(await idsOf("dev/db", { runs: true }, top)).toEqual(["dev/db"]);
});

test("in a YAML project a filter for units leaves the other stacks as they are, and a reference may start at the folder", async () => {
  const top = repository({
    "stackctl.yaml": "version: 1\nproject: shop\nterragrunt: [dev]\n",
    "live/web/env.yaml":
      "stacks: {site: {source: modules/app, depends_on: [app/worker]}, dns: {source: modules/net}}\n",
  });
  expect(await idsOf("", { filters: ["!{dev/app/**}", "!./dev/app", "!dns"] }, top)).toEqual([
    "dev/db",
    "dev/vpc",
    "web/site",
  ]);
  expect(await idsOf("", { filters: ["./dev/v*", "dns"] }, top)).toEqual(["dev/vpc", "web/dns"]);
  expect((await chosen("", { all: true }, top)).graph.get("web/site")).toEqual(["dev/app/worker"]);
});

test.each(["a | | b", "colour=red", "[main...other]", "{a"])("the filter %j is refused", async (filter) => {
  await expect(chosen("", { filters: [filter] })).rejects.toMatchObject({ diagnostics: [{ code: "bad-selector" }] });
});
