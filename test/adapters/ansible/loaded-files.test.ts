import { join, relative } from "node:path";
import { expect, test } from "vitest";
import { stackFiles } from "../../../src/adapters/ansible/files.ts";
import { tempDir, writeFiles } from "../../support/lab.ts";

async function filesOf(files: Record<string, string>, settings = {}, env = {}) {
  const root = writeFiles(tempDir(), files);
  const found = await stackFiles(root, { dir: join(root, "modules/web"), tree: root, generated: {} }, settings, env);
  const names = (paths: readonly string[] = []) => paths.map((path) => relative(root, path)).sort();
  return {
    source: names(found.source),
    settings: names(found.settings),
    named: names(found.named),
    written: names(found.written),
    folders: names(found.folders),
    before: found.firstRelease && names(found.firstRelease.source),
  };
}

test("what Ansible loads by itself and what the code names is named, and a build folder is not", async () => {
  const { named, written, before } = await filesOf({
    "modules/web/site.yml": `- hosts: all
  vars_files: [secrets.yml]
  tasks:
    - name: Ship the dist folder
      copy: src=public/ dest=/srv
    - unarchive: {src: "{{ playbook_dir }}/build/{{ version }}.tgz", dest: /opt}
    - fetch: {src: /etc/ca.pem, dest: "../../out/{{ inventory_hostname }}"}
    - set_fact: {a: "{{ lookup('ansible.builtin.password', 'credentials/db length=9') }}"}
    - set_fact: {b: "{{ lookup('password', '/dev/null') }}"}
`,
    "modules/web/roles/db/templates/my.cnf.j2": "root: dist\n{{ lookup('password', 'keys/' ~ inventory_hostname) }}",
    ...Object.fromEntries(
      ["secrets.yml", "public/a", "build/1.tgz", "dist/a", "collections/a", "filter_plugins/a.py"].map((name) => [
        `modules/web/${name}`,
        "",
      ]),
    ),
  });
  const inModule = (names: string) => names.split(" ").map((name) => `modules/web/${name}`);
  expect(named).toEqual(inModule("build collections filter_plugins public roles secrets.yml"));
  expect(written).toEqual([...inModule("credentials/db keys"), "out"]);
  expect(before).toBeUndefined();
});

test("the source takes in roles by their dependencies and by the config, and leaves out what differs between checkouts", async () => {
  const own = ["modules/web/.vault_pass", "modules/web/roles/x/meta/.galaxy_install_info", "modules/web/site.yml"];
  const { source, folders, before } = await filesOf(
    {
      ...Object.fromEntries(own.map((name) => [name, ""])),
      "ansible.cfg":
        "[defaults]\nroles_path = modules:vendor\ninventory = hosts/all.ini\nvault_password_file = modules/web/.vault_pass\n",
      "hosts/all.ini": "web tier=prod",
      "hosts/prod/hosts.ini": "",
      "hosts/group_vars/all": "",
      "modules/web/site.yml": "- roles: [sibling, ../../roles/app]",
      "modules/sibling/tasks/main.yml": "",
      "modules/unused/tasks/main.yml": "",
      "roles/app/meta/main.yml": "dependencies:\n  - role: common",
      "roles/common/tasks/main.yml": "",
      "roles/unused/tasks/main.yml": "",
      "vendor/nginx/tasks/main.yml": "",
    },
    {},
    { ANSIBLE_CONFIG: "../../ansible.cfg" },
  );
  expect(source).toEqual([
    "ansible.cfg",
    "hosts/all.ini",
    "hosts/group_vars/all",
    "modules/sibling/tasks/main.yml",
    "modules/web/site.yml",
    "roles/app/meta/main.yml",
    "roles/common/tasks/main.yml",
    "vendor/nginx/tasks/main.yml",
  ]);
  expect(folders).toEqual(expect.arrayContaining(["modules/sibling", "roles/app", "roles/common", "vendor"]));
  expect(before).toEqual([...own, "roles/app/meta/main.yml"]);
});

test("what an inventory's variables name counts among the settings", async () => {
  const { source, settings, written } = await filesOf(
    {
      "modules/web/site.yml": "- copy: {src: '{{ inventory_dir }}/ca.pem'}",
      "live/dev/hosts.ini": "",
      "live/dev/ca.pem": "",
      "live/dev/env.yaml": "",
      "live/dev/group_vars/all":
        "key: \"{{ lookup('file', '../../keys/dev.pub') }}\"\ndir: '{{ inventory_dir }}/credentials'",
      "keys/dev.pub": "",
    },
    { inventory: "live/dev/hosts.ini" },
  );
  expect(source).toEqual(["modules/web/site.yml"]);
  expect(settings).toEqual(["keys/dev.pub", "live/dev/ca.pem", "live/dev/group_vars/all", "live/dev/hosts.ini"]);
  expect(written).toContain("live/dev/credentials");
});
