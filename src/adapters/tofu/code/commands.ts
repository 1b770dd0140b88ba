import { posix } from "node:path";
import { field } from "../../../core/values.ts";
import { ANCHOR, HOLE, ROOT, wildcardsAsHoles, withoutAnchors } from "./guesses.ts";

/** What code does with a path. */
export type Role =
  /** It is read, and need not exist yet. */
  | "read"
  /** It may not be a path at all. It counts as read if such a file exists. */
  | "guess"
  /** It is a folder that is read whole, even if it holds the module. */
  | "whole"
  /** It is a folder that a command runs in, or builds in. */
  | "cwd"
  /** It is a file that is written or, with a slash at its end, a folder that is filled. */
  | "written";

/** The path is absolute or leads from the root module, and may have holes. */
export interface Use {
  readonly role: Role;
  readonly path: string;
}

export interface Shell {
  readonly cwd: string;
  readonly environment: ReadonlyMap<string, string>;
  /** The top of the repository. */
  readonly top: string;
  /** How many quoted scripts this one stands in. */
  readonly depth?: number;
}

const MOST_NESTING = 3;
const TOKEN =
  /\d*(?:>[>|&]?|&>>?|<<?-?)|\$\(|[\n;&|()`]|(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|\$(?!\()|[^\s"'\\;&|()<>`$])+/gs;
