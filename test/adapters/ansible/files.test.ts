import { join, relative } from "node:path";
import { expect, test } from "vitest";
import { stackFiles } from "../../../src/adapters/ansible/files.ts";
import { Unknown } from "../../../src/core/values.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";

const source = {
  "modules/base/roles/users/tasks/main.yml": "",
  "modules/base/site.yml": "- import_playbook: ../web/site.yml",
  "modules/web/ansible.cfg": "[defaults]\nroles_path = roles:../../roles\n# library = ../../docs\n",
  "modules/web/site.yml":
    "- import_playbook: ../base/site.yml\n- vars_files: ['{{ playbook_dir }}/../../größen.yml', '../{{ x }}']",
  "größen.yml": "",
  "roles/nginx/tasks/main.yml": "- copy: {src: ../../../site/}",
  "site/index.html": "",
};
const settings = { "hosts/dev/group_vars/all.yml": "", "hosts/dev/host_vars/web/a.yml": "", "hosts/dev/hosts.ini": "" };
const others = { "docs/a.md": "", "modules/other/site.yml": "", "hosts/prod/hosts.ini": "" };
const root = writeFiles(tempDir(), { ...source, ...settings, ...others });
const module = { dir: join(root, "modules/web"), tree: root, generated: {} };
const names = (files: readonly string[]) => files.map((file) => relative(root, file));

test("the source takes in shared roles, imported playbooks and what they read, and no more", async () => {
  const files = await stackFiles(root, module, { inventory: new Unknown() });
  expect(names(files.source)).toEqual(Object.keys(source).sort());
  expect(files.settings).toEqual([]);
});

test.each(["hosts/dev/hosts.ini", "hosts/dev"])("the inventory %s comes with its variables", async (inventory) => {
  expect(names((await stackFiles(root, module, { inventory })).settings)).toEqual(Object.keys(settings));
});
