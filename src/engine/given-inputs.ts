import { parseYamlValue } from "../config/yaml.ts";
import { failure, suggest } from "../core/diagnostics.ts";
import type { ValueMap } from "../core/values.ts";
import type { Stack } from "./stack.ts";

/** The values of `--input KEY=VALUE`, each read as it would be in a file. */
export function givenInputs(pairs: readonly string[]): ValueMap {
  return Object.fromEntries(
    pairs.map((pair) => {
      const [, key, text] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
      if (key === undefined) throw failure("usage", "--input takes KEY=VALUE");
      try {
        return [key, text ? parseYamlValue(text) : ""];
      } catch {
        throw failure("usage", `the value of --input ${key} is not YAML`, {
          hint: "put quotes around it, inside the shell's",
        });
      }
    }),
  );
}

/** A misspelt `--input` would otherwise be dropped without a word. */
export async function checkGivenInputs(stacks: readonly Stack[], given: ValueMap): Promise<void> {
  for (const name of Object.keys(given)) {
    const declared = await Promise.all(stacks.map(async (stack) => (await stack.declared()).inputs));
    if (declared.some((inputs) => inputs?.has(name) ?? true)) continue;
    throw failure("unknown-input", `no selected stack has an input "${name}"`, {
      hint: suggest(name, new Set(declared.flatMap((inputs) => [...(inputs?.keys() ?? [])]))),
    });
  }
}
