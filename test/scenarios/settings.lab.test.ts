import { expect, test } from "vitest";
import { chain } from "../support/chain.ts";
import { resourceChanges } from "../support/cli.ts";

const net = (settings: string) =>
  `stacks:\n  net:\n    source: modules/net\n    inputs: {cidr: a}\n${settings.replace(/^/gm, "    ")}\n`;

test("hooks run in order from the root, with no shell, and a failed one fails the stack and its receipt", async () => {
  const names = [
    "before_plan",
    "after_plan",
    "before_apply",
    "after_apply",
    "before_destroy",
    "after_destroy",
    "on_error",
  ];
  const shop = chain({
    "live/stacks.yaml": net(`hooks:\n${names.map((name) => `  ${name}: [[./note.sh, "$HOME; x"]]`).join("\n")}`),
    "note.sh":
      '#!/bin/sh\necho "$STACKCTL_HOOK" >> notes\necho "$STACKCTL_STACK $1" > last\ntest "$STACKCTL_HOOK" != "$FAIL"\n',
  });
  const notes = () => {
    const lines = shop.read("notes").trim().split("\n").join(" ");
    shop.write({ notes: "" });
    return lines;
  };
  const failed = await shop.json("apply --yes", { env: { FAIL: "after_apply" } });
  expect(failed).toMatchObject({ exit_code: 1, codes: ["hook-failed"] });
  expect(notes()).toBe("before_plan after_plan before_apply after_apply on_error");
  expect(shop.read("last")).toBe("dev/net $HOME; x\n");
  expect((await shop.ok("status")).statuses).toEqual({ "dev/net": "failed" });
  await shop.ok("destroy dev --yes");
  expect(notes()).toBe("before_plan after_plan before_destroy after_destroy");

  shop.write({ "live/stacks.yaml": net("hooks: {before_plan: [[echo, '${secret(\"hunter2\")}']]}") });
  expect((await shop.json("plan")).codes).toEqual(["secret-in-command"]);
});

test("a retry plans again after a matching error, and stays within its approval", async () => {
  const files = {
    "live/stacks.yaml": net(
      "retry: {errors: ['Throttl(ed|ing)'], attempts: 2, delay: 1ms}\nenv_vars: {ROOT: '${project.dir}'}",
    ),
    "modules/net/flaky.tf": `resource "terraform_data" "flaky" {
  provisioner "local-exec" { command = "test -e $ROOT/tried || { touch $ROOT/tried; echo $ERROR; exit 1; }" }
}
`,
  };
  const retried = await chain(files).ok("apply --yes", { env: { ERROR: "Throttled" } });
  expect(retried.stacks[0].notes).toEqual([expect.stringContaining("attempt 1 of 2")]);
  expect((await chain(files).json("apply --yes", { env: { ERROR: "Denied" } })).stacks[0]).toMatchObject({
    status: "failed",
    notes: [],
  });

  // The failed resource is tainted, so the second plan replaces what was approved as a create.
  const approved = chain(files);
  await approved.ok("plan --out-dir plans");
  expect((await approved.json("apply --plans plans", { env: { ERROR: "Throttled" } })).codes).toEqual([
    "beyond-approval",
  ]);
});

test("a policy sees the stack, its changes and the tool's plan, and its denial stops plan and apply", async () => {
  const shop = chain({
    "live/stacks.yaml": net("policy: policy"),
    "policy/rules.rego": `package rules
deny contains sprintf("%s may not %s %s", [input.stack.id, change.action, resource.type]) if {
  some change in input.changes
  change.after.input == "a"
  some resource in input.plan.resource_changes
}
warn contains "looked at" if input.stack.environment == "dev"
`,
  });
  for (const command of ["plan", "apply --yes"]) {
    const denied = await shop.json(command);
    expect(denied.exit_code).toBe(1);
    expect(denied.diagnostics).toContainEqual(
      expect.objectContaining({ code: "policy-denied", message: "dev/net may not create terraform_data" }),
    );
  }
  expect(shop.exists("stackctl.state/shop/_stackctl/receipts")).toBe(false);
  shop.edit("live/stacks.yaml", "cidr: a", "cidr: b");
  expect((await shop.ok("plan")).codes).toEqual(["policy-warning"]);
  shop.write({ "policy/rules.rego": "package rules\ndenny contains 1 if true\n" });
  expect((await shop.json("plan")).codes).toEqual(["bad-policy"]);
});

