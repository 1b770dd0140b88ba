import { field, hasSecret, hasUnknown, isList, isMap, type Value, type ValueMap } from "../../core/values.ts";
import { type CodeFile, type Configuration, isJson } from "./code/configuration.ts";
import {
  attribute,
  type Block,
  descend,
  type Expr,
  isTrue,
  lineAt,
  nestedBlocks,
  type Span,
  valuesOf,
} from "./code/syntax.ts";
import { typedInputs } from "./code/variables.ts";

/** The generated child module: the name of its call, and its folder from the root module. */
export const PREVIEW_MODULE = "stackctl_preview";
export const PREVIEW_DIR = `.terraform/${PREVIEW_MODULE}`;

/** An expression that is unknown in every plan, and fits any type. */
const UNKNOWN = "jsondecode(timestamp())";

export interface Rewrite {
  /** Files to lay over the module's copy. */
  readonly root: Readonly<Record<string, string>>;
  /** The files of the child module. */
  readonly child: Readonly<Record<string, string>>;
  /** Values for the variables that the rewrite declares. */
  readonly values: ValueMap;
}

type Edit = Span & { readonly text: string };

/**
 * A variable can't be given an unknown value, but a module's argument can. So the variables with unknown leaves move
 * to a child module, where their types and defaults go on working, and the root module reads them from its outputs.
 * Every line stays where it was, so that the tool's messages point at the user's own.
 */
export function rewriteForPreview(code: Configuration, unknown: ValueMap): Rewrite {
  const moves = (block: Block): boolean => block.type === "variable" && Object.hasOwn(unknown, block.labels[0] ?? "");
  const root: Record<string, string> = {};
  const child: Record<string, string> = {};
  for (const file of code.files) {
    const edits = file.blocks.flatMap((block) => (moves(block) ? [blankOut(file, block)] : redirect(block, unknown)));
    if (edits.length > 0) root[file.name] = applyEdits(file.text, edits);
    for (const block of file.blocks.filter(moves)) {
      // The number keeps overrides in order.
      child[`${String(Object.keys(child).length).padStart(4, "0")}_${file.name}`] = movedVariable(file, block);
    }
  }

  const known = { plain: [] as Value[], secret: [] as Value[] };
  const call: string[] = [];
  const outputs: string[] = [];
  const marks: string[] = [];
  for (const [name, value] of Object.entries(unknown)) {
    const variable = code.named.get(`variable.${name}`);
    if (variable === undefined) continue;
    const kind = hasSecret(value) || isTrue(attribute(variable.body, "sensitive")) ? "secret" : "plain";
    // Known parts are passed as variables. In the code, they would be read as templates and shown in messages.
    const pass = (part: Value): string => `var.stackctl_${kind}[${known[kind].push(part) - 1}]`;
    call.push(`  ${name} = ${expression(field(typedInputs(code, { [name]: value }), name) ?? null, pass)}\n`);
    const ephemeral = isTrue(attribute(variable.body, "ephemeral")) ? "  ephemeral = true\n" : "";
    outputs.push(`output "${name}" {\n  value = var.${name}\n${ephemeral}}\n`);
    if (kind === "secret") marks.push(`variable "${name}" { sensitive = true }\n`);
  }
  child["outputs.tf"] = outputs.join("");
  child["secrets_override.tf"] = marks.join("");
  root[`${PREVIEW_MODULE}.tf`] = [
    'variable "stackctl_plain" { type = any }\n',
    'variable "stackctl_secret" {\n  type = any\n  sensitive = true\n}\n',
    `module "${PREVIEW_MODULE}" {\n  source = "./${PREVIEW_DIR}"\n${call.join("")}}\n`,
  ].join("");
  return { root, child, values: { stackctl_plain: known.plain, stackctl_secret: known.secret } };
}

function expression(value: Value, pass: (known: Value) => string): string {
  if (!hasUnknown(value)) return pass(value);
  if (isList(value)) return `[${value.map((item) => expression(item, pass)).join(", ")}]`;
  if (!isMap(value)) return UNKNOWN;
  const pairs = Object.entries(value).map(([key, item]) => `(${pass(key)}) = ${expression(item, pass)}`);
  return `{\n${pairs.join("\n")}\n}`;
}

function redirect(block: Block, moved: ValueMap): Edit[] {
  return [...descend(valuesOf(block.body))].flatMap((expr) => {
    if (expr.kind !== "reference" || expr.steps[0] !== "var" || !Object.hasOwn(moved, expr.steps[1] ?? "")) return [];
    return [{ start: expr.start, end: expr.start + "var".length, text: `module.${PREVIEW_MODULE}` }];
  });
}

/** Replaces a moved variable with an unused one, because JSON has no way to comment out a member. */
function blankOut(file: CodeFile, { labels, start, end }: Block): Edit {
  const name = `"stackctl_moved_${labels[0]}"`;
  const text = isJson(file.name) ? `${name}: {"default": null}` : `variable ${name} { default = null }`;
  return { start, end, text };
}

/** The variable's block for the child module, on the same line. Rules that refer to other names are disabled. */
function movedVariable(file: CodeFile, block: Block): string {
  const [name] = block.labels;
  const edits = nestedBlocks(block.body, "validation").flatMap((rule): Edit[] => {
    const foreign = [...descend(valuesOf(rule))].some((expr) =>
      isForeign(expr, name, file.text.slice(block.start, block.end)),
    );
    const [condition, message] = [attribute(rule, "condition"), attribute(rule, "error_message")];
    if (!foreign || !condition || !message) return [];
    return [
      { start: condition.start, end: condition.end, text: `"\${can(var.${name})}"` },
      { start: message.start, end: message.end, text: '"Not checked in a preview."' },
    ];
  });
  const shifted = edits.map((edit) => ({ ...edit, start: edit.start - block.start, end: edit.end - block.start }));
  const text =
    "\n".repeat(lineAt(file.text, block.start) - 1) + applyEdits(file.text.slice(block.start, block.end), shifted);
  return isJson(file.name) ? `{"variable": {${text}}}\n` : `${text}\n`;
}

/** Whether part of a variable's block needs a provider, or any name but its own and those that a `for` binds. */
function isForeign(expr: Expr, variable: string | undefined, text: string): boolean {
  if (expr.kind !== "reference") return expr.kind === "call" && expr.name.startsWith("provider::");
  const [first, second] = expr.steps;
  if (first === "var") return second !== variable;
  const loops = [...text.matchAll(/\bfor\s+([\w-]+)(?:\s*,\s*([\w-]+))?\s+in\b/g)];
  return !loops.some((names) => names.includes(first ?? ""));
}

/** Each edit keeps the line breaks of what it replaces. */
function applyEdits(text: string, edits: readonly Edit[]): string {
  let result = "";
  let from = 0;
  for (const { start, end, text: replacement } of edits.toSorted((a, b) => a.start - b.start)) {
    result += text.slice(from, start) + replacement + text.slice(start, end).replace(/[^\n]/g, "");
    from = end;
  }
  return result + text.slice(from);
}
