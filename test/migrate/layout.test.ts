import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { fromPlain } from "../../src/core/json.ts";
import { layerText } from "../../src/migrate/layout/yaml.ts";
import { projectFiles } from "../../src/migrate/migrate.ts";
import { tempDir, writeFiles } from "../support/lab.ts";
import { INCLUDE, migrate, reopen, variables } from "./support.ts";

const ENVIRONMENTS = ["dev", "prod/eu", "prod/us", "lab/a/x", "lab/a/y", "lab/b"];
const INPUTS = ["a", "b", "__proto__"];

// Few words, so that values often agree, or differ only by a name. `@…` stands for the stack's own.
const word = fc.constantFrom(
  "@env",
  "@stack",
  "@region",
  "dev",
  "-",
  "/",
  "$",
  "${",
  "}",
  "1.10",
  "no",
  "\n",
  " #",
  "é",
);
const text = fc.array(word, { maxLength: 3 }).map((words) => words.join(""));
const leaf = fc.oneof(text, text, fc.constantFrom(null, true, 7, {}, []), fc.array(text, { maxLength: 2 }));
const value = fc.oneof(leaf, fc.dictionary(fc.constantFrom("k", "<<", "1"), leaf, { noNullPrototype: true }));
const settings = fc.record({
  inputs: fc.dictionary(fc.constantFrom(...INPUTS), value),
  env_vars: fc.dictionary(fc.constantFrom("X", "Y"), text),
  declares: fc.subarray(INPUTS),
});
const stacks = fc.dictionary(fc.constantFrom("net", "db", "app"), fc.nat(2), { minKeys: 1 });

test("the layers give every stack back exactly the settings that it had", async () => {
  const estate = fc.dictionary(fc.constantFrom(...ENVIRONMENTS), fc.tuple(fc.constantFrom("r1", "r2"), stacks), {
    minKeys: 1,
  });
  const property = fc.asyncProperty(fc.tuple(settings, settings, settings), estate, async (kinds, environments) => {
    const wanted = [];
    const plans = Object.entries(environments).map(([env, [region, members]]) => ({
      name: env,
      settings: { state: { bucket: `state-${region}` } },
      candidates: new Map([["region", region]]),
      stacks: Object.entries(members).map(([name, kind]) => {
        const filled = JSON.stringify(kinds[kind])
          .replaceAll("@env", env)
          .replaceAll("@stack", name)
          .replaceAll("@region", region);
        const { inputs, env_vars, declares } = JSON.parse(filled);
        const declared = new Set([...declares, ...Object.keys(inputs)]);
        wanted.push({ id: `${env}/${name}`, inputs, env_vars, declared, region });
        const given = Object.entries({ inputs, env_vars }).filter(([, map]) => Object.keys(map).length > 0);
        return { name, declared, settings: fromPlain({ source: "modules/any", ...Object.fromEntries(given) }) };
      }),
    }));

    const read = await reopen(writeFiles(tempDir(), Object.fromEntries(projectFiles("shop", plans))));
    expect([...read.project.stacks.keys()].sort()).toEqual(wanted.map(({ id }) => id).sort());
    for (const { id, inputs, env_vars, declared, region } of wanted) {
      expect(await read.inputs(id, declared)).toEqual(inputs);
      expect((await read.setting(id, "env_vars")) ?? {}).toEqual(env_vars);
      expect((await read.project.stacks.get(id).environment.state()).backend.bucket).toBe(`state-${region}`);
    }
  });
  await fc.assert(property, { seed: 8, numRuns: 60 });
});

test.each([
  ["a flat repository is one environment", ["vpc", "data/db"], ["main/data-db", "main/vpc"]],
  ["a folder around everything is dropped", ["infra/dev/vpc", "infra/prod/vpc"], ["dev/vpc", "prod/vpc"]],
  ["folders with the same units are environments", ["blue/vpc", "green/vpc"], ["blue/vpc", "green/vpc"]],
  [
    "environments don't nest",
    ["prod/dns", "prod/eu-west-1/vpc", "iam"],
    ["common/iam", "prod/common/dns", "prod/eu-west-1/vpc"],
  ],
  ["names are made valid and distinct", ["a b", "a.b", "_café"], ["main/a-b", "main/a-b-2", "main/cafe"]],
])("%s", async (_name, dirs, ids) => {
  const files = dirs.flatMap((dir) => [
    [`${dir}/terragrunt.hcl`, INCLUDE],
    [`${dir}/main.tf`, ""],
  ]);
  const { project } = await reopen((await migrate(Object.fromEntries(files))).root);
  expect([...project.stacks.keys()].sort()).toEqual(ids);
  for (const stack of project.stacks.values()) {
    expect((await stack.locator()).state_key).toBe(`${(await stack.outline()).source}/tofu.tfstate`);
  }
});

test("different stacks of one module share a template", async () => {
  const service = (port) => `${INCLUDE}terraform { source = "../modules/service" }
inputs = { name = basename(get_terragrunt_dir()), cpu = 256, memory = 512, port = ${port} }
`;
  const others = ["a", "b", "c"].flatMap((dir) => [
    [`${dir}/terragrunt.hcl`, INCLUDE],
    [`${dir}/main.tf`, ""],
  ]);
  const { files } = await migrate({
    ...Object.fromEntries(others),
    "modules/service/main.tf": variables(["name", "cpu", "memory", "port"]).replace("any", "string"),
    "api/terragrunt.hcl": service(80),
    "web/terragrunt.hcl": service(443),
  });
  const { templates, stacks } = parse(files.get("live/main/env.yaml"));
  expect(templates).toEqual({
    service: { source: "modules/service", inputs: { name: "${stack.name}", cpu: 256, memory: 512 } },
  });
  expect(stacks.web).toEqual({ extends: "service", inputs: { port: 443 } });
});

test("any text is written so that it reads back the same, as a value, an item or a key", () => {
  const piece = fc.constantFrom(
    "a",
    " ",
    "\n",
    "\r",
    "\t",
    "-",
    "#",
    ":",
    "'",
    '"',
    ",",
    "[",
    "%",
    "---",
    "0",
    "\0",
    "\ufeff",
  );
  const anyText = fc.array(piece, { maxLength: 6 }).map((pieces) => pieces.join(""));
  const property = fc.property(anyText, (text) => {
    const value = { plain: text, list: [text, "x"], nested: [{ [text]: text }] };
    expect(parse(layerText([{ path: ["vars"], value }])).vars).toEqual(value);
  });
  fc.assert(property, { seed: 8, numRuns: 500 });
});
