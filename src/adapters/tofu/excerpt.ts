import { mkdirSync, readdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { stringifyJson } from "../../core/json.ts";
import { reveal, textOf } from "../../core/values.ts";
import { contains } from "../../host/files.ts";
import type { Module, StateAccess, StateCode } from "../contract/index.ts";
import { listAt, textAt } from "../value-at.ts";
import { CODE_FILE, type CodeFile, type Configuration, isJson, type StackValues } from "./code/configuration.ts";
import { type Block, descend, type Expr, stringOf, valuesAt, valuesOf } from "./code/syntax.ts";
import { typedInputs } from "./code/variables.ts";

/**
 * A module cut down to some parts of its `terraform` block, such as `backend`, and what those refer to. The tool can
 * reach the state from it, with no provider or called module installed.
 */
export interface Excerpt {
  readonly module: Pick<Module, "dir" | "tree">;
  /** The texts of files, by name. Code keeps its files' names, so overrides still apply. */
  readonly files: Readonly<Record<string, string>>;
  /** The names of those that are given with `-var-file`, weakest first. */
  readonly varFiles: readonly string[];
}

/** The names of the variables that some parts of the `terraform` block depend on. */
export function variablesOf(code: Configuration, parts: readonly string[]): Set<string> {
  return new Set([...neededBy(code, parts)].flatMap((address) => /^variable\.(.*)/.exec(address)?.[1] ?? []));
}

/** Evaluates only these variables, so that reaching a state doesn't need the stack's other secrets. */
export async function valuesFor(
  variables: ReadonlySet<string>,
  code: StateCode,
  setting: StateAccess["setting"],
  projectRoot: string,
): Promise<StackValues> {
  if (variables.size === 0) return { inputs: {}, varFiles: [] };
  const varFiles = listAt(reveal((await setting("var_files")) ?? null)).map((name) =>
    resolve(projectRoot, textAt(name)),
  );
  return { inputs: await code.inputs(variables), varFiles };
}

export function excerptOf(module: Module, code: Configuration, parts: readonly string[], values: StackValues): Excerpt {
  const needed = neededBy(code, parts);
  const cut = code.files.flatMap((file) => {
    const texts = file.blocks.flatMap((block) => partsToKeep(file, block, parts, needed));
    if (texts.length === 0) return [];
    return [[file.name, isJson(file.name) ? `[${texts.map((text) => `{${text}}`).join(",")}]` : texts.join("")]];
  });
  const inputs = Object.entries(values.inputs).filter(([name]) => needed.has(`variable.${name}`));
  const varFiles = [
    ...values.varFiles.map((path, index) => [
      `stackctl-${index}.tfvars${isJson(path) ? ".json" : ""}`,
      readFileSync(path, "utf8"),
    ]),
    ["stackctl-inputs.tfvars.json", stringifyJson(typedInputs(code, Object.fromEntries(inputs)))],
  ];
  const data = Object.entries(module.generated).filter(([name]) => !CODE_FILE.test(name) && !name.includes("/"));
  const files = Object.fromEntries([...data.map(([name, text]) => [name, textOf(text) ?? ""]), ...cut, ...varFiles]);
  return { module: { dir: module.dir, tree: module.tree }, files, varFiles: varFiles.map(([name]) => `${name}`) };
}

/** Writes an excerpt into an empty private folder. Gives the folder to run the tool in, and its `-var-file` arguments. */
export function layOut({ module, files, varFiles }: Excerpt, scratch: string): { cwd: string; args: string[] } {
  const cwd = linkAround(module, scratch, files);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text, { mode: 0o600, flag: "wx" });
  return { cwd, args: varFiles.map((name) => `-var-file=${name}`) };
}

/** The addresses of the variables and local values that some parts of the `terraform` block refer to, at any depth. */
function neededBy(code: Configuration, parts: readonly string[]): Set<string> {
  const needed = new Set<string>();
  const follow = (exprs: readonly Expr[]): void => {
    for (const expr of descend(exprs)) {
      if (expr.kind !== "reference") continue;
      const [kind, name] = expr.steps;
      const address = `${kind === "var" ? "variable" : kind}.${name}`;
      const block = kind === "var" || kind === "local" ? code.named.get(address) : undefined;
      if (block === undefined || needed.has(address)) continue;
      needed.add(address);
      follow(valuesOf(block.body));
    }
  };
  const blocks = code.files.flatMap((file) => file.blocks).filter(({ type }) => type === "terraform");
  follow(blocks.flatMap(({ body }) => valuesAt(body, ...parts)));
  return needed;
}

function partsToKeep(
  { name, text }: CodeFile,
  block: Block,
  parts: readonly string[],
  needed: ReadonlySet<string>,
): string[] {
  const json = isJson(name);
  const source = ({ start, end }: Expr | Block): string => text.slice(start, end);
  const within = (type: string, inner: string): string => (json ? `"${type}": {${inner}}` : `${type} {\n${inner}\n}\n`);
  if (block.type === "variable" && needed.has(`variable.${block.labels[0]}`)) {
    return [json ? within("variable", source(block)) : `${source(block)}\n`];
  }
  if (block.type === "terraform") {
    return parts.flatMap((part) =>
      valuesAt(block.body, part).map((inner) =>
        within("terraform", json ? `"${part}": ${source(inner)}` : source(inner)),
      ),
    );
  }
  if (block.type !== "locals") return [];
  // The whole block is kept, because an expression's span may leave out its brackets and later steps.
  const isNeeded = block.body.some(({ key }) => needed.has(`local.${stringOf(key)}`));
  return isNeeded ? [`${source(block)}\n`] : [];
}

/** Names that the tool would take for its own data or state. */
const STEERS_THE_TOOL = /^(\.terraform.*|terraform\.tfstate.*)$/;

/**
 * Mirrors a module's folder and the folders above it with links, leaving out the code. The tool can then find an auto
 * var file, a file that a block reads, or a program that it runs.
 */
function linkAround(module: Pick<Module, "dir" | "tree">, scratch: string, taken: object): string {
  const dir = realpathSync.native(module.dir);
  const tree = realpathSync.native(module.tree);
  const top = contains(tree, dir) ? tree : dir;
  const standIn = (path: string): string => join(scratch, relative(top, path));
  mkdirSync(standIn(dir), { recursive: true });
  for (let folder = dir, below = ""; below !== top; [folder, below] = [dirname(folder), folder]) {
    for (const name of readdirSync(folder)) {
      const path = join(folder, name);
      const ours = CODE_FILE.test(name) || STEERS_THE_TOOL.test(name) || Object.hasOwn(taken, name);
      if (path !== below && !(folder === dir && ours)) symlinkSync(path, standIn(path));
    }
  }
  return standIn(dir);
}
