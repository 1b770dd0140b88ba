import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../support/cli.ts";
import { labEnv } from "../support/lab.ts";

test("the merge base is evaluated for every change that settings can reach, however they reach it", async () => {
  const shop = project(
    {
      "stackctl.yaml": "version: 1\nproject: shop\nimport: [catalogue/*.yaml, chosen/*.yaml]\n",
      "live/dev/env.yaml": `stacks:
  db: {source: module, inputs: {value: '\${vars.size}\${vars.zone}'}}
  extra: {source: module, enabled: '\${file("switch") == "on"}'}
`,
      "elsewhere/size.yaml": "vars: {size: small}\n",
      "catalogue/zone.yaml": "vars: {zone: a}\n",
      "many/zone.yaml": "vars: {zone: b}\n",
      "module/main.tf": 'variable "value" { default = "" }\n',
      switch: "on",
    },
    labEnv(),
  );
  const link = (to: string, from: string) => symlinkSync(to, join(shop.root, from));
  link("../elsewhere/size.yaml", "catalogue/size.yaml");
  link("many", "chosen");
  shop.commit();
  async function after(change: () => void) {
    change();
    const { stacks, diagnostics } = await shop.ok("list dev/db --affected=HEAD");
    shop.git("reset", "-q", "--hard");
    shop.git("clean", "-qfd");
    return [...stacks.map(({ reason }: any) => reason), ...diagnostics.map(({ code }: any) => code)];
  }

  const changed = ["inputs.value changed"];
  expect(await after(() => shop.write({ "elsewhere/size.yaml": "vars: {size: large}\n" }))).toEqual(changed);
  expect(await after(() => shop.write({ "many/zz.yaml": "vars: {zone: c}\n" }))).toEqual(changed);
  expect(await after(() => shop.write({ switch: "off" }))).toEqual(["deleted-stack"]);
  const redirect = () => {
    rmSync(join(shop.root, "chosen"));
    link("elsewhere", "chosen");
  };
  expect(await after(redirect)).toEqual(changed);
});
