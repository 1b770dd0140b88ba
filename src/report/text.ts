import { isAbsolute, relative, sep } from "node:path";

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what is being removed
const SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))/g;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what is being replaced
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
// biome-ignore lint/suspicious/noControlCharactersInRegex: a colour starts with an escape
const COLOUR = /(\x1b\[[\d;]*m)/;

/** Makes text from a tool or a user safe to print: it can't move the cursor, set colours or reorder characters. */
export function plain(text: string): string {
  return text.replace(SEQUENCE, "").replace(/\r\n?/g, "\n").replace(CONTROL, "\ufffd");
}

export function oneLine(text: string): string {
  return plain(text).replace(/[\n\t]/g, " ");
}

/** Like `plain`, for text that we have already coloured. */
export function plainButColours(text: string): string {
  return text
    .split(COLOUR)
    .map((part, index) => (index % 2 === 1 ? part : plain(part)))
    .join("");
}

export function onGithub(env: NodeJS.ProcessEnv): boolean {
  return env.GITHUB_ACTIONS === "true";
}

/** GitHub's runner obeys `::command` after any indentation, and the older `##[command]` anywhere in a line. */
export function withoutCommands(text: string, env: NodeJS.ProcessEnv): string {
  if (!onGithub(env)) return text;
  return text
    .replace(/\p{Default_Ignorable_Code_Point}/gu, "")
    .replace(/^([^\S\n]*):(?=:)/gm, "$1: ")
    .replaceAll("##[", "## [");
}

export function indent(text: string, margin = "  "): string {
  return text.replace(/^(?=.)/gm, margin);
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function duration(milliseconds: number): string {
  if (milliseconds < 59_950) return `${(milliseconds / 1000).toFixed(1)}s`;
  const seconds = Math.round(milliseconds / 1000);
  return `${Math.floor(seconds / 60)}m${String(seconds % 60).padStart(2, "0")}s`;
}

/** A path from a folder, with forward slashes on every system. */
export function pathFrom(folder: string | undefined, file: string): string {
  return folder === undefined || !isAbsolute(file) ? file : relative(folder, file).replaceAll(sep, "/");
}
