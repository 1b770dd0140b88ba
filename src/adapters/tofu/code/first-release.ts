// Release 0.1's reading of a module's paths. It must not change, because stored digests depend on its exact result.
import { dirname, isAbsolute, relative, resolve } from "node:path";
import picomatch from "picomatch";
import { cached } from "../../../core/once.ts";
import { contains } from "../../../host/files.ts";
import { filesAt, type Lister } from "../../source-files.ts";
import { type Configuration, modulesOf } from "./configuration.ts";
import { Scope } from "./flow.ts";
import { ANCHOR, guarded, HOLE, patternOf } from "./guesses.ts";
import { attribute, type Block, descend, type Expr, leafArguments, stringOf, valuesAt, valuesOf } from "./syntax.ts";

const MOST_ALTERNATIVES = 64;

const FILE_FUNCTION = /^(templatefile|file(exists|md5|(base64)?(sha\d+)?))$/;
const PATH_ARGUMENT = /^(source(_dir|_file|_path)?|filename|chart|context|program)$/;
const WRITERS = new Set(["local_file", "local_sensitive_file"]);

interface Read {
  /** A file or a folder. Absolute. */
  readonly path: string;
  /** Which files under that folder are read, by their paths from it. By default, all. */
  readonly matches?: (path: string) => boolean;
}

