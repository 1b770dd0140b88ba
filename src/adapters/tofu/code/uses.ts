import { cached } from "../../../core/once.ts";
import { embeddedPaths, from, type Role, type Shell, type Use, usesOfProgram, usesOfScript } from "./commands.ts";
import type { Evaluator } from "./evaluate.ts";
import { ANCHOR, HOLE, isCollection, leavesOf, textsOf } from "./guesses.ts";
import { mayHoldPath } from "./path-flow.ts";
import type { FileSet } from "./paths.ts";
import {
  attribute,
  type Block,
  descend,
  type Entry,
  type Expr,
  leafArguments,
  nestedBlocks,
  partsOf,
  stringOf,
  valuesOf,
} from "./syntax.ts";

const FILE_FUNCTION = /^(templatefile|file(exists|md5|(base64)?(sha\d+)?))$/;
const PATH_ARGUMENT = /^(source(_dir|_file|_path)?|filename|chart|dockerfile|playbook|(pip|npm)_requirements)$/;
const WHOLE_ARGUMENT = /^(source_dir|(build_)?context)$/;
const OUTPUT_ARGUMENT = /^(output_(path|file|filename)|kubeconfig_output_path)$/;
const OUTPUT_FOLDER_ARGUMENT = /^(destination_dir|output_dir|artifacts_dir)$/;
const WRITERS = new Set(["local_file", "local_sensitive_file"]);
const TAKES_ARGUMENTS = ["resource", "data", "ephemeral", "action", "provider", "module"];
const NOT_FOR_A_PROVIDER = new Set(["depends_on", "lifecycle", "count", "provider", "providers"]);

/** The places in a file that may use paths. They depend only on its text, so all stacks share them. */
interface Sites {
  readonly calls: readonly (Expr & { readonly kind: "call" })[];
  readonly commands: readonly (readonly Entry[])[];
  /** The arguments, at any depth, that go to a provider or to a module. */
  readonly args: readonly { readonly block: Block; readonly name: string; readonly value: Expr }[];
}

const SITES = new WeakMap<readonly Block[], Sites>();

/** What a module and those that it calls do with paths, as far as their text tells. */
export function usesOf(module: Evaluator, top: string): (Use | FileSet)[] {
  const found: (Use | FileSet)[] = [];
  for (const { blocks } of module.code.files) {
    const { calls, commands, args } = sitesOf(blocks);
    for (const { name, parts } of calls) {
      for (const text of module.texts(parts[0])) {
        if (name !== "fileset") found.push({ role: "read", path: from(".", text) });
        else found.push(...module.texts(parts[1]).map((glob) => ({ folder: from(".", text), glob })));
      }
    }
    for (const body of commands) found.push(...usesOfCommand(module, body, top));
    for (const { block, name, value } of args) {
      // If we have the called module's code, that shows what it does with the argument.
      if (block.type === "module" && module.called(block.labels[0] ?? "").length > 0) continue;
      if (roleOf(block, name) === undefined && !mayHoldPath(module, value)) continue;
      for (const [key, text] of leavesOf(module.guesses(value), name)) {
        found.push(...usesOfArgument(text, key, roleOf(block, key)));
      }
    }
  }
  const called = [...module.code.children.keys(), ...module.code.candidates.keys()];
  return [...found, ...called.flatMap((name) => module.called(name)).flatMap((it) => usesOf(it, top))];
}

function roleOf({ type, labels: [kind = ""] }: Block, name: string): Role | undefined {
  if (name === "filename" && type === "resource" && WRITERS.has(kind)) return "written";
  if (isOutput(name)) return "written";
  if (/^working_dir(ectory)?$/.test(name)) return "cwd";
  return WHOLE_ARGUMENT.test(name) ? "whole" : PATH_ARGUMENT.test(name) ? "guess" : undefined;
}

function isOutput(name: string): boolean {
  return OUTPUT_ARGUMENT.test(name) || OUTPUT_FOLDER_ARGUMENT.test(name);
}

function usesOfArgument(text: string, name: string, role: Role | undefined): Use[] {
  const at = (as: Role, path: string): Use => ({ role: as, path: from(".", path) });
  if (text === "" || text === HOLE) return [];
  if (role === "written") return [at(role, OUTPUT_FOLDER_ARGUMENT.test(name) ? `${text}/` : text)];
  const plainly = text.startsWith(ANCHOR) || /^\.\.?(\/|$)/.test(text);
  // A `context` or a `source` is often no path at all, so a bare word counts only if there is such a file.
  if (role !== undefined && (plainly || !text.includes(HOLE)))
    return [at(role === "guess" && plainly ? "read" : role, text)];
  const whole = plainly || text.startsWith("/") ? [at("guess", text)] : [];
  // Text for another machine, such as a boot script, has relative paths of its own.
  const inside = embeddedPaths(text).filter((path) => path.startsWith(ANCHOR));
  return [...whole, ...inside.map((path) => at("guess", path))];
}

