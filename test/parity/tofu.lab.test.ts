import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { project, type TestProject } from "../support/cli.ts";
import { filesOf } from "./files.ts";
import { FILES, LINKS, OWN_LISTING, PROVIDER_FOR_EACH, REFACTORING } from "./tofu-fixtures.ts";

const MODULE = "modules/app";
/** What the bare tool keeps in the module's folder, and stackctl elsewhere. */
const TOOLS_OWN = /\/(\.terraform\.lock\.hcl|terraform\.tfstate.*)$/;
const IGNORED = ".terraform*\nterraform.tfstate*\n";

interface Fixture {
  readonly create: Record<string, string>;
  readonly change: Record<string, string>;
  readonly links?: Record<string, string>;
}

/** A state without what is random, or names the machine. */
function comparable(file: string) {
  const { outputs, resources } = JSON.parse(readFileSync(file, "utf8"));
  const text = JSON.stringify({ outputs, resources });
  return JSON.parse(text.replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, "(random)"));
}

/** Takes a fixture through create, change and destroy in two repositories, and compares them after each step. */
async function compare(binary: string, { create, change, links = {} }: Fixture) {
  const checkout = (): TestProject => {
    const cli = project({
      ...create,
      ".gitignore": IGNORED + (create[".gitignore"] ?? ""),
      "stackctl.yaml": "version: 1\nproject: shop\n",
      "live/dev/env.yaml": `stacks:\n  app:\n    source: ${MODULE}\n    tofu: {binary: ${binary}}\n`,
    });
    for (const [path, target] of Object.entries(links)) symlinkSync(target, join(cli.root, path));
    cli.commit("first");
    cli.git("tag", "v1");
    return cli;
  };
  const [bare, ours] = [checkout(), checkout()];
  const tool = (...args: string[]) =>
    execa(binary, args, { cwd: join(bare.root, MODULE), env: bare.env, extendEnv: false });
  const step = async (command: "apply" | "destroy") => {
    await Promise.all([tool(command, "-auto-approve"), ours.ok(`${command} dev --yes`)]);
    const state = comparable(join(ours.root, "stackctl.state/shop/dev/app/terraform.tfstate"));
    expect(state).toEqual(comparable(join(bare.root, MODULE, "terraform.tfstate")));
    expect(filesOf(ours.root, TOOLS_OWN)).toEqual(filesOf(bare.root, TOOLS_OWN));
    return state;
  };

  await tool("init");
  const created = await step("apply");
  for (const cli of [bare, ours]) {
    cli.write(change);
    cli.commit("second");
    cli.git("tag", "v2");
  }
  await tool("init");
  const changed = await step("apply");
  expect((await ours.ok("plan dev")).statuses).toEqual({ "dev/app": "unchanged" });
  expect((await ours.ok("status dev")).statuses).toEqual({ "dev/app": "applied" });
  expect((await step("destroy")).resources).toEqual([]);
  return { created, changed, ours };
}

const addresses = (state: any) =>
  state.resources.map(({ module, type, name }: any) => [module, type, name].join(" ").trim());

test.each([
  ["tofu", PROVIDER_FOR_EACH],
  ["terraform", OWN_LISTING],
])("stackctl does what bare %s does, with refactoring blocks, scripts, links and archives", async (binary, more) => {
  const { created, changed, ours } = await compare(binary, {
    create: { ...REFACTORING.create, ...FILES.create, ...more },
    change: { ...REFACTORING.change, ...FILES.change },
    links: LINKS,
  });
  // The two are equal by now. These show that both did the work.
  expect(addresses(changed)).toEqual(
    expect.arrayContaining(["random_integer adopted", "terraform_data keyed", "module.inner terraform_data moved"]),
  );
  expect(addresses(changed)).not.toContain("terraform_data forgotten");
  expect(changed.outputs.zip.value).not.toEqual(created.outputs.zip.value);
  expect(ours.read("out/pages.txt")).toBe("../../site/about/index.html\n../../site/index.html\n../../site/new.html\n");
  expect(ours.read("out/built.txt")).toBe("1704164645123456700,1704164645123456700\n");
  expect(ours.read("out/git.txt")).toBe("v2\nsecond\nmodules/app/\nmain\nsite/index.html\n");
  expect([ours.exists("out/kubeconfig"), ours.read("out/farewell.txt")]).toEqual([false, "bye\n"]);
});
