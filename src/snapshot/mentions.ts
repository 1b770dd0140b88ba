import { readFileSync } from "node:fs";
import { basename, dirname, join, parse, resolve } from "node:path";
import { cached } from "../core/once.ts";
import { contains } from "../host/files.ts";
import type { FileVersion } from "./file-store.ts";
import { INSTALLED_PACKAGES } from "./footprint.ts";
import type { EntryKind, Snapshot } from "./snapshot.ts";

const PROSE_OR_DATA = /\.(md|markdown|rst|adoc|txt|html?|css|svg|map|lock|sum|csv)$|lock\.(json|yaml)$/i;
const LARGEST_FILE_READ = 256 * 1024;
/** A longer line is minified code or data. Only this much around a path is looked at. */
const LONGEST_LINE = 300;
const COMMENT = /^[ \t]*(#|\/\/|\*).*/gm;
const PATH_UPWARDS = /(?<![\w.])\.\.(?:\/[\p{L}\p{N}_@+.-]+)*(?![\w.])/gu;
const RELATIVE_PATH = /[\p{L}\p{N}_@+][\p{L}\p{N}_@+./-]*/gu;
const CHANGES_FOLDER = /\b(cd|pushd|chdir|cwd|working_dir)\b|\s-C\s/;
/** Ansible's other way to write `..`. */
const DIRNAME_FILTERS = /(?<=\b(?:playbook_dir|role_path))(?: *\| *dirname\b)+/g;
/** What follows the fixed start of a name, as in `site-$1`, `site*` or `"site-" + env`. */
const COMPUTED = /^(["']? *[+~] |["']?[$*?{%])/;
/** What follows a folder, as in `/site`, `}}/site` or `) + '/site'`. The group is empty where the rest is computed. */
const BELOW = /^["')} +~]{0,8}\/([\p{L}\p{N}_@+./-]*)/u;
const ASSIGNED = /^\W*(?:(?:export|readonly|local|const|let|var) +)?(\w+)["']? *(?::?=|:)/;
/** Programs that take a folder whole and don't follow the links in it. */
const TAKES_FOLDER =
  /\b(tar|zip|find|rsync|cp|s3 +sync|(?:docker|podman|buildah) +(?:image +|buildx +)?build)\s[^;&|]*$/;

/** A path from a computed or the current folder, as in `$DIR/lib`, `$(dirname "$0")/lib` or `./lib`, or an import. */
const FROM_OWN_FOLDER =
  /(?:\$\w+|[)}]|(?<![\w.])\.)["']?\/([\p{L}\p{N}_@+][\p{L}\p{N}_@+./-]*)|^[ \t]*(?:from|import) +\.?(\w+)/gmu;
/** Files that run, by their extensions. A shell script often has none. */
const SCRIPT = /^(\.(sh|bash|zsh|py|rb|pl|php|ps1|[cm]?[jt]s))?$/;

const texts = new WeakMap<FileVersion, string>();

/** The text of a script or other code. */
export function codeOf(path: string, version: FileVersion | undefined): string {
  if (version === undefined || version.size > LARGEST_FILE_READ || PROSE_OR_DATA.test(path)) return "";
  return cached(texts, version, () => {
    const bytes = readFileSync(version.stored());
    const text = bytes.includes(0) ? "" : bytes.toString().replace(COMMENT, "");
    return text.replace(DIRNAME_FILTERS, (filters) => "/..".repeat(filters.split("|").length - 1));
  });
}

/**
 * Searches a module's scripts and inputs for paths outside it, so that those are copied and not just linked: a program
 * such as `find` silently skips links. A parent folder of the module is called a base here. A base is usually just the
 * start of other paths, so it is copied only if a program reads all of it.
 */
export class Mentions {
  readonly #texts: string[] = [];
  /** Variables that hold a base, as after `ROOT=../..`. */
  readonly #variables = new Map<string, Set<string>>();

  constructor(
    private readonly snapshot: Snapshot,
    private readonly module: string,
    private readonly inputs: readonly string[],
  ) {}

  /** What a text names from one of `folders`, as `../../site` does, or `site` after `cd ../..`. */
  in(text: string, folders: readonly string[]): string[] {
    this.#texts.push(text);
    if (!text.includes("..")) return [];
    const found = new Set<string>();
    const entered = new Set<string>();
    const changesFolder = CHANGES_FOLDER.test(text);
    for (const { 0: written, index } of text.matchAll(PATH_UPWARDS)) {
      const [before, after] = around(text, index, written.length);
      for (const path of folders.map((folder) => resolve(folder, written))) {
        if (!contains(path, this.module)) {
          for (const one of this.#completed(path, after)) found.add(one);
        } else if (path !== this.module) {
          const variable = ASSIGNED.exec(before)?.[1];
          if (variable) this.#variables.set(variable, (this.#variables.get(variable) ?? new Set()).add(path));
          if (changesFolder || BELOW.exec(after)?.[1] === "") entered.add(path);
          for (const one of this.#from(path, before, after)) found.add(one);
          if (CHANGES_FOLDER.test(before) && !BELOW.exec(after)?.[1] && takesWorkingFolder(text)) found.add(path);
        }
      }
    }
    return [...found, ...[...entered].flatMap((base) => this.#entries(base, [text]))];
  }

  /** What a script loads from its own folder, such as a library that it sources or imports. */
  beside(script: string, text: string): string[] {
    const { dir: folder, ext } = parse(script);
    if (!SCRIPT.test(ext)) return [];
    const paths = [...text.matchAll(FROM_OWN_FOLDER)].flatMap(([, path, imported]) => {
      const name = path ?? imported ?? "";
      return INSTALLED_PACKAGES.test(name.split("/")[0] ?? "")
        ? []
        : [name, name + ext].map((one) => resolve(folder, one));
    });
    // Any word may be a file's name. A folder may be large, so a word alone is not enough to copy it.
    const words = new Set(text.match(RELATIVE_PATH)?.map((word) => resolve(folder, word)));
    const files = [...words].filter((path) => this.#kindOf(path) === "file");
    return [...paths.filter((path) => this.#exists(path) && !contains(path, this.module)), ...files];
  }

  /** What all the texts so far name through a variable, which one file may set and another use. */
  throughVariables(): string[] {
    return [...this.#variables].flatMap(([name, bases]) => {
      const use = new RegExp(String.raw`(?<![\w/-])${name}\b`, "g");
      return this.#texts.flatMap((text) =>
        [...text.matchAll(use)].flatMap(({ index }) => {
          const [before, after] = around(text, index, name.length);
          return [...bases].flatMap((base) => this.#from(base, before, after));
        }),
      );
    });
  }

  /** The file names in the texts that reach outside the module. */
  names(): Set<string> {
    const reaching = this.#texts.filter((text) => text.includes(".."));
    return new Set(reaching.flatMap((text) => text.match(RELATIVE_PATH) ?? []).map((word) => basename(word)));
  }

  /** The paths that a line names, given a base and the text before and after it. */
  #from(base: string, before: string, after: string): string[] {
    const below = BELOW.exec(after);
    if (below?.[1]) {
      const path = resolve(join(base, below[1]));
      const rest = below[1].endsWith("/") ? "" : after.slice(below[0].length);
      return contains(path, this.module) ? [] : this.#completed(path, rest);
    }
    const rest = after.slice(below?.[0].length ?? 0);
    if (below && COMPUTED.test(rest)) return this.#entries(base, this.inputs);
    return takesWhole(before, rest) ? [base] : [];
  }

  /** The path, plus the longer paths that it could be the start of if a space or a computed part follows it. */
  #completed(path: string, after: string): string[] {
    const { snapshot } = this;
    const [folder, start] = [dirname(path), basename(path)];
    if (!this.#exists(folder)) return [];
    const computed = COMPUTED.test(after);
    if (!computed && !/^\\? /.test(after)) return [path];
    const goesOn = (name: string): boolean => computed || `${start}${after.replaceAll("\\ ", " ")}`.startsWith(name);
    const names = [...snapshot.list(snapshot.real(folder).path).keys()];
    const longer = names.filter((name) => name.startsWith(start) && goesOn(name)).map((name) => join(folder, name));
    return [path, ...longer.filter((one) => !contains(one, this.module))];
  }

  /** The words of these texts that are paths from a base. */
  #entries(base: string, among: readonly string[]): string[] {
    const words = new Set(among.flatMap((text) => text.match(RELATIVE_PATH) ?? []));
    const paths = [...words].map((word) => resolve(join(base, word)));
    return paths.filter((path) => this.#exists(path) && !contains(path, this.module));
  }

  #exists(path: string): boolean {
    return this.#kindOf(path) !== undefined;
  }

  #kindOf(path: string): EntryKind | undefined {
    return this.snapshot.kindOf(this.snapshot.real(path).path);
  }
}

/** What its line has before and after a part of a text. */
function around(text: string, index: number, length: number): [string, string] {
  const before = text.slice(Math.max(0, index - LONGEST_LINE), index);
  const after = text.slice(index + length, index + length + LONGEST_LINE);
  return [before.slice(before.lastIndexOf("\n") + 1), after.split("\n", 1)[0] ?? ""];
}

/** Whether a command reads all of the folder that stands between these two parts of it. */
function takesWhole(before: string, after: string): boolean {
  const program = TAKES_FOLDER.exec(before)?.[1];
  if (program === undefined || /-C\s+\S*$/.test(before) || !/^["'} ]*($|[\s;&|)])/.test(after)) return false;
  const isDestination = /^(cp|rsync|s3)/.test(program) && /^["'} ]*($|[;&|)])/.test(after);
  return !isDestination;
}

function takesWorkingFolder(text: string): boolean {
  return [...text.matchAll(/(?<= )\.\/?(?![\w.])/g)].some(({ 0: dot, index }) =>
    takesWhole(...around(text, index, dot.length)),
  );
}
