import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, expect, test, vi } from "vitest";
import { startSshd } from "../../../lab/sshd.ts";
import { ansible } from "../../../src/adapters/ansible/index.ts";
import { markSecret } from "../../../src/core/values.ts";
import { adapterRig } from "../../support/job.ts";
import { labEnv, tempDir } from "../../support/lab.ts";
import { planOf, playbook, summary } from "./rig.ts";

const dir = tempDir();
const sshd = await startSshd(join(dir, "sshd"), labEnv());
afterAll(() => sshd.stop());
const rig = await adapterRig(ansible, {
  "module/site.yml": playbook([
    { name: "Note", shell: { cmd: "echo $SSH_CONNECTION > note", chdir: dir, creates: "note" } },
    { set_stats: { data: { control: "{{ lookup('env', 'ANSIBLE_SSH_CONTROL_PATH_DIR') }}" } } },
  ]),
});
const inventory = { web: { hosts: { web1: sshd.hostVars } } };
// As a key arrives from a Windows editor, or from a secret store that trims it.
const settings = { inventory, private_key: markSecret(sshd.privateKey.trim().replaceAll("\n", "\r\n")) };

test("a playbook runs over SSH with a secret key, and leaves no connection open", async () => {
  const session = await rig.session({ settings });
  const plan = await planOf(session);
  expect(summary(plan.changes)).toContain("update web1: Note");
  await session.apply(plan);
  expect(readFileSync(join(dir, "note"), "utf8")).toContain(`127.0.0.1 ${sshd.port}`);

  const { control } = await (await rig.state()).outputs();
  expect(control).toMatch(/stackctl-/);
  await vi.waitFor(
    async () => expect((await execa("ps", ["-Aww", "-o", "args="])).stdout).not.toContain(control),
    20_000,
  );
});

test("without the key, the host is not reached through an earlier run's connection", async () => {
  const session = await rig.session({ settings: { inventory } });
  await expect(session.plan("normal")).rejects.toThrow(/web1 can't be reached.*Permission denied/s);
});

test("an unknown host key is refused", async () => {
  writeFileSync(sshd.knownHosts, "");
  await expect((await rig.session({ settings })).plan("normal")).rejects.toThrow(/Host key verification failed/);
});

test("a host that is down defers while a dependency is pending", async () => {
  await sshd.stop();
  const session = await rig.session({ settings, pendingDependencies: ["dev/vm"] });
  expect(await session.plan("normal")).toEqual({
    kind: "deferred",
    reason: "web1 can't be reached",
    waitsFor: ["dev/vm"],
  });
});
