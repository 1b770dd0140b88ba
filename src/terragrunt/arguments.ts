import { type Diagnostic, failure, type Position, warning } from "../core/diagnostics.ts";
import {
  hasSecret,
  hasUnknown,
  isList,
  isMap,
  markSecret,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
  waitsFor,
} from "../core/values.ts";
import type { Config } from "./config.ts";
import { fieldOf, knownField, type Section } from "./layer.ts";

/** One option of a command line, with its value if it has one. */
export interface Option {
  readonly name: string;
  readonly value?: Value;
  readonly at: Position;
  /** For a file under `optional_var_files`. */
  readonly optional?: boolean;
}

const TAKES_VALUE =
  /^(var|var-file|backend-config|out|plugin-dir|lock-timeout|parallelism|replace|(target|exclude)(-file)?)$/;
/** stackctl asks its own question, and decides for itself when to run `init`. */
const NO_EFFECT = ["auto-approve", "input", "no-color"];
const NO_EFFECT_ON_INIT = [...NO_EFFECT, "reconfigure", "lock", "lock-timeout", "lockfile", "compact-warnings", "get"];
/** These change only what the tool prints or saves, which stackctl does in its own way. */
const ABOUT_RESULTS: Readonly<Record<string, string>> = {
  out: "no plan file is written: save an approval with --out-dir",
  json: "use --json",
  "detailed-exitcode": "use --detailed-exitcode",
};

async function blocksFor(config: Config, command: string): Promise<Section[]> {
  const blocks: Section[] = [];
  for (const block of config.merged.inTerraform("extra_arguments")) {
    const commands = await knownField(block, "commands");
    if (isList(commands) && commands.includes(command)) blocks.push(block);
  }
  return blocks;
}

/** What `extra_arguments` add to a command, in Terragrunt's order. One unknown value where a part waits for an output. */
export async function optionsFor(config: Config, command: string): Promise<Option[] | Unknown> {
  const options: Option[] = [];
  for (const block of await blocksFor(config, command)) {
    for (const name of ["arguments", "required_var_files", "optional_var_files"]) {
      const words = await fieldOf(block, name);
      if (hasUnknown(words)) return new Unknown(waitsFor(words));
      if (!isList(words)) continue;
      const at = block.fields.get(name)?.at ?? block.at;
      if (name === "arguments") options.push(...readOptions(words, at));
      else
        options.push(...words.map((value) => ({ name: "var-file", value, at, optional: name.startsWith("optional") })));
    }
  }
  return options;
}

function readOptions(words: readonly Value[], at: Position): Option[] {
  const options: Option[] = [];
  const rest = [...words];
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (word === "") continue;
    const [, name, inline] = /^--?([^=]+)(?:=(.*))?$/s.exec(textOf(word) ?? "") ?? [];
    if (name === undefined) {
      throw failure("unsupported-unit", "extra_arguments has an argument that is no option, such as a plan file", {
        at,
        hint: "take it out, and use --out-dir and --plans to apply what was planned",
      });
    }
    const given = inline !== undefined && hasSecret(word) ? markSecret(inline) : inline;
    options.push({ name, value: given ?? (TAKES_VALUE.test(name) ? rest.shift() : undefined), at });
  }
  return options;
}

/** The `env_vars` of a command, over those of the `init` that comes before it. */
export async function variablesFor(config: Config, command: string): Promise<ValueMap | Unknown> {
  let variables: ValueMap = {};
  for (const block of [...(await blocksFor(config, "init")), ...(await blocksFor(config, command))]) {
    const own = await fieldOf(block, "env_vars");
    if (own instanceof Unknown) return own;
    if (isMap(own)) variables = { ...variables, ...own };
  }
  return variables;
}

/** The options that go to the tool as they are. It refuses those that would make a plan or a receipt untrue. */
export function passedOn(options: readonly Option[]): { readonly args: string[]; readonly warnings: Diagnostic[] } {
  const args: string[] = [];
  const warnings: Diagnostic[] = [];
  for (const { name, value, at } of options) {
    if (["var", "var-file", ...NO_EFFECT].includes(name)) continue;
    if (hasSecret(value ?? null))
      throw failure("secret-in-command", `-${name} is a secret, for any process to see`, { at });
    if (Object.hasOwn(ABOUT_RESULTS, name)) {
      warnings.push(warning("unit-differs", `-${name} is not passed to the tool`, { at, hint: ABOUT_RESULTS[name] }));
    } else args.push(value === undefined ? `-${name}` : `-${name}=${textOf(value)}`);
  }
  return { args, warnings };
}

export function checkInitOptions(options: readonly Option[]): void {
  const handled = ["backend-config", "upgrade", "var", "var-file", ...NO_EFFECT_ON_INIT];
  const other = options.find(({ name, value }) => !handled.includes(name) && !(name === "backend" && value === "true"));
  if (other === undefined) return;
  throw failure("unsupported-unit", `stackctl can't pass -${other.name} to init`, {
    at: other.at,
    hint: "take it out of extra_arguments, and run `stackctl exec ID -- tofu init` with it where it is needed",
  });
}
