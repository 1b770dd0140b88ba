import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { ansible } from "../../../src/adapters/ansible/index.ts";
import { writeOwnState } from "../../../src/adapters/own-state.ts";
import { project, resourceChanges } from "../../support/cli.ts";
import { adapterRig } from "../../support/job.ts";
import { labEnv, tempDir } from "../../support/lab.ts";
import { inventoryOf, playbook } from "./rig.ts";

const estate = (stack: object, files: Record<string, string>, root?: string) =>
  project(
    {
      "stackctl.yaml": "version: 1\nproject: shop\n",
      "live/dev/env.yaml": "{}\n",
      "live/stacks.yaml": stringify({ stacks: { web: { tool: "ansible", source: "modules/web", ...stack } } }),
      ...files,
    },
    labEnv(),
    root,
  );

test("a playbook that check mode can't finish is approved and run, also from a path with a comma", async () => {
  const file = join(tempDir(), "app.conf");
  const tasks = [
    { name: "Start", raw: "test -e {{ file }} || echo a > {{ file }}", changed_when: false },
    { name: "Edit", lineinfile: { path: "{{ file }}", line: "b" } },
    { set_stats: { data: { done: true } } },
  ];
  const hosts = "web ansible_connection=local ansible_python_interpreter=python3\n";
  const shop = estate(
    { inputs: { file }, ansible: { inventory: "hosts" } },
    { "modules/web/site.yml": playbook(tasks), "modules/web/hosts": hosts },
    join(tempDir(), "a,b:c"),
  );
  const plans = tempDir();
  const planned = (await shop.ok(["plan", "dev", "--out-dir", plans])).stack("dev/web");
  expect(resourceChanges(planned)).toEqual(["create playbook", "update web: Edit, and all that follows"]);
  expect(planned.notes[0]).toMatch(/^the playbook can't be planned past web: Edit\./);

  await shop.ok(["apply", "dev", "--plans", plans]);
  expect(readFileSync(file, "utf8")).toBe("a\nb\n");
  expect(await shop.outputs("dev")).toEqual({ "dev/web": { done: true } });
  expect((await shop.ok("drift dev")).statuses).toEqual({ "dev/web": "unchanged" });

  writeFileSync(file, "a\n");
  shop.edit("modules/web/site.yml", "done: true", "done: false");
  const drift = await shop.json("drift dev");
  expect([drift.exit_code, drift.stack("dev/web")]).toMatchObject([
    1,
    { status: "unknown", reason: expect.stringContaining("web: Edit") },
  ]);
});

test("a mistake still fails the plan after a change, and what depends on the host does not", async () => {
  const missing = join(tempDir(), "missing");
  const cases = {
    absent: { slurp: { src: missing } },
    rescued: { block: [{ fail: {}, when: "changed is changed" }], rescue: [{ fail: {} }] },
    "bad-check": { assert: { that: "size > 5" } },
    "bad-include": { include_tasks: "absent.yml" },
    "bad-option": { debug: { msg: "{{ size | no_such_filter }}" } },
    "bad-variable": { debug: { msg: "{{ szie }}" } },
  };
  const rig = await adapterRig(ansible, {
    "module/site.yml": playbook([
      { debug: {}, changed_when: true, register: "changed" },
      ...Object.entries(cases).map(([host, task]) => ({ ...task, when: `inventory_hostname == '${host}'` })),
    ]),
    "module/first.yml": playbook([{ slurp: { src: missing } }]),
  });
  const session = await rig.session({
    inputs: { size: 1 },
    settings: { inventory: inventoryOf(...Object.keys(cases)) },
  });
  await expect(session.plan("normal")).rejects.toThrow(
    /^the playbook failed on bad-check, bad-include, bad-option, bad-variable\n/,
  );

  // With no work before it, only another stack can bring what it lacks.
  const first = {
    settings: { inventory: inventoryOf("web"), playbook: "first.yml" },
    pendingDependencies: ["dev/base"],
  };
  expect(await (await rig.session(first)).plan("normal")).toMatchObject({ kind: "deferred" });
});

test("drift names the tasks that it could not judge, and takes no made-up result for drift", async () => {
  const rig = await adapterRig(ansible, {
    "module/site.yml": playbook([
      { name: "Probe", raw: "false", check_mode: false, changed_when: false, ignore_errors: true, register: "probe" },
      { name: "Judged", raw: "true", when: "probe.rc == 0" },
      { name: "Skipped probe", raw: "true", changed_when: false, register: "skipped" },
      { name: "Guessed", copy: { dest: join(tempDir(), "x"), content: "{{ skipped.stdout | default('') }}" } },
      { name: "Command", raw: "true" },
    ]),
  });
  const stack = { settings: { inventory: inventoryOf("web") }, receiptMatches: async () => true };
  const job = await rig.job(stack);
  await writeOwnState(job.state, { outputs: {}, data: { ran: true } });
  expect(await (await rig.session(stack)).drift()).toMatchObject({
    changes: [],
    unjudged: expect.stringMatching(/^check mode could not judge web: Guessed; web: Command\./),
  });
});
