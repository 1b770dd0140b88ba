import { failure } from "./diagnostics.ts";

/** The `NAME=VALUE` words of a flag or variable, as a map. */
export function pairsOf(origin: string, words: readonly string[] = []): Record<string, string> {
  const pairs = words.filter(Boolean).map((word) => {
    const [, name, value = ""] = /^([^=]+)=(.*)$/s.exec(word) ?? [];
    if (name === undefined) throw failure("usage", `${origin} takes NAME=VALUE`);
    return [name.trim(), value.trim()];
  });
  return Object.fromEntries(pairs);
}
