import { stringifyJson } from "../../core/json.ts";
import type { Value } from "../../core/values.ts";
import { toyaml } from "../../expr/functions.ts";
import type { Screen } from "../screen.ts";
import { plain, withoutCommands } from "../text.ts";

/** Redacted or revealed values, as YAML for a person. */
export function formatValues(value: Value, screen: Screen): string {
  return withoutCommands(plain(toyaml(value)), screen.env);
}

/** One value for a script: a string as it is, and anything else as JSON. */
export function formatBare(value: Value, json: boolean): string {
  return `${typeof value === "string" && !json ? value : stringifyJson(value, "  ")}\n`;
}
