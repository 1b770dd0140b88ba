import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SecretsManager } from "@aws-sdk/client-secrets-manager";
import { SSM } from "@aws-sdk/client-ssm";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { openStore } from "../../src/state/registry.ts";
import { fixture as ansible } from "../contract/ansible.ts";
import { fixture as kubectl } from "../contract/kubectl.ts";
import { fixture as pulumi } from "../contract/pulumi.ts";
import { fixture as tofu } from "../contract/tofu.ts";
import { awsCaller, callerIn, newBackend } from "../support/backend.ts";
import { s3Root } from "../support/chain.ts";
import { filesHolding, project } from "../support/cli.ts";
import { tempDir, writeFiles } from "../support/lab.ts";
import { moto } from "../support/moto.ts";

/** In every secret. No secret is part of another, so each must be hidden on its own account. */
const MARKER = randomBytes(8).toString("hex");
const from = (source: string) => `${source}-${MARKER}-${source}`;
const LINES = `${from("line1")} "quoted" <&>\n  ${from("line2")}\n`;
const NAME = `secrets-${randomBytes(4).toString("hex")}`;
const SOPS = "sops('live/secrets.sops.yaml')";

/** Prints what it is given in clear, as a careless module does. */
const ORIGIN = `
variable "path" {}
variable "token" { sensitive = true }
resource "terraform_data" "this" {
  input = var.token
  provisioner "local-exec" { command = "echo printed $TOKEN $VARIABLE $(cat note.txt) $TF_ENCRYPTION" }
}
output "login" {
  value     = { password = file(var.path) }
  sensitive = true
}
`;

const EVERY_STACK = {
  env_vars: { TOKEN: `\${${SOPS}.env}` },
  generate: { "note.txt": `\${${SOPS}.generate}` },
  hooks: { before_apply: [["sh", "-c", 'echo "hook printed $TOKEN"']] },
};

/** The fixtures' inputs: what each is written as, and what must arrive. */
const INPUTS = {
  text: [`\${${SOPS}.lines}`, LINES],
  literal: [`\${${SOPS}.word}`, from("sops")],
  digits: [`\${ssm('${NAME}')}`, from("ssm")],
  release: [`\${fromjson(secretsmanager('${NAME}')).key}`, from("manager")],
  word: ["${secret(getenv('MARKED'))}", from("marked")],
  empty: [`user:\${${SOPS}.part}@host`, `user:${from("part")}@host`],
  password: ["${outputs.origin.login.password}", from("output")],
};
const column = (index: number) => Object.fromEntries(Object.entries(INPUTS).map(([name, row]) => [name, row[index]]));

async function plantSecrets(root: string, outside: string, aws: Awaited<ReturnType<typeof moto>>) {
  const config = { ...(await awsCaller(aws.env).clientConfig()), endpoint: aws.endpoint };
  await new SSM(config).putParameter({ Name: NAME, Type: "SecureString", Value: from("ssm") });
  await new SecretsManager(config).createSecret({ Name: NAME, SecretString: JSON.stringify({ key: from("manager") }) });
  const others = ["env", "generate", "part", "passphrase"].map((name) => [name, from(name)]);
  writeFiles(root, {
    "live/secrets.sops.yaml": stringify({ lines: LINES, word: from("sops"), ...Object.fromEntries(others) }),
  });
  writeFiles(outside, { password: from("output") });
  const options = { cwd: root, env: aws.env, extendEnv: false };
  const { stderr } = await execa("age-keygen", ["-o", join(outside, "key")], options);
  await execa(
    "sops",
    ["--encrypt", "--in-place", "--age", /age1\w+/.exec(stderr)![0], "live/secrets.sops.yaml"],
    options,
  );
}

/** The command lines of a process and all its descendants. */
async function commandLines(ancestor: number) {
  const { stdout } = await execa("ps", ["-A", "-o", "pid=,ppid="], { lines: true });
  const rows = stdout.map((row) => row.trim().split(/\s+/).map(Number));
  const family = [ancestor];
  for (const parent of family) family.push(...rows.filter((row) => row[1] === parent).map((row) => row[0]!));
  return (await execa("ps", ["-ww", "-o", "args=", "-p", family.join(",")], { lines: true, reject: false })).stdout;
}

