import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Fixture, stall } from "./fixture.ts";

const program = `
import * as pulumi from "@pulumi/pulumi";

const file: pulumi.dynamic.ResourceProvider = {
  async create(inputs) {
    require("fs").writeFileSync(inputs.path, inputs.content);
    return { id: inputs.path, outs: inputs };
  },
  async update(id, _olds, inputs) {
    require("fs").writeFileSync(id, inputs.content);
    return { outs: inputs };
  },
  async read(id, props) {
    const fs = require("fs");
    return fs.existsSync(id) ? { id, props: { ...props, content: fs.readFileSync(id, "utf8") } } : { id: "" };
  },
  diff: async (_id, olds, news) => ({ changes: olds.content !== news.content }),
  delete: async (id) => require("fs").rmSync(id),
};

const config = new pulumi.Config();
const names = ["text", "literal", "digits", "release", "big", "nothing", "word", "empty", "password"];
const values = Object.fromEntries(names.map((name) => [name, config.get(name) ?? null]));
new pulumi.dynamic.Resource(file, "thing", { path: config.require("path"), content: JSON.stringify(values) });

export const text = values.text;
export const password = values.password;
`;

const slowResource = (command: string) => `
const slow: pulumi.dynamic.ResourceProvider = {
  create: () => new Promise((done) => require("child_process").exec("${command}", () => done({ id: "slow" }))),
};
new pulumi.dynamic.Resource(slow, "slow", {});
`;

export const fixture: Fixture = {
  tool: "pulumi",
  async start({ dir }) {
    const path = join(dir, "thing.json");
    const { command, reached } = stall(dir);
    return {
      files: { "Pulumi.yaml": "name: subject\nruntime: nodejs\n", "package.json": "{}\n", "index.ts": program },
      stack: { inputs: { path }, pulumi: { passphrase: "${secret('correct horse')}" } },
      inspection: { command: "pulumi stack --show-name", prints: "dev.subject" },
      broken: { files: { "index.ts": 'throw new Error("the program gave up");\n' }, message: "the program gave up" },
      slow: { files: { "index.ts": program + slowResource(command) }, reached },
      deployed: async () => (existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : undefined),
      tamper: async () => writeFileSync(path, '{"text": "tampered"}'),
    };
  },
};
