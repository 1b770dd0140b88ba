import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { connect } from "../../../src/clouds/aws/identities.ts";
import { toolEnv as configFor, STATE_PROFILE } from "../../../src/clouds/aws/tool-config.ts";
import { WEB_IDENTITY } from "../../../src/core/backend.ts";
import { createParts, newBackend, problemOf } from "../../support/backend.ts";
import { forward, serve } from "../../support/http.ts";
import { labEnv, tempDir, writeFiles } from "../../support/lab.ts";
import { moto } from "../../support/moto.ts";

const ACCOUNT = "123456789012";
const role = (name, account = ACCOUNT) => `arn:aws:iam::${account}:role/${name}`;
const NO_KEYS = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
const later = (seconds) => new Date(Date.now() + seconds * 1000);

/** moto, behind a proxy that notes who signs each request, and stands in for SSO and a container's agent. */
async function aws({ lifetime = 3600 } = {}) {
  const { endpoint } = await moto();
  const roles = new Map();
  const seen = [];
  const server = await serve(async (call) => {
    const keys = { secretAccessKey: "s", sessionToken: "t", expiration: +later(3600) };
    if (call.url.startsWith("/federation"))
      return { body: JSON.stringify({ roleCredentials: { accessKeyId: "sso", ...keys } }) };
    if (call.url === "/container") {
      return {
        body: JSON.stringify({ AccessKeyId: "container", SecretAccessKey: "s", Token: "t", Expiration: later(3600) }),
      };
    }
    const key = /Credential=([^/]+)/.exec(call.headers.authorization ?? "")?.[1];
    const form = Object.fromEntries(new URLSearchParams(call.url === "/" ? String(call.body) : ""));
    const region = call.headers.authorization?.split("/")[2];
    seen.push({ key, region, by: roles.get(key) ?? key, form, request: `${call.method} ${call.url.split("?")[0]}` });
    if (form.WebIdentityToken === "expired")
      return { status: 400, body: "<ErrorResponse><Error><Code>ExpiredTokenException</Code></Error></ErrorResponse>" };
    const reply = await forward(call, endpoint);
    if (!form.RoleArn) return reply;
    roles.set(/<AccessKeyId>(.*?)</.exec(String(reply.body))[1], form.RoleArn.split("/").at(-1));
    return { ...reply, body: String(reply.body).replace(/(?<=<Expiration>)[^<]+/, later(lifetime).toISOString()) };
  });
  const home = tempDir();
  // The proxy setting leads nowhere, so a tool that ignored the endpoint would fail instead of reaching out.
  const env = (extra = {}) => labEnv({ AWS_ENDPOINT_URL: server.url, HOME: home, ...extra });
  // The SDK's own providers look at this process.
  vi.stubEnv("HOME", home);
  vi.stubEnv("AWS_CONFIG_FILE", join(home, ".aws/config"));
  vi.stubEnv("AWS_ENDPOINT_URL", server.url);
  onTestFinished(() => void vi.unstubAllEnvs());
  const assumed = () =>
    seen
      .filter(({ form }) => form.Action === "AssumeRole")
      .map(({ by, form }) => `${by} > ${form.RoleArn.split("/").at(-1)}`);
  return { url: server.url, home, env, seen, assumed };
}

