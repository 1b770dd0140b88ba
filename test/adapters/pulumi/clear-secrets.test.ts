import { expect, test } from "vitest";
import { SECRET, SIGNATURE } from "../../../src/adapters/pulumi/checkpoint.ts";
import { clearSecretNotes, refuseClearSecrets } from "../../../src/adapters/pulumi/clear-secrets.ts";
import { Secret } from "../../../src/core/values.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";

const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
const MARKED = { [SIGNATURE]: SECRET, ciphertext: "[secret]" };
const CAREFUL = 'config.requireSecret("password"); // not\n// config.require("password")';
const CARELESS = 'config.require("password")';

const program = (code: string, password = "password-marker") => ({
  stack: { id: "dev/app", positionOf: () => ({ file: "env.yaml", line: 1, column: 1 }) },
  project: "app",
  dir: writeFiles(tempDir(), { "index.ts": code }),
  inputs: new Map([["app:password", new Secret(password)]]),
});

function verdict(inputs: Record<string, unknown>, code: string, password?: string): Promise<string> {
  const urn = "urn:pulumi:dev.app::app::db:Instance::main";
  const started = [{ op: "create", urn, type: "db:Instance", new: { urn, inputs } }];
  return refuseClearSecrets({ started }, program(code, password)).then(
    () => "passes",
    (thrown) => thrown.diagnostics[0].message,
  );
}

test("a secret that the preview shows unmarked is refused, however the program reads it", async () => {
  for (const url of ["pg://[secret]@host", btoa("password-marker")]) {
    expect(await verdict({ url }, "read(key)")).toBe(
      "dev/app would store a secret in clear, in url of db:Instance::main",
    );
  }
  expect(await verdict({ url: MARKED }, CARELESS)).toBe("passes");
});

test("a secret that is read as plain text is refused where the preview has unknown values", async () => {
  for (const code of [CARELESS, "cfg.get('password')", 'c.RequireObject<Login>("password")']) {
    expect(await verdict({ url: UNKNOWN }, code), code).toContain('reads the secret input "password" as plain text');
  }
  const careful = [CAREFUL, `pulumi.secret(${CARELESS})`, 'config.require_secret("password")', 'row.get("password")'];
  for (const code of careful) expect(await verdict({ url: UNKNOWN }, code), code).toBe("passes");
});

test("a secret that is a common word may stand in a preview by chance", async () => {
  const engine = '; const engine = "postgres"';
  expect(await verdict({ engine: "[secret]" }, engine + CAREFUL, "postgres")).toBe("passes");
  expect(await verdict({ user: "[secret]" }, CARELESS + engine, "postgres")).toContain("in clear, in user of");
});

test("a secret that a provider has returned unmarked is named after the apply", async () => {
  expect(await clearSecretNotes('{"echo": "login password-marker"}', program(CAREFUL))).toEqual([
    expect.stringContaining("inputs.password in clear"),
  ]);
  expect(await clearSecretNotes('{"name": "admin-role"}', program(CAREFUL, "admin"))).toEqual([]);
});
