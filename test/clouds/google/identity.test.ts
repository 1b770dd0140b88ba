import { readdirSync, readFileSync, statSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { CALLER } from "../../../lab/google/index.ts";
import { google } from "../../../src/clouds/google/index.ts";
import { problemOf } from "../../support/backend.ts";
import { serve } from "../../support/http.ts";
import { labEnv, tempDir, writeFiles } from "../../support/lab.ts";
import { DEPLOY, googleError, googleLab, KEY, PROJECT, READ_ONLY } from "./support.ts";

const settings = { project: PROJECT, service_account: "deploy", plan_service_account: "read-only" };
const identityIn = (env, given = {}, access = "write") => google.connect(env)(given, access);

describe("signing in", () => {
  test("commands that only read act as the plan account, and each account is impersonated once", async () => {
    const { env, signIn } = await googleLab();
    const identityOf = google.connect(env);
    expect(await identityOf(settings, "read").describe()).toBe(`${READ_ONLY} in ${PROJECT}`);
    await Promise.all(
      ["us-east1", "europe-west1"].map((region) => identityOf({ ...settings, region }, "write").session()),
    );
    expect(signIn.uses.map(Object.values)).toEqual([
      [CALLER, "iam.serviceAccounts.getAccessToken", READ_ONLY],
      [READ_ONLY, "resourcemanager.projects.get", PROJECT],
      [CALLER, "iam.serviceAccounts.getAccessToken", DEPLOY],
      [DEPLOY, "resourcemanager.projects.get", PROJECT],
    ]);
  });

  test("a caller who is the service account already does not impersonate it again", async () => {
    const { env, signIn } = await googleLab();
    const tool = await identityIn(env, settings).toolEnv(undefined, tempDir());
    signIn.denies = ({ principal, resource }) => principal === resource;
    expect(await identityIn({ ...env, ...tool }, settings).describe()).toBe(`${DEPLOY} in ${PROJECT}`);
  });

  test("an expired token is renewed", async () => {
    const { env, signIn, secrets } = await googleLab();
    signIn.tokenSeconds = 200;
    secrets.versions.set(`projects/${PROJECT}/secrets/key`, ["value"]);
    const identity = identityIn(env, settings);
    await identity.confirmAccount();
    signIn.expireTokens();
    expect(await google.secrets.gcpsecret.read(["key"], identity, env)).toBe("value");
  });

  test("gcloud's login is found, also in a file with a byte order mark, of which tools get a clean copy", async () => {
    const { env } = await googleLab();
    const files = { "application_default_credentials.json": `\uFEFF${env.GOOGLE_CREDENTIALS}\r\n` };
    const login = { ...env, GOOGLE_CREDENTIALS: undefined, CLOUDSDK_CONFIG: writeFiles(tempDir(), files) };
    const tool = await identityIn(login, { project: PROJECT }).toolEnv(undefined, tempDir());
    expect(JSON.parse(readFileSync(tool.GOOGLE_APPLICATION_CREDENTIALS, "utf8"))).toEqual(
      JSON.parse(env.GOOGLE_CREDENTIALS),
    );
  });

  test("the guard stops a tool whose credentials don't reach the project", async () => {
    const { env, signIn } = await googleLab();
    signIn.denies = ({ resource }) => resource === PROJECT;
    expect(await problemOf(identityIn(env, settings).toolEnv(undefined, tempDir()))).toMatchObject({
      code: "google-wrong-project",
      message: expect.stringContaining(`google.project is ${PROJECT}, but ${DEPLOY} can't reach it`),
    });
  });

  test("a refused impersonation names the role to grant", async () => {
    const { env, signIn } = await googleLab();
    signIn.denies = ({ resource }) => resource === DEPLOY;
    expect(await problemOf(identityIn(env, settings).confirmAccount())).toMatchObject({
      code: "google-denied",
      hint: expect.stringContaining("roles/iam.serviceAccountTokenCreator"),
    });
  });

  test.each([
    ["no credentials", {}, "google-no-credentials", "there are no Google Cloud credentials"],
    ["a missing file", { GOOGLE_APPLICATION_CREDENTIALS: "hunter2" }, "google-credentials-invalid", "neither JSON nor"],
    ["broken JSON", { GOOGLE_CREDENTIALS: '{"private_key": hunter2' }, "google-credentials-invalid", "does not hold"],
    ["half a key", { GOOGLE_CREDENTIALS: '{"type": "service_account"}' }, "google-credentials-invalid", "client_email"],
    ["an old token", { GOOGLE_OAUTH_ACCESS_TOKEN: "hunter2" }, "google-credentials-invalid", "does not accept"],
  ])("%s is explained, and never quoted", async (_, variables, code, text) => {
    const { env } = await googleLab();
    const identity = identityIn({ ...env, GOOGLE_CREDENTIALS: undefined, ...variables }, { project: PROJECT });
    const problem = await problemOf(identity.confirmAccount());
    expect(problem).toMatchObject({ code, message: expect.stringContaining(text) });
    expect(JSON.stringify(problem)).not.toContain("hunter2");
  });

  const metadata = { service: "cloudresourcemanager.googleapis.com", consumer: "projects/42" };
  test.each([
    [
      googleError(403, "The API is disabled.", { details: [{ reason: "SERVICE_DISABLED", metadata }] }),
      { code: "google-api-disabled", hint: `run \`gcloud services enable ${metadata.service} --project 42\`` },
    ],
    [{ body: '{"lifecycleState": "DELETE_REQUESTED"}' }, { code: "google-wrong-project" }],
    [{ body: "<html>Please sign in</html>" }, { code: "google-error" }],
  ])("the guard does not pass on an answer that confirms nothing (%#)", async (answer, problem) => {
    const { env } = await googleLab();
    const { url } = await serve(() => answer);
    const identity = identityIn({ ...env, GOOGLE_RESOURCE_MANAGER_CUSTOM_ENDPOINT: url }, { project: PROJECT });
    expect(await problemOf(identity.confirmAccount())).toMatchObject(problem);
  });

  test.each([
    ["hang", "google-unreachable"],
    [{ status: 400, body: '{"error": "invalid_grant"}' }, "google-credentials-invalid"],
  ])("a sign-in that fails (%j) is not blamed on the service account", async (answer, code) => {
    const { env } = await googleLab();
    const { url: token_url } = await serve(() => answer);
    const GOOGLE_CREDENTIALS = JSON.stringify({ ...JSON.parse(env.GOOGLE_CREDENTIALS), token_url });
    const timeout = answer === "hang" && { STACKCTL_GOOGLE_TIMEOUT: "0.05" };
    const problem = await problemOf(identityIn({ ...env, GOOGLE_CREDENTIALS, ...timeout }, settings).session());
    expect(problem).toMatchObject({ code, message: expect.stringContaining("GOOGLE_CREDENTIALS") });
  });
});

describe("a tool's environment", () => {
  test("an empty block changes nothing, and a region alone needs no credentials", async () => {
    expect(await identityIn(labEnv()).toolEnv(undefined, tempDir())).toEqual({});
    expect(await identityIn(labEnv(), { region: "europe-west1" }).toolEnv(undefined, tempDir())).toEqual({
      GOOGLE_REGION: "europe-west1",
      CLOUDSDK_COMPUTE_REGION: "europe-west1",
    });
  });

  test("credentials from a variable stay off the disk unless an account is impersonated", async () => {
    const { env } = await googleLab();
    const dir = tempDir();
    const own = await identityIn(env, { project: PROJECT }).toolEnv(undefined, dir);
    expect(own).toMatchObject({ GOOGLE_CREDENTIALS: env.GOOGLE_CREDENTIALS, GOOGLE_PROJECT: PROJECT });
    expect(readdirSync(dir)).toEqual([]);

    const tool = await identityIn(env, settings).toolEnv(undefined, dir);
    expect({ ...env, ...tool }.GOOGLE_CREDENTIALS).toBeUndefined();
    expect(statSync(tool.GOOGLE_APPLICATION_CREDENTIALS).mode & 0o777).toBe(0o600);
  });

  test("an account is impersonated from a caller who impersonates another", async () => {
    const { env, signIn } = await googleLab();
    const outer = { ...env, ...(await identityIn(env, settings).toolEnv(undefined, tempDir())) };
    const inner = { ...outer, ...(await identityIn(outer, settings, "read").toolEnv(undefined, tempDir())) };
    await identityIn(inner, { project: PROJECT }).confirmAccount();
    expect(signIn.uses.slice(-3).map(({ principal }) => principal)).toEqual([CALLER, DEPLOY, READ_ONLY]);
  });

  test("state is reached as the environment where a stack deploys as someone else", async () => {
    const { env } = await googleLab();
    const identityOf = google.connect(env);
    const dir = tempDir();
    const stack = identityOf({ ...settings, service_account: "dns" }, "write");
    const tool = await stack.toolEnv(identityOf(settings, "write"), dir);
    const pulumi = { ...tool, ...(await google.pulumiEnv(tool, dir)) };
    const who = (file) => identityIn({ ...env, GOOGLE_CREDENTIALS: file }).describe();
    const files = [tool.GOOGLE_BACKEND_CREDENTIALS, pulumi.GOOGLE_APPLICATION_CREDENTIALS];
    expect(await Promise.all(files.map(who))).toEqual([DEPLOY, DEPLOY]);
    expect(pulumi.GOOGLE_CLOUD_KEYFILE_JSON).toBe(tool.GOOGLE_APPLICATION_CREDENTIALS);
    expect(await who(tool.GOOGLE_APPLICATION_CREDENTIALS)).toBe(DEPLOY.replace("deploy", "dns"));
  });

  test("an access token outranks a key, as it does for Terraform, and the tool impersonates by itself", async () => {
    const { env, signIn } = await googleLab();
    const both = { ...env, GOOGLE_OAUTH_ACCESS_TOKEN: signIn.token("ada") };
    const tool = { ...both, ...(await identityIn(both, settings).toolEnv(undefined, tempDir())) };
    expect(signIn.uses[0].principal).toBe("ada");
    expect(tool).toMatchObject({ ...both, GOOGLE_CREDENTIALS: undefined, GOOGLE_IMPERSONATE_SERVICE_ACCOUNT: DEPLOY });
  });

  test("sops gets no login of the caller's where the environment's can't be had", async () => {
    const { env, signIn } = await googleLab();
    signIn.denies = () => true;
    const identity = identityIn(env, settings);
    expect(await identity.sopsEnv("age: []", env)).toBeUndefined();
    const refused = await identity.sopsEnv(`resource_id: ${KEY}`, env);
    expect(refused.problem.diagnostics[0].code).toBe("google-denied");
    expect(refused.env).toMatchObject({ GOOGLE_CREDENTIALS: undefined, GOOGLE_APPLICATION_CREDENTIALS: "/dev/null" });
  });
});

describe("gcpsecret", () => {
  async function secrets() {
    const lab = await googleLab();
    lab.secrets.versions.set(`projects/${PROJECT}/secrets/key`, ["first", undefined, "thïrd\n"]);
    lab.secrets.versions.set(`projects/${PROJECT}/secrets/binary`, [Buffer.of(0xff, 0)]);
    lab.secrets.versions.set("projects/shared/locations/europe-west1/secrets/key", ["regional"]);
    return (name, given = settings) => google.secrets.gcpsecret.read([name], identityIn(lab.env, given), lab.env);
  }

  test("reads the latest version, or the one that the name gives", async () => {
    const read = await secrets();
    const names = ["key", "key/versions/1", "binary", "projects/shared/locations/europe-west1/secrets/key"];
    expect(await Promise.all(names.map((name) => read(name)))).toEqual(["thïrd\n", "first", "/wA=", "regional"]);
  });

  test.each([
    ["kye", settings, "secret-not-found", `there is no secret "kye" in projects/${PROJECT}`],
    ["key/versions/9", settings, "secret-not-found", 'there is no version 9 of the secret "key"'],
    ["key/versions/2", settings, "google-error", "DISABLED"],
    ["../key?x", settings, "secret-not-found", "is not a name"],
    ["key", {}, "google-no-project", "google.project is not set"],
  ])("says why %s can't be read", async (name, given, code, text) => {
    const read = await secrets();
    expect(await problemOf(read(name, given))).toMatchObject({ code, message: expect.stringContaining(text) });
  });
});
