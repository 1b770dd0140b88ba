// npm runs this before it packs, and when it installs from git. It is plain JavaScript, as no tool may be there yet.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

function npm(...args) {
  // `npm pack --json` and `--silent` have standard output to themselves.
  const { status } = spawnSync(process.execPath, [process.env.npm_execpath, ...args], { stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

// `npm ci` is followed by `npm run build`.
if (process.env.npm_command !== "ci") {
  // A global install from git leaves the clone without its libraries.
  if (!existsSync("node_modules/esbuild"))
    npm("ci", "--global=false", "--include=dev", "--ignore-scripts", "--no-audit");
  npm("run", "--global=false", "build");
}
