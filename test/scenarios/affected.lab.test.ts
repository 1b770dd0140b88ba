import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../support/cli.ts";
import { labEnv, tempDir } from "../support/lab.ts";

const FILES = {
  "stackctl.yaml": "version: 1\nproject: shop\n",
  "live/dev/env.yaml": "",
  "live/prod/env.yaml": "vars: {size: large}\n",
  "live/stacks.yaml": `vars: {size: small, unused: 1}
stacks:
  net: {source: modules/net}
  db:
    source: modules/echo
    inputs: {value: "\${outputs.net.id}-\${vars.size}"}
  site: {source: modules/site}
  motd:
    source: modules/echo
    inputs: {value: '\${file("motd.txt")}\${ssm("/never/read")}'}
  remote:
    source: git::file:///never/fetched?ref=v1
    reads: [notes/*]
`,
  "motd.txt": "hello",
  "notes/a": "",
  "site/index.html": "<p>",
  "site/css/main.css": "p {}",
  "templates/name.tftpl": "net",
  "modules/net/main.tf":
    'module "inner" { source = "../inner" }\noutput "id" { value = templatefile("${path.module}/../../templates/name.tftpl", {}) }\n',
  "modules/inner/main.tf": "# nothing yet\n",
  "modules/echo/main.tf": 'variable "value" {}\n',
  "modules/site/main.tf": 'output "files" { value = fileset("${path.module}/../../site", "**") }\n',
};

/** The project is a subfolder of its repository, on a branch of its own, with no credentials. */
function onBranch() {
  const env = labEnv({ AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined });
  const repository = project({ "README.md": "" }, env);
  const shop = project(FILES, env, join(repository.root, "infra dir"));
  repository.commit();
  repository.git("checkout", "-qb", "work");
  async function affected(more = "--env dev") {
    const { stacks } = await shop.ok(`list --affected ${more}`.trim());
    return Object.fromEntries(stacks.map(({ id, reason }: any) => [id, reason]));
  }
  const undo = () => [repository.git("reset", "-q", "--hard"), repository.git("clean", "-qfd")];
  return { repository, shop, affected, undo };
}

test("a changed file affects the stacks that read it and their dependents, and no others", async () => {
  const { shop, affected, undo } = onBranch();
  const cases = {
    "modules/inner/main.tf": { "dev/net": "infra dir/modules/inner/main.tf changed", "dev/db": "depends on dev/net" },
    "templates/name.tftpl": { "dev/net": "infra dir/templates/name.tftpl changed", "dev/db": "depends on dev/net" },
    "motd.txt": { "dev/motd": "inputs.value changed" },
    "site/new é.html": { "dev/site": "infra dir/site/new é.html changed" },
    "notes/a": { "dev/remote": "infra dir/notes/a changed" },
    "unrelated.txt": {},
  };
  for (const [file, expected] of Object.entries(cases)) {
    shop.write({ [file]: "# changed\n" });
    expect(await affected(), file).toEqual(expected);
    undo();
  }
  rmSync(join(shop.root, "site/css"), { recursive: true });
  expect(await affected()).toEqual({ "dev/site": "infra dir/site/css/main.css was deleted" });
});

test("a changed var affects only the stacks that get its value, and a comment nothing", async () => {
  const { shop, affected } = onBranch();
  shop.edit("live/stacks.yaml", "vars: {size: small, unused: 1}", "# a comment\nvars: {size: small, unused: 2}");
  expect(await affected("")).toEqual({});
  expect((await shop.ok("plan --affected --detailed-exitcode")).stacks).toEqual([]);
  shop.edit("live/stacks.yaml", "small", "medium");
  expect(await affected("")).toEqual({ "dev/db": "inputs.value changed" });

  shop.edit("live/stacks.yaml", "  site:", "  web:");
  const { stacks, diagnostics } = await shop.ok("list --affected prod");
  expect(stacks).toMatchObject([{ id: "prod/web", reason: "it is new" }]);
  expect(diagnostics).toContainEqual(
    expect.objectContaining({ code: "deleted-stack", message: expect.stringContaining("prod/site") }),
  );
});

test("only the branch's own changes count once main has moved on, and a shallow clone is told the fix", async () => {
  const { repository, shop, affected } = onBranch();
  shop.write({ "motd.txt": "on the branch" });
  repository.commit();
  repository.git("checkout", "-q", "main");
  shop.write({ "site/index.html": "on main" });
  repository.commit();
  const onMain = await shop.json("list --affected");
  expect(onMain.diagnostics).toMatchObject([{ code: "on-default-branch", hint: expect.stringContaining("--pending") }]);
  expect((await shop.ok("list dev --affected=HEAD~1")).stacks).toMatchObject([{ id: "dev/site" }]);
  repository.git("checkout", "-q", "work");
  expect(Object.keys(await affected())).toEqual(["dev/motd"]);

  repository.git("checkout", "-q", "main");
  const clone = project({}, shop.env, tempDir());
  clone.git("clone", "-q", "--depth=1", "--branch=work", `file://${repository.root}`, ".");
  const [shallow] = (await clone.json("list --affected", { cwd: "infra dir" })).diagnostics;
  expect(shallow.code).toBe("shallow-clone");
  clone.git(.../`git (.*?)`/.exec(shallow.hint)![1]!.replaceAll("'", "").split(" "));
  expect((await clone.ok("list dev --affected", { cwd: "infra dir" })).stacks).toMatchObject([{ id: "dev/motd" }]);
});

test("a module sees the files outside its folder as bare tofu does, and editing one makes it pending", async () => {
  const { shop } = onBranch();
  await shop.ok("apply dev/site --yes");
  expect((await shop.outputs("dev/site"))["dev/site"].files).toEqual(["css/main.css", "index.html"]);
  expect((await shop.ok("list dev/site --pending")).stacks).toEqual([]);
  shop.write({ "site/index.html": "<p>edited" });
  expect((await shop.ok("list dev/site --pending --affected")).stacks).toMatchObject([
    { reason: "its source changed" },
  ]);

  // Once it is deleted nothing is left to plan, and it is still reported.
  shop.edit("live/stacks.yaml", "  site: {source: modules/site}\n", "");
  expect(await shop.ok("plan --affected")).toMatchObject({ stacks: [], orphans: [{ id: "dev/site" }] });
});
