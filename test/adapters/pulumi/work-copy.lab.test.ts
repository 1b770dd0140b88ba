import { readFileSync, realpathSync } from "node:fs";
import { delimiter, join } from "node:path";
import { execaSync } from "execa";
import { expect, test } from "vitest";
import { unseenArguments } from "../../../src/adapters/pulumi/arguments.ts";
import { pulumi } from "../../../src/adapters/pulumi/index.ts";
import { project } from "../../support/cli.ts";
import { adapterRig } from "../../support/job.ts";
import { labEnv, tempDir, writeFiles } from "../../support/lab.ts";
import { problemOf, program, settings } from "./support.ts";

const estate = (stack = "") => ({
  "stackctl.yaml": "version: 1\nproject: shop\n",
  "live/stacks.yaml": `stacks:\n  app:\n    tool: pulumi\n    source: module\n    inputs: {size: large}\n${stack}`,
  "live/dev/env.yaml": "{}\n",
  "live/prod/env.yaml": "{}\n",
});
const env = () => labEnv({ PULUMI_CONFIG_PASSPHRASE: "correct horse" });

test("an archive whose path only the running program knows is refused, until the hint's line is added", async () => {
  const source = `
const hidden = (path: string) => new pulumi.asset.FileArchive([...path].reverse().join(""));
new pulumi.dynamic.Resource({ create: async () => ({ id: "id" }) }, "fn", {
  code: new pulumi.asset.AssetArchive({ ".": hidden("adbmal/.."), app: hidden("ppa") }),
  whole: hidden("niam/rehto/.."),
  sealed: pulumi.secret(hidden("terces/..")),
});`;
  const files = {
    "lambda/a.js": "a",
    "module/app/node_modules/left/index.js": "left",
    "other/main/a.js": "a",
    "secret/a.js": "a",
  };
  const cli = project({ ...estate(), ...program(source), ...files }, env());
  const refused = await cli.json("apply dev --yes");
  expect(refused.exit_code).toBe(1);
  expect(refused.text).toContain(
    "the archive of lambda in pulumi-nodejs:dynamic:Resource::fn would lack all of its files",
  );
  expect(refused.text).toContain("would lack module/app/node_modules");
  expect(cli.exists("stackctl.state/shop/.pulumi/stacks")).toBe(false);

  const globs = [...new Set(refused.text.match(/(?<=`reads: \[)"[^"\\]+"/g))];
  cli.write(estate(`    reads: [${globs}]\n`));
  expect((await cli.ok("plan dev")).text).toContain("other/main is archived, but doesn't count as source");
  const deployed = await cli.json("apply dev --yes");
  expect(deployed.exit_code).toBe(1);
  expect(deployed.text).toMatch(/the archive of secret in \S+ was deployed without all of its files/);
});

test("only the environment whose file changed is affected, and all are by a manifest above the program", async () => {
  const stackFiles = { "module/Pulumi.dev.app.yaml": "", "module/Pulumi.prod.app.yaml": "" };
  const remote =
    '  far: {tool: pulumi, source: "git::file:///nowhere.git?ref=0123456789012345678901234567890123456789"}\n';
  const cli = project({ ...estate(remote), ...program(""), ...stackFiles, "package-lock.json": "{}" }, env());
  cli.commit();
  cli.git("checkout", "-qb", "change");
  const affected = async () => Object.keys((await cli.json("list --affected")).statuses);
  cli.write({ "module/Pulumi.dev.app.yaml": "config: {app:tier: gold}\n" });
  expect(await affected()).toEqual(["dev/app"]);
  cli.write({ "package-lock.json": '{"lockfileVersion": 3}' });
  expect(await affected()).toEqual(["dev/app", "prod/app"]);
});

test("what `pulumi config` changes reaches the stack's own file, without the inputs", async () => {
  const own = "# Reviewed by hand.\nconfig:\n  tier: basic # or gold\n  app:old: 1\n  app:count: 3\n";
  const cli = project({ ...estate(), ...program(""), "module/Pulumi.dev.app.yaml": own }, env());
  const commands = "pulumi config set --secret token hunter2 && pulumi config rm old && pulumi config set size small";
  const { exitCode, all } = await cli.run(["exec", "dev/app", "--", "sh", "-c", commands]);
  expect([exitCode, all]).toEqual([1, expect.stringContaining("the change to app:size was not kept")]);
  expect(cli.read("module/Pulumi.dev.app.yaml")).toMatch(
    /^# Reviewed by hand.\nconfig:\n {2}tier: basic # or gold\n {2}app:count: 3\n {2}app:token:\n {4}secure: \S+\nencryptionsalt: \S+\n$/,
  );
  expect((await cli.run("exec dev/app -- pulumi config get token")).stdout).toBe("hunter2");
});

test("a moved stack is refused while its config is still in the file of its former name", async () => {
  const rig = await adapterRig(pulumi, { ...program(""), "module/Pulumi.dev.app.yaml": "config: {app:tier: gold}\n" });
  const state = '{"version": 3, "checkpoint": {"stack": "organization/app/dev.app"}}';
  await rig.store.write("shop/.pulumi/stacks/app/dev.app.json", state);
  await rig.driver.state.move(await rig.access(), await rig.access({ id: "dev/web" }));
  expect(await problemOf((await rig.session({ id: "dev/web", settings })).plan("normal"))).toMatchObject({
    code: "pulumi-config-left",
    hint: expect.stringContaining("Pulumi.dev.web.yaml"),
  });
});

test("packages are installed in the user's own folder, and Poetry and pipenv are led to its environment", async () => {
  // Like Poetry, it names the environment after the folder that it runs in.
  const bin = writeFiles(tempDir(), { poetry: '#!/bin/sh\necho "/environments$(pwd -P)"\n' });
  const files = {
    "module/Pulumi.yaml": "name: app\nruntime: {name: python, options: {toolchain: poetry, virtualenv: env}}\n",
    "module/env/pyvenv.cfg": "home = /usr/bin\n",
    ".venv/pyvenv.cfg": "home = /usr/bin\n",
    "module/poetry.lock": "",
    Pipfile: "",
  };
  const rig = await adapterRig(pulumi, files, { env: labEnv({ PATH: bin + delimiter + labEnv().PATH }) });
  const placeOf = async (command: string, options = {}) =>
    (await rig.session({ settings, ...options })).exec(async (place) => place, command.split(" "));
  const module = join(rig.root, "module");

  const { cwd, env } = await placeOf("pipenv run pulumi preview");
  expect(env).toMatchObject({ VIRTUAL_ENV: `/environments${module}`, PIPENV_PIPFILE: join(rig.root, "Pipfile") });
  const ranIn = (command: string) => execaSync("poetry", [command], { cwd, env, extendEnv: false }).stdout;
  expect([ranIn("install"), ranIn("run")]).toEqual([`/environments${module}`, `/environments${cwd}`]);
  for (const name of ["env", "../.venv"]) expect(realpathSync(join(cwd, name))).toBe(join(module, name));

  expect((await placeOf("pulumi install")).cwd).toBe(module);
  const generating = await placeOf("pulumi install", { generated: { "requirements.txt": "pulumi" } });
  expect(readFileSync(join(generating.cwd, "requirements.txt"), "utf8")).toBe("pulumi");
});

test("an approval binds only the arguments whose effect a preview doesn't show", () => {
  const args = ["--target", "urn:a", "--parallel=4", "--diff", "--config", "size=small", "-p", "2", "--refresh=false"];
  expect(unseenArguments(args)).toEqual(["--config", "size=small", "--refresh=false"]);
});
