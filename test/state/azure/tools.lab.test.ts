import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { blobRefusal } from "../../../lab/azure/exchange.ts";
import { SUBSCRIPTION, TENANT } from "../../../lab/azure/index.ts";
import { azureLab, newName } from "../../support/azure.ts";
import { filesHolding, project, resourceChanges } from "../../support/cli.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";

const lab = await azureLab();
const key = lab.vaults.addKey("shop", "state");
lab.vaults.setSecret("shop", "db", "correct-horse-battery");

const MODULE = `variable "text" { default = "first" }
resource "terraform_data" "this" { input = var.text }
output "id" { value = terraform_data.this.id }
`;

function shop(stack: string, files: Record<string, string>, state = "", env = {}) {
  const account = newName();
  const cli = project(
    {
      "stackctl.yaml": `version: 1
project: shop
azure:
  subscription: ${SUBSCRIPTION}
  tenant: ${TENANT}
  location: westeurope
  client_id: ${lab.deployer.clientId}
  plan_client_id: ${lab.planner.clientId}
state: {resource_group: state, account: ${account}, container: state, ${state}}
`,
      "live/dev/env.yaml": `stacks:\n  app: {source: modules/app, ${stack}}\n`,
      ...files,
    },
    lab.labEnv(env),
  );
  return { ...cli, account };
}

/** Runs some work, and checks that only the plan client came, and changed no blob. */
async function onlyReading<T>(work: () => Promise<T>): Promise<T> {
  const before = lab.calls.length;
  const result = await work();
  const calls = lab.calls.slice(before);
  expect(new Set(calls.flatMap(({ caller }) => caller ?? []))).toEqual(new Set(["planner"]));
  expect(calls.filter(({ method }) => ["PUT", "DELETE", "PATCH"].includes(method))).toEqual([]);
  return result;
}

test.each([
  ["tofu", ""],
  ["terraform", "use_azuread_auth: true"],
])("%s takes turns with stackctl, on the same state and lease", async (binary, state) => {
  const cli = shop(`tofu: {binary: ${binary}}`, { "modules/app/main.tf": MODULE }, state, lab.githubLogin());
  if (binary === "tofu") {
    // By itself, the tool would write an empty state here.
    await cli.ok("bootstrap");
    expect((await onlyReading(() => cli.ok("plan dev"))).stack("dev/app").changes).not.toEqual([]);
  }
  await cli.ok("apply dev --yes");

  const backend = `terraform {
  backend "azurerm" {
    resource_group_name  = "state"
    storage_account_name = "${cli.account}"
    container_name       = "state"
    key                  = "shop/dev/app/terraform.tfstate"
    ${state.replace(":", " =")}
  }
}`;
  const cwd = writeFiles(tempDir(), { "main.tf": MODULE, "backend.tf": backend });
  const bare = (...args: string[]) => execa(binary, args, { cwd, env: lab.labEnv(), extendEnv: false });
  await bare("init");
  // The bare tool saves its change, and is killed before it lets go of the lease.
  let saved = false;
  const applying = bare("apply", "-auto-approve", "-var=text=second");
  lab.intercept = ({ method, url, body }, answer) => {
    if (saved && method === "PUT" && url.searchParams.has("comp")) return applying.kill("SIGKILL") ? "cut" : answer();
    saved ||= body.includes('"second"');
    return answer();
  };
  await expect(applying).rejects.toMatchObject({ signal: "SIGKILL" });
  lab.intercept = undefined;

  expect((await cli.json("apply dev --yes")).text).toMatch(/locked.*apply, since/s);
  await cli.ok("unlock dev/app --yes");
  const { changes } = (await cli.ok("apply dev --yes")).stack("dev/app");
  expect(changes).toMatchObject([{ address: "terraform_data.this", action: "update" }]);
  await bare("plan", "-detailed-exitcode");
});

