import type { Flavour } from "./code/configuration.ts";
import { escapeTemplate } from "./code/syntax.ts";

/** Sorts after the module's own override and variable files, and so wins. */
export const OURS = "zzzz_stackctl";
export const JSON_OVERRIDE = `${OURS}_override.tf.json`;
export const NATIVE_OVERRIDE = `${OURS}_override.tf`;

/** Text that the tool knows only at apply. */
const UNKNOWN = "${jsondecode(timestamp())}";

interface Override {
  readonly backend?: { readonly type: string; readonly config: object };
  /** The variables and outputs to mark as sensitive. */
  readonly variables: readonly string[];
  readonly outputs: readonly string[];
  /** The `archive_file` data sources whose result a preview can't know. */
  readonly archives: readonly string[];
}

/** The override file that has the backend's settings in it. */
export function jsonOverride({ backend, variables, outputs, archives }: Override, flavour: Flavour): string {
  const each = (names: readonly string[], body: object): object | undefined =>
    names.length > 0 ? Object.fromEntries(names.toSorted().map((name) => [name, body])) : undefined;
  // A backend's strings are templates to OpenTofu, and plain text to Terraform.
  const config = JSON.stringify(backend?.config ?? {});
  const settings = JSON.parse(flavour === "tofu" ? escapeTemplate(config) : config);
  const zips = each(archives, { source_dir: UNKNOWN, output_path: UNKNOWN });
  const override = {
    terraform: backend && { backend: { [backend.type]: settings } },
    variable: each(variables, { sensitive: true }),
    output: each(outputs, { sensitive: true }),
    data: zips && { archive_file: zips },
  };
  return JSON.stringify(override, null, 2);
}

/** The same in HCL, for code that would pick up a JSON file in its folder. It passes `fmt -check`. */
export function nativeOverride({ backend, variables, outputs, archives }: Override): string {
  const settings = backendSettings(backend?.config ?? {}).replace(/^(?=.)/gm, "    ");
  const sensitive = (type: string, names: readonly string[]): string[] =>
    names.toSorted().map((name) => `${type} "${name}" {\n  sensitive = true\n}\n`);
  return [
    backend ? `terraform {\n  backend "${backend.type}" {\n${settings}  }\n}\n` : "",
    ...sensitive("variable", variables),
    ...sensitive("output", outputs),
    ...archives.map(
      (name) => `data "archive_file" "${name}" {\n  source_dir  = "${UNKNOWN}"\n  output_path = "${UNKNOWN}"\n}\n`,
    ),
  ].join("");
}

/** As lines of HCL, for a block or a `-backend-config` file. */
export function backendSettings(config: object): string {
  const set = Object.entries(config).filter(([, value]) => value !== undefined);
  return set.map(([name, value]) => `${name} = ${escapeTemplate(JSON.stringify(value))}\n`).join("");
}
