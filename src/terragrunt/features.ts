import { failure } from "../core/diagnostics.ts";
import { field, hasSecret, hasUnknown, markSecret, reveal, textOf, type Value } from "../core/values.ts";
import { encodeJson, type Lazy } from "../hcl/index.ts";
import { lazyEntries } from "./expose.ts";
import { fieldOf, type Layer, type Section } from "./layer.ts";

/**
 * The variable `feature` in one file. Terragrunt passes `ofUnit`, the unit's merged flags, to every file as if `--feature`
 * had given their defaults. So a value is text, unless the file's own blocks declare a bool.
 */
export function exposeFeatures({ reading }: Layer, declared: readonly Section[], ofUnit: readonly Section[]): Lazy {
  const given = reading.repository.host.flags.features ?? {};
  const defaultIn = (blocks: readonly Section[], name: string): Promise<Value> =>
    fieldOf(
      blocks.findLast(({ label }) => label === name),
      "default",
    );
  const flagValue = async (name: string): Promise<Value> => {
    const preset = await defaultIn(declared, name);
    const passed = field(given, name) ?? (await defaultIn(ofUnit, name));
    if (passed === null || hasUnknown(passed)) return passed ?? preset;
    const text = textOf(passed) ?? encodeJson(reveal(passed));
    if (typeof preset !== "boolean") return hasSecret(passed) ? markSecret(text) : text;
    if (/^(1|t|true|0|f|false)$/i.test(text)) return /^[1t]/i.test(text);
    const other = Object.hasOwn(given, name) ? `--feature gives "${text}"` : "the unit gives it another default";
    throw failure("invalid-unit", `the feature "${name}" is true or false, and ${other}`);
  };
  const names = [...[...declared, ...ofUnit].map(({ label }) => label), ...Object.keys(given)];
  const flag = (name: string) => async (): Promise<Value> => ({ name, value: await flagValue(name) });
  return lazyEntries("feature", Object.fromEntries(names.map((name) => [name, flag(name)])));
}