describe("stackctl's own identity", () => {
  test("assumes each role once, from the caller, and reads as the plan role", async () => {
    const { env, seen, assumed } = await aws();
    const identities = connect(env());
    const settings = { account: "210987654321", role: "deploy", plan_role: "ci/read", external_id: "x-1" };
    expect(identities({ ...settings }, "write")).toBe(identities(settings, "write"));
    expect(seen).toEqual([]);

    const all = ["write", "read"].flatMap((access) =>
      ["eu-west-1", "us-west-2"].map((region) => identities({ ...settings, region }, access)),
    );
    await Promise.all(all.map((identity) => identity.confirmAccount()));
    expect(await all[0].describe()).toBe("arn:aws:sts::210987654321:assumed-role/deploy/stackctl-moto");
    expect(assumed().sort()).toEqual(["testing > deploy", "testing > read"]);
    expect(seen.find(({ form }) => form.RoleArn?.endsWith("read")).form).toMatchObject({
      RoleArn: role("ci/read", "210987654321"),
      ExternalId: "x-1",
    });
    expect(seen.filter(({ form }) => form.Action === "GetCallerIdentity")).toHaveLength(4);
  });

  test("asks for each account's role in that environment's own region", async () => {
    const { env, seen } = await aws();
    const identities = connect(env());
    await identities({ region: "me-south-1", account: "111111111111", role: "deploy" }, "write").confirmAccount();
    const first = seen.length;
    await identities({ region: "eu-west-1", account: "222222222222", role: "deploy" }, "write").confirmAccount();
    expect(seen.slice(first).map(({ form, region }) => `${form.Action} ${region}`)).toEqual([
      "GetCallerIdentity eu-west-1",
      "AssumeRole eu-west-1",
      "GetCallerIdentity eu-west-1",
    ]);
  });

  test("does not assume a role that the caller holds, and neither does a tool", async () => {
    const { env, assumed } = await aws();
    const keys = await (await connect(env())({ role: role("held") }, "write").clientConfig()).credentials();
    const identities = connect(env({ AWS_ACCESS_KEY_ID: keys.accessKeyId, AWS_SESSION_TOKEN: keys.sessionToken }));
    const identity = identities({ role: role("path/held") }, "write");
    const tool = await identity.toolEnv(identity, tempDir());
    expect(await identity.describe()).toContain("assumed-role/held/");
    expect(readFileSync(tool.AWS_CONFIG_FILE, "utf8")).not.toContain("role_arn");
    expect(assumed()).toEqual(["testing > held"]);
  });

  test("signs in with a token alone, and gives a tool the session and not the token", async () => {
    const { env, seen, home } = await aws();
    const webIdentity = { role: role("ci"), file: join(home, "none"), token: "a.b.c", session: "job-7", seconds: 7200 };
    const identity = connect(env(NO_KEYS))({ role: role("ci"), [WEB_IDENTITY]: webIdentity }, "write");
    const tool = await identity.toolEnv(identity, tempDir());
    expect(await identity.describe()).toBe(`arn:aws:sts::${ACCOUNT}:assumed-role/ci/job-7`);
    expect(seen).toMatchObject([
      {
        key: undefined,
        form: { Action: "AssumeRoleWithWebIdentity", WebIdentityToken: "a.b.c", DurationSeconds: "7200" },
      },
      { by: "ci", form: { Action: "GetCallerIdentity" } },
    ]);
    expect(JSON.parse(tool.STACKCTL_AWS_CREDENTIALS).AccessKeyId).toBe(seen[1].key);
    expect(JSON.stringify(tool) + readFileSync(tool.AWS_CONFIG_FILE, "utf8")).not.toContain("a.b.c");
  });

  test("reads a token's file anew, and outlasts the token only while the session is long enough for a tool", async () => {
    const { env, home } = await aws();
    const webIdentity = { role: role("ci"), file: join(writeFiles(home, { jwt: "a.b.c\n" }), "jwt"), token: "jwt" };
    const identity = connect(env(NO_KEYS))({ role: role("ci"), [WEB_IDENTITY]: webIdentity }, "write");
    const { credentials } = await identity.clientConfig();
    onTestFinished(() => void vi.useRealTimers());
    const after = async (minutes) => {
      vi.setSystemTime(later(minutes * 60));
      return (await credentials()).accessKeyId;
    };
    const [first, second] = [await after(0), await after(6)];
    expect(second).not.toBe(first);
    writeFiles(home, { jwt: "expired" });
    expect(await after(30)).toBe(second);
    expect(await problemOf(after(20))).toMatchObject({
      code: "aws-credentials-expired",
      hint: expect.stringContaining(webIdentity.file),
    });
  });

  test("renews credentials that have run out", async () => {
    const { env, assumed } = await aws({ lifetime: -1 });
    const { credentials } = await connect(env())({ role: role("brief") }, "write").clientConfig();
    expect((await credentials()).accessKeyId).not.toBe((await credentials()).accessKeyId);
    expect(assumed()).toEqual(["testing > brief", "testing > brief"]);
  });

  test("S11: gives no client and no tool anything in the wrong account", async () => {
    const identities = connect((await aws()).env());
    const wrong = identities({ account: "999999999999" }, "write");
    const right = identities({ account: ACCOUNT }, "write");
    for (const work of [
      () => wrong.confirmAccount(),
      () => wrong.clientConfig(),
      () => right.toolEnv(wrong, tempDir()),
    ]) {
      expect((await problemOf(work())).message).toContain(
        `aws.account is 999999999999, but the credentials are of account ${ACCOUNT}`,
      );
    }
  });

  test("names a role in the caller's partition, and explains a refusal without quoting the request", async () => {
    const sts = await serve(({ body }) =>
      body.includes("GetCallerIdentity")
        ? {
            body: `<R><GetCallerIdentityResult><Arn>arn:aws-cn:iam::${ACCOUNT}:user/li</Arn></GetCallerIdentityResult></R>`,
          }
        : {
            status: 403,
            body: "<ErrorResponse><Error><Code>AccessDenied</Code><Message>No.\ntoken</Message></Error></ErrorResponse>",
          },
    );
    const identity = connect(labEnv({ AWS_ENDPOINT_URL: sts.url }))({ account: ACCOUNT, role: "deploy" }, "write");
    expect(await problemOf(identity.confirmAccount())).toMatchObject({
      code: "aws-denied",
      message: `access denied: sts:AssumeRole on arn:aws-cn:iam::${ACCOUNT}:role/deploy\nAccessDenied: No.`,
    });
  });

  test("takes keys over AWS_PROFILE as the tools do, and aws.profile over both", async () => {
    const { env, home } = await aws();
    writeFiles(home, {
      ".aws/config": "[profile work]\r\nregion = eu-north-1\r\n[profile bare]\r\nregion = eu-north-1\r\n",
      ".aws/credentials": "[work]\naws_access_key_id = work\naws_secret_access_key = s\n",
    });
    const identities = connect(env({ AWS_PROFILE: "work", AWS_REGION: undefined, AWS_DEFAULT_REGION: undefined }));
    const keyOf = async (settings) =>
      (await (await identities(settings, "read").clientConfig()).credentials()).accessKeyId;
    expect([await keyOf({}), await keyOf({ profile: "work" })]).toEqual(["testing", "work"]);
    expect(await identities({}, "read").region()).toBe("eu-north-1");
    expect(await problemOf(keyOf({ profile: "wrok" }))).toMatchObject({
      code: "aws-unknown-profile",
      hint: 'did you mean "work"?',
    });
    expect((await problemOf(keyOf({ profile: "bare" }))).code).toBe("aws-no-credentials");
  });

  test.each([
    ["missing", {}],
    ["expired", ssoToken(-60)],
  ])("says how to log in when the SSO session is %s", async (_state, token) => {
    const { env, home } = await aws();
    writeFiles(home, { ".aws/config": SSO_PROFILE, ...token });
    expect(await problemOf(connect(env())({ profile: "sso" }, "read").describe())).toMatchObject({
      code: "aws-credentials-expired",
      hint: "run `aws sso login --profile sso`",
    });
  });
});

