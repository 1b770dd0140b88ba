import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { globSync } from "tinyglobby";
import { type Environment, PROVIDERS, REPOSITORY, writeCliConfig } from "./environment.ts";

/**
 * Prepares what makes programs cheaper to start, in `dir`, and gives the settings to lay over the lab's environment.
 * The tests and the demo use them. The benchmark doesn't, because it measures each program as it is installed.
 */
export function prepareSpeedUps(dir: string): Environment {
  const pythonCache = path.join(dir, "python-cache");
  mkdirSync(pythonCache, { recursive: true });
  return {
    // Most of the tools are Go programs, which spend a fifth of a short run collecting garbage.
    GOGC: "400",
    GOMEMLIMIT: "1GiB",
    PYTHONPATH: path.join(REPOSITORY, "lab/python"),
    LAB_PYTHON_CACHE: pythonCache,
    NODE_COMPILE_CACHE: path.join(dir, "compile-cache"),
    NODE_OPTIONS: `--snapshot-blob=${JSON.stringify(nodeSnapshot(dir))}`,
    TF_CLI_CONFIG_FILE: writeCliConfig(dir, launcherMirror(path.join(dir, "providers"))),
  };
}

/** Official builds of Node start from a snapshot. conda-forge's have none, and compile Node's own code at each start. */
function nodeSnapshot(dir: string): string {
  const [script, snapshot] = [path.join(dir, "empty.cjs"), path.join(dir, "node.snapshot")];
  writeFileSync(script, "");
  execFileSync(process.execPath, ["--snapshot-blob", snapshot, "--build-snapshot", script], { env: {} });
  return snapshot;
}

/**
 * Makes a mirror in which each provider is a script that starts the real one. OpenTofu and Terraform hash a provider
 * in every command, and the AWS provider is 1.3 GB.
 */
function launcherMirror(mirror: string): string {
  for (const provider of globSync("**/terraform-provider-*", { cwd: PROVIDERS })) {
    const launcher = path.join(mirror, provider);
    const quoted = `'${path.join(PROVIDERS, provider).replaceAll("'", "'\\''")}'`;
    mkdirSync(path.dirname(launcher), { recursive: true });
    writeFileSync(launcher, `#!/bin/sh\nexec ${quoted} "$@"\n`, { mode: 0o755 });
  }
  return mirror;
}
