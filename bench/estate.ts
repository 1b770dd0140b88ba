import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";

export type Files = Record<string, string>;

/** Every module takes `name` and the list `upstream`, and outputs `id`. */
export interface Unit {
  readonly name: string;
  readonly module: string;
  /** The stacks whose `id` it takes. */
  readonly upstream: readonly string[];
}

/** One estate, which is written out in three forms that share their state. */
export interface Estate {
  /** Names its project, its bucket and its lock table. */
  readonly name: string;
  readonly environments: readonly string[];
  /** The stacks of each environment, in dependency order. */
  readonly stacks: readonly Unit[];
  /** The files of each module. */
  readonly modules: Readonly<Record<string, Files>>;
}

export const numbered = (prefix: string, count: number): string[] =>
  Array.from({ length: count }, (_, index) => `${prefix}${index}`);

/** Levels of equal width. Each stack takes the outputs of up to two on the level before, and modules take turns. */
export function levels(depth: number, width: number, modules: readonly string[]): Unit[] {
  return numbered("s", depth * width).map((name, index) => {
    const below = (Math.floor(index / width) - 1) * width;
    const upstream = below < 0 ? [] : [index, index + 1].map((at) => `s${below + (at % width)}`);
    return { name, module: modules[index % modules.length] as string, upstream: [...new Set(upstream)] };
  });
}

/** A module around some resources, of which `id` is the one to output. */
export function moduleOf(resources: string, id: string): Files {
  const variables = 'variable "name" { type = string }\nvariable "upstream" { type = list(string) }';
  return { "main.tf": `${variables}\n${resources}\noutput "id" { value = ${id} }\n` };
}

export const stateKey = ({ name }: Estate, id: string): string => `${name}/${id}/terraform.tfstate`;

/** The settings that stackctl gives the backend, so that `tofu` makes the same requests for every contender. */
function backend(estate: Estate, id: string, endpoint: string): object {
  return {
    bucket: estate.name,
    key: stateKey(estate, id),
    region: "us-east-1",
    dynamodb_table: `${estate.name}-locks`,
    endpoints: { s3: endpoint },
    use_path_style: true,
    skip_credentials_validation: true,
    skip_requesting_account_id: true,
    skip_region_validation: true,
  };
}

export function within(dir: string, files: Files = {}): Files {
  return Object.fromEntries(Object.entries(files).map(([name, text]) => [`${dir}/${name}`, text]));
}

export function moduleFiles({ modules }: Estate): Files {
  return Object.assign({}, ...Object.entries(modules).map(([name, files]) => within(`modules/${name}`, files)));
}

export function stackctlFiles(estate: Estate): Files {
  const { name, environments, stacks } = estate;
  const entries = stacks.map(
    (stack) => `  ${stack.name}:
    source: modules/${stack.module}
    inputs:
      name: \${env.name}-\${stack.name}
      upstream: ${JSON.stringify(stack.upstream.map((other) => `\${outputs.${other}.id}`))}
`,
  );
  return {
    ...moduleFiles(estate),
    "stackctl.yaml": `version: 1\nproject: ${name}\naws: {region: us-east-1}\nstate: {bucket: ${name}}\n`,
    "live/stacks.yaml": `stacks:\n${entries.join("")}`,
    ...Object.fromEntries(environments.map((env) => [`live/${env}/env.yaml`, `vars: {tier: ${env}}\n`])),
  };
}

export function terragruntFiles(estate: Estate, endpoint: string): Files {
  const files = moduleFiles(estate);
  files["live/root.hcl"] = `remote_state {
  backend  = "s3"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = ${JSON.stringify(backend(estate, `\${path_relative_to_include()}`, endpoint))}
}
`;
  for (const env of estate.environments) {
    for (const { name, module, upstream } of estate.stacks) {
      files[`live/${env}/${name}/terragrunt.hcl`] = `include "root" { path = find_in_parent_folders("root.hcl") }
terraform { source = "../../../modules/${module}" }
${upstream.map((other) => `dependency "${other}" { config_path = "../${other}" }`).join("\n")}
inputs = {
  name     = "${env}-${name}"
  upstream = [${upstream.map((other) => `dependency.${other}.outputs.id`).join(", ")}]
}
`;
    }
  }
  return files;
}

/** A folder for each stack of one environment, with its inputs worked out beforehand from these outputs. */
export function floorFiles(estate: Estate, env: string, endpoint: string, ids: ReadonlyMap<string, string>): Files {
  const folders = estate.stacks.map(({ name, module, upstream }) =>
    within(name, {
      ...estate.modules[module],
      "backend.tf.json": JSON.stringify({
        terraform: { backend: { s3: backend(estate, `${env}/${name}`, endpoint) } },
      }),
      "terraform.tfvars.json": JSON.stringify({
        name: `${env}-${name}`,
        upstream: upstream.map((one) => ids.get(one)),
      }),
    }),
  );
  return Object.assign({}, ...folders);
}

/** Gives `dir` back. A script is made executable. */
export function writeFiles(dir: string, files: Files): string {
  for (const [name, text] of Object.entries(files)) {
    const file = path.join(dir, name);
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(file, text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  }
  return dir;
}
