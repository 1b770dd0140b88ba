import { expect, test } from "vitest";
import { Failure } from "../../src/core/diagnostics.ts";
import { isMisspelling } from "../../src/core/misspelling.ts";
import { misspeltDefaults } from "../../src/engine/model/misspelt-defaults.ts";
import { select } from "../../src/engine/select/select.ts";
import { openProject } from "../support/context.ts";
import { tempDir, writeFiles } from "../support/lab.ts";
import { errorsOf, HEAD, load } from "./project.ts";

const pairs = (text: string) => text.split(/\s+/).map((pair) => pair.split("/") as [string, string]);

test("a slip is told from a sibling's name", () => {
  const slips = `db_szie/db_size sise/size dbsize/db_size dbSize/db_size db-size/db_size DB_SIZE/db_size db_sze/db_size
    bd_size/db_size dbs_ize/db_size db_sizee/db_size replica/replicas regoin/region napp/app envirnmnt/environment`;
  const siblings = `size_a/size_b sizeA/sizeB size/size_b size/size2 subnet1/subnet2 az_12/az_21 min_size/max_size
    db_port/lb_port eks_version/ecs_version ipv4/ipv6 ingress/egress internal_lb/external_lb a/b v1_1/v11`;
  expect(pairs(slips).filter(([a, b]) => !isMisspelling(a, b))).toEqual([]);
  expect(pairs(siblings).filter(([a, b]) => isMisspelling(a, b) || isMisspelling(b, a))).toEqual([]);
});

const reading = (expression: string, vars = "{db_size: small, db: {size: small}}") =>
  `vars: ${vars}\nstacks:\n  db:\n    source: m\n    inputs:\n      x: "\${${expression}}"\n`;
const check = async (files: object) => (await load(files)).project.checkSpelling();

test.each([
  ["vars.db_size", "vars: {db_szie: large}", "vars.db_szie", "db_size"],
  ["vars['db_size']", "vars: {db_sise: !unset }", "vars.db_sise", "db_size"],
  ["vars.db.size", "vars: {db: {szie: large}}", "vars.db.szie", "size"],
  ["vars.db.size", "vars: {bd: {size: large}}", "vars.bd", "db"],
  ["has(vars.zones) ? 1 : 2", "vars: {zone: [a]}", "vars.zone", "zones"],
  ["has(vars.db) ? vars.db.size : 2", "vars: {db: {sise: large}}", "vars.db.sise", "size"],
  ["vars.by[env.name].size", "vars: {by: {dev: {sise: large}}}", "vars.by.dev.sise", "size"],
  ["[vars['cidr_' + env.name], vars.db_size]", "vars: {cidr_dev: a, db_szie: b}", "vars.db_szie", "db_size"],
  ["'image' in release ? 1 : 2", "release: {imag: b}", "release.imag", "image"],
  ["release.image", "release: {image: a, imgae: b}", "release.imgae", "image"],
])("with %s, %s is refused", async (expression, own, path, meant) => {
  const errors = await errorsOf(check({ "live/stacks.yaml": reading(expression), "live/dev/env.yaml": own }));
  expect(errors.map((line) => line.replace(/:\d+ /, " "))).toEqual([
    `misspelt-name live/dev/env.yaml:1 nothing reads ${path}, so it has no effect [did you mean "${meant}"? If not, remove it]`,
  ]);
});

test.each([
  ["[vars.db_size, tojson(vars)]", "vars: {db_sizes: large}"],
  ["[vars.db_size, vars[stack.name]]", "vars: {db_sizes: large}"],
  ["[vars.db_size, vars['db_' + stack.name]]", "vars: {db_sizes: large}"],
  ["[vars.db.size, vars.db]", "vars: {db: {sizes: large}}"],
  ["[vars.db.size, cel.bind(d, vars.db, d.sizes)]", "vars: {db: {sizes: large}}"],
  ["[vars.db.size, vars.db.map(key, key)]", "vars: {db: {sizes: large}}"],
  ["vars.size_a", "vars: {size_b: large, unrelated: 1}"],
  ["vars.zones", "vars: {zones: [a], zone: a}"],
  ["vars.db_size", "vars: {db_sizes: [a], other: '${vars.db_sizes}'}"],
  ["release.image", "release: {image: a, images: [b]}"],
])("with %s, %s passes", async (expression, own) => {
  await expect(check({ "live/stacks.yaml": reading(expression), "live/dev/env.yaml": own })).resolves.toBeUndefined();
});

test("a path that is written as one key is refused, unless it is read as one", async () => {
  const own = { "live/dev/env.yaml": "vars: {db.size: large, example.com: a}" };
  expect(await errorsOf(check({ ...own, "live/stacks.yaml": reading("vars.db.size") }))).toEqual([
    expect.stringContaining("did you mean db: {size: …}?"),
  ]);
  const both = reading("[vars.db.size, vars['db.size']]", "{db: {size: small}}");
  await expect(check({ ...own, "live/stacks.yaml": both })).resolves.toBeUndefined();
});

