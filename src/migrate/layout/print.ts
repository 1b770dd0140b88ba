import { normalize, relative } from "node:path";
import { isList, isMap, mapEntries, Numeral, sortedEntries, type Value } from "../../core/values.ts";
import { escapeText } from "../../expr/scan.ts";
import { cel, concatenate, Formula, Gap, Outputs, Residual, Template, typeOf } from "../symbolic/term.ts";

export interface PrintContext {
  readonly projectRoot: string;
  /** The top of the repository. */
  readonly top: string;
  /** For a unit that a Terragrunt stack generates: its folder, which need not exist, and what stands for it. */
  readonly generated?: { readonly dir: string; readonly source: string | Gap };
  /** What to write for another unit's outputs. */
  reference(outputs: Outputs): Value;
  onGap(gap: Gap): void;
}

const PROJECT_DIR = cel({ type: "string" })`project.dir`;

/** Turns every residual into the text of its expression, so that the result holds only flat formulas and templates. */
export function print(term: Value, context: PrintContext): Value {
  if (isList(term)) return term.map((item) => print(item, context));
  if (isMap(term)) return mapEntries(term, (item) => print(item, context));
  if (typeof term === "string") return withoutOwnPaths(term, context);
  if (term instanceof Template) return concatenate(term.operands.map((part) => print(part, context)));
  if (!(term instanceof Residual)) return term;
  // Inside an expression, a marker could sit in a branch or a loop that `validate` never enters.
  const gaps: Gap[] = [];
  const text = source(term, { ...context, onGap: (gap) => gaps.push(gap) });
  for (const gap of gaps) context.onGap(gap);
  return gaps[0] ? new Formula([marker(gaps[0])], []) : new Formula([text], [], { type: typeOf(term) });
}

function marker({ at, reason }: Gap): string {
  return `todo(${JSON.stringify(`${at.file}:${at.line}: ${reason}`)})`;
}

/** A path on this machine would be wrong in every other checkout. */
function withoutOwnPaths(value: string, context: PrintContext): Value {
  const { projectRoot, top, generated } = context;
  if (generated && value.includes(generated.dir)) {
    const { dir, source } = generated;
    const elsewhere = { ...context, generated: undefined };
    if (source instanceof Gap) return print(source, elsewhere);
    return withoutOwnPaths(fromSource(value, dir, source), elsewhere);
  }
  const roots = [projectRoot, top]
    .filter((root) => root.length > 1 && value.includes(root))
    .sort((a, b) => b.length - a.length);
  if (roots.length === 0) return value;
  const pieces = value.split(new RegExp(`(?<![\\w.-])(${roots.map(escapePattern).join("|")})(?![\\w.-])`));
  const anchored = (root: string): Value[] => [
    PROJECT_DIR,
    root === projectRoot ? "" : `/${relative(projectRoot, root)}`,
  ];
  return concatenate(pieces.flatMap((piece, index) => (index % 2 ? anchored(piece) : [piece])));
}

/** Points paths into a generated unit at its source. One that climbs out starts from where the unit would be. */
export function fromSource(value: string, dir: string, source: string): string {
  const paths = new RegExp(`${escapePattern(dir)}(/\\.\\.(?![\\w.-]))*`, "g");
  return value.replaceAll(paths, (path) => (path === dir ? source : normalize(path)));
}

function escapePattern(text: string): string {
  return text.replace(/\W/g, "\\$&");
}

/** CEL for a term. `bare` is for a place where nothing can bind tighter, such as an argument. */
function source(term: Value, context: PrintContext, bare = true): string {
  const inner = (item: Value): string => source(item, context);
  const bracket = (text: string): string => (bare ? text : `(${text})`);
  if (term instanceof Gap) {
    context.onGap(term);
    return marker(term);
  }
  if (term instanceof Outputs) return inner(context.reference(term));
  if (term instanceof Formula) {
    const { pieces, operands } = term;
    const text = operands.reduce<string>((start, operand, index) => {
      const [before = "", after = ""] = [pieces[index], pieces[index + 1]];
      return start + source(operand, context, /([([]|, )$/.test(before) && /^[)\],]/.test(after)) + after;
    }, pieces[0] ?? "");
    return term.facts.loose ? bracket(text) : text;
  }
  if (term instanceof Template) {
    const parts = term.operands.map((part) =>
      typeOf(part) === "string" ? source(part, context, false) : `string(${inner(part)})`,
    );
    return parts.length > 1 ? bracket(parts.join(" + ")) : parts.join("");
  }
  if (term instanceof Numeral) return term.json.startsWith("-") ? bracket(term.json) : term.json;
  if (isList(term)) return `[${term.map(inner).join(", ")}]`;
  if (isMap(term))
    return `{${sortedEntries(term)
      .map(([key, item]) => `${JSON.stringify(key)}: ${inner(item)}`)
      .join(", ")}}`;
  const value = typeof term === "string" ? withoutOwnPaths(term, context) : term;
  return value instanceof Residual ? source(value, context, bare) : JSON.stringify(value);
}

/** A printed string, formula or template as it stands in a file. */
export function settingText(term: string | Formula | Template): string {
  if (term instanceof Formula) return `\${${term.pieces[0]}}`;
  if (typeof term === "string") return escapeText(term);
  const [only, second] = term.operands;
  // Alone, an expression would keep its own type.
  if (only instanceof Formula && second === undefined && typeOf(only) !== "string")
    return `\${string(${only.pieces[0]})}`;
  const last = term.operands.length - 1;
  return term.operands
    .map((part, index) =>
      typeof part === "string" ? (index < last ? beforeExpression : escapeText)(part) : settingText(part as Formula),
    )
    .join("");
}

/** A `$` just before an expression would escape it. */
function beforeExpression(value: string): string {
  return escapeText(value).replace(/\$+$/, (run) => `\${"${run}"}`);
}
