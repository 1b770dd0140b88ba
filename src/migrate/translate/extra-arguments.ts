import { resolve } from "node:path";
import type { Value } from "../../core/values.ts";
import { expand } from "../symbolic/operators.ts";
import { concatenate, list, map, needed, Stuck, Template, text } from "../symbolic/term.ts";
import { pathText } from "../terragrunt/functions.ts";
import type { Located, Section, Settings } from "../terragrunt/settings.ts";
import { readVariableFile } from "../terragrunt/variable-file.ts";
import type { Unit } from "./unit.ts";

/** These change how a run looks or how long it takes, and never what it does. */
const HARMLESS =
  /^--?(input|no-color|compact-warnings|concise|lock-timeout|parallelism|auto-approve|upgrade|reconfigure|out|detailed-exitcode|lock=true|refresh=true)(=|$)/;

export interface ExtraArguments {
  readonly varFiles: string[];
  /** What wins over `inputs`: a value, or undefined where a file in `varFiles` has it. */
  readonly variables: Map<string, Located<Value> | undefined>;
  readonly envVars: Map<string, Value>;
}

export function translateExtraArguments(unit: Unit, settings: Settings, moduleDir: string | undefined): ExtraArguments {
  const result: ExtraArguments = { varFiles: [], variables: new Map(), envVars: new Map() };
  for (const section of settings.sections("extra_arguments")) {
    unit.part(section.at, () => addSection(unit, section, [unit.dir, moduleDir ?? unit.dir], result));
  }
  return result;
}

function addSection(
  unit: Unit,
  { label, value, at }: Section,
  folders: readonly string[],
  result: ExtraArguments,
): void {
  const { repository } = unit;
  const items = (name: string): readonly Value[] => list(needed(value[name] ?? [])).map(needed);
  const commands = items("commands");
  if (!["init", "plan", "apply", "destroy"].some((command) => commands.includes(command))) {
    unit.note(`"${label}" is left out: it is only for commands that stackctl doesn't run`, at, "left-out");
    return;
  }
  const requireBoth = (): void => {
    if (!commands.includes("plan") || !commands.includes("apply")) {
      throw new Stuck(`"${label}" must hold for both plan and apply: stackctl applies what it planned`);
    }
  };
  const addFile = (path: Value, optional = false): void => {
    requireBoth();
    const candidates = folders.map((folder) => resolve(folder, pathText(path)));
    const file = candidates.find((candidate) => repository.kind(candidate) === "file");
    if (file === undefined) {
      const missing = repository.relative(candidates[0] as string);
      if (!optional) throw new Stuck(`there is no var file ${missing}`);
      unit.note(`the optional var file ${missing} is left out: it doesn't exist`, at, "left-out");
      return;
    }
    // A file in a download has no path in the project, so its values come over instead.
    const inProject = repository.isOwn(file);
    if (inProject) result.varFiles.push(repository.relative(file));
    for (const [name, item] of Object.entries(readVariableFile(repository, file))) {
      result.variables.set(name, inProject ? undefined : { value: item, at });
    }
  };

  const pending = [...items("arguments")];
  for (let argument = pending.shift(); argument !== undefined; argument = pending.shift()) {
    const [flag, attached] = splitAtEquals(argument);
    if (/^--?var-file$/.test(flag)) {
      addFile(attached ?? pending.shift() ?? null);
    } else if (/^--?var$/.test(flag)) {
      requireBoth();
      const [name, item = ""] = splitAtEquals(attached ?? pending.shift() ?? null);
      result.variables.set(name, { value: item, at });
    } else if (HARMLESS.test(typeof argument === "string" ? argument : flag)) {
      unit.note(`the argument ${flag} is left out: pass it after \`--\` where you want it`, at, "left-out");
    } else {
      throw new Stuck(`the argument ${flag} has no setting in stackctl`);
    }
  }
  for (const path of items("required_var_files")) addFile(path);
  for (const path of items("optional_var_files")) addFile(path, true);
  for (const [name, item] of Object.entries(map(expand(needed(value.env_vars ?? {}))))) {
    if (/^TF_(WORKSPACE|DATA_DIR|CLI_ARGS)/.test(name)) throw new Stuck(`stackctl doesn't pass ${name} to its tools`);
    if (name.startsWith("TF_VAR_")) requireBoth();
    result.envVars.set(name, item);
  }
}

function splitAtEquals(argument: Value): [string, Value | undefined] {
  const [head, ...tail] = argument instanceof Template ? argument.operands : [argument];
  const equals = text(head).indexOf("=");
  if (equals < 0) return [text(argument), undefined];
  return [text(head).slice(0, equals), concatenate([text(head).slice(equals + 1), ...tail])];
}