test("a template that nothing extends is refused if it is a slip for one that is extended", async () => {
  const shared = "templates: {service: {source: m}, services: {}, spare: {}}\nstacks: {api: {extends: service}}";
  const withOwn = (own: string) => check({ "live/stacks.yaml": shared, "live/dev/env.yaml": own });
  expect(await errorsOf(withOwn("templates: {servcie: {protect: true}}"))).toEqual([
    expect.stringContaining('nothing extends the template "servcie", so it has no effect [did you mean "service"?'),
  ]);
  await expect(withOwn("templates: {service: {protect: true}, worker: {}}")).resolves.toBeUndefined();
  await expect(withOwn("templates: {servcie: {source: m}}\ndefaults: {extends: servcie}")).resolves.toBeUndefined();
});

test("a name passes if another environment reads it, or if it overrides one that was meant", async () => {
  const files = {
    "live/stacks.yaml": reading("vars.zones", "{zones: [a], zone: a}"),
    "live/dev/env.yaml": "vars: {zone: b, zoned: c}",
  };
  const prod = "stacks:\n  db: {inputs: {y: '${vars.zoned}'}}";
  await expect(check({ ...files, "live/prod/env.yaml": prod })).resolves.toBeUndefined();
  expect(await errorsOf(check(files))).toEqual([expect.stringContaining("vars.zoned")]);
});

test.each(["evn.yaml", "Env.yaml", "env.ymal", "env.yam", "envs.yml", "environment.yaml", ".env.yaml", "env.yaml.txt"])(
  "%s is taken for a misspelt env.yaml",
  async (name) => {
    const files = { [`live/prod/${name}`]: "# Production\nvars: {size: large}\n", [`live/qa/eu/${name}`]: "" };
    expect(await errorsOf(check(files))).toEqual(
      Object.keys(files).map((file) => expect.stringContaining(`invalid-environment ${file}:1:1`)),
    );
  },
);

test("data, layers and imported files may have names like env.yaml", async () => {
  const files = {
    "live/data/envs.yaml": "dev: 1\nprod: 2\naws: 3\n",
    "live/data/inv.yaml": "all:\n  vars: {}\n",
    "live/data/env.toml": "a = 1\n",
    "live/retired/_env.yaml": "vars: {}\n",
    "live/retired/dns.yaml": "vars: {}\n",
    "live/common/envs.yaml": "vars: {}\n",
    "live/eu/envs.yaml": "vars: {}\n",
    "live/eu/prod/env.yaml": "import: [live/common/envs.yaml]\n",
    "live/eu/prod/files/evn.yaml": "vars: {}\n",
  };
  await expect(check(files)).resolves.toBeUndefined();
});

async function checkDefaults(others: string, more: Record<string, string> = {}) {
  const root = writeFiles(tempDir(), {
    "stackctl.yaml": HEAD,
    "live/dev/env.yaml": `defaults:\n  inputs: {zone: a, unrelated: b}\nstacks:\n  db: {source: db}\n${others}`,
    "db/main.tf": 'variable "zones" { default = [] }',
    "web/main.tf": 'variable "port" { default = 1 }',
    ...more,
  });
  const context = await openProject(root, { access: "read" });
  const problems = await misspeltDefaults(await select(context, { selectors: ["dev/db"] }));
  if (problems.length > 0) throw new Failure(problems);
}

test("a default that no module takes, and that nearly matches an input, is refused", async () => {
  const others = `  web: {source: web, generate: {"a.txt": '\${ssm("/never/read")}'}}\n  hosts: {tool: ansible, source: play}\n`;
  const more = {
    "play/site.yml": "- hosts: all\n",
    "live/qa/env.yaml": "stacks:\n  far: {source: 'git::https://127.0.0.1:1/far.git'}\n",
  };
  expect(await errorsOf(checkDefaults(others, more))).toEqual([
    'misspelt-name live/dev/env.yaml:2:12 no module has an input "zone", so this default has no effect [did you mean "zones"? If not, remove it]',
  ]);
});

test.each([
  ["a module that is not selected", "  web: {source: web}\n", { "web/more.tf": 'variable "zone" {}' }],
  ["a disabled stack", "  web: {source: web, enabled: false}\n", { "web/more.tf": 'variable "zone" {}' }],
  ["a generated file", `  web: {source: web, generate: {v.tf: 'variable "zone" {}'}}\n`, {}],
  ["a playbook", "  hosts: {tool: ansible, source: play}\n", { "play/site.yml": "- hosts: '{{ zone }}'\n" }],
  ["a remote module, which is not downloaded to tell", "  far: {source: 'git::https://127.0.0.1:1/far.git'}\n", {}],
])("a default may be for %s", async (_, others, more) => {
  await expect(checkDefaults(others, more)).resolves.toBeUndefined();
});
