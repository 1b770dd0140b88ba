import { expect, test } from "vitest";
import { project } from "../../support/cli.ts";

const release = (version: string) => `release: {version: ${version}}\n`;
const gated = (version: string) => `promotion: {from: dev, gate: true}\n${release(version)}`;

test("in one run a gated stack follows its namesake, and passes only with what that applies", async () => {
  const shop = project({
    "stackctl.yaml": "version: 1\nproject: shop\n",
    "live/stacks.yaml": 'stacks: {app: {source: modules/app, inputs: {image: "${release.version}"}}}\n',
    "live/dev/env.yaml": release("one"),
    "live/prod/env.yaml": gated("one"),
    "live/eager/env.yaml": gated("two"),
    "modules/app/main.tf": 'variable "image" {}\nresource "terraform_data" "this" { input = var.image }\n',
  });
  const plan = await shop.ok("run-all plan");
  expect(plan.diagnostics).toMatchObject([{ code: "gate", stack: "eager/app" }]);
  expect(plan.stack("prod/app").notes).toEqual(["the promotion gate waits for dev/app to be applied"]);
  expect((await shop.ok("plan prod")).codes).toEqual(["gate"]);

  const apply = await shop.json("run-all apply --yes --parallelism 3");
  expect(apply.statuses).toEqual({ "dev/app": "applied", "prod/app": "applied", "eager/app": "failed" });
  expect(apply.codes).toEqual(["gate"]);
});
