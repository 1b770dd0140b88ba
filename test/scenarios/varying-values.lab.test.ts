import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { apply } from "../../src/engine/operations/apply.ts";
import { select } from "../../src/engine/select/select.ts";
import { project } from "../support/cli.ts";
import { openProject } from "../support/context.ts";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";

function stamped() {
  const outside = writeFiles(tempDir(), { image: "v1" });
  const files = {
    "stackctl.yaml": "version: 1\nproject: shop\n",
    "live/dev/env.yaml": `stacks:
  build:
    source: build
    inputs: {ttl: '\${getenv("TTL", "1h")}', image_file: ${join(outside, "image")}, token: '\${secret(getenv("KEY"))}'}
  app:
    source: app
    inputs: {built: '\${outputs.build.at}', session: '\${outputs.build.session}'}
    env_vars: {BUILT: '\${outputs.build.at}'}
`,
    "build/main.tf": `variable "ttl" {}
variable "image_file" {}
variable "token" {}
data "local_file" "image" { filename = var.image_file }
resource "terraform_data" "this" {
  triggers_replace = { label = "\${data.local_file.image.content}-\${plantimestamp()}", until = timeadd(plantimestamp(), var.ttl) }
}
output "at" { value = plantimestamp() }
output "session" {
  value     = sha1(plantimestamp())
  sensitive = true
}
`,
    "app/main.tf": `variable "built" {}
variable "session" {}
resource "terraform_data" "this" {
  input            = "built at \${var.built}"
  triggers_replace = var.session
}
`,
  };
  return { files, outside };
}

test("a timestamp passes, also in a dependent's own job, and a real change beside it does not", async () => {
  const { files, outside } = stamped();
  const shop = project(files, labEnv({ KEY: "of-the-apply" }));
  await shop.ok("plan --out-dir plans", { env: { KEY: "of-the-plan" } });

  const longer = await shop.json("apply dev/build --plans plans", { env: { TTL: "1000h" } });
  expect(longer.diagnostics[0].message).toContain("triggers_replace.until was approved as");
  writeFiles(outside, { image: "v2" });
  const newer = await shop.json("apply dev/build --plans plans");
  expect(newer.diagnostics[0].message.split("\n").slice(1)).toEqual([
    expect.stringContaining('triggers_replace.label was approved as "v1-'),
  ]);

  writeFiles(outside, { image: "v1" });
  async function varied(id: string) {
    const { notes } = (await shop.ok(`apply ${id} --plans plans`)).stack(id);
    return notes.map((note: string) => note.replace(" differs in every plan, so it counted as unknown", ""));
  }
  expect(await varied("dev/build")).toEqual([
    "terraform_data.this: triggers_replace.label",
    "terraform_data.this: triggers_replace.until",
    "output.at",
    "output.session",
  ]);
  expect(await varied("dev/app")).toEqual(["terraform_data.this: input", "terraform_data.this: triggers_replace"]);

  // This apply was held to no approval, so nothing says that only the time has changed.
  await shop.ok("apply dev/build --yes");
  expect((await shop.json("apply dev/app --plans plans")).codes).toEqual(["beyond-approval"]);
});

test("a terminal is asked once about a plan with a timestamp", async () => {
  const shop = project(stamped().files);
  const context = await openProject(shop.root, { access: "write", env: labEnv({ KEY: "a-key" }) });
  let asked = 0;
  const confirm = () => setTimeout(1000, ++asked > 0);
  const selection = await select(context, { selectors: [] });
  const { stacks } = await apply(selection, { emit: () => {}, confirm }, { mode: "normal" });
  expect([asked, ...stacks.map(({ status }) => status)]).toEqual([1, "applied", "applied"]);
});
