// Takes a fresh clone to a running lab. It runs before `npm ci`, so it is plain JavaScript with no dependencies.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

const TOOLS = ".lab/tools";
const TSX = ["--import", "tsx"];
const TASKS = {
  setup: [],
  test: ["node_modules/vitest/vitest.mjs", "run"],
  faults: [...TSX, "scripts/faults.ts"],
  demo: [...TSX, "lab/demo.ts"],
  pictures: [...TSX, "scripts/pictures.ts"],
  bench: [...TSX, "bench/run.ts"],
};

function fail(message) {
  console.error(message);
  process.exit(1);
}

function run(command, args, env = {}) {
  const { status, error } = spawnSync(command, args, { stdio: "inherit", env: { ...process.env, ...env } });
  if (error) fail(`Could not run ${command}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

function onPath(command) {
  return (process.env.PATH ?? "").split(path.delimiter).some((dir) => fs.existsSync(path.join(dir, command)));
}

function modified(file) {
  return fs.statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}

function installPackages() {
  // A linked folder belongs to another checkout, and `npm ci` would empty it.
  if (fs.lstatSync("node_modules", { throwIfNoEntry: false })?.isSymbolicLink()) return;
  if (modified("node_modules/.package-lock.json") >= modified("package-lock.json")) return;
  run("npm", ["ci", "--include=dev", "--no-audit", "--no-fund"]);
}

/** The command that installs the pinned tools, or nothing if they are in place. */
function toolInstaller(pins) {
  const stamp = `${TOOLS}/pins.txt`;
  if (fs.existsSync(stamp) && fs.readFileSync(stamp, "utf8") === pins) return undefined;
  // micromamba's and conda's shell set-up leave a function on the command line, and the program's path in a variable.
  return (
    ["micromamba", "mamba", "conda"].find(onPath) ??
    process.env.MAMBA_EXE ??
    process.env.CONDA_EXE ??
    fail(
      "The lab needs micromamba, mamba or conda: get one with `brew install micromamba`, or from mamba.readthedocs.io.",
    )
  );
}

function installTools(installer, pins) {
  console.error(`Installing the pinned tools into ${TOOLS} with ${installer}`);
  fs.rmSync(TOOLS, { recursive: true, force: true });
  fs.mkdirSync(".lab", { recursive: true });
  const prefix = path.join(fs.realpathSync(".lab"), "tools");
  const channel = ["-c", "conda-forge", "--override-channels"];
  run(installer, ["create", "--yes", "--quiet", "--prefix", prefix, ...channel, ...pins.trim().split(/\s+/)]);
  // Providers come under Terraform's registry name. OpenTofu looks under its own, and follows no symlink there.
  hardLinkTree(`${TOOLS}/plugins/registry.terraform.io`, `${TOOLS}/plugins/registry.opentofu.org`);
  fs.writeFileSync(`${TOOLS}/pins.txt`, pins);
}

function hardLinkTree(from, to) {
  if (!fs.statSync(from).isDirectory()) return fs.linkSync(fs.realpathSync(from), to);
  fs.mkdirSync(to);
  for (const name of fs.readdirSync(from)) hardLinkTree(path.join(from, name), path.join(to, name));
}

/** The HTML report's tests need a browser, and conda-forge has no Chromium. */
function installChromium() {
  if (onPath("chromium")) return;
  if (process.getuid?.() !== 0 || !onPath("apt-get")) {
    console.error("The HTML report's tests need `chromium` on PATH: get it with `sudo apt-get install chromium`.");
    return;
  }
  run("apt-get", ["update", "-qq"]);
  run("apt-get", ["install", "-y", "-qq", "--no-install-recommends", "chromium"], {
    DEBIAN_FRONTEND: "noninteractive",
  });
}

const [task, ...args] = process.argv.slice(2);
if (task !== "browser" && !Object.hasOwn(TASKS, task)) {
  fail(`Usage: node lab/start.js ${Object.keys(TASKS).join("|")}|browser [arguments]`);
}
process.chdir(fileURLToPath(new URL("..", import.meta.url)));

if (task === "browser") {
  installChromium();
} else {
  const pins = fs.readFileSync("lab/tools.txt", "utf8");
  const installer = toolInstaller(pins);
  installPackages();
  if (installer) installTools(installer, pins);
  if (task === "test") installChromium();
  run(process.execPath, [...TSX, "scripts/build.ts"]);
  // Ctrl-C reaches the task too. Waiting for it keeps its clean-up ahead of the shell's prompt.
  process.on("SIGINT", () => {});
  if (task !== "setup") run(process.execPath, [...TASKS[task], ...args]);
}
