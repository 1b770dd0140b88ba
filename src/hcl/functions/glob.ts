import { join, normalize, relative } from "node:path";
import { andThen, type Eventually, inTurn } from "../eventually.ts";
import type { Files } from "../scope.ts";
import { orInvalid } from "./encoding.ts";

/** Ends a walk through symbolic links that form a loop. */
const DEEPEST = 40;

const GLOB_PART = /(?<=^|\/)\*\*(?:\/|$)|\*+|\[\^?(?:\\.|[^\]\\])+\]|\\?./gsu;

/** The files that a pattern of `fileset` matches, as paths from `dir`. It looks only where a match can be. */
export function matchingFiles(files: Files, dir: string, pattern: string): Eventually<string[]> {
  const steps = normalize(`./${pattern}`).split("/");
  const fixed = steps.findIndex((step) => /[*?[{\\]/.test(step));
  const base = join(dir, ...steps.slice(0, fixed < 0 ? undefined : fixed));
  const rest = fixed < 0 ? [] : steps.slice(fixed);
  const matcher = asRegExp(rest.join("/"));
  const deepest = rest.includes("**") ? DEEPEST : rest.length;
  const walk = (path: string, depth: number): Eventually<string[]> =>
    andThen(files.kind(path), (kind) => {
      if (kind === "file") return matcher.test(relative(base, path)) ? [relative(dir, path)] : [];
      if (kind === undefined || depth === deepest) return [];
      const inside = andThen(files.list(path), (names) => inTurn(names, (name) => walk(join(path, name), depth + 1)));
      return andThen(inside, (found) => found.flat());
    });
  return walk(base, 0);
}

/** The glob libraries give `!`, `+` and brackets meanings that they don't have here. */
function asRegExp(pattern: string): RegExp {
  let braces = 0;
  const literal = (character: string): string => `\\u{${(character.codePointAt(0) as number).toString(16)}}`;
  const source = pattern.replace(GLOB_PART, (part: string, at: number) => {
    if (part === "**/") return "(?:.*/)?";
    if (part === "**" && at + 2 === pattern.length && (at === 0 || pattern[at - 1] === "/")) return ".+";
    if (part.startsWith("*")) return "[^/]*";
    if (part === "?") return "[^/]";
    if (part.startsWith("[")) return part.replace(/\\(.)/gsu, (_, character: string) => literal(character));
    if (part === "{") braces++;
    else if (part === "}" && braces > 0) braces--;
    else if (part !== "," || braces === 0) return literal(part.replace(/^\\(?=.)/s, ""));
    return part === "{" ? "(?:" : part === "}" ? ")" : "|";
  });
  return orInvalid(`"${pattern}" is not a valid pattern`, () => new RegExp(`^${source}$`, "su"));
}
