import { appendFileSync, existsSync, readFileSync, realpathSync, rmSync, truncateSync } from "node:fs";
import { join, resolve } from "node:path";
import { globSync } from "tinyglobby";
import { expect, it, vi } from "vitest";
import { writeCliConfig } from "../../../../lab/environment.ts";
import { isRunning } from "../../../../src/host/machine.ts";
import { project } from "../../../support/cli.ts";
import { labEnv, tempDir, writeFiles } from "../../../support/lab.ts";
import { problems, shown, tofuRig } from "../rig.ts";

const PLATFORM = `${process.platform}_${process.arch === "x64" ? "amd64" : process.arch}`;
const PROGRAM = `example.com/lab/fake/1.0.0/${PLATFORM}/terraform-provider-fake`;
const REQUIRED = 'terraform {\n  required_providers {\n    fake = { source = "example.com/lab/fake" }\n  }\n}\n';
const FILES = {
  "module/providers.tf": `${REQUIRED}provider "fake" { region = "east" }`,
  "module/main.tf": 'data "fake_place" "it" {}\noutput "place" { value = data.fake_place.it.text }\n',
};

/** An environment in which the tools install the fake provider. */
function withFake(more = {}) {
  const dir = writeFiles(tempDir(), {
    [PROGRAM]: `#!${process.execPath}\nimport(${JSON.stringify(resolve("test/adapters/tofu/relay/fake-provider.js"))});\n`,
  });
  const FAKE_LOG = join(dir, "log");
  const env = labEnv({ TF_CLI_CONFIG_FILE: writeCliConfig(dir, dir), TF_DISABLE_PLUGIN_TLS: "1", FAKE_LOG, ...more });
  const entries = () => (existsSync(FAKE_LOG) ? readFileSync(FAKE_LOG, "utf8").trim().split("\n") : []);
  return {
    env,
    dir,
    pids: () => entries().map((line) => Number(line.split(" ")[2])),
    /** Who started the provider for what, since this was last asked. */
    events() {
      const seen = [...new Set(entries().map((line) => line.replace(/ \d+$/, "")))];
      rmSync(FAKE_LOG, { force: true });
      return seen;
    },
  };
}

async function rigWith(more = {}, files = {}) {
  const fake = withFake(more);
  const rig = await tofuRig({ ...FILES, ...files }, { env: fake.env });
  const log = () =>
    globSync(".stackctl/logs/*", { cwd: rig.root, absolute: true })
      .map((file) => readFileSync(file, "utf8"))
      .join("");
  return { ...rig, ...fake, log, place: async (options?: object) => shown((await rig.plan(options)).outputs.place) };
}

function cliWith(more = {}) {
  const fake = withFake(more);
  const yaml = {
    "stackctl.yaml": "version: 1\nproject: shop\n",
    "live/dev/env.yaml": "stacks:\n  app: {source: module}\n",
  };
  return { ...fake, ...project({ ...FILES, ...yaml }, fake.env) };
}

it("gives each stack's provider that stack's environment and folder, and ends it with the command", async () => {
  const rig = await rigWith();
  // A shell on the way would drop a variable of this name.
  const places = ["dev", "prod"].map((name) =>
    rig.place({ id: `${name}/app`, env: { ...rig.env, "THE-ACCOUNT": name } }),
  );
  expect(await Promise.all(places)).toEqual(["east dev module", "east prod module"]);
  expect(rig.pids().filter(isRunning)).toEqual([]);
  expect(rig.pids()).toHaveLength(3);
  expect(rig.events()).toEqual(["relay schema", "relay read"]);
});

it("gives the provider what a wrapper of the tool adds to the environment", async () => {
  const rig = await rigWith({}, { "bin/tofu": '#!/bin/sh\nACCOUNT=wrapped tofu "$@"\n' });
  expect(await rig.place({ settings: { binary: "bin/tofu" } })).toBe("east wrapped module");
});

it("never answers a second tool that inherits the way to the relay", async () => {
  const inner =
    'ACCOUNT=inner TF_PLUGIN_MAGIC_COOKIE=set tofu plan -lock=false -no-color -var-file="$file" > "$FAKE_LOG.inner"';
  const wrapper = `#!/bin/sh\nfor word; do file=\${word#-var-file=}; done\n[ "$1" = plan ] && ${inner}\nexec tofu "$@"\n`;
  const rig = await rigWith({ ACCOUNT: "outer" }, { "bin/tofu": wrapper });
  expect(await rig.place({ settings: { binary: "bin/tofu" } })).toBe("east outer module");
  expect(rig.log()).toContain("because the relay failed: it can't tell which process of the tool is calling");
  expect(readFileSync(join(rig.dir, "log.inner"), "utf8")).toContain("east inner module");
});

