import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { pulumi } from "../../../src/adapters/pulumi/index.ts";
import { redact, reveal, Secret } from "../../../src/core/values.ts";
import { adapterRig } from "../../support/job.ts";
import { labEnv, tempDir, writeFiles } from "../../support/lab.ts";
import { actions, applyOnly, filesIn, problemOf, program, settings } from "./support.ts";

const KEY = "shop/.pulumi/stacks/app/dev.app.json";
const echo = program(`
new pulumi.ComponentResource("shop:index:Group", "group");
export const password = config.requireSecret("password");
`);

function checkpoint(outputs: object, version = 3) {
  const root = {
    urn: "urn:pulumi:dev.app::app::pulumi:pulumi:Stack::app-dev.app",
    type: "pulumi:pulumi:Stack",
    outputs,
  };
  return JSON.stringify({ version, checkpoint: { stack: "organization/app/dev.app", latest: { resources: [root] } } });
}

test("a stack made with bare Pulumi is adopted with its file's secrets, and moves to a new name unchanged", async () => {
  const rig = await adapterRig(pulumi, echo);
  const folder = join(rig.root, "old staté");
  mkdirSync(folder);
  const bare = labEnv({
    PULUMI_HOME: tempDir(),
    PULUMI_BACKEND_URL: pathToFileURL(folder).href,
    PULUMI_CONFIG_PASSPHRASE: settings.passphrase,
  });
  const run = (...args) => promisify(execFile)("pulumi", args, { cwd: join(rig.root, "module"), env: bare });
  await run("stack", "init", "production");
  await run("config", "set", "--secret", "password", "open sesame");
  const source = filesIn(join(rig.root, "module"));

  const adopted = { settings: { ...settings, stack: "production", backend: "file://old staté" } };
  await applyOnly(rig, adopted);
  expect(reveal(await (await rig.state(adopted)).outputs())).toEqual({ password: "open sesame" });
  expect(filesIn(join(rig.root, "module"))).toEqual(source);

  const started = rig.commands.length;
  for (const [passphrase, code] of [
    ["wrong", "pulumi-wrong-passphrase"],
    [undefined, "pulumi-no-passphrase"],
  ]) {
    const options = { settings: { ...adopted.settings, passphrase } };
    expect((await problemOf((await rig.state(options)).outputs())).code).toBe(code);
    expect(await problemOf((await rig.session(options)).plan("normal"))).toMatchObject({ code, at: { line: 1 } });
  }
  expect(rig.commands).toHaveLength(started);

  const moved = { settings, inputs: { password: new Secret("open sesame") }, receiptMatches: async () => true };
  await rig.driver.state.move(await rig.access(adopted), await rig.access(moved));
  expect((await rig.state(adopted)).exists).toBe(false);
  expect((await (await rig.session(moved)).plan("normal")).changes).toEqual([]);
});

