import semver from "semver";
import { failure } from "../../core/diagnostics.ts";

const CONDITION = /^\s*(=|!=|>=|<=|>|<|~>)?\s*v?(\d+(?:\.\d+){0,2})(-[\w.-]+)?(?:\+[\w.-]+)?\s*$/;

/** The newest version that meets a constraint in OpenTofu's syntax. A prerelease must be asked for exactly. */
export function newestMatch(versions: readonly string[], constraint: string): string | undefined {
  const conditions = constraint.split(",").map((text) => {
    const [, operator = "=", numbers = "", prerelease = ""] = CONDITION.exec(text) ?? [];
    const parts = numbers.split(".").map(Number);
    const bound = numbers && semver.valid([...parts, 0, 0].slice(0, 3).join(".") + prerelease);
    if (bound) return { operator, bound, fixed: parts.slice(0, -1) };
    throw failure("invalid-source", `"${constraint}" is not a version constraint`, {
      hint: 'write 1.2.3, "~> 1.2" or ">= 1.2, < 2"',
    });
  });
  const meets = (version: semver.SemVer): boolean =>
    conditions.every(({ operator, bound, fixed }) => {
      if (operator !== "~>") return semver.cmp(version, operator as semver.Operator, bound);
      const own = [version.major, version.minor];
      return semver.gte(version, bound) && fixed.every((part, index) => part === own[index]);
    });
  const exact = conditions.some(({ operator }) => operator === "=");
  const candidates = versions.filter((text) => {
    const version = semver.parse(text);
    return version !== null && (exact || version.prerelease.length === 0) && meets(version);
  });
  return semver.rsort(candidates)[0];
}
