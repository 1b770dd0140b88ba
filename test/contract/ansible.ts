import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { inventoryOf, playbook } from "../adapters/ansible/rig.ts";
import { type Fixture, stall } from "./fixture.ts";

const NAMES = ["text", "literal", "digits", "release", "nothing", "word", "empty", "password"];
const CONTENT = `{{ {${NAMES.map((name) => `'${name}': ${name}`).join(", ")}, 'big': (big + 0) | string} | to_json }}`;

export const fixture: Fixture = {
  tool: "ansible",
  async start({ dir }) {
    const path = join(dir, "deployed.json");
    const { command, reached } = stall(dir);
    return {
      files: {
        "site.yml": playbook([
          { lineinfile: { path, regexp: ".", line: CONTENT, create: true } },
          { set_stats: { data: { text: "{{ text }}", password: "{{ password }}" } } },
        ]),
        "destroy.yml": playbook([{ file: { path, state: "absent" } }]),
      },
      stack: { ansible: { inventory: inventoryOf("web"), destroy_playbook: "destroy.yml" } },
      inspection: { command: "ansible-inventory --graph", prints: "--web" },
      broken: {
        files: { "site.yml": playbook([{ fail: { msg: "{{ 'no room' }} for {{ password }}" } }]) },
        message: "no room for",
      },
      slow: { files: { "site.yml": playbook([{ shell: command }, { file: { path, state: "absent" } }]) }, reached },
      deployed: () => readFile(path, "utf8").then(JSON.parse, () => undefined),
      tamper: () => writeFile(path, "{}\n"),
    };
  },
};
