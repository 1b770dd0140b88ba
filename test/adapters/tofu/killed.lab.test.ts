import { expect, it } from "vitest";
import { addressesIn, atRisk, crashOf } from "../../../src/adapters/tofu/killed.ts";
import type { Change } from "../../../src/core/results.ts";
import { BINARIES, problems, tofuRig } from "./rig.ts";

it.each(BINARIES)("lists what may exist outside the state when %s is killed", async (binary) => {
  const rig = await tofuRig({
    "module/main.tf": `
      resource "terraform_data" "first" {}
      resource "terraform_data" "second" {
        input = terraform_data.first.id
        provisioner "local-exec" { command = "kill -9 $PPID" }
      }
      output "id" { value = terraform_data.second.id }`,
  });
  const found = await problems(rig.apply({ settings: { binary } }));
  expect(found).toMatchObject([{ code: "tool-killed" }]);
  const { message } = found[0]!;
  expect(message).toContain(`${binary} apply was killed by SIGKILL`);
  expect(message).toContain("terraform_data.second (begun)");
  expect(message).not.toContain("output.id");
  // Terraform writes local state after each resource, and OpenTofu only now and then.
  const saved = addressesIn(await rig.store.read("shop/dev/app/terraform.tfstate")).has("terraform_data.first");
  expect(/terraform_data\.first \(created, id=[\w-]+\)/.test(message)).toBe(!saved);
});

const CHANGES: Change[] = [
  { address: 'module.m.a.saved["k"]', action: "create" },
  { address: "a.new", action: "create" },
  { address: "a.swapped", action: "replace" },
  { address: "a.edited", action: "update" },
];
const STATE = JSON.stringify({
  ...{ version: 4, lineage: "a", serial: 1 },
  resources: [
    { module: "module.m", mode: "managed", type: "a", name: "saved", instances: [{ index_key: "k" }] },
    { mode: "managed", type: "a", name: "swapped", instances: [{}] },
    { mode: "data", type: "a", name: "new", instances: [{}] },
  ],
});
const PROVIDER_CRASH = `Error: Plugin did not respond

  with a.new,
  on main.tf line 1:

The plugin encountered an error, and failed to respond to the
plugin.(*GRPCProvider).ApplyResourceChange call.
`;

it.each([
  ["a crash", 11, "", false, CHANGES, ["a.new", "a.swapped"]],
  ["a kill after an interrupt", 137, "", true, CHANGES, ["a.new", "a.swapped"]],
  ["two interrupts", 1, "Two interrupts received. Exiting immediately.", false, CHANGES, ["a.new", "a.swapped"]],
  ["a provider's crash", 1, PROVIDER_CRASH, false, CHANGES, ["a.new"]],
  ["an ordinary error", 1, "Error: denied\n\n  with a.new,\n", false, CHANGES, undefined],
  ["an interrupt as it starts", 130, "", true, CHANGES, undefined],
  ["a kill with nothing to create", 137, "", false, CHANGES.slice(3), undefined],
])("judges %s", (_, exitCode, output, interrupted, changes, listed) => {
  const crash = crashOf("tofu apply", exitCode, output, interrupted);
  const found = crash && atRisk(crash, changes, addressesIn(Buffer.from(STATE)), output);
  expect(found?.message.match(/(?<=^ {2})\S+/gm)).toEqual(listed);
});
