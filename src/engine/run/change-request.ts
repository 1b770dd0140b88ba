import { parseYamlValue } from "../../config/yaml.ts";
import { failure, suggest } from "../../core/diagnostics.ts";
import type { Value } from "../../core/values.ts";
import type { Permissions } from "../guards/facts.ts";
import type { ChangeRequest, Mode } from "../model/resolve.ts";
import type { Stack } from "../model/stack.ts";
import type { RunOptions } from "./run.ts";

/** What the options of `plan`, `apply` and `destroy` have in common. */
export interface ChangeOptions extends RunOptions {
  readonly mode: Mode;
  /** Each `--input KEY=VALUE`. */
  readonly inputs?: readonly string[];
  readonly permissions?: Permissions;
  readonly planAhead?: boolean;
}

/** Refuses an `--input` that none of these stacks takes, as it would otherwise be dropped without a word. */
export async function requestOf(stacks: readonly Stack[], options: ChangeOptions): Promise<ChangeRequest> {
  const inputs = Object.fromEntries(options.inputs?.map(parseInput) ?? []);
  for (const name of Object.keys(inputs)) {
    const declared = await Promise.all(stacks.map(async ({ config }) => (await config.declared()).inputs));
    if (declared.some((names) => names?.has(name) ?? true)) continue;
    throw failure("unknown-input", `no selected stack has an input "${name}"`, {
      hint: suggest(name, new Set(declared.flatMap((names) => [...(names?.keys() ?? [])]))),
    });
  }
  return { mode: options.mode, args: options.args, inputs };
}

/** The value is read as it would be in a file. */
function parseInput(pair: string): [string, Value] {
  const [, key, text] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
  if (key === undefined) throw failure("usage", "--input takes KEY=VALUE");
  try {
    return [key, text ? parseYamlValue(text) : ""];
  } catch {
    throw failure("usage", `the value of --input ${key} is not YAML`, {
      hint: "put quotes around it, inside the shell's",
    });
  }
}
