import type { Value, ValueMap } from "../../core/values.ts";
import { asBool, unary } from "../symbolic/operators.ts";
import { count, Gap, list, needed, numeral, orGap, Stuck, text, truth } from "../symbolic/term.ts";
import type { Section, Settings } from "../terragrunt/settings.ts";
import { present, type Unit } from "./unit.ts";

/** `enabled`, `protect` and `retry`: whether a stack runs, and how. */
export function translateRunRules(unit: Unit, settings: Settings): ValueMap {
  const rules: { enabled?: Value; protect?: Value } = {};
  const flag = (name: string): Value => {
    const { value, at } = settings.attributes.get(name) ?? { value: false, at: unit.at };
    return orGap(at, () => asBool(value ?? false));
  };
  const exclude = settings.sections("exclude").at(-1);
  if (exclude)
    Object.assign(
      rules,
      unit.part(exclude.at, () => exclusion(unit, exclude)),
    );
  if (flag("skip") !== false) rules.enabled = unit.part(unit.at, () => unary("!", needed(flag("skip"))));
  if (flag("prevent_destroy") !== false) rules.protect = flag("prevent_destroy");
  return present({ ...rules, retry: unit.part(unit.at, () => retry(unit, settings)) });
}

function exclusion(unit: Unit, { value, at }: Section): ValueMap {
  const condition = asBool(needed(value.if ?? false));
  if (condition === false) return {};
  if (truth(needed(value.exclude_dependencies ?? false))) throw new Stuck("`exclude_dependencies` has no equivalent");
  const actions = list(needed(value.actions ?? [])).map(text);
  const excludes = (action: string): boolean =>
    [action, "all", "all_except_output"].some((name) => actions.includes(name));
  if (excludes("apply")) return { enabled: unary("!", condition) };
  if (excludes("plan") || !excludes("destroy"))
    throw new Stuck("stackctl leaves a stack out of every command or of none");
  unit.note("a destroy no longer passes over this unit: it is protected instead", at);
  return { protect: condition };
}

/** stackctl has one rule for a stack, so it takes every pattern, with the most patient settings. */
function retry(unit: Unit, settings: Settings): Value | undefined {
  for (const { label, at } of settings.sections("ignore")) {
    unit.gaps.push(new Gap(`stackctl never ignores an error, as "${label}" does`, at));
  }
  const rules = [...settings.sections("retry")];
  const legacy = settings.attributes.get("retryable_errors");
  if (legacy) {
    const value = {
      retryable_errors: legacy.value,
      max_attempts: settings.attributes.get("retry_max_attempts")?.value ?? "3",
      sleep_interval_sec: settings.attributes.get("retry_sleep_interval_sec")?.value ?? "5",
    };
    rules.push({ label: "", value, at: legacy.at });
  }
  if (!rules[0]) return undefined;
  const most = (name: string): number => {
    const values = new Set(rules.map(({ value }) => count(needed(value[name] ?? null))));
    if (values.size > 1) unit.note(`the retry rules become one, with the highest ${name}`, (rules[0] as Section).at);
    return Math.max(...values);
  };
  const patterns = rules.flatMap(({ value }) =>
    list(needed(value.retryable_errors ?? []))
      .map(needed)
      .map(text),
  );
  return {
    errors: [...new Set(patterns.map(withoutFlags))],
    attempts: numeral(String(most("max_attempts"))),
    delay: `${most("sleep_interval_sec")}s`,
  };
}

/** A pattern in a setting has nowhere to carry flags. */
function withoutFlags(pattern: string): string {
  const [, flags = "", rest = ""] = /^(?:\(\?([ims]+)\))?(.*)$/s.exec(pattern) ?? [];
  const { source, dotAll, ignoreCase } = javaScriptPattern(rest, flags);
  return (
    source.replace(/^\.\*\??|(?<!\\)\.\*$/g, "").replace(/\\.|\[(?:\\.|[^\]])*\]|./g, (token) => {
      if (token === "." && dotAll) return "[^]";
      return ignoreCase && /^[a-z]$/i.test(token) ? `[${token.toLowerCase()}${token.toUpperCase()}]` : token;
    }) || "^"
  );
}

function javaScriptPattern(source: string, flags: string): RegExp {
  try {
    if (/\[:\w+:\]|\\[ApPQz]/.test(source)) throw new SyntaxError("JavaScript reads these differently");
    return new RegExp(source.replaceAll("(?P<", "(?<"), flags);
  } catch {
    throw new Stuck(`the pattern ${JSON.stringify(source)} has no equivalent in JavaScript's syntax`);
  }
}
