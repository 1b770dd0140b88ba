import { isMap, isScalar, isSeq, parseDocument } from "yaml";
import { fromPlain } from "../../../core/json.ts";
import { field } from "../../../core/values.ts";
import { type Parse, readExpression } from "./native-syntax.ts";
import { type Block, type Entry, type Expr, lineAt, type Syntax, stringOf } from "./syntax.ts";

const LABELS: Readonly<Record<string, number>> = {
  resource: 2,
  data: 2,
  ephemeral: 2,
  action: 2,
  variable: 1,
  output: 1,
  module: 1,
  provider: 1,
  check: 1,
};

/** Arguments whose strings are expressions, where all others are templates. */
const BARE = new Set(["variable.type", "resource.depends_on", "data.depends_on", "module.depends_on"]);

/** Reads a file in HCL's JSON syntax. It goes through the YAML parser, which keeps positions and repeated keys. */
export function readJson(text: string, parse: Parse): Syntax {
  const document = parseDocument(text, { schema: "json", uniqueKeys: false });
  const [problem] = document.errors;
  if (problem)
    return { blocks: [], error: { line: lineAt(text, problem.pos[0]), column: problem.linePos?.[0].col ?? 1 } };

  const exprOf = (node: unknown, bare: boolean): Expr => {
    const [start = 0, end = 0] = (isScalar(node) || isSeq(node) || isMap(node) ? node.range : undefined) ?? [];
    if (isSeq(node)) return { start, end, kind: "tuple", parts: node.items.map((item) => exprOf(item, bare)) };
    if (isMap(node)) return { start, end, kind: "object", entries: entriesOf(node, "") };
    const value = isScalar(node) ? node.value : null;
    const constant: Expr = { start, end, kind: "constant", value: fromPlain(value) };
    if (typeof value !== "string" || !(bare || /[$%]\{/.test(value))) return constant;

    // Each escape in the file stands for one unit of the string.
    const offsets = [...text.slice(start + 1, end).matchAll(/\\u....|\\.|./gs)].map(({ index }) => start + 1 + index);
    const opening = bare ? "" : "<<STACKCTL\n";
    const source = bare ? value : `${opening}${value}\nSTACKCTL`;
    const found = readExpression(source, parse, (offset) => offsets[offset - opening.length] ?? end);
    return found === undefined ? constant : bare ? found : { ...withoutLastNewline(found), start, end };
  };

  const entriesOf = (node: unknown, type: string): Entry[] =>
    (isMap(node) ? node.items : []).flatMap((pair) => {
      const key = exprOf(pair.key, false);
      if (type !== "" && stringOf(key) === "//") return [];
      return [{ key, value: exprOf(pair.value, BARE.has(`${type}.${stringOf(key)}`)) }];
    });

  const blocksOf = (node: unknown, names: readonly string[], start: number): Block[] => {
    if (!isSeq(node) && !isMap(node)) return [];
    const [type, ...labels] = names;
    if (type !== undefined && labels.length === (field(LABELS, type) ?? 0)) {
      const bodies = isSeq(node) ? node.items : [node];
      const end = node.range?.[1] ?? start;
      return bodies.map((body) => ({ type, labels, body: entriesOf(body, type), start, end }));
    }
    if (isSeq(node)) return node.items.flatMap((item) => blocksOf(item, names, start));
    return node.items.flatMap(({ key, value }) =>
      isScalar(key) && key.value !== "//" ? blocksOf(value, [...names, String(key.value)], key.range?.[0] ?? 0) : [],
    );
  };
  return { blocks: blocksOf(document.contents, [], 0) };
}

/** A heredoc ends with a line break that the JSON string didn't have. */
function withoutLastNewline(expr: Expr): Expr {
  if (expr.kind === "constant") return { ...expr, value: stringOf(expr)?.slice(0, -1) ?? "" };
  if (expr.kind !== "template") return expr;
  const last = expr.parts.slice(-1).map(withoutLastNewline);
  return { ...expr, parts: [...expr.parts.slice(0, -1), ...last.filter((part) => stringOf(part) !== "")] };
}
