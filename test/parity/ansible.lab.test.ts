import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { LOCAL, playbook } from "../adapters/ansible/rig.ts";
import { project, type TestProject } from "../support/cli.ts";
import { labEnv, tempDir } from "../support/lab.ts";
import { filesOf } from "./files.ts";

const tasks = (...list: object[]) => stringify(list, { version: "1.1" });
const COLLECTION = "modules/web/collections/ansible_collections/shop/tools";

const FILES = {
  "stackctl.yaml": "version: 1\nproject: shop\n",
  ".gitignore": ".vault_pass\ncollections/\ndist/\n",
  "live/dev/env.yaml": "{}\n",
  "hosts/dev/hosts.yml": stringify({ all: { hosts: { web: LOCAL } } }),
  "hosts/dev/group_vars/all":
    "size: small\ntoken: \"{{ lookup('password', inventory_dir ~ '/credentials/token') }}\"\n",
  "roles/site/meta/main.yml": "dependencies: [common]\n",
  "roles/site/templates/app.conf.j2":
    "{{ size | shop.tools.shout }} {{ greeting }} {{ vaulted }} {{ place }} {{ subject.stdout }}\n",
  "roles/site/tasks/main.yml": tasks({
    template: { src: "app.conf.j2", dest: "{{ host_dir }}/app.conf", mode: "0640" },
  }),
  "roles/common/defaults/main.yml": "greeting: hello\n",
  "site/index.html": "one\n",
  "site/bin/start": "#!/bin/sh\n",
  [`${COLLECTION}/plugins/filter/text.py`]:
    "class FilterModule:\n    def filters(self):\n        return {'shout': lambda text: text.upper()}\n",
  "modules/web/.vault_pass": "open sesame\n",
  "modules/web/dist/build.log": "built\n",
  "modules/web/ansible.cfg": "[defaults]\nroles_path = ../../roles\nvault_password_file = .vault_pass\n",
  "modules/web/group_vars/all/plain.yml": "host_dir: \"{{ lookup('env', 'HOST_DIR') }}\"\nplace: beside-the-playbook\n",
  "modules/web/group_vars/all/vault.yml": "vaulted: from-the-vault\n",
  "modules/web/site.yml": playbook(
    [
      { raw: "cp -R {{ playbook_dir }}/../../site {{ host_dir }}/", changed_when: false },
      { raw: "echo {{ lookup('password', 'credentials/db') }} {{ token }} > {{ host_dir }}.passwords" },
      {
        set_stats: {
          data: {
            size: "{{ size }}",
            vaulted: "{{ vaulted }}",
            inline: "{{ db.key }}",
            host: "{{ db.host }}",
            token: "{{ token }}",
          },
        },
      },
      // Check mode can't get past this, as the template has not been written.
      { fetch: { src: "{{ host_dir }}/app.conf", dest: "../../out/{{ inventory_hostname }}.conf", flat: true } },
    ],
    {
      pre_tasks: [
        {
          raw: "git -C {{ playbook_dir }} log -1 --format=%s | tr -d '\\n'",
          register: "subject",
          check_mode: false,
          changed_when: false,
        },
      ],
      roles: ["site"],
    },
  ),
  "modules/web/down.yml": playbook([{ raw: "rm -r {{ host_dir }}/site" }]),
  "live/stacks.yaml": stringify({
    stacks: {
      web: {
        tool: "ansible",
        source: "modules/web",
        ansible: { inventory: "hosts/dev/hosts.yml", destroy_playbook: "down.yml" },
      },
    },
  }),
};

test("a playbook leaves the hosts and the repository as the bare tool does, through create, change and destroy", async () => {
  const [ours, bare] = [0, 1].map(() => project(FILES, labEnv({ HOST_DIR: tempDir() }))) as [TestProject, TestProject];
  const inModule = (shop: TestProject, program: string, ...args: string[]) =>
    execa(program, args, { cwd: join(shop.root, "modules/web"), env: shop.env, extendEnv: false, stdin: "ignore" });
  const play = (name: string) => inModule(bare, "ansible-playbook", "-i", "../../hosts/dev/hosts.yml", name);
  const vault = "modules/web/group_vars/all/vault.yml";
  const whole = await inModule(bare, "ansible-vault", "encrypt", "--output=-", join(bare.root, vault));
  const inline = await inModule(bare, "ansible-vault", "encrypt_string", "--name=key", "inline-secret");
  const encrypted = {
    [vault]: whole.stdout,
    "modules/web/host_vars/web.yml": `db:\n  host: db1\n  ${inline.stdout}\n`,
  };
  for (const shop of [ours, bare]) {
    shop.write(encrypted);
    symlinkSync("index.html", join(shop.root, "site/home.html"));
    shop.commit("first");
  }

  const passwords = ["modules/web/credentials/db", "hosts/dev/credentials/token"];
  const used = () => readFileSync(`${ours.env.HOST_DIR}.passwords`, "utf8");
  const expectSame = () => {
    expect(filesOf(`${ours.env.HOST_DIR}`)).toEqual(filesOf(`${bare.env.HOST_DIR}`));
    // Each side has random passwords of its own.
    bare.write(Object.fromEntries(passwords.map((path) => [path, ours.read(path)])));
    expect(filesOf(ours.root)).toEqual(filesOf(bare.root));
  };
  const status = async () => (await ours.json("status dev")).stack("dev/web").status;

  const plans = tempDir();
  await ours.ok(["plan", "dev", "--out-dir", plans]);
  expect(ours.git("status", "--porcelain")).toBe("");
  await Promise.all([ours.ok(["apply", "dev", "--plans", plans]), play("site.yml")]);
  expectSame();
  expect(ours.read("out/web.conf")).toBe("SMALL hello from-the-vault beside-the-playbook first\n");
  expect(JSON.parse((await ours.run("output dev --json")).stdout)["dev/web"]).toEqual({
    size: "small",
    host: "db1",
    ...{ vaulted: "(secret)", inline: "(secret)", token: "(secret)" },
  });
  const first = used();
  expect(first).toBe(`${passwords.map((path) => ours.read(path).trim()).join(" ")}\n`);

  ours.write({ "modules/web/dist/build.log": "built again\n" });
  expect(await status()).toBe("applied");
  for (const shop of [ours, bare]) {
    shop.write({ "modules/web/dist/build.log": "built again\n" });
    shop.edit(`${COLLECTION}/plugins/filter/text.py`, "upper", "title");
  }
  expect(await status()).toBe("pending");
  await Promise.all([ours.ok("apply dev --yes"), play("site.yml")]);
  expectSame();
  expect([used(), ours.read("out/web.conf")]).toEqual([first, expect.stringMatching(/^Small /)]);

  await Promise.all([ours.ok("destroy dev --yes"), play("down.yml")]);
  expectSame();
  expect(existsSync(`${ours.env.HOST_DIR}/site`)).toBe(false);
});
