import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { tempDir } from "../support/lab.ts";
import { problem, units } from "./support.ts";

const ON = { env: { TG_EXPERIMENT: "cas,stack-dependencies" } };
const APP = "live/.terragrunt-stack/app";
const NET = "live/.terragrunt-stack/net";
const INNER = "live/.terragrunt-stack/infra/.terragrunt-stack";

const block = (type, name, source, more = "") =>
  `${type} "${name}" {\n  source = "${source}"\n  path = "${name}"\n  ${more}\n}\n`;
const auto = (body) => `autoinclude {\n${body}\n}`;
const dependency = (path, more = "") => `dependency "on" {\n  config_path = ${path}\n  ${more}\n}\n`;

/** The body of the autoinclude starts on line 5. */
const files = (body, more = {}) => ({
  "catalog/plain/terragrunt.hcl": 'inputs = { size = "small" }',
  "catalog/infra/terragrunt.stack.hcl":
    block("unit", "vpc", "../plain") + block("unit", "quiet", "../plain", auto(dependency("unit.vpc.path"))),
  "live/terragrunt.stack.hcl": `${block("unit", "app", "../catalog/plain", auto(body))}
${block("unit", "net", "../catalog/plain")}${block("stack", "infra", "../catalog/infra")}
locals { env = "prod" }`,
  ...more,
});
const outputs = { [NET]: { id: "n-1" }, [`${INNER}/vpc`]: { id: "v-1" }, [`${INNER}/quiet`]: {} };
const live = (body, more = {}) => units(files(body, more), { ...ON, outputs });

describe("an autoinclude", () => {
  test("gives the unit edges and inputs", async () => {
    const repo = await live(
      `${dependency("unit.net.path")}inputs = { name = "\${local.env}-\${dependency.on.outputs.id}" }`,
    );
    expect(await repo.edges(APP)).toEqual({ [NET]: ["id"] });
    expect(await repo.inputs(APP)).toEqual({ size: "small", name: "prod-n-1" });
    expect((await repo.settings(APP)).warnings).toEqual([]);
    expect((await repo.unit(APP).explain("inputs.name")).layers).toMatchObject([
      { role: "autoinclude", at: { file: "live/terragrunt.stack.hcl", line: 9 } },
    ]);
  });

  test("and its unit each read their own dependency of one label", async () => {
    const own = `${dependency('"../net"')}inputs = { own = dependency.on.outputs.id }`;
    const repo = await live(`${dependency("stack.infra.vpc.path")}inputs = { auto = dependency.on.outputs.id }`, {
      "catalog/plain/terragrunt.hcl": own,
    });
    expect(await repo.edges(APP)).toEqual({ [NET]: ["id"], [`${INNER}/vpc`]: ["id"] });
    expect(await repo.inputs(APP)).toEqual({ own: "n-1", auto: "v-1" });
  });

  test("in a nested stack names the units beside it", async () => {
    expect(await (await live("")).edges(`${INNER}/quiet`)).toEqual({ [`${INNER}/vpc`]: [] });
  });

  test("may be a file beside the unit's, which is not copied into the module", async () => {
    const repo = await units(
      {
        "module/main.tf": "",
        "app/terragrunt.hcl": 'terraform { source = "../module" }\ninputs = { a = 1, b = 1 }',
        "app/terragrunt.autoinclude.hcl": "inputs = { b = 2 }",
      },
      { experiments: ["stack-dependencies"] },
    );
    expect(await repo.inputs("app")).toEqual({ a: 1, b: 2 });
    expect((await repo.settings("app")).copied).toEqual({});
  });

  test("changes what is compared of its unit, and of no other", async () => {
    const compared = async (size) => {
      const repo = await live(`inputs = { size = "${size}" }`);
      return Promise.all([APP, NET].map(async (id) => (await repo.unit(id).symbolic(async () => true)).inputs));
    };
    expect(await compared("large")).toEqual([{ size: "large" }, { size: "small" }]);
  });

  test.for([
    [
      "inputs = { a = [for x in keys({ k = 1 }) : local.env] }",
      "hcl-error live/terragrunt.stack.hcl:5 Terragrunt leaves",
    ],
    ["values = {}", 'invalid-unit live/terragrunt.stack.hcl:5 autoinclude takes no attribute "values"'],
    ['include {\n  path = "x"\n}', "unsupported-unit live/terragrunt.stack.hcl:5"],
    [`${dependency("unit.nett.path")}inputs = dependency.on.outputs`, "hcl-error live/terragrunt.stack.hcl:6"],
  ])("with %j fails its unit alone", async ([body, expected]) => {
    const repo = await live(body);
    expect(await problem(repo.inputs(APP))).toContain(expected);
    expect(await repo.inputs(NET)).toEqual({ size: "small" });
  });
});

