import { field } from "../../../core/values.ts";
import { parseJsonData } from "../../../hcl/parse/json.ts";
import { parseExpression, parseTemplate } from "../../../hcl/parse/native.ts";
import type { Expression } from "../../../hcl/syntax.ts";
import { ifValid, orSyntaxError, Reader } from "./native-syntax.ts";
import { type Block, type Entry, type Expr, type Syntax, stringOf } from "./syntax.ts";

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

/** Reads a file in HCL's JSON syntax. */
export function readJson(text: string): Syntax {
  const exprOf = (node: Expression, bare: boolean): Expr => {
    const { start, end } = node;
    if (node.kind === "tuple")
      return { start, end, kind: "tuple", parts: node.items.map((item) => exprOf(item, bare)) };
    if (node.kind !== "literal") return { start, end, kind: "object", entries: entriesOf(node, "") };
    const constant: Expr = { start, end, kind: "constant", value: node.value };
    if (typeof node.value !== "string" || !(bare || /[$%]\{/.test(node.value))) return constant;

    const source = JSON.parse(text.slice(start, end)) as string;
    // Each escape in the file stands for one unit of the string.
    const offsets = [...text.slice(start + 1, end).matchAll(/\\u....|\\.|./gs)].map(({ index }) => start + 1 + index);
    const reader = new Reader(source, (offset) => offsets[offset] ?? end);
    const found = ifValid(() => reader.expr((bare ? parseExpression : parseTemplate)(source, "")));
    if (found === undefined || bare) return found ?? constant;
    // An edit of the whole value must take in its quotes.
    return found.kind === "template" || found.kind === "constant"
      ? { ...found, start, end }
      : { start, end, kind: "template", parts: [found] };
  };

  const entriesOf = (node: Expression, type: string): Entry[] =>
    (node.kind === "object" ? node.entries : []).flatMap(([name, value]) => {
      const key = exprOf(name, false);
      if (type !== "" && stringOf(key) === "//") return [];
      return [{ key, value: exprOf(value, BARE.has(`${type}.${stringOf(key)}`)) }];
    });

  const blocksOf = (node: Expression, names: readonly string[], start: number): Block[] => {
    if (node.kind !== "tuple" && node.kind !== "object") return [];
    const [type, ...labels] = names;
    if (type !== undefined && labels.length === (field(LABELS, type) ?? 0)) {
      const bodies = node.kind === "tuple" ? node.items : [node];
      return bodies.map((body) => ({ type, labels, body: entriesOf(body, type), start, end: node.end }));
    }
    if (node.kind === "tuple") return node.items.flatMap((item) => blocksOf(item, names, start));
    return node.entries.flatMap(([key, value]) =>
      key.kind === "literal" && key.value !== "//" ? blocksOf(value, [...names, String(key.value)], key.start) : [],
    );
  };
  return orSyntaxError(() => blocksOf(parseJsonData(text, ""), [], 0));
}
