import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { newBackend } from "../support/backend.ts";
import { project } from "../support/cli.ts";
import { moto } from "../support/moto.ts";

test.each(["tofu", "terraform"])("%s: what a module names is real and is source, and no more", async (binary) => {
  const repo = project({
    ".gitignore": "dist/\n*.auto.tfvars\n.terraform.lock.hcl\n",
    "stackctl.yaml": "version: 1\nproject: shop\n",
    "live/dev/env.yaml": "{}\n",
    "live/stacks.yaml": `stacks:
  a:
    source: modules/app
    tofu: {binary: ${binary}}
    inputs: {which: b, policy: ../../policy/dev.json}
`,
    "modules/app/main.tf": `variable "which" { ${binary === "terraform" ? "const = true" : ""} }
      variable "policy" {}
      module "m" { source = "../\${var.which}" }
      resource "terraform_data" "it" {
        input = file(var.policy)
        provisioner "local-exec" { command = "find ../../site -type f | sort > ../../out/found.txt" }
      }`,
    "modules/app/a.auto.tfvars": "",
    "modules/app/.terraform.lock.hcl": "",
    "modules/app/dist/x.js": "",
    "modules/b/main.tf": 'resource "terraform_data" "b" {}',
    "modules/c/main.tf": "",
    "policy/dev.json": "{}",
    "out/.keep": "",
    "site/a.html": "",
    "site/css/b.css": "",
  });
  repo.commit();
  await repo.ok("apply dev --yes");
  expect(repo.read("out/found.txt")).toBe("../../site/a.html\n../../site/css/b.css\n");

  const pending = async () => (await repo.run("list --pending --quiet")).all;
  for (const path of ["modules/app/dist", "modules/app/.terraform.lock.hcl"])
    rmSync(join(repo.root, path), { recursive: true });
  repo.write({ "modules/c/main.tf": "# not called", "policy/prod.json": "{}" });
  expect(await pending()).not.toContain("dev/a");

  // The source is read in the same way for both tools.
  const files = ["modules/b/main.tf", "site/css/b.css", "policy/dev.json", "modules/app/a.auto.tfvars"];
  for (const path of binary === "tofu" ? files : files.slice(0, 1)) {
    const before = repo.read(path);
    repo.write({ [path]: `${before}\n` });
    expect([path, await pending()]).toEqual([path, "dev/a"]);
    repo.write({ [path]: before });
  }
});

test("stacks that migrate wrote are not taken to have their state elsewhere", async () => {
  const { env } = await moto();
  const { bucket } = newBackend();
  const settings = (key: string) => `bucket = "${bucket}"\nkey = "${key}"\nregion = "us-east-1"\nuse_lockfile = true`;
  const remoteState = (key: string, more = "") =>
    `remote_state {\nbackend = "s3"\n${more}\nconfig = {\n${settings(key)}\n}\n}\n`;
  const backend = (body: string) => `terraform {\nbackend "s3" {\n${body}\n}\n}\n`;
  const repo = project(
    {
      "dev/written/terragrunt.hcl": "",
      "dev/written/main.tf": backend(settings("written")),
      "dev/partial/terragrunt.hcl": remoteState("partial"),
      "dev/partial/main.tf": backend('key = "set-by-terragrunt"'),
      "dev/generated/terragrunt.hcl": `generate "b" {\npath = "b.tf"\nif_exists = "overwrite"\ncontents = <<EOT\n${backend(settings("generated"))}locals { a = 1 }\nEOT\n}\n`,
      "dev/generated/main.tf": "",
      "dev/replaced/terragrunt.hcl": remoteState(
        "replaced",
        'generate = { path = "backend.tf", if_exists = "overwrite" }',
      ),
      "dev/replaced/main.tf": "",
      "dev/replaced/backend.tf": backend(settings("replaced")),
    },
    env,
  );
  repo.commit();
  await repo.ok("migrate terragrunt");
  // None of them has been applied.
  for (const file of ["stackctl.yaml", "live/dev/env.yaml", "live/stacks.yaml"].filter(repo.exists)) {
    repo.write({ [file]: repo.read(file).replace("must_exist: true", "must_exist: false") });
  }
  const { stacks, codes } = await repo.ok("run-all plan");
  expect([stacks.length, codes]).toEqual([4, []]);
});
