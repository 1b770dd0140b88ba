import { beforeAll, expect, test } from "vitest";
import { errorsOf, load, outputsFrom, shown } from "./project.ts";

let app: any;
beforeAll(async () => {
  const { stack } = await load({
    "live/s.yaml": `vars:
  net: {cidr: 10.0.0.0/16, other: 1}
  name: \${vars.net.cidr}-\${release.tag}-\${outputs.a.id}
  pw: hunter2
  extra: {team: data}
defaults:
  inputs:
    tags: {env: none, owner: me}
    ports: [80]
    gone: {a: 1}
    fresh: {a: 1}
templates:
  web:
    inputs:
      tags: \${vars.extra}
stacks:
  a: {source: m}
  app:
    source: m
    extends: web
    inputs:
      tags: {env: "\${vars.name}"}
      ports: !append [443]
      gone: !unset
      fresh: !replace {b: 1}
      pw: \${secret("s3cret" + vars.pw + getenv("NAME", "s3cret"))}
      plain: hunter2
      json: \${fromjson('{"k":[5]}')}
      broken: \${vars.net.other / 0}
`,
    "live/dev/env.yaml":
      "vars: {net: {cidr: 10.1.0.0/16}}\nrelease: {tag: 1.10}\nstate: {bucket: abc}\naws: {region: r}",
  });
  app = stack("app");
});

const lines = ({ layers }) =>
  layers.map(
    (step) =>
      `${step.at.line} ${step.role} ${step.path} ${step.tag ? `!${step.tag} ` : ""}${step.text}${step.won ? " *" : ""}`,
  );
const outputs = outputsFrom({ "dev/a": { id: "i" } });

test.each([
  [
    "inputs.tags.env",
    ["8 defaults inputs.tags.env none", "22 stack inputs.tags.env ${vars.name} *"],
    "10.1.0.0/16-1.10-i",
  ],
  ["inputs.tags.team", ["15 template web inputs.tags ${vars.extra} *"], "data"],
  ["inputs['tags'].owner", ["8 defaults inputs.tags.owner me *"], "me"],
  ["inputs.ports", ["9 defaults inputs.ports [80] *", "23 stack inputs.ports !append [443] *"], [80, 443]],
  ["inputs.ports[0]", ["9 defaults inputs.ports[0] 80 *"], 80],
  ["inputs.ports[1]", ["23 stack inputs.ports[1] !append 443 *"], 443],
  ["inputs.gone.a", ["10 defaults inputs.gone.a 1", "24 stack inputs.gone !unset  *"], undefined],
  ["inputs.fresh.a", ["11 defaults inputs.fresh.a 1", "25 stack inputs.fresh !replace {b: 1} *"], undefined],
  ["inputs.json.k[0]", [`28 stack inputs.json \${fromjson('{"k":[5]}')} *`], 5],
  ["vars.net.cidr", ["2 vars vars.net.cidr 10.0.0.0/16", "1 vars vars.net.cidr 10.1.0.0/16 *"], "10.1.0.0/16"],
  ["aws.region", ["4 aws aws.region r *"], "r"],
  ["state.bucket", ["3 state state.bucket abc *"], "abc"],
  ["state.lock_table", [], "abc-locks"],
  ["tool", [], "tofu"],
  ["tofu.binary", [], undefined],
])("%s shows its layers and its value", async (path, layers, expected) => {
  const explanation = await app.explain(path);
  const value = await explanation.value(outputs);
  expect([lines(explanation), value === undefined ? value : shown(value)]).toEqual([layers, expected]);
});

test("the vars, release values and outputs behind a value are traced through each other", async () => {
  const { sources } = await app.explain("inputs.tags.env");
  expect(sources.map(({ path }) => path)).toEqual(["vars.name"]);
  expect(sources[0].outputs).toMatchObject([{ stack: "dev/a", key: "id", at: { line: 3 } }]);
  expect(sources[0].sources.map(lines)).toEqual([
    ["2 vars vars.net.cidr 10.0.0.0/16", "1 vars vars.net.cidr 10.1.0.0/16 *"],
    ["2 release release.tag 1.10 *"],
  ]);
  expect((await app.explain("inputs.tags.team")).sources.map(({ path }) => path)).toEqual(["vars.extra.team"]);
});

test("no literal that goes into a secret or a sensitive input is shown", async () => {
  const sensitive = async (name) => name === "plain";
  const secret = await app.explain("inputs.pw");
  expect(secret.layers[0].text).toBe('${secret((secret) + vars.pw + getenv("NAME", (secret)))}');
  for (const explanation of [
    secret,
    await app.explain("inputs.plain", { sensitive }),
    await app.explain("inputs", { sensitive }),
  ]) {
    expect(JSON.stringify(explanation)).not.toMatch(/hunter2|s3cret/);
  }
  expect(shown(await (await app.explain("inputs.plain", { sensitive })).value(outputs))).toBe("(secret)");
});

test("a value that fails is still explained", async () => {
  const explanation = await app.explain("inputs.broken");
  expect(explanation.sources.map(({ path }) => path)).toEqual(["vars.net.other"]);
  expect(await errorsOf(explanation.value(outputs))).toEqual([expect.stringMatching(/division by zero/)]);
});

test.each([
  ["input.tags", /^unknown-path a stack has no "input" \[did you mean "inputs"/],
  ["inputs.tags.tema", /^unknown-path inputs.tags has no "tema" \[did you mean "team"/],
  ["vars.nett.cidr", /^unknown-path vars has no "nett" \[did you mean "net"/],
  ["state.buckit", /did you mean "bucket"/],
  ["inputs..a", /^invalid-path /],
  ['inputs["\\q"]', /^invalid-path /],
])("the path %s is refused", async (path, expected) => {
  expect(await errorsOf(app.explain(path))).toEqual([expect.stringMatching(expected)]);
});