test("a secret from any source reaches each tool, and nothing that people or CI can read", {
  timeout: 900_000,
}, async () => {
  const aws = await moto();
  const { bucket, yaml } = s3Root();
  const [root, outside, artefacts] = [tempDir(), tempDir(), tempDir()];
  await plantSecrets(root, outside, aws);
  const env = {
    ...aws.env,
    SOPS_AGE_KEY_FILE: join(outside, "key"),
    MARKED: from("marked"),
    VARIABLE: from("variable"),
  };
  const passphrase = `\${${SOPS}.passphrase}`;
  const stacks: Record<string, object> = {
    origin: {
      source: "modules/origin",
      inputs: { path: join(outside, "password"), token: "${getenv('VARIABLE')}" },
      tofu: { encryption: { passphrase } },
    },
  };
  const subjects = await Promise.all(
    [tofu, pulumi, ansible, kubectl].map(async ({ tool, start }) => {
      const subject = await start({ dir: tempDir(), env: aws.env });
      onTestFinished(() => subject.stop?.());
      writeFiles(join(root, "modules", tool), subject.files);
      Object.assign(env, subject.env);
      const inputs = { ...subject.stack.inputs, ...column(0), big: 1, nothing: null };
      const own = tool === "pulumi" ? { pulumi: { passphrase } } : {};
      stacks[tool] = { tool, source: `modules/${tool}`, ...subject.stack, ...own, inputs };
      return subject;
    }),
  );
  const files = { "live/dev/env.yaml": stringify({ defaults: EVERY_STACK, stacks }), "modules/origin/main.tf": ORIGIN };
  const cli = project({ "stackctl.yaml": yaml, ...files }, env, root);

  const printed: string[] = [];
  const processes = new Set<string>();
  async function run(...args: string[]) {
    const running = cli.run(args);
    for (let ended = false; !ended; ended = await Promise.race([running.then(() => true), sleep(1000, false)])) {
      for (const line of await commandLines(running.pid!)) processes.add(line);
    }
    const { all, exitCode } = await running;
    expect(exitCode, all).toBe(0);
    printed.push(...all.split("\n"));
  }
  const reports = (name: string) =>
    ["html", "md", "json"].flatMap((type) => ["--report", join(artefacts, `${name}.${type}`)]);
  await run("apply", "origin", "--yes", ...reports("origin"));
  await run("plan", "--out-dir", artefacts, ...reports("plan"));
  await run("apply", "!origin", "--plans", artefacts, ...reports("apply"));
  await run("output");
  await run("render");

  for (const subject of subjects) expect(await subject.deployed()).toMatchObject(column(1));
  expect(printed.join("\n")).toMatch(/: printed \(secret\) \(secret\) \(secret\)/);
  expect(printed.filter((line) => line.includes("hook printed (secret)"))).toHaveLength(5);
  expect([...processes].filter((line) => !line.includes("run.js"))).not.toEqual([]);
  expect([...printed, ...processes].filter((line) => line.includes(MARKER))).toEqual([]);
  expect([root, artefacts, aws.env.HOME!].flatMap((dir) => filesHolding(dir, MARKER))).toEqual([]);

  // Sampling misses short processes. The logs have every one that stackctl starts, masked.
  const logs = filesHolding(join(root, ".stackctl/logs"), "$ ").map((file) => readFileSync(file, "utf8"));
  const started = logs.join("\n").match(/^\$ .*/gm);
  expect(started?.filter((line) => line.includes("(secret)"))).toEqual([]);

  const store = openStore(newBackend({ bucket }), callerIn(aws.env), aws.env);
  const keys = [...(await store.list("shop/_stackctl/")), "shop/dev/origin/terraform.tfstate"];
  expect(keys.filter((key) => key.includes("/receipts/"))).toHaveLength(5);
  for (const key of keys) expect(String(await store.read(key)), key).not.toContain(MARKER);
});