test("encrypted state moves to Azure, is rescued, and is found behind a misspelling", async () => {
  const encrypted = `tofu: {encryption: {kms_key: "${key}"}}, inputs: {text: '\${keyvault("shop", "db")}'}`;
  const cli = shop(encrypted, { "modules/app/main.tf": MODULE });
  const onAzure = cli.read("stackctl.yaml");
  cli.write({ "stackctl.yaml": onAzure.replace(/^state.*/m, "") });
  cli.commit();
  const person = lab.directory.add("dev@example.com", "Key Vault Secrets User", "Key Vault Crypto User");
  const { text } = await cli.ok("apply dev --yes", { env: lab.cliLogin(person) });
  expect([text.includes("correct-horse"), filesHolding(cli.root, "correct-horse")]).toEqual([false, []]);
  const outputs = await cli.outputs("dev");

  cli.write({ "stackctl.yaml": onAzure });
  await cli.ok("state move dev");
  expect(await onlyReading(() => cli.outputs("dev"))).toEqual(outputs);

  cli.write({ "modules/app/more.tf": 'resource "terraform_data" "more" {}' });
  lab.intercept = ({ method, url }, answer) =>
    method === "PUT" && url.pathname.endsWith(".tfstate") && !url.search
      ? blobRefusal(400, "Refused", "No.")
      : answer();
  const failed = await cli.json("apply dev --yes");
  lab.intercept = undefined;
  expect(failed.codes).toEqual(["state-not-saved"]);
  for (const [, command] of failed.diagnostics[0].hint.matchAll(/`stackctl ([^`]+)`/g)) {
    const { exitCode, all } = await cli.run(command);
    expect(exitCode, all).toBe(0);
  }
  expect((await cli.ok("apply dev --yes")).statuses).toEqual({ "dev/app": "unchanged" });

  cli.commit();
  const clone = project({}, cli.env);
  clone.git("clone", "-q", "--depth=1", `file://${cli.root}`, ".");
  clone.edit("stackctl.yaml", `${cli.account}, container: state`, `${cli.account}z, container: staet`);
  clone.git("commit", "-qa", "--amend", "-m", "misspelt");
  const refused = await clone.json("plan dev");
  expect(refused).toMatchObject({ codes: ["state-moved"], text: expect.stringContaining(`${cli.account}/state/`) });
});

test("Pulumi takes turns with stackctl, with a vault's key and a secret input", async () => {
  const program = `const pulumi = require("@pulumi/pulumi");
exports.password = new pulumi.Config().require("password");`;
  const stack = `tool: pulumi, pulumi: {secrets_provider: "${key.replace("https", "azurekeyvault")}"}, inputs: {password: '\${keyvault("shop", "db")}'}`;
  const files = { "modules/app/Pulumi.yaml": "name: app\nruntime: nodejs\n", "modules/app/index.js": program };
  const cli = shop(stack, files, "use_azuread_auth: true");
  const before = lab.calls.length;
  await cli.ok("apply dev --yes");
  expect(lab.calls.slice(before).filter(({ body }) => body.includes("correct-horse"))).toEqual([]);

  const env = lab.labEnv({
    PULUMI_BACKEND_URL: `azblob://state/shop?storage_account=${cli.account}&domain=blob.azure.test`,
    AZURE_TENANT_ID: TENANT,
    AZURE_CLIENT_ID: lab.deployer.clientId,
    AZURE_CLIENT_SECRET: lab.deployer.secret,
  });
  const bare = (...args: string[]) =>
    execa("pulumi", [...args, "--stack=dev.app"], { cwd: join(cli.root, "modules/app"), env, extendEnv: false });
  // This opens the data key that stackctl wrapped, and wraps a new one.
  await bare("stack", "change-secrets-provider", key.replace("https", "azurekeyvault"));
  expect(resourceChanges((await onlyReading(() => cli.ok("plan dev"))).stack("dev/app"))).toEqual([]);
  expect((await cli.outputs("dev"))["dev/app"]).toEqual({ password: "correct-horse-battery" });
});