describe("a dependency on a stack", () => {
  test("has the outputs of its units by label, without those that have none", async () => {
    const named = await live(`${dependency("stack.infra.path")}inputs = { id = dependency.on.outputs.vpc.id }`);
    expect(await named.edges(APP)).toEqual({ [`${INNER}/vpc`]: ["id"], [`${INNER}/quiet`]: [] });
    expect(await named.inputs(APP)).toEqual({ size: "small", id: "v-1" });

    const whole = await live(`${dependency("stack.infra.path")}inputs = { all = dependency.on.outputs }`);
    expect(await whole.edges(APP)).toEqual({ [`${INNER}/vpc`]: ["*"], [`${INNER}/quiet`]: ["*"] });
    expect((await whole.inputs(APP)).all).toEqual({ vpc: { id: "v-1" } });
  });

  test("refuses an output that only merged mocks have", async () => {
    const mocks = 'mock_outputs = { quiet = { id = "mock" } }\n  mock_outputs_merge_strategy_with_state = "shallow"';
    const repo = await live(
      `${dependency("stack.infra.path", mocks)}inputs = { id = try(dependency.on.outputs.quiet.id, "") }`,
    );
    expect(await problem(repo.inputs(APP))).toMatch(/^mock-output .* dependency.on.outputs.quiet.id/);
  });
});

describe("a stack file's include", () => {
  const including = (shared) => ({
    "catalog/plain/terragrunt.hcl": "inputs = values",
    "shared/units.hcl": shared,
    "live/terragrunt.stack.hcl": `include "shared" { path = "../shared/units.hcl" }
locals { env = "prod" }
${block("unit", "net", "../catalog/plain")}`,
  });

  test("adds units that see its locals and its folder", async () => {
    const values = "values = { env = local.env, dir = basename(get_terragrunt_dir()) }";
    const repo = await units(including(block("unit", "app", "../catalog/plain", values)), ON);
    expect(await repo.inputs(APP)).toEqual({ env: "prod", dir: "live" });
  });

  test.for([
    [
      block("unit", "net", "../catalog/plain"),
      ON,
      'invalid-unit shared/units.hcl:1 this stack has a second unit "net"',
    ],
    ["locals {}", ON, 'invalid-unit shared/units.hcl:1 units.hcl takes no block "locals"'],
    ["", {}, "unit-experiment live/terragrunt.stack.hcl:1"],
  ])("of %j is refused", async ([shared, options, expected]) => {
    const repo = await units(including(shared), options);
    expect(await problem(repo.inputs("live/.terragrunt-stack"))).toContain(expected);
  });
});

test("without the experiment, an autoinclude is refused and never passed over", async () => {
  const repo = await units(files("", { "app/terragrunt.hcl": "", "app/terragrunt.autoinclude.hcl": "" }));
  expect(await problem(repo.inputs(APP))).toMatch(/^unit-experiment live\/terragrunt.stack.hcl:4/);
  expect(await problem(repo.inputs("app"))).toMatch(/^unit-experiment app\/terragrunt.autoinclude.hcl:1/);
  expect(await repo.inputs(NET)).toEqual({ size: "small" });
});

test("units that only the experiment symlinks would find are refused", async () => {
  const root = tempDir();
  symlinkSync("real", join(root, "linked"));
  const repo = await units({ "real/app/terragrunt.hcl": "" }, { root, env: { TG_EXPERIMENT_MODE: "true" } });
  expect(await problem(repo.inputs("linked"))).toMatch(/^unsupported-unit linked\/app\/terragrunt.hcl:1/);
  expect([...(await units({}, { root })).project.stacks.keys()]).toEqual(["real/app"]);
});
