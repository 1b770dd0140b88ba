import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { tofu } from "../../src/adapters/tofu/index.ts";
import { CLOUDS } from "../../src/clouds/registry.ts";
import { loadProject } from "../../src/config/load.ts";
import { fromPlain, toPlain } from "../../src/core/json.ts";
import { markSecret } from "../../src/core/values.ts";
import { migrateTerragrunt } from "../../src/migrate/run.ts";
import { BACKENDS } from "../../src/state/registry.ts";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";

export const ROOT = `remote_state {
  backend = "s3"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config = {
    bucket       = "acme-state"
    key          = "\${path_relative_to_include()}/tofu.tfstate"
    region       = "us-east-1"
    use_lockfile = true
  }
}
`;
export const INCLUDE = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n';

export const variables = (names, type = "any") =>
  names.map((name) => `variable "${name}" { type = ${type} }\n`).join("");

/** Migrates a repository in place, with `ROOT` as its root file unless it has another. */
export async function migrate(files, options = {}, root = tempDir()) {
  writeFiles(root, { "root.hcl": ROOT, ...files });
  const migration = await migrateTerragrunt({
    dir: root,
    out: root,
    assume: [],
    dryRun: false,
    env: labEnv(),
    ...options,
  });
  const lines = (severity) =>
    migration.diagnostics
      .filter((diagnostic) => diagnostic.severity === severity)
      .map(({ at, message }) => `${at?.file}:${at?.line} ${message}`);
  return {
    ...migration,
    text: [...migration.files.values()].join("\n"),
    unchecked: migration.stacks.filter(({ checked }) => !checked).map(({ id }) => id),
    errors: lines("error"),
    warnings: lines("warning"),
  };
}

/** Reads a project as stackctl does. `world` has the `env`, `secrets` and `outputs` that its expressions see. */
export async function reopen(root, world: any = {}) {
  const fulfil = async (request) => {
    if (request.kind === "getenv") return world.env?.[request.name] ?? null;
    if (request.kind === "file") return readFile(join(root, request.path), "utf8");
    if (request.kind !== "output") return markSecret(fromPlain(world.secrets[request.args[0]]));
    const all = world.outputs[request.stack];
    return fromPlain(request.key === undefined ? all : all[request.key]);
  };
  const project = await loadProject({
    root,
    tools: [tofu],
    clouds: CLOUDS,
    backends: BACKENDS,
    fulfil,
    onSecret: () => {},
  });
  const view = (id) => project.stacks.get(id).view(fulfil);
  return {
    project,
    view,
    inputs: async (id, declared?): Promise<any> => toPlain(await view(id).inputs(declared && new Set(declared))),
    setting: async (id, key): Promise<any> => toPlain((await view(id).setting(key)) ?? null),
  };
}
