import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pulumi } from "../../../src/adapters/pulumi/index.ts";
import { toPlain } from "../../../src/core/json.ts";
import { Numeral, redact, Secret } from "../../../src/core/values.ts";
import { adapterRig } from "../../support/job.ts";
import { tempDir } from "../../support/lab.ts";
import { deploy, filesIn, problemOf, program, settings } from "./support.ts";

test("inputs arrive byte for byte, and secrets stay secret even where the program doesn't mark them", async () => {
  const project = `config:
  zones: {type: array, items: {type: string}}
  keys: {type: array, items: {type: string}}
  replicas: {type: integer}
  pin: {type: string, secret: true}
  tier: {type: string, default: basic}
`;
  const source = `
require("fs").writeFileSync(config.require("report"), JSON.stringify(pulumi.runtime.allConfig()));
export const marked = config.requireSecretObject("db");
export const url = "pg://" + config.require("password") + "@host";
export const field = { password: config.requireObject<any>("db").password, host: "db.internal" };
export const text = config.require("text");
export const nothing = null;
`;
  const stackFile = "\ufeffconfig:\r\n  app:kept: from-file\r\n  word: overridden\r\n  app:nothing: removed\r\n";
  const rig = await adapterRig(pulumi, { ...program(source, { project }), "module/Pulumi.dev.app.yaml": stackFile });
  const report = join(tempDir(), "config.json");
  const text = '${x} %{y} {{ z }} "é" 😀 \u0085\u2028\u007f\0\t\r\n';
  const wide = Object.fromEntries(Array.from({ length: 5000 }, (_, index) => [`key${index}`, index]));
  const inputs = {
    report,
    text,
    long: "é0123456789".repeat(25_000),
    wide,
    digits: new Numeral("12345678901", "012345678901"),
    release: new Numeral("1.1", "1.10"),
    big: 9007199254740993n,
    hex: new Numeral("31", "0x1F"),
    nothing: null,
    word: "no",
    empty: "",
    flag: false,
    nested: { secure: "no ciphertext", big: 9007199254740993n, ids: [new Numeral("12", "012"), null] },
    zones: ["a", new Numeral("1.1", "1.10")],
    keys: new Secret(["first-marker"]),
    replicas: new Numeral("8", "0o10"),
    pin: "pin-marker",
    "aws:region": "eu-west-1",
    password: new Secret("password-marker\n"),
    db: { port: 5432, password: new Secret("field-marker") },
  };

  const { plan, applied } = await deploy(rig, { settings, inputs });

  expect(JSON.parse(readFileSync(report, "utf8"))).toEqual({
    "app:report": report,
    "app:text": text,
    "app:long": inputs.long,
    "app:wide": JSON.stringify(wide),
    "app:digits": "012345678901",
    "app:release": "1.10",
    "app:big": "9007199254740993",
    "app:hex": "31",
    "app:word": "no",
    "app:empty": "",
    "app:flag": "false",
    "app:nested": '{"secure":"no ciphertext","big":9007199254740993,"ids":["012",null]}',
    "app:zones": '["a","1.10"]',
    "app:keys": '["first-marker"]',
    "app:replicas": "8",
    "app:pin": "pin-marker",
    "app:tier": "basic",
    "app:kept": "from-file",
    "aws:region": "eu-west-1",
    "app:password": "password-marker\n",
    "app:db": '{"port":5432,"password":"field-marker"}',
  });

  const outputs = await (await rig.state({ settings })).outputs();
  const field = { password: "(secret)", host: "db.internal" };
  expect(redact(outputs)).toEqual({ marked: "(secret)", url: "(secret)", field, text, nothing: null });
  expect(toPlain(outputs)).toMatchObject({
    marked: { port: 5432, password: "field-marker" },
    url: "pg://password-marker\n@host",
  });
  const unknown = "(known after apply)";
  expect(redact(plan.outputs)).toEqual({ marked: unknown, url: unknown, field, text, nothing: null });

  const shown = [
    plan.changes,
    applied,
    await plan.native(),
    rig.commands,
    rig.lines,
    filesIn(join(rig.root, ".stackctl")),
  ];
  expect(JSON.stringify(shown)).not.toMatch(/-marker|correct horse/);

  // The stack's file in the work copy holds the same config, as YAML that Pulumi can read.
  const job = await rig.job({ settings, inputs });
  const asked = await (await rig.driver.run.prepare(job)).exec((place) =>
    job.work.runner.run("pulumi", ["config", "get", "text"], { ...place, capture: true }),
  );
  expect(asked.stdout).toBe(`${text}\n`);
  expect(readFileSync(join(rig.root, "module/Pulumi.dev.app.yaml"), "utf8")).toBe(stackFile);
});

test.each([
  [{ "a:b:c": "x" }, "is not a Pulumi config key"],
  [{ size: "x", "app:size": "y" }, "sets the Pulumi config key app:size a second time"],
])("the inputs %j are refused at their line", async (inputs, message) => {
  const rig = await adapterRig(pulumi, program(""));
  expect(await problemOf(rig.session({ settings, inputs }))).toMatchObject({
    message: expect.stringContaining(message),
    at: { file: "live/stacks.yaml" },
  });
});

test.each(["--stack=other", "-s", "--show-secrets", "--config-file"])("the argument %s is refused", async (arg) => {
  const rig = await adapterRig(pulumi, program(""));
  expect((await problemOf(rig.session({ settings, args: [arg] }))).code).toBe("reserved-argument");
});