/** The paths that a module's code reads, as far as its text tells. */
function readsOf(root: Configuration): Read[] {
  const reads: Read[] = [];
  const written = new Set<string>();
  const pathOf = (text: string): string | undefined => {
    if (text.startsWith(HOLE) || text.startsWith("~") || isAbsolute(text)) return undefined;
    return resolve(root.dir, text.replaceAll(ANCHOR, ""));
  };
  /** A folder around the module is usually a base for other paths. It would make the whole repository source. */
  const add = (text: string): void => {
    const path = pathOf(text);
    if (path === undefined) return;
    const hole = path.indexOf(HOLE);
    const base = hole === -1 ? path : dirname(`${path.slice(0, hole)}x`);
    const rest = relative(base, path);
    if (contains(base, root.dir) && rest.replaceAll(HOLE, "").replaceAll("/", "") === "") return;
    const pattern = patternOf(rest, "any path");
    reads.push(hole === -1 ? { path } : { path: base, matches: (file) => pattern.test(file) });
  };
  const addSet = (folder: string, glob: string): void => {
    const path = pathOf(folder);
    if (path === undefined || (path + glob).includes(HOLE)) add(`${folder}/${HOLE}`);
    else {
      const { base, glob: rest } = picomatch.scan(glob, { unescape: true });
      reads.push({ path: resolve(path, base), matches: rest === "" ? undefined : picomatch(rest, { dot: true }) });
    }
  };

  const evaluate = evaluator(root.dir);
  for (const scope of new Scope(root).all()) {
    for (const block of scope.code.files.flatMap(({ blocks }) => blocks)) {
      for (const expr of descend(valuesOf(block.body))) {
        if (expr.kind !== "call") continue;
        const [first, second] = expr.parts;
        if (FILE_FUNCTION.test(expr.name)) evaluate(scope, first).forEach(add);
        if (expr.name !== "fileset") continue;
        for (const folder of evaluate(scope, first)) for (const glob of evaluate(scope, second)) addSet(folder, glob);
      }
      for (const [name, value] of toolArguments(scope, block)) {
        for (const text of evaluate(scope, value)) {
          if (name === "output_path" || (name === "filename" && WRITERS.has(block.labels[0] ?? ""))) {
            written.add(pathOf(text) ?? "");
          } else if (name === "source_dir" && !text.includes(HOLE)) addSet(text, "**");
          else if (PATH_ARGUMENT.test(name) && text.startsWith("../")) add(text);
          // A path may stand anywhere in a command, and may have spaces in it.
          else for (const rest of text.split(ANCHOR).slice(1)) [rest, rest.replace(/[\s"';].*/s, "")].forEach(add);
        }
      }
    }
  }
  return reads.filter(({ path }) => !written.has(path));
}

/** The files that release 0.1 counted as a module's source. Its receipts and approvals hold digests of exactly these. */
export async function firstReleaseSource(readings: readonly Configuration[], list: Lister): Promise<string[]> {
  const folders = [...new Set(readings.flatMap(modulesOf).map(({ dir }) => dir))];
  const outside = readings.flatMap(readsOf).filter(({ path }) => !folders.some((folder) => contains(folder, path)));
  const lists = [...folders.map((path): Read => ({ path })), ...outside].map(async ({ path, matches }) =>
    (await filesAt(path, list)).filter((file) => file === path || (matches?.(relative(path, file)) ?? true)),
  );
  return (await Promise.all(lists)).flat();
}

/** The arguments, at any depth, that go to a provider or to a module whose code is not at hand. */
function toolArguments(scope: Scope, block: Block): [string, Expr][] {
  const opaque = block.type === "module" && !scope.children.has(block.labels[0] ?? "");
  return opaque || ["resource", "data", "ephemeral", "provider"].includes(block.type) ? leafArguments(block.body) : [];
}

/** Gives the texts that an expression may have, with holes. */
function evaluator(rootDir: string): (scope: Scope, expr: Expr | undefined) => string[] {
  const known = new Map<Scope, Map<Expr, string[]>>();
  const concatenate = (lists: readonly string[][]): string[] =>
    lists.reduce((texts, list) => texts.flatMap((a) => list.map((b) => a + b)).slice(0, MOST_ALTERNATIVES), [""]);

  const follow = (scope: Scope, [first, name = "", ...rest]: readonly string[]): string[] => {
    if (first === "path") return [ANCHOR + ((name === "module" && relative(rootDir, scope.code.dir)) || ".")];
    const inside = (expr: Expr | undefined): Expr | undefined =>
      rest.reduce((at, step) => (at?.kind === "object" ? attribute(at.entries, step) : undefined), expr);
    if (first === "local") return evaluate(scope, inside(valuesOf(scope.body(first, name))[0]));
    if (first !== "var") return [HOLE];
    const [given] = valuesAt(scope.caller?.call.body ?? [], name);
    if (scope.caller && given) return evaluate(scope.caller.scope, inside(given));
    const fallback = evaluate(scope, inside(attribute(scope.body("variable", name), "default")));
    return scope.caller ? fallback : [...fallback, HOLE];
  };

  const compute = (scope: Scope, expr: Expr): string[] => {
    const each = (parts: readonly Expr[]): string[][] => parts.map((part) => evaluate(scope, part));
    if (expr.kind === "reference") return follow(scope, expr.steps);
    if (expr.kind === "template") return concatenate(each(expr.parts));
    if (expr.kind === "choice") return each(expr.parts.slice(1)).flat();
    if (expr.kind !== "call") return [stringOf(expr) ?? HOLE];
    if (["abspath", "pathexpand", "coalesce", "try"].includes(expr.name)) return each(expr.parts).flat();
    const [first, ...rest] = expr.parts;
    const text = stringOf(first);
    if (expr.name === "dirname") return evaluate(scope, first).map((path) => `${path}/..`);
    if (expr.name === "format" && text !== undefined) {
      return concatenate(
        text.split(/%[sdv]/).flatMap((piece, at) => (at ? [evaluate(scope, rest[at - 1]), [piece]] : [[piece]])),
      );
    }
    if (expr.name === "join" && text !== undefined && rest[0]?.kind === "tuple") {
      return concatenate(each(rest[0].parts).flatMap((texts, at) => (at ? [[text], texts] : [texts])));
    }
    return [HOLE];
  };

  const evaluate = (scope: Scope, expr: Expr | undefined): string[] => {
    if (expr === undefined) return [HOLE];
    const results = cached(known, scope, () => new Map<Expr, string[]>());
    return guarded(results, expr, [HOLE], () => [...new Set(compute(scope, expr))]);
  };
  return evaluate;
}
