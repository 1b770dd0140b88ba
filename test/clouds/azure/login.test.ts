import { expect, test } from "vitest";
import { findEndpoints } from "../../../src/clouds/azure/endpoints.ts";
import { chooseLogin } from "../../../src/clouds/azure/login.ts";
import { providerVariables } from "../../../src/clouds/azure/tool-env.ts";

const named = { tenant: "t", clientId: "c" };
const github = { ACTIONS_ID_TOKEN_REQUEST_URL: "u", ACTIONS_ID_TOKEN_REQUEST_TOKEN: "b" };

test.each([
  ["nothing", {}, {}, { kind: "cli" }],
  ["a person, where the files name a client", named, {}, { kind: "cli" }],
  [
    "a secret before a token",
    named,
    { ARM_CLIENT_SECRET: "s", ARM_OIDC_TOKEN: "j" },
    { kind: "secret", ...named, secret: "s" },
  ],
  [
    "the SDKs' variables",
    {},
    { AZURE_CLIENT_ID: "c", AZURE_TENANT_ID: "t", AZURE_CLIENT_SECRET: "s" },
    { kind: "secret", ...named, secret: "s" },
  ],
  [
    "GitLab's token",
    named,
    { ARM_OIDC_TOKEN: "j", ARM_CLIENT_ID: "other" },
    { kind: "oidc", ...named, token: { text: "j" } },
  ],
  ["a GitHub job, where the files name a client", named, github, { kind: "oidc", ...named, token: { github: true } }],
  ["a GitHub job that logged the CLI in", { tenant: "t" }, github, { kind: "cli" }],
  ["a GitHub job with OIDC off", named, { ...github, ARM_USE_OIDC: "false" }, { kind: "cli" }],
  [
    "a pod's workload identity",
    {},
    { AZURE_CLIENT_ID: "c", AZURE_TENANT_ID: "t", AZURE_FEDERATED_TOKEN_FILE: "f" },
    { kind: "oidc", ...named, token: { file: "f" } },
  ],
  ["a managed identity, once asked for", named, { ARM_USE_MSI: "1" }, { kind: "managed", clientId: "c" }],
])("picks the login for %s", (_, choice, env, login) => {
  expect(chooseLogin(choice, env)).toEqual(login);
});

test.each([
  [
    named,
    { ARM_CLIENT_ID: "deployer", ARM_CLIENT_SECRET: "s" },
    "acts as the client c, but the secret is that of deployer",
  ],
  [{ clientId: "c" }, { ARM_OIDC_TOKEN: "j" }, "no tenant"],
  [{ tenant: "t" }, { ARM_CLIENT_SECRET: "s" }, "no client"],
  [named, { ARM_CLIENT_CERTIFICATE_PATH: "a.pfx" }, "can't sign in with a certificate"],
  [named, { ARM_CLIENT_SECRET_FILE_PATH: "/nonexistent" }, "can't read"],
  [named, { ARM_USE_CLI: "false" }, "no Azure credentials"],
])("does not go on as someone else: %j with %j", (choice, env, message) => {
  expect(() => chooseLogin(choice, env)).toThrow(message);
});

test("a tool that signs in through the CLI is given the subscription or the tenant, as az refuses both", () => {
  const given = (choice) => providerVariables({ kind: "cli" }, choice, { ARM_TENANT_ID: "callers" });
  expect(given({ subscription: "s", tenant: "t" })).toMatchObject({
    ARM_SUBSCRIPTION_ID: "s",
    ARM_TENANT_ID: undefined,
  });
  expect(given({ tenant: "t" })).toMatchObject({ ARM_TENANT_ID: "t" });
});

test("ARM_ENVIRONMENT picks the cloud", async () => {
  expect((await findEndpoints({})).storageSuffix).toBe("core.windows.net");
  expect((await findEndpoints({ ARM_ENVIRONMENT: "usgovernment" })).storageSuffix).toBe("core.usgovcloudapi.net");
  await expect(findEndpoints({ ARM_ENVIRONMENT: "constructor" })).rejects.toThrow("none of Azure's clouds");
});
