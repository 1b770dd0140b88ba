import { readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesOffDisk, keepRescued, removeRescued } from "../../src/adapters/rescue-files.ts";
import { foldersOffDisk } from "../../src/host/other-disks.ts";
import { filesHolding, project, type TestProject } from "../support/cli.ts";
import { tempDir, writeFiles } from "../support/lab.ts";

const STATE = "stackctl.state/shop/dev/a/terraform.tfstate";
const RESCUE = "stackctl.state/_rescue/dev/a.state";
const FIRST = 'resource "terraform_data" "first" {}\n';
const LARGE = `${FIRST}
resource "terraform_data" "large" {
  input = sensitive([upper("password-marker"), join(",", range(1000)), join(";", range(1000))])
  provisioner "local-exec" { command = "echo large >> $MADE" }
}`;

/** As on a full disk, the tool can write only the start of a file. Unless its output is piped, that goes for it too. */
const cramped = (binary: string) => `#!/bin/bash
set -o pipefail
case "$1:$CRAMPED" in
  apply:files) (ulimit -f 4; exec ${binary} "$@") 2>&1 | cat ;;
  apply:all) ulimit -f 4; exec ${binary} "$@" ;;
  *) exec ${binary} "$@" ;;
esac
`;

function shop(binary: string, main: string) {
  const made = join(writeFiles(tempDir(), { made: "" }), "made");
  const cli = project({
    "stackctl.yaml": "version: 1\nproject: shop\n",
    "live/dev/env.yaml": `stacks:\n  a:\n    source: modules/m\n    env_vars: {MADE: ${made}}\n    tofu: {binary: bin/cramped}\n`,
    "modules/m/main.tf": main,
    "bin/cramped": cramped(binary),
  });
  return { cli, made: () => readFileSync(made, "utf8") };
}

