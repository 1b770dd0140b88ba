import { expect, test } from "vitest";
import { chain } from "../support/chain.ts";

const VARIABLES = `variable "password" { sensitive = true }
variable "token" {}
variable "zone" {}
`;

test("a value is followed through layers, vars and outputs", async () => {
  const shop = chain({ "live/vars.yaml": "vars:\n  cidr: 10.9.0.0/16\n" });
  expect((await shop.run("explain dev/net inputs.cidr")).stdout).toBe(`dev/net inputs.cidr = 10.0.0.0/16

Set by, lowest layer first
  live/stacks.yaml:5  stack  \${vars.cidr}

inputs.cidr reads vars.cidr
  live/vars.yaml:2     vars  10.9.0.0/16  (overridden)
  live/dev/env.yaml:1  vars  10.0.0.0/16`);

  expect(await shop.ok("explain db inputs.cidr")).toMatchObject({
    id: "dev/db",
    value: "(known after apply)",
    waits_for: ["dev/net.cidr"],
    layers: [{ file: "live/stacks.yaml", line: 10, won: true }],
    outputs: [{ stack: "dev/net", key: "cidr", line: 10 }],
  });
  await shop.ok("apply net --yes");
  expect(await shop.ok("explain db inputs.cidr")).toMatchObject({ value: "10.0.0.0/16", waits_for: [] });
});

test("no secret is shown, and inputs are those that the module gets", async () => {
  const shop = chain({
    "modules/net/more.tf": VARIABLES,
    "live/dev/more.yaml": `vars: {password: hunter2-literal}
defaults: {inputs: {unused: 1}}
stacks: {net: {inputs: {password: "\${vars.password}", token: "x-\${secret(getenv('TOKEN'))}"}}}
`,
  });
  const env = { TOKEN: "token-from-env", TF_VAR_zone: "b" };
  const all = await shop.ok("explain dev/net inputs", { env });
  expect(all.value).toEqual({ cidr: "10.0.0.0/16", password: "(secret)", token: "(secret)", zone: "b" });
  const { all: text } = await shop.run("explain dev/net inputs.password", { env });
  expect(text).toContain("inputs.password = (secret)");
  expect(all.text + text).not.toMatch(/hunter2|token-from-env/);
  expect(await shop.ok("explain dev/net inputs.zone", { env })).toMatchObject({ value: "b", layers: [] });
  expect((await shop.ok("explain dev/net inputs.unused")).notes[0]).toContain("does not declare unused");
});

test("a value that fails, or a stack that is disabled, still shows its layers", async () => {
  const shop = chain({ "live/dev/env.yaml": "stacks: {app: {enabled: false}}\n" });
  const broken = await shop.json("explain dev/net inputs.cidr");
  expect(broken).toMatchObject({ exit_code: 1, layers: [{ line: 5 }], diagnostics: [{ line: 5 }] });
  expect(await shop.ok("explain dev/app enabled")).toMatchObject({ value: false, layers: [{ line: 1 }] });
  expect((await shop.json("explain dev/net inputs.cdir")).diagnostics[0].hint).toBe('did you mean "cidr"?');
});
