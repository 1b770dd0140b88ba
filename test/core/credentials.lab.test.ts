import { execaSync } from "execa";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Credential, namesCredential } from "../../src/core/credentials.ts";
import { Masker } from "../../src/core/masker.ts";
import { Numeral, redact, Secret, Unknown } from "../../src/core/values.ts";
import { labEnv } from "../support/lab.ts";

test("a name says that it holds a credential, and not a fact about one", () => {
  const credentials = `PASSWORD DB_PASSWORD PGPASSWORD MYSQL_PWD DB_PASS GITHUB_TOKEN GH_PAT ARM_CLIENT_SECRET
    TLS_PRIVATE_KEY AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN DD_API_KEY SOPS_AGE_KEY PULUMI_CONFIG_PASSPHRASE
    GOOGLE_CREDENTIALS SECRET_KEY_BASE DB_PASSWORD_PROD API_TOKEN_2 PRIVATE_KEY_B64 TF_VAR_db_password
    TF_VAR_adminPassword TF_TOKEN_app_terraform_io ACTIONS_ID_TOKEN_REQUEST_TOKEN npm_config__authToken`;
  const others = `AWS_ACCESS_KEY_ID KMS_KEY_ID KMS_KEY STATE_KEY CACHE_KEY SSH_PUBLIC_KEY PWD OLDPWD PATH COMPASS
    AWS_WEB_IDENTITY_TOKEN_FILE DB_SECRET_ARN DB_SECRET_NAME TF_VAR_password_length TOKEN_TTL SECRETS_BUCKET
    TOKENIZERS_PARALLELISM ACTIONS_ID_TOKEN_REQUEST_URL GIT_ASKPASS TF_VAR_key TF_VAR_key_name SSH_AUTH_SOCK`;
  expect(credentials.split(/\s+/).filter((name) => !namesCredential(name))).toEqual([]);
  expect(others.split(/\s+/).filter(namesCredential)).toEqual([]);
});

test("inherited credentials are masked, but not switches, placeholders or paths", () => {
  const masker = new Masker({
    TF_VAR_db_password: "hunter2",
    USE_TOKEN: "true",
    AWS_SECRET_ACCESS_KEY: "test",
    GOOGLE_APPLICATION_CREDENTIALS: "/keys/gcp.json",
    REGION: "eu-west-1",
  });
  expect(masker.mask("hunter2 true test /keys/gcp.json eu-west-1")).toBe("(secret) true test /keys/gcp.json eu-west-1");
});

test("a credential is concealed in what is shown, and stays plain in what goes to a tool", () => {
  const masker = new Masker();
  masker.add([new Credential("tok-12345678"), new Credential("x9"), new Credential("31415926"), new Secret("hunter2")]);
  const value = { url: "https://tok-12345678@host", pin: "x9", code: Numeral.of(31415926), pw: "hunter2", open: "x99" };
  const hidden = "(secret)";
  expect(redact(masker.conceal(value))).toEqual({ url: hidden, pin: hidden, code: hidden, pw: hidden, open: "x99" });
  expect(redact(masker.restoreMarks(value))).toEqual({ ...value, pw: hidden });
  expect(redact(masker.conceal({ byKey: { "tok-12345678": "a" } }))).toEqual({ byKey: hidden });
  expect(Object.keys(masker.conceal({ "tok-12345678": new Unknown() }) as object)).toEqual([hidden]);
});

test("a weak password that is a word in a name does not hide the whole map", () => {
  const masker = new Masker();
  masker.add([new Credential("postgres"), new Secret("orders-db")]);
  const outputs = { "dev/orders-db": { postgres_port: "5432" } };
  expect(masker.conceal(outputs)).toEqual(outputs);
});

test("the value that a credential replaces is masked too", () => {
  const masker = new Masker({ DB_PASSWORD: "new-password-2" });
  masker.addReplaced(
    { url: "db://app:old-password-1@host", size: "small", list: ["first-one"] },
    { url: "db://app:new-password-2@host", size: "large", list: ["new-password-2"] },
  );
  expect(masker.mask("db://app:old-password-1@host small first-one")).toBe("db://app:(secret)@host small (secret)");
});

test("a secret with quotes and backslashes is masked however Python and a shell nest their quoting", () => {
  const unit = fc.constantFrom("a", "\\", "'", '"', "é", "<", "\t", "$", "{");
  const secrets = fc.sample(fc.string({ unit, minLength: 1, maxLength: 6 }), { seed: 7, numRuns: 40 });
  const script = `import json, shlex, sys
ways = [repr, json.dumps, lambda text: json.dumps(text, ensure_ascii=False), shlex.quote]
print(json.dumps([[c(b(a(s))) for a in ways for b in ways for c in ways + [str]] for s in json.load(sys.stdin)]))`;
  const whole = secrets.map((middle) => `HEAD${middle}TAIL`);
  const { stdout } = execaSync("python3", ["-c", script], { input: JSON.stringify(whole), env: labEnv() });
  for (const [index, printed] of (JSON.parse(stdout) as string[][]).entries()) {
    const masker = new Masker();
    masker.add(new Secret(whole[index]!));
    expect(printed.filter((text) => /HEAD|TAIL/.test(masker.mask(text)))).toEqual([]);
  }
});
