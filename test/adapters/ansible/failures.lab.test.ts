import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { ansible } from "../../../src/adapters/ansible/index.ts";
import { markSecret, Unknown } from "../../../src/core/values.ts";
import { adapterRig } from "../../support/job.ts";
import { tempDir } from "../../support/lab.ts";
import { inventoryOf, planOf, playbook } from "./rig.ts";

const inventory = inventoryOf("web");
const rig = await adapterRig(ansible, {
  "module/site.yml": playbook([{ debug: {} }]),
  "module/typo.yml": playbook([{ debug: {} }]) + playbook([{ debug: {} }], { hosts: "wbe" }),
  "module/fails.yml": playbook([
    { fail: { msg: "never mind" }, ignore_errors: true },
    { fail: { msg: "the disk is full" } },
  ]),
  "module/invalid.yml": playbook([{ no_such_module: {} }]),
  "module/target.yml": playbook([{ debug: {} }], { hosts: "{{ target }}" }),
  "module/slow.yml": playbook([{ raw: "touch {{ started }}; while [ -d {{ started | dirname }} ]; do sleep 1; done" }]),
  "hosts/broken.yml": "all:\n  hosts: [unclosed\n",
  "elsewhere.yml": playbook([{ debug: {} }]),
});

test.each([
  ["a play with no host", { settings: { inventory, playbook: "typo.yml" } }, /no host matches "wbe"/],
  ["an inventory that can't be parsed", { settings: { inventory: "hosts/broken.yml" } }, /broken\.yml/],
  ["tags that no task has", { settings: { inventory, tags: "nope" } }, /no task of the playbook has these tags/],
  ["a limit that leaves no host", { settings: { inventory, limit: "nope" } }, /no hosts to target/],
  ["a missing inventory", { settings: { inventory: "hosts/none" } }, /"hosts\/none" does not exist/],
  ["a playbook outside the source", { settings: { playbook: "../elsewhere.yml" } }, /has no playbook/],
  ["a secret on the command line", { settings: { limit: markSecret("hidden") } }, /limit can't be secret/],
  ["a key that Ansible reserves", { inputs: { a: [{ __ansible_vault: "x" }] } }, /inputs\.a\[0\] has the key/],
])("%s fails the plan", async (_, stack, message) => {
  await expect((await rig.session(stack)).plan("normal")).rejects.toThrow(message);
});

test("a failed task shows Ansible's message, and is not deferred for a pending dependency", async () => {
  const stack = { settings: { inventory, playbook: "fails.yml" }, pendingDependencies: ["dev/vm"] };
  const thrown = await (await rig.session(stack)).plan("normal").catch((error) => error);
  expect(thrown.message).toMatch(/^the playbook failed on web\n.*the disk is full/s);
  expect(thrown.message).not.toContain('"msg": "never mind"');
});

test("an empty inventory defers while a dependency is pending", async () => {
  const session = await rig.session({
    settings: { inventory: { all: { hosts: {} } } },
    pendingDependencies: ["dev/vm"],
  });
  expect(await session.plan("normal")).toEqual({
    kind: "deferred",
    reason: 'no host matches "all"',
    waitsFor: ["dev/vm"],
  });
});

test("validate needs no hosts and no known inputs, and checks the destroy playbook too", async () => {
  const stack = {
    inputs: { target: new Unknown() },
    settings: { playbook: "target.yml", inventory: "hosts/broken.yml" },
  };
  await (await rig.session(stack)).validate();
  const invalid = await rig.session({ settings: { destroy_playbook: "invalid.yml" } });
  await expect(invalid.validate()).rejects.toThrow(/no_such_module/);
});

test("an interrupted first apply fails, and leaves a state for destroy to find", async () => {
  const started = join(tempDir(), "started");
  const stack = { id: "dev/slow", inputs: { started }, settings: { inventory, playbook: "slow.yml" } };
  const session = await rig.session(stack);
  const applying = session.apply(await planOf(session));
  await vi.waitUntil(() => existsSync(started), { timeout: 120_000 });
  rig.interrupt();
  await expect(applying).rejects.toThrow(/stopped before the end/);
  expect((await rig.state(stack)).applied).toBe(true);
});

test("the version is ansible-core's", async () => {
  const version = await rig.version();
  expect(version).toEqual({ program: "ansible-playbook", version: expect.stringMatching(/^2\.\d+\.\d+$/) });
});