test("a StackReference defers while its stack is pending, and then reads it, secrets too", async () => {
  const consumer = `
const net = new pulumi.StackReference("organization/app/dev.net");
export const password = net.requireOutput("password");
`;
  const rig = await adapterRig(pulumi, { ...echo, ...program(consumer, { folder: "consumer", name: "web" }) });
  const web = { id: "dev/web", source: "consumer", settings };
  expect(await (await rig.session({ ...web, pendingDependencies: ["dev/net"] })).plan("normal")).toMatchObject({
    kind: "deferred",
    waitsFor: ["dev/net"],
  });

  await applyOnly(rig, { id: "dev/net", settings, inputs: { password: new Secret("first") } });
  const session = await rig.session(web);
  await session.apply(await session.plan("normal"));
  const outputs = await (await rig.state(web)).outputs();
  expect([redact(outputs), reveal(outputs)]).toEqual([{ password: "(secret)" }, { password: "first" }]);

  // The receipt knows nothing of the reference, so it can't vouch for a secret that came through it.
  const key = "shop/.pulumi/stacks/app/dev.net.json";
  await rig.store.write(key, String(await rig.store.read(key)).replace(/"time": "\d{4}/, '"time": "2999'));
  const plan = await (await rig.session({ ...web, receiptMatches: async () => true })).plan("normal");
  expect(actions(plan)).toEqual(["update output.password"]);
});

test("a move that is cut off at any write loses nothing, and finishes when run again", async () => {
  for (let allowed = 0, finished = false; !finished; allowed++) {
    const rig = await adapterRig(pulumi, echo);
    await rig.store.write(KEY, checkpoint({ url: "pg://hunter2" }));
    await rig.store.write("shop/.pulumi/stackctl/app/dev.app.json", '{"version": 1, "paths": ["url"]}');
    const [from, to] = await Promise.all([rig.access(), rig.access({ id: "dev/web" })]);
    let left = allowed;
    const cut = (method) => (key, body) =>
      left-- > 0 ? rig.store[method](key, body) : Promise.reject(new Error("cut"));
    const store = { ...rig.store, write: cut("write"), remove: cut("remove") };
    finished = await rig.driver.state.move({ ...from, store }, { ...to, store }).then(
      () => true,
      () => false,
    );
    await rig.driver.state.move(from, to);
    const outputs = await (await rig.driver.state.read(to)).outputs();
    expect([redact(outputs), reveal(outputs)]).toEqual([{ url: "(secret)" }, { url: "pg://hunter2" }]);
    expect((await rig.driver.state.read(from)).exists).toBe(false);
  }
});

test("a move refuses a different state and a held lock, which unlock clears", async () => {
  const rig = await adapterRig(pulumi, echo);
  const [from, to] = await Promise.all([rig.access(), rig.access({ id: "dev/web" })]);
  await rig.store.write(KEY, checkpoint({ a: "1" }));
  await rig.store.write("shop/.pulumi/stacks/app/dev.web.json", checkpoint({ a: "2" }));
  const lock = { pid: 7, username: "ada", hostname: "ci", timestamp: "2026-01-02T03:04:05Z" };
  await rig.store.write("shop/.pulumi/locks/organization/app/dev.app/1.json", JSON.stringify(lock));

  expect((await problemOf(rig.driver.state.move(from, to))).message).toContain("ada@ci (Pulumi, pid 7)");
  expect(await rig.driver.state.lockHolder(to)).toBeUndefined();
  await rig.driver.state.unlock(from);
  expect((await problemOf(rig.driver.state.move(from, to))).code).toBe("state-exists");
  expect(await (await rig.driver.state.read(from)).outputs()).toEqual({ a: "1" });
});

test("compressed state is read, with outputs of any name", async () => {
  const rig = await adapterRig(pulumi, echo);
  await rig.store.write(`${KEY}.gz`, gzipSync(checkpoint({ ["__proto__"]: "data" })));
  expect(Object.entries(await (await rig.state()).outputs())).toEqual([["__proto__", "data"]]);
});

test.each([
  [KEY, "{", "bad-state"],
  [KEY, "{}", "bad-state"],
  [KEY, checkpoint({}, 5), "newer-format"],
  [`${KEY}.zst`, "", "pulumi-unsupported-state"],
  ["shop/.pulumi/stacks/dev.app.json", checkpoint({}), "pulumi-unsupported-state"],
])("state that can't be read is never taken for none: %s %#", async (key, text, code) => {
  const rig = await adapterRig(pulumi, echo);
  await rig.store.write(key, text);
  expect((await problemOf(rig.state())).code).toBe(code);
});

test("exec takes a passphrase file, and leaves neither an empty stack nor a change to linked stack files", async () => {
  const file = join(writeFiles(tempDir(), { phrase: "from a file\r\n" }), "phrase");
  const files = { ...program("", { project: "stackConfigDir: linked\n" }), "config/Pulumi.dev.app.yaml": "# mine\n" };
  const rig = await adapterRig(pulumi, files, { env: labEnv({ PULUMI_CONFIG_PASSPHRASE_FILE: file }) });
  symlinkSync("../config", join(rig.root, "module/linked"));
  const seen = await (await rig.session()).exec(async ({ cwd, env }) => ({
    passphrase: env.PULUMI_CONFIG_PASSPHRASE,
    config: JSON.parse(readFileSync(join(cwd, "linked/Pulumi.dev.app.yaml"), "utf8")),
    exists: (await rig.state()).exists,
  }));
  expect(seen).toMatchObject({
    passphrase: "from a file",
    config: { encryptionsalt: expect.any(String) },
    exists: true,
  });
  expect((await rig.state()).exists).toBe(false);
  expect(Object.values(filesIn(join(rig.root, "config")))).toEqual(["# mine\n"]);
});

test("a passphrase in env_vars is refused before anything is applied whose outputs couldn't be read", async () => {
  const rig = await adapterRig(pulumi, echo);
  const problem = await problemOf(rig.session({ env: labEnv({ PULUMI_CONFIG_PASSPHRASE: "own" }) }));
  expect(problem.hint).toContain("pulumi.passphrase");
});