const SSO_PROFILE = `[profile sso]
sso_session = corp
sso_account_id = ${ACCOUNT}
sso_role_name = Admin
[sso-session corp]
sso_region = us-east-1
sso_start_url = https://example.com/start`;

function ssoToken(seconds) {
  const token = { accessToken: "token", expiresAt: later(seconds).toISOString().replace(/\.\d+/, "") };
  return { [`.aws/sso/cache/${createHash("sha1").update("corp").digest("hex")}.json`]: JSON.stringify(token) };
}

describe("a tool's identity", () => {
  const BOTO = "import botocore.session as s; s.get_session().create_client('sts').get_caller_identity()";
  const run = (program, args, cwd, env) => execa(program, args, { cwd, env, extendEnv: false });

  async function rootModule(url, profile, resources = "") {
    const backend = newBackend();
    const { env } = await moto();
    await createParts(backend, env);
    const s3 = {
      bucket: backend.bucket,
      key: "state",
      profile,
      use_lockfile: true,
      use_path_style: true,
      endpoints: { s3: url },
    };
    return writeFiles(tempDir(), {
      "backend.tf.json": JSON.stringify({ terraform: { backend: { s3 } } }),
      "main.tf": resources,
    });
  }

  test("is nothing without settings, and only the region with that", async () => {
    const identities = connect(labEnv(NO_KEYS));
    const dir = tempDir();
    const of = (settings) => identities(settings, "write").toolEnv(identities({}, "write"), dir);
    expect(await of({})).toEqual({});
    expect(await of({ region: "eu-west-1" })).toEqual({
      AWS_REGION: "eu-west-1",
      AWS_DEFAULT_REGION: "eu-west-1",
    });
    expect(readdirSync(dir)).toEqual([]);
  });

  const STATIC = { ".aws/credentials": "[work]\naws_access_key_id = work\naws_secret_access_key = s\n" };
  const HOP = `[profile hop]\nrole_arn = ${role("hop")}\ncredential_source = Environment`;
  const webIdentity = ({ home }) => ({
    ...NO_KEYS,
    AWS_ROLE_ARN: role("oidc"),
    AWS_WEB_IDENTITY_TOKEN_FILE: join(home, "jwt"),
  });
  test.each([
    ["keys", "testing", {}, undefined, () => ({})],
    ["a profile, whatever keys are set", "work", STATIC, "work", () => ({})],
    ["a profile that starts from keys", "hop", { ".aws/config": HOP }, "hop", () => ({})],
    [
      "SSO",
      "sso",
      { ".aws/config": SSO_PROFILE, ...ssoToken(7200) },
      undefined,
      () => ({ ...NO_KEYS, AWS_PROFILE: "sso" }),
    ],
    ["a web identity", "oidc", { jwt: "a.b.c" }, undefined, webIdentity],
    [
      "a container",
      "container",
      {},
      undefined,
      ({ url }) => ({ ...NO_KEYS, AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/container` }),
    ],
  ])("from %s, is the role for boto and the caller for tofu's state", async (_kind, caller, files, profile, extra) => {
    const lab = await aws();
    writeFiles(lab.home, files);
    const env = lab.env(extra(lab));
    const identities = connect(env);
    const deploy = identities({ profile, role: role("deploy") }, "write");
    await deploy.describe();
    expect(lab.assumed().at(-1)).toBe(`${caller} > deploy`);
    const tool = await deploy.toolEnv(identities({ profile }, "write"), tempDir());
    const toolEnv = { ...env, ...tool };

    lab.seen.length = 0;
    await run("python3", ["-c", BOTO], lab.home, toolEnv);
    expect([lab.assumed().at(-1), lab.seen.at(-1).by]).toEqual([`${caller} > deploy`, "deploy"]);

    for (const [stateProfile, expected] of [
      [tool[STATE_PROFILE], caller],
      [undefined, "deploy"],
    ]) {
      await run("tofu", ["init"], await rootModule(lab.url, stateProfile), toolEnv);
      expect(lab.seen.at(-1)).toMatchObject({ request: expect.stringContaining("/state-"), by: expected });
    }
  });

  test("starts from the session of an MFA code that is asked for once, in whatever region", async () => {
    const lab = await aws();
    const serial = `arn:aws:iam::${ACCOUNT}:mfa/phone`;
    const admin = `[profile admin]\nrole_arn = ${role("admin")}\nsource_profile = work\nmfa_serial = ${serial}\n`;
    const hop = `[profile hop]\nrole_arn = ${role("hop")}\nsource_profile = admin\n`;
    writeFiles(lab.home, { ...STATIC, ".aws/config": admin + hop });
    const env = lab.env({ ...NO_KEYS, AWS_PROFILE: "hop" });
    const ask = vi.fn(async () => "123 456");
    const identities = connect(env, ask);
    expect(await identities({}, "write").toolEnv(undefined, tempDir())).toEqual({});
    expect(ask).not.toHaveBeenCalled();

    const state = identities({ region: "eu-west-1" }, "write");
    const deploy = identities({ region: "us-west-2", profile: "hop", role: role("deploy") }, "write");
    const [own, other] = await Promise.all([state, deploy].map((one) => one.toolEnv(state, tempDir())));
    for (const [tool, by] of [
      [own, "hop"],
      [other, "deploy"],
    ]) {
      await run("tofu", ["init"], await rootModule(lab.url, undefined), { ...env, ...tool });
      expect(lab.seen.at(-1)).toMatchObject({ request: expect.stringContaining("/state-"), by });
    }
    expect(ask.mock.calls).toEqual([[`MFA code for ${serial}:`]]);
    expect(lab.seen.flatMap(({ form }) => form.TokenCode ?? [])).toEqual(["123456"]);

    expect((await problemOf(connect(env)({}, "read").describe())).hint).toContain("export-credentials --profile hop");
    expect((await problemOf(connect(env, async () => "yes")({}, "read").describe())).message).toContain("six digits");
  });

  test("lets tofu renew its role in the middle of an apply, with no key on disk", async () => {
    const lab = await aws({ lifetime: 2 });
    const env = lab.env({ AWS_SECRET_ACCESS_KEY: "the-secret-key" });
    const identities = connect(env);
    const as = (name) => identities({ region: "us-east-1", role: role(name), external_id: "x=1" }, "write");
    const tool = await as("deploy").toolEnv(as("state"), tempDir());
    expect(readFileSync(tool.AWS_CONFIG_FILE, "utf8")).not.toContain("the-secret-key");
    expect(statSync(tool.AWS_CONFIG_FILE).mode & 0o777).toBe(0o600);

    const slow = 'resource "terraform_data" "slow" {\n provisioner "local-exec" { command = "sleep 3" }\n}';
    const dir = await rootModule(lab.url, tool[STATE_PROFILE], slow);
    await run("tofu", ["init"], dir, { ...env, ...tool });
    lab.seen.length = 0;
    await run("tofu", ["apply", "-auto-approve"], dir, { ...env, ...tool });
    const writes = lab.seen.filter(({ request }) => request.startsWith("PUT"));
    const [locked, saved] = [writes[0], writes.at(-1)];
    expect([locked, saved]).toMatchObject([
      { by: "state", request: expect.stringMatching(/tflock$/) },
      { by: "state", request: expect.stringMatching(/state$/) },
    ]);
    expect(saved.key).not.toBe(locked.key);
    expect(new Set(lab.assumed())).toEqual(new Set(["testing > state"]));
    expect(lab.seen.find(({ form }) => form.RoleArn).form.ExternalId).toBe("x=1");
  });

  test("on an instance starts from its metadata, keeps the profile's endpoint, and takes no line break", async () => {
    const caller = { source: { kind: "instance" }, profile: { endpoint_url: "http://127.0.0.1:1", mfa_serial: "no" } };
    const write = (arn) => configFor({ caller, role: { arn, session: "s" } }, { caller }, tempDir(), labEnv());
    expect(readFileSync((await write(role("a"))).AWS_CONFIG_FILE, "utf8")).toContain(
      `[profile stackctl-deploy]\nendpoint_url = http://127.0.0.1:1\ncredential_source = Ec2InstanceMetadata\nrole_arn = ${role("a")}\n`,
    );
    expect((await problemOf(write("a\nb = c"))).code).toBe("aws-invalid-setting");
  });
});