it.each([
  ["needs its schema call", { FAKE_SCHEMA: "needed" }, ["relay schema"]],
  ["is small", { FAKE_SCHEMA: "small" }, ["relay schema"]],
  ["is to be logged", { TF_LOG_PROVIDER: "error" }, []],
])("leaves a provider that %s to the tool", async (_, env, asked) => {
  const rig = await rigWith(env);
  expect(await rig.place()).toBe("east  module");
  expect(rig.events()).toEqual([...asked, "tool schema", "tool read"]);
  expect(rig.started()).toEqual(["init", "plan", "show"]);
});

it("leaves a provider under dev_overrides to the tool", async () => {
  const rig = await rigWith();
  const override = `dev_overrides { "example.com/lab/fake" = "${join(rig.dir, PROGRAM, "..")}" }`;
  const config = readFileSync(rig.env.TF_CLI_CONFIG_FILE, "utf8");
  await rig.plan();
  rig.events();
  writeFiles(rig.dir, { "providers.tfrc": config.replace("{\n", `{\n  ${override}\n`) });
  await rig.plan();
  expect(rig.events()).toEqual(["tool schema", "tool read"]);
});

it("plans again without the relay if the provider dies behind it, and says so", async () => {
  const rig = await rigWith({ FAKE_READ: "crash" });
  expect(await rig.place()).toBe("east  module");
  expect(rig.events()).toEqual(["relay schema", "relay read", "tool schema", "tool read"]);
  expect(rig.log()).toContain("Going on without the schema cache, because the relay failed");
});

it("plans again without the relay if a type is missing, so a misspelt one gets the tool's own advice", async () => {
  const rig = await rigWith({}, { "module/other.tf.json": '{"data": {"fake\\u005fother": {"it": {}}}}' });
  expect(await rig.place()).toBe("east  module");
  expect(rig.log()).toContain("Going on without the schema cache, because the command failed");

  writeFiles(rig.root, { "module/other.tf.json": '{"resource": {"fake_larg": {"it": {}}}}' });
  const [problem] = await problems((await rig.session()).validate());
  expect(problem.message.replace(/\s+/g, " ")).toContain('Did you mean "fake_large"?');
});

it("keeps a schema between runs, rebuilds a damaged one, and runs no provider that the lock file doesn't allow", async () => {
  const cli = cliWith();
  const plan = async (flags = "") => {
    await cli.ok(`plan dev${flags}`);
    return cli.events();
  };
  expect(await plan()).toEqual(["relay schema", "relay read"]);
  expect(await plan()).toEqual(["relay read"]);
  expect(await plan(" --no-schema-cache")).toEqual(["tool schema", "tool read"]);
  truncateSync(globSync(".stackctl/cache/tofu/schemas/*", { cwd: cli.root, absolute: true })[0], 200_000);
  expect(await plan()).toEqual(["relay schema", "relay read"]);

  await cli.ok("apply dev --yes");
  expect(cli.events()).toEqual(["relay read", "tool schema"]);

  cli.write({ "module/.terraform.lock.hcl": cli.read(".stackctl/work/dev.app/tree/module/.terraform.lock.hcl") });
  expect(await plan()).toEqual(["relay read"]);
  appendFileSync(realpathSync(join(cli.dir, PROGRAM)), "// changed\n");
  const refused = await cli.json("plan dev");
  expect([refused.exit_code, cli.events()]).toEqual([1, []]);
  expect(refused.text).toContain("checksums");
});

it.each([
  ["SIGINT", 130],
  ["SIGKILL", undefined],
] as const)("leaves no provider running after %s", async (signal, exitCode) => {
  const cli = cliWith({ FAKE_READ: "hang" });
  const running = cli.run("plan dev");
  await vi.waitFor(() => expect(cli.pids()).toHaveLength(2), 60_000);
  expect(isRunning(cli.pids()[1])).toBe(true);
  running.kill(signal);
  expect((await running).exitCode).toBe(exitCode);
  await vi.waitFor(() => expect(cli.pids().filter(isRunning)).toEqual([]), 10_000);
  expect(cli.events()).toEqual(["relay schema", "relay read"]);
});