async function push(cli: TestProject, hint: string) {
  const commands = [...hint.matchAll(/`stackctl ([^`]+)`/g)].map(([, command]) => command!);
  expect(commands).toHaveLength(2);
  for (const command of commands) {
    const { exitCode, all } = await cli.run(command);
    expect(exitCode, all).toBe(0);
  }
}

test.each(["tofu", "terraform"])("state that %s could only print is kept, and shown nowhere", async (binary) => {
  const { cli, made } = shop(binary, FIRST);
  await cli.ok("apply dev --yes");
  cli.write({ "modules/m/main.tf": LARGE });
  const reports = ["html", "json", "md"].flatMap((kind) => ["--report", `r.${kind}`]);
  const failed = await cli.json(["apply", "dev", "--yes", ...reports], { env: { CRAMPED: "files" } });
  expect(failed.codes).toEqual(["state-not-saved"]);
  expect(failed.text).not.toContain("PASSWORD-MARKER");
  const copies = [RESCUE, "stackctl.state/shop/_stackctl/rescue/dev/a.state"];
  expect(filesHolding(cli.root, "PASSWORD-MARKER")).toEqual(copies.map((copy) => join(cli.root, copy)));
  for (const copy of copies) expect(JSON.parse(cli.read(copy)).resources).toHaveLength(2);
  expect(statSync(join(cli.root, RESCUE)).mode & 0o777).toBe(0o600);

  await push(cli, failed.diagnostics[0].hint);
  expect((await cli.ok("apply dev --yes")).statuses).toEqual({ "dev/a": "unchanged" });
  expect([made(), cli.exists(RESCUE)]).toEqual(["large\n", false]);
});

test("where no copy is whole, the message says so, and an acknowledgement goes on", async () => {
  const { cli } = shop("tofu", FIRST);
  await cli.ok("apply dev --yes");
  const before = JSON.parse(cli.read(STATE));
  cli.write({ "modules/m/main.tf": LARGE });
  const failed = await cli.json("apply dev --yes", { env: { CRAMPED: "all" } });
  expect(failed.diagnostics[0]).toMatchObject({
    code: "tool-killed",
    message: expect.stringMatching(/no whole copy.*terraform_data\.large \(created/s),
  });
  expect([JSON.parse(cli.read(STATE)), filesHolding(cli.root, "PASSWORD-MARKER")]).toEqual([before, []]);

  // Empty files, as an earlier release left them.
  cli.write({ [RESCUE]: "", "stackctl.state/shop/_stackctl/rescue/dev/a.state": "" });
  expect((await cli.ok("plan dev")).statuses).toEqual({ "dev/a": "planned" });
  const refused = await cli.json("apply dev --yes");
  expect(refused.diagnostics.at(-1).hint).toContain("--acknowledge dev/a");
  await cli.ok("apply dev --yes --acknowledge dev/a");
  expect(cli.exists(RESCUE)).toBe(false);
});

test("state in a second work folder is found by each command, and after a rename", async () => {
  const { cli } = shop("tofu", FIRST);
  await cli.ok("apply dev --yes");
  const state = cli.read(STATE);
  // As a first apply leaves things if stackctl is killed and the tool then can't save.
  const receipt = "stackctl.state/shop/_stackctl/receipts/dev/a.json";
  const { state_version, state_applied, ended, ...opened } = JSON.parse(cli.read(receipt));
  cli.write({ [receipt]: JSON.stringify({ ...opened, outcome: "started", complete: false }) });
  rmSync(join(cli.root, STATE));
  renameSync(join(cli.root, ".stackctl/work/dev.a"), join(cli.root, ".stackctl/work/dev.a~2"));
  const strand = () => {
    rmSync(join(cli.root, RESCUE), { force: true });
    cli.write({ ".stackctl/work/dev.a~2/tree/modules/m/errored.tfstate": state });
  };

  for (const command of ["apply dev --yes", "destroy dev/a --yes", "exec dev/a -- tofu apply -auto-approve"]) {
    strand();
    const { exitCode, all } = await cli.run(command);
    expect([exitCode, all], command).toEqual([1, expect.stringContaining("state-not-saved")]);
    expect(cli.read(RESCUE)).toBe(state);
  }
  cli.edit("live/dev/env.yaml", "  a:", "  b:");
  for (const command of ["apply dev --yes --allow-new dev", "state move dev/a dev/b"]) {
    strand();
    expect((await cli.json(command)).codes, command).toContain("state-not-saved");
  }
  cli.edit("live/dev/env.yaml", "  b:", "  a:");
  await push(cli, (await cli.json("plan dev")).diagnostics[0].hint);
  expect((await cli.ok("apply dev --yes")).statuses).toEqual({ "dev/a": "unchanged" });
});

test("state is found in the work folder of a nested environment", async () => {
  const cli = project({
    "stackctl.yaml": "version: 1\nproject: shop\n",
    "live/prod/eu/env.yaml": "stacks:\n  a: {source: modules/m}\n",
    "modules/m/main.tf": FIRST,
    ".stackctl/work/prod.eu.a~3/last-folder": "tree/modules/m",
    ".stackctl/work/prod.eu.a~3/tree/modules/m/errored.tfstate": '{"version": 4, "lineage": "l", "serial": 1}',
  });
  expect((await cli.json("plan")).codes).toEqual(["state-not-saved"]);
  cli.edit("live/prod/eu/env.yaml", "  a:", "  b:");
  expect((await cli.json("plan")).diagnostics).toMatchObject([{ message: expect.stringContaining("prod/eu/a could") }]);
});

test("a rescue file goes to another disk where the project's takes none, and overwrites nothing", () => {
  const root = writeFiles(tempDir(), { blocked: "a file where a folder is needed" });
  const [first, second] = [Buffer.from('{"serial":1}'), Buffer.from('{"serial":2}')];
  const kept = [first, second, first].map((state) => keepRescued(join(root, RESCUE), state));
  expect(kept.map((file) => readFileSync(file!))).toEqual([first, second, first]);
  expect(new Set(kept).size).toBe(2);

  const blocked = join(root, "blocked/a.state");
  const elsewhere = keepRescued(blocked, first);
  expect(elsewhere !== undefined).toBe(foldersOffDisk(root, 1).length > 0);
  expect(filesOffDisk(blocked)).toEqual(elsewhere ? [elsewhere] : []);
  if (elsewhere) removeRescued(elsewhere);
  expect(filesOffDisk(blocked)).toEqual([]);
});
