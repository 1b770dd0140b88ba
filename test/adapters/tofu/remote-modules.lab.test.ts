import { existsSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import Zip from "adm-zip";
import { describe, expect, it } from "vitest";
import { filesHolding, project } from "../../support/cli.ts";
import { serve } from "../../support/http.ts";
import { sketch } from "../../support/job.ts";
import { labEnv, tempDir, writeFiles } from "../../support/lab.ts";
import { BINARIES, problems, shown, tofuRig } from "./rig.ts";

const says = (text: string) => `output "says" { value = "${text}" }`;
const calls = (source: string, more = "") =>
  `module "m" {\nsource = "${source}"\n${more}\n}\noutput "says" { value = module.m.says }`;

function repository(files: Record<string, string>) {
  const made = project(files);
  const first = made.commit();
  const change = (more: Record<string, string>) => {
    made.write(more);
    return made.commit();
  };
  return { ...made, first, change, address: `git::file://${made.root}` };
}

/** A registry on loopback that the tool's own settings name, with a token. */
async function registry() {
  const versions = ["1.0.0"];
  const server = await serve(({ url, headers }) => {
    const [, version] = /(\d+\.\d+\.\d+)/.exec(url) ?? [];
    if (url.endsWith(".zip")) {
      const zip = new Zip();
      zip.addFile("sub/main.tf", Buffer.from(says(version!)));
      return { body: zip.toBuffer() };
    }
    if (headers.authorization !== "Bearer open-sesame") return { status: 401 };
    if (version) return { status: 204, headers: { "x-terraform-get": `/files/${version}.zip` } };
    const body = JSON.stringify({ modules: [{ versions: versions.map((version) => ({ version })) }] });
    return { body, headers: { "content-type": "application/json" } };
  });
  const host = `host "registry.test" {\nservices = { "modules.v1" = "${server.url}/modules/" }\n}`;
  const settings = (login: string) =>
    labEnv({ TF_CLI_CONFIG_FILE: join(writeFiles(tempDir(), { rc: `${host}\n${login}` }), "rc") });
  return { versions, server, settings, env: settings('credentials "registry.test" {\ntoken = "open-sesame"\n}') };
}

describe.each(BINARIES)("%s", (binary) => {
  const settings = { binary };
  const CONST = binary === "terraform" ? "const = true" : "";

  it("runs the commit and the version that the run resolved, at any depth, though they move meanwhile", async () => {
    const leaf = repository({ "sub/main.tf": says("one") });
    const outer = repository({ "a/main.tf": calls("../b"), "b/main.tf": calls(`${leaf.address}//sub?ref=main`) });
    const { versions, env } = await registry();
    const rig = await tofuRig(
      {
        "module/main.tf": `${calls("./inner")}
          module "r" {
            source  = "registry.test/lab/thing/any//sub"
            version = "~> 1.0"
          }
          output "version" { value = module.r.says }`,
        "module/inner/main.tf": calls(`${outer.address}//a?ref=${outer.first}`),
      },
      { env },
    );
    expect(await rig.driver.source.revisions!(rig.module(), sketch(settings, {}, "dev/app", env))).toEqual({
      [`${leaf.address}//sub?ref=main`]: leaf.first,
      "registry.test/lab/thing/any//sub?version=~> 1.0": "1.0.0",
    });
    leaf.change({ "sub/main.tf": says("two") });
    versions.push("1.1.0");
    expect(shown((await rig.plan({ settings })).outputs)).toEqual({ says: "one", version: "1.0.0" });
  });

  it("plans the same warm as fresh, binds the commit, and finds a moved tag with --affected", async () => {
    const modules = repository({ "main.tf": says("one") });
    modules.git("tag", "v1");
    const repo = project({
      "stackctl.yaml": "version: 1\nproject: shop\n",
      "live/dev/env.yaml": "{}\n",
      "live/stacks.yaml": `defaults: {tofu: {binary: ${binary}}}
stacks:
  called: {source: modules/called, inputs: {ref: v1}}
  direct: {source: "${modules.address}?ref=v1"}
`,
      "modules/called/main.tf": `variable "ref" { ${CONST} }\n${calls(`${modules.address}?ref=\${var.ref}`)}`,
    });
    repo.commit();
    const affected = async () => (await repo.run("list --affected=HEAD --quiet")).all!.split("\n").filter(Boolean);
    await repo.ok("apply dev --yes");
    const plans = tempDir();
    await repo.ok(`plan dev/called --out-dir ${plans}`);
    expect(await affected()).toEqual([]);

    modules.change({ "main.tf": says("two") });
    modules.git("tag", "--force", "v1");
    expect(await affected()).toEqual(["dev/called", "dev/direct"]);
    expect((await repo.run("list --pending --quiet")).stdout.split("\n")).toEqual(["dev/called", "dev/direct"]);
    expect((await repo.json(`apply dev/called --plans ${plans}`)).text).toContain("source-changed");
    await repo.ok("apply dev/called --yes");
    expect(await repo.outputs("dev/called")).toEqual({ "dev/called": { says: "two" } });
    expect(await affected()).toEqual(["dev/direct"]);
  });

  it("stores no token that an address holds", async () => {
    const modules = repository({ "main.tf": says("private") });
    modules.git("update-server-info");
    const server = await serve(({ url, headers }) => {
      if (headers.authorization !== `Basic ${btoa("me:hunter2-token")}`) {
        return { status: 401, headers: { "www-authenticate": "Basic" } };
      }
      const file = join(modules.root, url.split("?")[0]!);
      return existsSync(file) ? { body: readFileSync(file) } : { status: 404 };
    });
    const source = `git::${server.url.replace("//", "//me:${var.login}@")}/.git?ref=main`;
    const repo = project(
      {
        "stackctl.yaml": "version: 1\nproject: shop\n",
        "live/dev/env.yaml": "{}\n",
        "live/stacks.yaml": `stacks:\n  a:\n    source: m\n    tofu: {binary: ${binary}}\n    inputs:\n      login: \${getenv("GIT_TOKEN")}\n`,
        "m/main.tf": `variable "login" { ${CONST} }\n${calls(source)}`,
      },
      labEnv({ GIT_TOKEN: "hunter2-token" }),
    );
    const texts = [(await repo.ok("plan dev --out-dir plans")).text, (await repo.ok("apply dev --plans plans")).text];
    expect(await repo.outputs("dev/a")).toEqual({ "dev/a": { says: "private" } });
    expect([texts.join().includes("hunter2"), filesHolding(repo.root, "hunter2")]).toEqual([false, []]);
  });
});

it("asks nothing about a commit or an exact version that it has, nor fails where it can't fetch one", async () => {
  const modules = repository({ "main.tf": says("one") });
  const { env, server } = await registry();
  const main = [
    `module "a" { source = "${modules.address}?ref=${modules.first}" }`,
    `module "b" { source = "${modules.address}?ref=${modules.first.slice(0, 8)}" }`,
    'module "c" {\nsource = "registry.test/lab/thing/any//sub"\nversion = "1.0.0"\n}',
  ].join("\n");
  const trace = join(tempDir(), "trace");
  const repo = project(
    {
      "stackctl.yaml": "version: 1\nproject: shop\n",
      "live/dev/env.yaml": "{}\n",
      "live/stacks.yaml": "stacks: {a: {source: m}}\n",
      "m/main.tf": main,
    },
    env,
  );
  await repo.ok("apply dev --yes");
  expect(server.calls).toHaveLength(3);
  await repo.ok("plan dev --out-dir plans", { env: { GIT_TRACE: trace } });
  expect([server.calls.length, existsSync(trace)]).toEqual([3, false]);

  renameSync(join(modules.root, ".git"), join(modules.root, "gone"));
  const offline = await tofuRig({ "module/main.tf": main });
  expect(await offline.driver.source.revisions!(offline.module(), sketch())).toEqual({});
});

it("fails where a branch can't be looked up, as it can't tell what would run", async () => {
  const rig = await tofuRig({ "module/main.tf": calls(`git::file://${tempDir()}/absent?ref=main`) });
  expect(await problems(rig.driver.source.revisions!(rig.module(), sketch()))).toMatchObject([
    { code: "source-unavailable" },
  ]);
});

it("lets the tool resolve a range where only it can log in", async () => {
  const { settings } = await registry();
  const env = settings('credentials_helper "lab" {}');
  const helper = `#!/bin/sh\necho '{"token":"open-sesame"}'\n`;
  env.HOME = writeFiles(tempDir(), { ".terraform.d/plugins/terraform-credentials-lab": helper });
  const rig = await tofuRig({ "module/main.tf": calls("registry.test/lab/thing/any//sub") }, { env });
  expect(await rig.driver.source.revisions!(rig.module(), sketch({}, {}, "dev/app", env))).toEqual({
    "registry.test/lab/thing/any//sub": "1.0.0",
  });
  expect(shown((await rig.plan()).outputs)).toEqual({ says: "1.0.0" });
});
