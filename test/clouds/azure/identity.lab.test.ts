import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { execa } from "execa";
import { afterEach, expect, test, vi } from "vitest";
import { refusal } from "../../../lab/azure/exchange.ts";
import { SUBSCRIPTION, TENANT } from "../../../lab/azure/index.ts";
import { idToken } from "../../../lab/azure/sign-in.ts";
import { azure } from "../../../src/clouds/azure/index.ts";
import { vaultKeys, vaultSecret } from "../../../src/clouds/azure/key-vault.ts";
import { connectClouds } from "../../../src/clouds/identities.ts";
import { readSecret } from "../../../src/clouds/secrets.ts";
import { reveal } from "../../../src/core/values.ts";
import { azureLab } from "../../support/azure.ts";
import { problemOf } from "../../support/backend.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";

const lab = await azureLab();
const { deployer, planner } = lab;
const settings = {
  subscription: SUBSCRIPTION,
  tenant: TENANT,
  client_id: deployer.clientId,
  plan_client_id: planner.clientId,
};
const identity = (env = {}, more = {}, access = "write") =>
  azure.connect(lab.labEnv(env))({ ...settings, ...more }, access);
const signIns = () => lab.calls.filter(({ url }) => url.pathname.endsWith("/token")).length;
afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

/** Microsoft's library reads these from the process. */
function inProcess(env: Record<string, string>): Record<string, string> {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return env;
}

test("a command that writes nothing acts as the plan client, and so does its tool", async () => {
  const reader = identity({}, {}, "read");
  expect(await reader.describe()).toBe(`${planner.clientId}, through OIDC, in Lab (${SUBSCRIPTION})`);
  const env = await reader.toolEnv(undefined);
  expect(env).toMatchObject({
    ARM_CLIENT_ID: planner.clientId,
    AZURE_CLIENT_ID: planner.clientId,
    ARM_USE_OIDC: "true",
  });
  expect(readFileSync(env.AZURE_FEDERATED_TOKEN_FILE, "utf8")).toBe(lab.env.ARM_OIDC_TOKEN);
});

test("signs in with a secret, as a GitHub job, as a managed identity and through the CLI", async () => {
  expect(await identity({ ARM_CLIENT_SECRET: deployer.secret }).describe()).toContain("through a client secret");

  const job = identity(lab.githubLogin());
  expect(await job.describe()).toContain(`${deployer.clientId}, through OIDC`);
  // Terraform reads a token's file only once, but asks GitHub each time.
  expect(await job.toolEnv(undefined)).not.toHaveProperty("ARM_OIDC_TOKEN_FILE_PATH");

  inProcess({ IDENTITY_ENDPOINT: `${lab.env.HTTPS_PROXY}/machine/token`, IDENTITY_HEADER: "lab" });
  const machine = identity({ ARM_USE_OIDC: "false", ARM_USE_MSI: "true" }, {}, "read");
  expect(await machine.describe()).toContain(`${planner.clientId}, through a managed identity`);

  const cli = inProcess(lab.cliLogin(lab.directory.add("dev@example.com", "Reader")));
  expect(await identity(cli).describe()).toContain(`dev@example.com in place of the client ${deployer.clientId}`);
  const other = "00000000-0000-4000-8000-000000000002";
  for (const wrong of [{ subscription: other }, { tenant: other }]) {
    expect((await problemOf(identity(cli, wrong).confirmAccount())).code).toBe("azure-wrong-subscription");
  }
  inProcess({ LAB_AZ: "" });
  expect(await problemOf(identity(cli).confirmAccount())).toMatchObject({
    code: "azure-no-credentials",
    hint: expect.stringContaining("az login"),
  });
});

test("shares a token, and gets another before it expires", async () => {
  const who = identity();
  const before = signIns();
  const [first] = await Promise.all([who.token("https://service.test"), who.token("https://service.test")]);
  expect(signIns() - before).toBe(1);
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 56 * 60_000 });
  expect((await who.token("https://service.test")).token).not.toBe(first.token);
});

