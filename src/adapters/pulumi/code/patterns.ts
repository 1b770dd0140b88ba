import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { isFolder, statOf } from "../../../host/files.ts";

/** A wildcard for part of a file's name that is known only when the program runs. */
export const ANY = "\uffff";
/** The key under which the stack's own name is looked up. No config key has two colons. */
export const STACK_NAME = "::stack";

const SETTING = /\0([^\0]*)\0/g;

/** A placeholder, in a path, for the value of a config key. */
export function setting(key: string): string {
  return `\0${key}\0`;
}

/** Turns the user's text into a pattern. A star becomes a wildcard, as in a glob. */
export function literal(text: string): string {
  return text.replaceAll("\0", "").replaceAll("*", ANY);
}

export function hasSetting(pattern: string): boolean {
  return pattern.includes("\0");
}

export function withSettings(pattern: string, lookUp: (key: string) => string | undefined): string {
  return pattern.replace(SETTING, (_, key) => literal(lookUp(key) ?? ANY));
}

/** The existing paths that match an absolute pattern. A pattern with no wildcard is returned as it is. */
export function expand(pattern: string): string[] {
  if (!pattern.includes(ANY)) return [pattern];
  const at = pattern.indexOf(ANY);
  const folder = dirname(pattern.slice(0, at + 1));
  const [name = "", ...rest] = pattern.slice(pattern.lastIndexOf("/", at) + 1).split("/");
  if (!isFolder(folder)) return [];
  const parts = name.split(ANY).map((part) => part.replace(/[^\w-]/g, "\\$&"));
  const matches = new RegExp(`^${parts.join(".*")}$`, "s");
  return readdirSync(folder)
    .filter((entry) => matches.test(entry) && entry !== "node_modules" && (name.startsWith(".") || entry[0] !== "."))
    .flatMap((entry) => (entry.includes(ANY) ? [] : expand(join(folder, entry, ...rest))))
    .filter((path) => statOf(path));
}
