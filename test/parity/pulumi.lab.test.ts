import { cpSync, existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { expect, test } from "vitest";
import { decrypt, deriveKey, encrypt } from "../../src/adapters/pulumi/cipher.ts";
import { project } from "../support/cli.ts";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";
import { filesOf } from "./files.ts";

const PASSPHRASE = "correct horse";
const SALT = "c2FsdHNhbHQ=";
const CHECKPOINT = ".pulumi/stacks/app/dev.app.json";

const PROGRAM = `
import * as cp from "child_process";
import * as fs from "fs";
import * as path from "path";
import * as pulumi from "@pulumi/pulumi";
import { tags } from "@shop/tags";
import pad from "pad";

const { AssetArchive, FileArchive, FileAsset, StringAsset } = pulumi.asset;
const config = new pulumi.Config();
const run = (command: string) => cp.execSync(command, { encoding: "utf8" }).trim();
const thing = (name: string, inputs: object, options = {}) =>
  new pulumi.dynamic.Resource({ create: async () => ({ id: "id", outs: {} }) }, name, inputs, options);

const group = new pulumi.ComponentResource("shop:index:Group", "group");
const second = config.require("step") === "second";
thing(second ? "function" : "lambda", {
  sibling: new FileArchive("../../lambda"),
  withPackages: new FileArchive("./app"),
  built: new FileArchive(path.join(__dirname, "dist")),
  fromInput: new FileArchive(config.require("layer")),
  mixed: new AssetArchive({
    ".": new FileArchive("../../lambda"),
    "motd": new FileAsset("motd"),
    "version": new StringAsset(config.require("step")),
  }),
}, { parent: group, protect: !second, aliases: second ? [{ name: "lambda" }] : [] });

const site = "../../site";
for (const page of fs.readdirSync(site)) thing(page, { source: new FileAsset(path.join(site, page)) });

const file: pulumi.dynamic.ResourceProvider = {
  async create({ name, text }) {
    require("fs").writeFileSync(name, text, { mode: 0o600 });
    return { id: name, outs: { text } };
  },
  async update(name, _olds, { text }) {
    require("fs").writeFileSync(name, text);
    return { outs: { text } };
  },
  delete: async (name) => require("fs").rmSync(name),
};
new pulumi.dynamic.Resource(file, "key", { name: "id_rsa", text: config.require("step") });
if (!pulumi.runtime.isDryRun()) {
  fs.mkdirSync("../../out", { recursive: true });
  fs.writeFileSync("../../out/kubeconfig", "cluster " + config.require("step"));
}

export const git = [run("git rev-parse HEAD"), run("git rev-parse --show-prefix"), run("git log -1 --format=%s -- .")];
export const script = run("../../scripts/count.sh");
export const link = fs.readlinkSync("motd");
export const packages = [pad("x"), tags];
export const settings = [config.requireObject("db"), config.require("tier"), new pulumi.Config("aws").require("region")];
export const password = config.requireSecret("password");
`;

function repository(key: Buffer): Record<string, string> {
  return {
    "stackctl.yaml": "version: 1\nproject: shop\n",
    "live/stacks.yaml": "stacks:\n  app: {tool: pulumi, source: infra/app, inputs: {layer: ../../layer}}\n",
    "live/dev/env.yaml": "{}\n",
    "live/prod/env.yaml": "{}\n",
    ".gitignore": "node_modules/\ndist/\nbin/\n",
    "package.json": '{"workspaces": ["packages/*"]}',
    "node_modules/pad/index.js": 'module.exports = (text) => " " + text;',
    "packages/tags/package.json": '{"name": "@shop/tags"}',
    "packages/tags/index.js": 'exports.tags = { team: "web" };',
    "infra/app/Pulumi.yaml": "name: app\nruntime: nodejs\nconfig:\n  tier: {type: string, default: basic}\n",
    "infra/app/Pulumi.dev.app.yaml": `encryptionsalt: v1:${SALT}:${encrypt(key, "pulumi")}
config:
  aws:region: eu-west-1
  app:step: first
  app:layer: ../../layer
  app:db: {port: 5432, zones: [a, b]}
  app:password: {secure: "${encrypt(key, "open sesame")}"}
`,
    "infra/app/index.ts": PROGRAM,
    "infra/app/app/index.js": "app",
    "infra/app/app/node_modules/left/index.js": "left",
    "infra/app/dist/bundle.js": "built",
    "lambda/main.py": "first",
    "lambda/run.sh": "#!/bin/sh\n",
    "lambda/__pycache__/main.pyc": "bytecode",
    "layer/lib.txt": "layer",
    "shared/motd": "hello",
    "site/index.html": "index",
    "site/404.html": "missing",
    "scripts/count.sh": "#!/bin/sh\nfind ../../site -type f | sort\n",
  };
}

test("a program gives the same state and files as under bare Pulumi, through create, change and destroy", async () => {
  const key = await deriveKey(PASSPHRASE, SALT);
  const cli = project(repository(key), labEnv({ PULUMI_CONFIG_PASSPHRASE: PASSPHRASE }));
  writeFiles(cli.root, { "node_modules/@shop/.keep": "" });
  const links = {
    "node_modules/@shop/tags": "../../packages/tags",
    "infra/app/motd": "../../shared/motd",
    // Pulumi follows a link to a file, and skips one to a folder.
    "lambda/motd": "../shared/motd",
    "lambda/shared": "../shared",
  };
  for (const [link, target] of Object.entries(links)) symlinkSync(target, join(cli.root, link));
  cli.commit("first");
  const twin = tempDir();
  cpSync(cli.root, twin, { recursive: true, verbatimSymlinks: true });

  const backend = writeFiles(tempDir(), {
    ".pulumi/meta.yaml": "version: 1\n",
    [CHECKPOINT]: '{"version": 3, "checkpoint": {"stack": "organization/app/dev.app"}}',
  });
  const env = { ...cli.env, PULUMI_HOME: tempDir(), PULUMI_BACKEND_URL: pathToFileURL(backend).href };
  const bare = (command: string) =>
    execa("pulumi", [command, "--yes", "--skip-preview", "--stack=dev.app"], {
      cwd: join(twin, "infra/app"),
      env,
      extendEnv: false,
    });
  const resourcesIn = (folder: string, root: string) => {
    const text = readFileSync(join(folder, CHECKPOINT), "utf8").replaceAll(root, "(root)");
    const { resources = [] } = JSON.parse(text, (name, value) => {
      if (["created", "modified", "sourcePosition", "provider"].includes(name)) return undefined;
      return name === "ciphertext" ? decrypt(key, value) : value;
    }).checkpoint.latest;
    return Object.fromEntries(resources.filter(({ urn }) => !urn.includes(":providers:")).map((one) => [one.urn, one]));
  };
  async function both(command: string, ours: string) {
    await Promise.all([bare(command), cli.ok(`${ours} dev --yes`)]);
    const state = resourcesIn(join(cli.root, "stackctl.state/shop"), join(cli.root, ".stackctl/work/dev.app/tree"));
    expect(state).toEqual(resourcesIn(backend, twin));
    expect(filesOf(cli.root)).toEqual(filesOf(twin));
    return Object.keys(state).map((urn) => urn.split("::").at(-1));
  }
  const statuses = async () => (await cli.json("status dev")).statuses;

  expect(await both("up", "apply")).toEqual(expect.arrayContaining(["lambda", "key", "404.html"]));
  expect(cli.read("out/kubeconfig")).toBe("cluster first");
  // Neither an ignored folder that the code doesn't name, nor another environment's file, bears on this stack.
  const idle = { "infra/app/bin/index.js": "", "infra/app/Pulumi.prod.app.yaml": "config: {app:step: other}\n" };
  for (const root of [cli.root, twin]) writeFiles(root, idle);
  expect(await statuses()).toEqual({ "dev/app": "applied" });
  cli.write({ "infra/app/dist/bundle.js": "built again" });
  expect(await statuses()).toEqual({ "dev/app": "pending" });

  const stackFile = cli.read("infra/app/Pulumi.dev.app.yaml").replace("first", "second");
  const changes = {
    "infra/app/Pulumi.dev.app.yaml": stackFile,
    "infra/app/dist/bundle.js": "built again",
    "lambda/main.py": "second",
    "packages/tags/index.js": 'exports.tags = { team: "api" };',
  };
  for (const root of [cli.root, twin]) writeFiles(root, changes);
  expect(await both("up", "apply")).toContain("function");
  expect(cli.read("infra/app/id_rsa")).toBe("second");

  expect(await both("destroy", "destroy")).toEqual([]);
  expect(existsSync(join(cli.root, "infra/app/id_rsa"))).toBe(false);
});