const SEPARATOR = /^([\n;&|()`]|\$\()$/;
const PREFIX = /^(sudo|env|exec|time|nohup|command|xargs|if|then|elif|else|do|while|until|!|\{)$/;
const EMBEDDED = new RegExp(
  `(?:${ANCHOR}|(?<![\\w.${ANCHOR}${HOLE}${ROOT}-]|[^:/]/)(?=\\.\\./))[^\\s"'\`;,:()|&<>]*`,
  "g",
);

/** Programs that read a folder whole. */
const WALKS = /^(find|zip|tar|cp|rsync|scp|7z|docker|podman|buildah)$/;
/** Programs whose bare arguments are files. For any other, a word needs a dot or a slash to count as a path. */
const TAKES_FILES = /^(find|zip|tar|cp|rsync|scp|7z|cat|ls|du|diff|wc|(sha\d*|md5|ck)sum|(ba|z|da)?sh|source|\.)$/;
const WRITES_ALL = /^(touch|tee|truncate)$/;
const WRITES_LAST = /^(cp|mv|rsync|install|ln)$/;
const MANAGES = /^(mkdir|rm|rmdir|chmod|chown)$/;
const OUTPUT_OPTION = /^(-o|--?out(put)?(-?file|-document)?)$/;
const FOLDER_OPTIONS: Readonly<Record<string, RegExp>> = {
  pip: /^(-t|--target)$/,
  pip3: /^(-t|--target)$/,
  unzip: /^-d$/,
};
const CHDIR_OPTION = /^(-C|--directory|--prefix|--cwd|-chdir)$/;

/** The obvious paths in a text: those that start with `../`, `path.module` or the like. */
export function embeddedPaths(text: string): string[] {
  return [...text.matchAll(EMBEDDED)].map(([path]) => path);
}

/** A path as seen from the root module, given the folder that it is relative to. */
export function from(cwd: string, text: string): string {
  const path = withoutAnchors(text);
  return ["/", "~", ROOT, HOLE].some((start) => path.startsWith(start)) ? path : `${cwd}/${path}`;
}

/** The paths that a shell command uses, as far as its words tell. */
export function usesOfScript(script: string, shell: Shell): Use[] {
  const text = script.replace(/\\\r?\n/g, " ").replace(/(\$\(|`)git rev-parse --show-toplevel[)`]/g, "$$STACKCTL_TOP");
  const environment = new Map([...shell.environment, ["STACKCTL_TOP", shell.top]]);
  const uses: Use[] = [];
  const outer: string[] = [];
  let { cwd } = shell;
  let words: string[] = [];
  let redirect: string | undefined;

  const finish = (): void => {
    const start = words.findIndex((word) => !PREFIX.test(word) && word !== "export" && !/^\w+=/.test(word));
    for (const word of start === -1 ? words : words.slice(0, start)) {
      const [, name, value = ""] = /^(\w+)=(.*)$/s.exec(word) ?? [];
      if (name === undefined) continue;
      environment.set(name, value);
      if (!isUsedIn(text, name)) uses.push(...usesOfWord(value, { ...shell, cwd }, false));
    }
    const [program, target] = start === -1 ? [] : words.slice(start);
    if ((program === "cd" || program === "pushd") && target !== undefined) {
      cwd = from(cwd, target);
      uses.push({ role: "cwd", path: cwd });
    } else if (program !== undefined) uses.push(...usesOfProgram(words.slice(start), { ...shell, cwd, environment }));
    words = [];
  };

  for (const [token] of text
    .replace(/\$\(pwd\)|`pwd`/g, "$$PWD")
    .replace(/(^|\s)#.*/g, "$1")
    .matchAll(TOKEN)) {
    if (SEPARATOR.test(token)) {
      finish();
      if (token.endsWith("(")) outer.push(cwd);
      if (token === ")") cwd = outer.pop() ?? cwd;
    } else if (/^(\d*[<>]|&>)/.test(token)) redirect = token;
    else {
      const word = expand(token, (name) => (name === "PWD" ? ANCHOR + from(ROOT, cwd) : environment.get(name)));
      if (redirect === undefined) words.push(word);
      else if (!/&$|<</.test(redirect))
        uses.push({ role: redirect.includes(">") ? "written" : "read", path: from(cwd, word) });
      redirect = undefined;
    }
  }
  finish();
  for (const [name, value] of shell.environment)
    if (!isUsedIn(text, name)) uses.push(...usesOfWord(value, shell, false));
  return uses;
}

/** The paths among a program's arguments. */
export function usesOfProgram([path = "", ...rest]: readonly string[], shell: Shell): Use[] {
  const program = posix.basename(withoutAnchors(path));
  const args = rest.flatMap((word) => /^(--?[\w-]+)=(.*)$/s.exec(word)?.slice(1) ?? word);
  const operands = args.flatMap((word, at) => (word.startsWith("-") ? [] : at));
  const output = outputOf(program, args, operands);
  const uses = path.includes("/") ? usesOfWord(path, shell, false) : [];
  let { cwd } = shell;
  for (const at of operands) {
    const [word = "", option = ""] = [args[at], args[at - 1]];
    const place = from(cwd, word);
    if (CHDIR_OPTION.test(option)) {
      cwd = place;
      uses.push({ role: "cwd", path: place });
    } else if (/^(--exclude|-x|-i?name|-path)$/.test(option) && WALKS.test(program)) continue;
    else if (field(FOLDER_OPTIONS, program)?.test(option) || program === "mkdir") {
      uses.push({ role: "written", path: `${place}/` });
    } else if (
      at === output &&
      WRITES_LAST.test(program) &&
      /(\/|^)\.?$/.test(withoutAnchors(word)) &&
      !option.endsWith("/")
    ) {
      uses.push({ role: "written", path: `${place}/${posix.basename(withoutAnchors(option))}` });
    } else if (
      at === output ||
      WRITES_ALL.test(program) ||
      (OUTPUT_OPTION.test(option) && /[./]/.test(word) && !/[={]/.test(word))
    ) {
      uses.push({ role: "written", path: program === "tar" ? from(shell.cwd, word) : place });
    } else if (MANAGES.test(program)) continue;
    else if (WALKS.test(program) && /^[./]+$/.test(withoutAnchors(word).replace(ROOT, ""))) {
      uses.push({ role: "whole", path: place });
    } else if (/^(echo|printf)$/.test(program) && !word.includes("$(")) {
      uses.push(...embeddedPaths(word).map((found): Use => ({ role: "guess", path: from(cwd, found) })));
    } else uses.push(...usesOfWord(word, { ...shell, cwd }, TAKES_FILES.test(program) || args.includes("sync")));
  }
  return program === "make" ? [...uses, { role: "guess", path: from(cwd, "Makefile") }] : uses;
}

/** The index of the argument that names the file which a well-known program writes. */
function outputOf(program: string, args: readonly string[], operands: readonly number[]): number | undefined {
  const after = (option: RegExp): number | undefined => operands.find((at) => option.test(args[at - 1] ?? ""));
  if (WRITES_LAST.test(program)) return operands.length > 1 ? operands.at(-1) : undefined;
  if (program === "zip") return operands[0];
  if (program === "ssh-keygen") return args.includes("-y") ? undefined : after(/^-f$/);
  if (program === "wget") return after(/^-\w*O$/);
  const creates = program === "tar" && (/^-?\w*c/.test(args[0] ?? "") || args.includes("--create"));
  return creates ? after(/^(-?[a-zA-Z]*f|--file)$/) : undefined;
}

function usesOfWord(word: string, shell: Shell, takesFiles: boolean): Use[] {
  const at = (role: Role, path: string): Use => ({ role, path: from(shell.cwd, path) });
  // A word with spaces may be one path, or a script of its own, as after `sh -c`.
  if (/[\s;(]/.test(word)) return [at("guess", word), ...nested(word, shell)];
  const embedded = embeddedPaths(word).map((path) => at("read", path));
  const path = word.replace(/^(@|fileb?:\/\/)/, "");
  if (embedded.length > 0 || path.includes("://")) return embedded;
  return takesFiles || /[./]/.test(path) ? [at("guess", path)] : [];
}

/** Reads a word as a script. Its paths count only if they exist, as `../../my scripts` may be one path. */
function nested(script: string, shell: Shell): Use[] {
  const depth = (shell.depth ?? 0) + 1;
  if (depth > MOST_NESTING) return [];
  const uses = usesOfScript(script, { ...shell, environment: new Map(), depth });
  return uses.map(({ role, path }) => ({ role: role === "read" ? "guess" : role, path }));
}

function isUsedIn(script: string, variable: string): boolean {
  return [...script.matchAll(/\$\{?(\w+)/g)].some(([, name]) => name === variable);
}

/** A word as the program gets it, with a hole for each wildcard and unknown variable. */
function expand(token: string, variable: (name: string) => string | undefined): string {
  const fill = (text: string): string =>
    text.replace(/\$(?:(\w+)|\{(\w+)\}|\{[^}]*\})/g, (_, bare, braced) => variable(bare ?? braced ?? "") ?? HOLE);
  return token.replace(/"((?:\\.|[^"\\])*)"|'([^']*)'|\\(.)|([^"'\\]+)/gs, (_, double, single, escaped, plain) => {
    if (double !== undefined) return fill(double.replace(/\\(["\\])/g, "$1"));
    return single ?? escaped ?? wildcardsAsHoles(fill(plain));
  });
}
