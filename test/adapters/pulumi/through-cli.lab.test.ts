import { symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { filesHolding, project } from "../../support/cli.ts";
import { labEnv } from "../../support/lab.ts";
import { pulumiService } from "./service.ts";
import { program } from "./support.ts";

const KEY = "key-marker-7731\r\n";
const OUTPUTS = { "dev/app": { key: KEY, size: "3" } };

function shop(pulumi: string, env: object = {}) {
  const stack = (settings: string) => ({
    "live/dev/env.yaml": `stacks:
  app:
    tool: pulumi
    source: module
    inputs: {key: '\${secret(getenv("VALUE"))}', size: "3"}
    pulumi: {${settings}}\n`,
  });
  const source = 'export const key = config.requireSecret("key");\nexport const size = config.require("size");';
  const files = { "stackctl.yaml": "version: 1\nproject: shop\n", ...stack(pulumi), ...program(source) };
  const cli = project(files, labEnv({ VALUE: KEY, ...env }));
  symlinkSync(resolve("node_modules"), join(cli.root, "node_modules"));
  return { ...cli, set: (settings: string) => cli.write(stack(settings)) };
}

test("a stack in the service uses the caller's login and the service's key, and a plan creates nothing", async () => {
  const { url, stacks } = await pulumiService("login-marker");
  const logins = JSON.stringify({ current: "file://~", accounts: { [url]: { accessToken: "login-marker" } } });
  const home = project({ "credentials.json": logins });
  const cli = shop(`backend: "${url}"`, { PULUMI_HOME: home.root });
  expect((await cli.json("plan dev")).diagnostics[0].hint).toContain("pulumi.organization");

  cli.set(`backend: "${url}", organization: acme`);
  await cli.ok("plan dev --out-dir plans");
  expect(stacks.size).toBe(0);
  expect((await cli.ok("apply --plans plans")).statuses).toEqual({ "dev/app": "applied" });
  expect(stacks.get("acme/app/dev.app")).toMatchObject({ secrets_providers: { type: "service" } });
  expect(JSON.stringify([...stacks])).not.toContain("key-marker");
  expect(await cli.outputs()).toEqual(OUTPUTS);
  expect([...filesHolding(cli.root, "key-marker"), ...filesHolding(cli.root, "login-marker")]).toEqual([]);
  expect(home.read("credentials.json")).toBe(logins);

  // With the key in a variable, only the preview can tell. A credential counts as a secret does.
  cli.edit("module/index.ts", 'requireSecret("key")', 'require(["key"][0])');
  cli.edit("live/dev/env.yaml", 'secret(getenv("VALUE"))', 'getenv("API_TOKEN")');
  const careless = await cli.json("plan dev", { env: { API_TOKEN: "token-marker-1" } });
  expect(careless.codes).toEqual(["pulumi-clear-secret"]);
  expect(careless.text).not.toContain("-marker");

  cli.set("");
  expect((await cli.json("state move dev/app")).diagnostics[0].hint).toContain("change-secrets-provider");
});

test("a folder is reached through the CLI alone, and its stack moves to another name for it and to the store", async () => {
  const outside = project({ "real/.keep": "" });
  const folder = outside.root;
  symlinkSync("real", join(folder, "alias"));
  const cli = shop(`backend: "file://${folder}/real", through_cli: true`, { PULUMI_CONFIG_PASSPHRASE: "horse" });
  await cli.ok("apply dev --yes");
  expect((await cli.ok("drift dev")).statuses).toEqual({ "dev/app": "unchanged" });
  const checkpoint = () => outside.read("real/.pulumi/stacks/app/dev.app.json");

  cli.set(`backend: "file://${folder}/alias", through_cli: true`);
  await cli.ok("state move dev/app");
  expect(checkpoint()).toContain("urn:pulumi:dev.app");

  cli.set("stack: renamed");
  await cli.ok("state move dev/app");
  expect(checkpoint()).not.toContain("urn:pulumi:dev.app");
  expect(cli.read("stackctl.state/shop/.pulumi/stacks/app/renamed.json")).toContain("urn:pulumi:renamed");
  expect(await cli.outputs()).toEqual(OUTPUTS);
  expect([...filesHolding(cli.root, "key-marker"), ...filesHolding(folder, "key-marker")]).toEqual([]);
});