/** A `local-exec` provisioner, or an `external` data source. */
function usesOfCommand(module: Evaluator, body: readonly Entry[], top: string): Use[] {
  const leavesAt = (name: string): [string, string][] => {
    const expr = attribute(body, name);
    return expr ? leavesOf(module.guesses(expr), "") : [];
  };
  const folders = leavesAt("working_dir").map(([, text]) => from(".", text));
  return (folders.length > 0 ? folders : ["."]).flatMap((cwd): Use[] => {
    const shell: Shell = { cwd, top, environment: new Map([...leavesAt("environment"), ...leavesAt("query")]) };
    const outputs = [...shell.environment].flatMap(([name, text]) =>
      isOutput(name.toLowerCase()) ? usesOfArgument(from(cwd, text), name.toLowerCase(), "written") : [],
    );
    const scripts = leavesAt("command").map(([, text]) => text);
    const programs = ["program", "interpreter"].flatMap((name) => wordLists(module, attribute(body, name)));
    return [
      { role: "cwd", path: cwd },
      ...outputs,
      ...(scripts.length > 0 ? scripts : [""]).flatMap((script) => usesOfScript(script, shell)),
      ...programs.flatMap((words) => usesOfProgram(words, shell)),
      // A function that is not known hides the words around its paths.
      ...hiddenPaths(module, attribute(body, "command")).map((path): Use => ({ role: "guess", path: from(cwd, path) })),
    ];
  });
}

/** Turns a list expression into command lines. Each possible value of each element is in at least one. */
function wordLists(module: Evaluator, expr: Expr | undefined): string[][] {
  return (expr ? module.guesses(expr) : []).filter(isCollection).flatMap(({ entries }) => {
    const choices = entries.map(([, value]) => textsOf(value()));
    if (entries.some(([key]) => key === HOLE)) return choices.flat().map((word) => ["", word]);
    const length = Math.max(0, ...choices.map((texts) => texts.length));
    return Array.from({ length }, (_, at) => choices.map((texts) => texts[at] ?? texts[0] ?? HOLE));
  });
}

/** Finds paths inside the parts of an expression whose value is unknown, such as an unknown function's arguments. */
function hiddenPaths(module: Evaluator, expr: Expr | undefined): string[] {
  if (expr === undefined || !module.texts(expr).some((text) => text.includes(HOLE))) return [];
  const opaque = expr.kind === "object" || module.texts(expr).every((text) => text === HOLE);
  return partsOf(expr).flatMap((part) => [
    ...(opaque ? leavesOf(module.guesses(part), "").flatMap(([, text]) => embeddedPaths(text)) : []),
    ...hiddenPaths(module, part),
  ]);
}

function sitesOf(blocks: readonly Block[]): Sites {
  return cached(SITES, blocks, () => ({
    calls: [...descend(blocks.flatMap(({ body }) => valuesOf(body)))].flatMap((expr) =>
      expr.kind === "call" && (expr.name === "fileset" || FILE_FUNCTION.test(expr.name)) ? [expr] : [],
    ),
    commands: blocks.flatMap((block) => (isExternal(block) ? [block.body] : provisionersOf(block))),
    args: blocks.flatMap(argumentsOf),
  }));
}

function isExternal({ type, labels }: Block): boolean {
  return type === "data" && labels[0] === "external";
}

/** The bodies of a block's `local-exec` provisioners. JSON nests each under its type. */
function provisionersOf({ body }: Block): (readonly Entry[])[] {
  return nestedBlocks(body, "provisioner")
    .flatMap((entries) => [entries, ...nestedBlocks(entries, "local-exec")])
    .filter((entries) => attribute(entries, "command"));
}

function argumentsOf(block: Block): Sites["args"] {
  if (isExternal(block) || !TAKES_ARGUMENTS.includes(block.type)) return [];
  const own = block.body.filter(({ key }) => !NOT_FOR_A_PROVIDER.has(stringOf(key) ?? ""));
  return leafArguments(own, provisionersOf(block)).map(([name, value]) => ({ block, name, value }));
}
