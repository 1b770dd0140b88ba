import type { RE2JS } from "re2js";
import { cached } from "../../core/once.ts";
import { field, mapEntries, type Value } from "../../core/values.ts";
import { invalid } from "../errors.ts";
import { andThen, type Eventually, onFirstUse } from "../eventually.ts";
import { listOf } from "../kinds.ts";
import { define, type FunctionTable, ofTwoTexts } from "./define.ts";

const library = onFirstUse(() => import("re2js"));
const compiled = new Map<string, RE2JS>();

/** A pattern in Go's syntax. Matching it takes time in proportion to the text, whatever the pattern. */
export function goPattern(source: string): Eventually<RE2JS> {
  return andThen(library(), (re2) =>
    cached(compiled, source, () => {
      try {
        return re2.RE2JS.compile(source);
      } catch (thrown) {
        throw invalid(`the pattern is not valid: ${(thrown as Error).message}`);
      }
    }),
  );
}

interface Match {
  readonly start: number;
  readonly end: number;
  /** The whole match, and then each group. One that took no part is null. */
  readonly groups: readonly (string | null)[];
}

function* matches(pattern: RE2JS, text: string): Generator<Match> {
  const matcher = pattern.matcher(text);
  let lastEnd = -1;
  for (let from = 0; from <= text.length && matcher.find(from); ) {
    const [start, end] = [matcher.start(), matcher.end()];
    // Go takes no empty match straight after another match.
    if (end > start || start > lastEnd) {
      yield { start, end, groups: Array.from({ length: pattern.groupCount() + 1 }, (_, at) => matcher.group(at)) };
    }
    lastEnd = end;
    from = end > start ? end : end + ((text.codePointAt(end) ?? 0) > 0xffff ? 2 : 1);
  }
}

/** The text of a match, or the list or map of its groups. */
function capturing(pattern: RE2JS): (match: Match) => Value {
  const names = pattern.namedGroups();
  const named = Object.keys(names).length;
  if (named > 0 && named < pattern.groupCount()) throw invalid("the groups must all have names, or none");
  return ({ groups }) => {
    if (named > 0) return mapEntries(names, (index) => groups[index] ?? null);
    return groups.length > 1 ? groups.slice(1) : (groups[0] ?? null);
  };
}

function replaceMatches(text: string, pattern: RE2JS, replacement: string): string {
  let result = "";
  let from = 0;
  for (const { start, end, groups } of matches(pattern, text)) {
    const fill = (_: string, braced?: string, bare?: string): string => {
      const name = braced ?? bare;
      if (name === undefined) return "$";
      return groups[/^(0|[1-9]\d*)$/.test(name) ? Number(name) : (field(pattern.namedGroups(), name) ?? -1)] ?? "";
    };
    result += text.slice(from, start) + replacement.replace(/\$(?:\$|\{(\w+)\}|(\w+))/g, fill);
    from = end;
  }
  return result + text.slice(from);
}

export const REGEX_FUNCTIONS: FunctionTable = {
  regex: ofTwoTexts((source, text) =>
    andThen(goPattern(source), (pattern) => {
      const [first] = matches(pattern, text);
      if (first === undefined) throw invalid("the pattern does not match");
      return capturing(pattern)(first);
    }),
  ),
  regexall: ofTwoTexts((source, text) =>
    andThen(goPattern(source), (pattern) => listOf(Array.from(matches(pattern, text), capturing(pattern)))),
  ),
  replace: define(["string", "string", "string"], ([text, search, replacement]) => {
    if (search === "") return ["", ...text, ""].join(replacement);
    if (!/^\/.*\/$/s.test(search)) return text.split(search).join(replacement);
    return andThen(goPattern(search.slice(1, -1)), (pattern) => replaceMatches(text, pattern, replacement));
  }),
};
