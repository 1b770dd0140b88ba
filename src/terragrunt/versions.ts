import satisfies from "semver/functions/satisfies.js";
import type { Position } from "../core/diagnostics.ts";
import { invalid } from "../hcl/index.ts";

/** The release of Terragrunt whose meaning units have here. */
export const TERRAGRUNT_VERSION = "1.0.6";

const VERSION = /^v?(\d+)(?:\.(\d+))?(?:\.(\d+))?(-[\w.-]+)?(?:\+[\w.-]+)?$/;

function read(version: string, at?: Position): { readonly full: string; readonly given: readonly number[] } {
  const match = VERSION.exec(version.trim());
  if (match === null) throw invalid(`"${version}" is not a version`, { at });
  const given = match.slice(1, 4).flatMap((part) => (part === undefined ? [] : Number(part)));
  return { full: [...given, 0, 0].slice(0, 3).join(".") + (match[4] ?? ""), given };
}

/** A constraint in HashiCorp's syntax, such as `~> 1.5, != 1.5.3`, as a semver range. */
export function semverRange(constraint: string, at?: Position): string {
  const choices = constraint.split(",").map((part): string[] => {
    const [, operator = "=", version = ""] = /^\s*(~>|[<>!]=|[<>=])?(.*)$/s.exec(part) ?? [];
    const { full, given } = read(version, at);
    if (operator === "!=") return [`<${full}`, `>${full}`];
    if (operator !== "~>") return [operator + full];
    // Only the last part that is given may grow.
    const fixed = given.slice(0, -1).map((number, index) => (index === given.length - 2 ? number + 1 : number));
    return [fixed.length === 0 ? `>=${full}` : `>=${full} <${[...fixed, 0, 0].slice(0, 3).join(".")}`];
  });
  return choices.reduce((all, next) => all.flatMap((range) => next.map((one) => `${range} ${one}`))).join(" || ");
}

export function meetsConstraint(version: string, constraint: string): boolean {
  return satisfies(read(version).full, semverRange(constraint));
}