test("requires stops a run on the wrong version of a tool or of stackctl", async () => {
  const shop = chain({ "stackctl.yaml": 'version: 1\nproject: shop\nrequires:\n  tofu: "<1.5"\n  stackctl: ">=99"\n' });
  const { diagnostics, stacks } = await shop.json("plan");
  expect(stacks).toEqual([]);
  expect(diagnostics).toMatchObject([
    { code: "wrong-version", line: 5 },
    { code: "wrong-version", line: 4, message: expect.stringMatching(/^tofu is version 1\.\d+/) },
  ]);
});

test("a failure skips only its dependents, --fail-fast starts nothing new, and --resume goes on from there", async () => {
  const shop = chain({
    "live/other.yaml": "stacks:\n  other: {source: modules/net, inputs: {cidr: b}}\n",
    "modules/db/broken.tf": 'output "broken" { value = file("missing") }\n',
  });
  const fast = await shop.json("apply dev/db... dev/app --filter other --yes --fail-fast --parallelism 1");
  expect(fast.statuses).toEqual({
    "dev/net": "applied",
    "dev/db": "failed",
    "dev/app": "skipped",
    "dev/other": "skipped",
  });
  const rest = await shop.json("apply --yes --resume");
  expect(rest.statuses).toEqual({ "dev/db": "failed", "dev/app": "skipped", "dev/other": "applied" });
  shop.write({ "modules/db/broken.tf": "" });
  expect((await shop.ok("apply --yes --resume")).statuses).toEqual({ "dev/db": "applied", "dev/app": "applied" });

  // A dependent whose receipt matches runs only if the outputs that it uses have changed.
  shop.edit("live/dev/env.yaml", "10.0.0.0/16", "10.1.0.0/16");
  const resumed = await shop.ok("apply --yes --resume", { env: { CI: "true" } });
  expect(resourceChanges(resumed.stack("dev/db"))).toEqual(["update terraform_data.this"]);
  expect(resumed.stack("dev/app")).toMatchObject({ status: "unchanged", notes: [expect.stringContaining("--resume")] });
  expect(resumed.codes).toEqual(["local-state-in-ci"]);
});

test("outputs flow out of encrypted state, which was plain before", async () => {
  const shop = chain();
  await shop.ok("apply dev/net --yes");
  shop.write({
    "live/encryption.yaml":
      "stacks:\n  net: {tofu: {encryption: {passphrase: '${secret(getenv(\"KEY\"))}', migrate: true}}}\n",
  });
  const env = { KEY: "a long enough passphrase" };
  await shop.ok("apply dev/net --yes", { env });
  expect(shop.read("stackctl.state/shop/dev/net/terraform.tfstate")).not.toContain("10.0.0.0/16");
  expect((await shop.ok("render dev/db", { env })).stacks[0].inputs.cidr).toBe("10.0.0.0/16");
});

test("validate checks references and modules with no credentials, secret or backend", async () => {
  const shop = chain({
    "stackctl.yaml":
      "version: 1\nproject: shop\naws: {region: us-east-1, account: '111111111111'}\nstate: {bucket: unreachable}\n",
    "live/dev/env.yaml": "vars: {cidr: '${ssm(\"/cidr\")}'}\n",
  });
  const env = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
  shop.edit("live/stacks.yaml", "outputs.net.cidr", "outputs.net.cird");
  shop.edit("modules/app/main.tf", "= var.db_id", "= var.nothing");
  const { statuses, text } = await shop.json("run-all validate", { env });
  expect(statuses).toEqual({ "dev/net": "unchanged", "dev/db": "failed", "dev/app": "failed" });
  expect(text).toMatch(/did you mean "cidr"[\s\S]*"nothing"|"nothing"[\s\S]*did you mean "cidr"/);
});