test.each([
  [{ ARM_CLIENT_SECRET: "not-the-secret" }, {}, "AADSTS7000215: Invalid client secret provided."],
  [{ ARM_OIDC_TOKEN: idToken(-1) }, {}, "AADSTS700024"],
  [{}, { client_id: "00000000-0000-4000-8000-000000000002" }, "AADSTS700016"],
  [{}, { tenant: "wrong.example" }, "AADSTS90002"],
])("a refused sign-in gives Microsoft's reason, and none of the credentials", async (env, more, reason) => {
  const problem = await problemOf(identity(env, more).confirmAccount());
  expect(problem).toMatchObject({ code: "azure-credentials-invalid", message: expect.stringContaining(reason) });
  expect(JSON.stringify(problem)).not.toMatch(/Trace ID|not-the-secret|eyJ/);
});

test("outlasts a passing fault at each request of the account guard, and names a lasting one", async () => {
  const failed = new Set<string>();
  lab.intercept = ({ url }, answer) => {
    if (failed.has(url.pathname)) return answer();
    return failed.add(url.pathname).size % 2 ? "cut" : refusal(503, "Busy", "Try later.");
  };
  await identity().confirmAccount();
  expect(failed.size).toBeGreaterThanOrEqual(3);

  lab.intercept = ({ url }, answer) => (url.pathname.endsWith("/token") ? "hang" : answer());
  const silent = await problemOf(identity({ STACKCTL_AZURE_TIMEOUT: "0.3" }).confirmAccount());
  expect(silent).toMatchObject({ code: "azure-unreachable", message: expect.stringContaining("timed out") });
});

test("keyvault() reads a version, and tells a denial from a missing vault and a bad name", async () => {
  const first = lab.vaults.setSecret("shop", "db", "old");
  lab.vaults.setSecret("shop", "db", "new");
  expect(await vaultSecret(["shop", "db"], identity())).toBe("new");
  expect(await vaultSecret(["shop", `db/${first}`], identity())).toBe("old");

  const stranger = identity({}, { client_id: lab.directory.add("stranger", "Owner").clientId });
  expect(await problemOf(vaultSecret(["shop", "db"], stranger))).toMatchObject({
    code: "azure-denied",
    hint: expect.stringContaining("Key Vault Secrets User"),
  });
  expect((await problemOf(vaultSecret(["shpo", "db"], identity()))).code).toBe("azure-unreachable");
  const before = lab.calls.length;
  for (const args of [
    ["shop.example/", "db"],
    ["shop", "../keys/db"],
  ]) {
    expect((await problemOf(vaultSecret(args, identity()))).message).toContain("is not the name of");
  }
  expect(lab.calls.length).toBe(before);
});

test("a Pulumi stack's key still opens after the vault's key is rotated", async () => {
  const unversioned = lab.vaults.addKey("shop", "rotated").replace("https:", "azurekeyvault:");
  const [url, plain] = [await vaultKeys.completeUrl(unversioned, identity()), randomBytes(32)];
  const wrapped = await vaultKeys.encrypt(url, plain, identity(), {});
  lab.vaults.addKey("shop", "rotated");
  expect(await vaultKeys.decrypt(url, wrapped, identity(), {})).toEqual(plain);
});

test("sops opens a file as the environment, and not at all where the account guard fails", async () => {
  const key = await vaultKeys.completeUrl(lab.vaults.addKey("shop", "sops"), identity());
  const root = writeFiles(tempDir(), { "a.yaml": "password: hunter2\n" });
  const env = lab.labEnv(await identity().sdkEnv());
  const args = ["encrypt", "--in-place", "--azure-kv", key.replace("azurekeyvault:", "https:"), "a.yaml"];
  await execa("sops", args, { cwd: root, env, extendEnv: false });

  const read = (more = {}) => {
    const identities = connectClouds(env)({ azure: { ...settings, ...more } }, "read");
    return readSecret({ store: "sops", args: ["a.yaml"] }, { root, env, identities });
  };
  expect(reveal(await read())).toEqual({ password: "hunter2" });
  expect(lab.calls.at(-1)).toMatchObject({ caller: "planner" });
  const wrong = await problemOf(read({ subscription: "00000000-0000-4000-8000-000000000002" }));
  expect(wrong.code).toBe("azure-wrong-subscription");
});
