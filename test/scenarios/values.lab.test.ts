import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { chain } from "../support/chain.ts";
import { filesHolding } from "../support/cli.ts";

describe.each(["tofu", "terraform"])("with %s", (binary) => {
  test("large values, template syntax and awkward scalars arrive as they were written", async () => {
    const long = 'é\\"\t${a}%{b}\n'.repeat(20_000);
    const wide = Object.fromEntries(Array.from({ length: 5000 }, (_, at) => [`key ${at}`, `value ${at}`]));
    const types = {
      long: "string",
      wide: "map(string)",
      literal: "any",
      upstream: "any",
      account: "string",
      release: "string",
      big: "number",
      nothing: "string",
      word: "string",
      empty: "string",
    };
    const shop = chain({
      "long.txt": long,
      "live/stacks.yaml": `defaults: {tofu: {binary: ${binary}}}
stacks:
  origin: {source: modules/origin}
  echo:
    source: modules/echo
    inputs:
      long: \${file("long.txt")}
      wide: ${JSON.stringify(wide)}
      literal: $\${aws:username}
      upstream: \${outputs.origin.text}
      account: 012345678901
      release: 1.10
      big: 9007199254740993
      nothing: null
      word: no
      empty: ""
`,
      "modules/origin/main.tf": 'output "text" { value = "$${x} %%{y} {{ z }}" }\n',
      "modules/echo/main.tf": Object.entries(types)
        .map(([name, type]) => `variable "${name}" { type = ${type} }\noutput "${name}" { value = var.${name} }\n`)
        .join(""),
    });
    await shop.ok("apply --yes");
    const { stdout } = await shop.run("output dev/echo --json");
    expect(stdout).toContain('"big": 9007199254740993');
    expect(JSON.parse(stdout)["dev/echo"]).toEqual({
      long,
      wide,
      literal: "${aws:username}",
      upstream: "${x} %{y} {{ z }}",
      account: "012345678901",
      release: "1.10",
      big: expect.any(Number),
      nothing: null,
      word: "no",
      empty: "",
    });
  });
});

test("one module serves two environments at once, and its folder stays as it was", async () => {
  const shop = chain({ "live/prod/env.yaml": "vars: {cidr: 10.1.0.0/16}\n" });
  shop.commit();
  await shop.ok("apply */net --yes --parallelism 2");
  expect(await shop.outputs("net")).toMatchObject({
    "dev/net": { cidr: "10.0.0.0/16" },
    "prod/net": { cidr: "10.1.0.0/16" },
  });
  expect(JSON.parse(shop.read("stackctl.state/shop/prod/net/terraform.tfstate")).outputs.cidr.value).toBe(
    "10.1.0.0/16",
  );
  expect(readdirSync(join(shop.root, "modules/net"))).toEqual(["main.tf"]);
  expect(shop.git("status", "--porcelain")).toBe("");
});

test.each([
  ["an input", "net_id: $", "netid: $", "unknown-input", 9, '"net_id"'],
  ["an output", "outputs.net.cidr", "outputs.net.cdir", "unknown-output", 10, '"cidr"'],
  ["a key", "source: modules/db", "sorce: modules/db", "unknown-key", 7, '"source"'],
  ["a stack's name", "outputs.db.id", "outputs.dbb.id", "unknown-stack", 14, 'db"'],
])("misspelling %s is an error with its line and the nearest name", async (_what, right, wrong, code, line, near) => {
  const shop = chain();
  shop.edit("live/stacks.yaml", right, wrong);
  const { exit_code, diagnostics } = await shop.json("plan");
  expect(exit_code).toBe(1);
  expect(diagnostics).toContainEqual(
    expect.objectContaining({ code, file: "live/stacks.yaml", line, hint: expect.stringContaining(near) }),
  );
});

test("a cycle shows its path and its lines", async () => {
  const shop = chain();
  shop.edit("live/stacks.yaml", "${vars.cidr}", "${outputs.app.id}");
  const { exitCode, stderr } = await shop.run("plan");
  expect(exitCode).toBe(1);
  expect(stderr).toContain("dev/net → dev/app → dev/db → dev/net");
  for (const line of [5, 14, 9]) expect(stderr).toContain(`live/stacks.yaml:${line}:`);
});

test("a field of a sensitive output arrives typed in a plain variable, and shows nowhere", async () => {
  const marker = "marker-7f3a9c";
  const shop = chain({
    "modules/net/secret.tf": `output "login" {
  sensitive = true
  value     = { password = join("-", ["marker", "7f3a9c"]), port = 5432 }
}
`,
    "modules/db/secret.tf": `variable "password" { type = string }
variable "port" {}
resource "terraform_data" "login" { input = { url = "db://\${var.password}", port = var.port } }
output "port" { value = var.port }
output "url" { value = terraform_data.login.output.url }
`,
    "live/secret.yaml":
      "stacks:\n  db:\n    inputs:\n      password: ${outputs.net.login.password}\n      port: ${outputs.net.login.port}\n",
  });
  const commands = [
    "plan dev/db... --out-dir out --report out/plan.html",
    "apply --plans out --report out/apply.json --report out/apply.md",
    "render dev/db",
    "output dev/db...",
    "plan dev/db... --destroy",
  ];
  for (const command of commands) {
    const { all, exitCode } = await shop.run(command);
    expect(exitCode, all).toBe(0);
    expect(all, command).not.toContain(marker);
  }
  for (const dir of [".stackctl", "out", "stackctl.state/shop/_stackctl"])
    expect(filesHolding(join(shop.root, dir), marker)).toEqual([]);
  expect((await shop.outputs("dev/db"))["dev/db"]).toMatchObject({ port: 5432, url: `db://${marker}` });
  expect((await shop.run("output dev/db --key url")).exitCode).toBe(1);
});
