import { diagnosticsOf, failure } from "../../src/core/diagnostics.ts";
import { fromPlain, toPlain } from "../../src/core/json.ts";
import { redact } from "../../src/core/values.ts";
import { BACKENDS } from "../../src/state/registry.ts";
import { loadUnits } from "../../src/terragrunt/project.ts";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";

export const INCLUDE = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n';
export const SOURCE = 'terraform {\n  source = "../module"\n}\n';

/** Variables by name and type. An empty type declares none. */
export const variables = (types) =>
  Object.entries(types)
    .map(([name, type]) => `variable "${name}" {${type && ` type = ${type} `}}\n`)
    .join("");

/** Reads a repository as a command would. `outputs` are those of its units, by id. */
export async function units(files, { env = {}, outputs = {}, downloads = {}, root = tempDir(), ...flags }: any = {}) {
  writeFiles(root, files);
  const secrets: any[] = [];
  const fetched: string[] = [];
  const fetch = async (address) => {
    fetched.push(address);
    if (downloads[address]) return { dir: downloads[address] };
    throw failure("source-unavailable", `can't fetch ${address}`);
  };
  const project = await loadUnits({
    root,
    tree: root,
    cwd: root,
    env: labEnv(env),
    offline: false,
    backends: BACKENDS,
    flags: { command: "plan", ...flags },
    sources: () => ({ fetch }) as any,
    onSecret: (secret) => secrets.push(secret),
  });
  const fulfil = async ({ stack, key }: any) => {
    const value = key === undefined ? outputs[stack] : outputs[stack]?.[key];
    if (value === undefined) throw failure("unknown-output", `${stack} has no output "${key}"`);
    return fromPlain(value);
  };
  const unit = (id): any => project.stacks.get(id);
  return {
    root,
    project,
    secrets,
    fetched,
    fulfil,
    unit,
    inputs: async (id, declared?): Promise<any> =>
      toPlain(
        redact(
          await unit(id)
            .view(fulfil)
            .inputs(declared && new Set(declared)),
        ),
      ),
    settings: (id): Promise<any> => unit(id).view(fulfil).settings(),
    edges: async (id) => Object.fromEntries((await unit(id).dependencies()).map((edge) => [edge.id, edge.outputs])),
  };
}

/** The first problem, as `code file:line message`. */
export async function problem(work: Promise<unknown>): Promise<string> {
  return work.then(
    () => "no problem",
    (thrown) => {
      const [{ code, at, message }] = diagnosticsOf(thrown) as any;
      return `${code} ${at?.file}:${at?.line} ${message}`;
    },
  );
}
