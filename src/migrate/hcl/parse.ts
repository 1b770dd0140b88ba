import { failure, type Position } from "../../core/diagnostics.ts";
import { childrenOf, type HclNode, parseHcl, syntaxError } from "../../host/hcl.ts";
import type { Block, Body, Expression } from "./syntax.ts";
import { readTemplate } from "./template.ts";

/** Each method throws a `Failure` on bad syntax. `file` is only for positions. */
export interface HclParser {
  body(text: string, file: string): Body;
  expression(text: string, file: string): Expression;
  /** The contents of a file for `templatefile`. */
  template(text: string, file: string): Expression;
}

/** Evaluation finds the files to read as it goes, so it needs a parser that answers at once. */
export async function loadHclParser(): Promise<HclParser> {
  const { Parser } = await import("web-tree-sitter");
  const { language } = (await parseHcl("")).tree;
  const parser = new Parser().setLanguage(language);

  const body = (text: string, file: string): Body => {
    const tree = parser.parse(text);
    if (tree === null) throw new Error("the HCL parser gave no tree");
    try {
      const problem = syntaxError(tree.rootNode);
      if (problem) throw failure("hcl-syntax", "this is not valid HCL", { at: { file, ...problem } });
      return new Reader(file, text).body(tree.rootNode);
    } finally {
      tree.delete();
    }
  };
  const expression = (text: string, file: string): Expression =>
    body(`value = ${text}\n`, file).attributes.get("value") as Expression;

  return {
    body,
    expression,
    template(text, file) {
      // The empty interpolation strips the line break that the heredoc adds.
      return expression(`<<END_OF_TEMPLATE_FILE\n${text}\${""~}\nEND_OF_TEMPLATE_FILE`, file);
    },
  };
}

const POSTFIX = new Set(["get_attr", "index", "splat"]);

/** Turns tree-sitter's nodes into our syntax. */
class Reader {
  constructor(
    private readonly file: string,
    readonly source: string,
  ) {}

  at(node: HclNode): Position {
    return { file: this.file, line: node.startPosition.row + 1, column: node.startPosition.column + 1 };
  }

  body(parent: HclNode): Body {
    const attributes = new Map<string, Expression>();
    const blocks: Block[] = [];
    for (const node of childrenOf(parent, "body").flatMap((body) => childrenOf(body, "attribute", "block"))) {
      const [name = "", ...labels] = childrenOf(node, "identifier", "string_lit").map((word) =>
        word.text.replace(/^"|"$/g, ""),
      );
      if (node.type === "attribute") attributes.set(name, this.inner(node));
      else blocks.push({ type: name, labels, at: this.at(node), ...this.body(node) });
    }
    return { attributes, blocks };
  }

  /** The one expression directly inside a node. */
  inner(node: HclNode): Expression {
    return this.expressions(node)[0] ?? { kind: "literal", value: "", at: this.at(node) };
  }

  private expressions(node: HclNode): Expression[] {
    return childrenOf(node, "expression").map((child) => this.node(child));
  }

  /** The grammar lays a term and its `.name`, `[key]` and `[*]` steps side by side. */
  private terms(node: HclNode): Expression[] {
    const terms: Expression[] = [];
    for (const child of node.namedChildren) {
      if (child.type === "comment") continue;
      terms.push(POSTFIX.has(child.type) ? this.step(terms.pop() as Expression, child) : this.node(child));
    }
    return terms;
  }

  private step(of: Expression, node: HclNode): Expression {
    const { at } = of;
    if (node.type !== "splat") return { kind: "access", of, key: this.key(node), at };
    const splat = node.namedChild(0) as HclNode;
    const steps = childrenOf(splat, "get_attr", "index");
    // The old `.*` covers names only: a `[key]` after it picks from the result.
    const stop = splat.type === "attr_splat" ? steps.findIndex((step) => step.text.startsWith("[")) : -1;
    const keys = steps.splice(0, stop < 0 ? steps.length : stop).map((step) => this.key(step));
    return steps.reduce<Expression>((result, step) => this.step(result, step), { kind: "splat", of, keys, at });
  }

  private key(node: HclNode): Expression {
    const at = this.at(node);
    const child = node.lastNamedChild as HclNode;
    if (child.type === "new_index") return this.inner(child);
    if (child.type === "legacy_index") return { kind: "number", text: child.text.slice(1), at };
    return { kind: "literal", value: child.text, at };
  }

  private node(node: HclNode): Expression {
    const at = this.at(node);
    switch (node.type) {
      case "numeric_lit":
        return { kind: "number", text: node.text, at };
      case "bool_lit":
      case "null_lit":
        return { kind: "literal", value: JSON.parse(node.text), at };
      case "string_lit":
      case "quoted_template":
      case "heredoc_template":
        return readTemplate(node, this);
      case "variable_expr":
        return { kind: "variable", name: node.text, at };
      case "tuple":
        return { kind: "list", items: this.expressions(node), at };
      case "object":
        return { kind: "map", entries: childrenOf(node, "object_elem").map((entry) => this.entry(entry)), at };
      case "function_call": {
        const [list] = childrenOf(node, "function_arguments");
        const spread = list !== undefined && childrenOf(list, "ellipsis").length > 0;
        const name = (node.namedChild(0) as HclNode).text;
        return { kind: "call", name, args: list ? this.expressions(list) : [], spread, at };
      }
      case "unary_operation":
      case "binary_operation": {
        const operator = node.children.find((child) => !child.isNamed && !"()".includes(child.type))?.type ?? "";
        return { kind: "operation", operator, operands: this.terms(node), at };
      }
      case "conditional":
        return this.choice(node);
      case "for_tuple_expr":
      case "for_object_expr":
        return this.loop(node);
      default:
        return this.terms(node)[0] as Expression;
    }
  }

  private entry(node: HclNode): [Expression, Expression] {
    const [key, value] = this.expressions(node) as [Expression, Expression];
    const { text } = node.namedChild(0) as HclNode;
    const bare = /^[\p{ID_Start}_][\p{ID_Continue}-]*$/u.test(text);
    return [bare ? { kind: "literal", value: text, at: key.at } : key, value];
  }

  /** The grammar groups `a ? b : c ? d : e` to the left, and HCL to the right. */
  private choice(node: HclNode): Expression {
    const flatten = (conditional: HclNode): HclNode[] =>
      childrenOf(conditional, "expression").flatMap((child, index) =>
        index === 0 && child.firstChild?.type === "conditional" ? flatten(child.firstChild) : [child],
      );
    const group = ([first, second, ...rest]: Expression[]): Expression => {
      const test = first as Expression;
      return second ? { kind: "choice", test, yes: second, no: group(rest), at: test.at } : test;
    };
    return group(flatten(node).map((child) => this.node(child)));
  }

  private loop(node: HclNode): Expression {
    const [filter] = childrenOf(node, "for_cond");
    const [value, key] = this.expressions(node).reverse();
    return {
      kind: "loop",
      ...this.loopHead(childrenOf(node, "for_intro")[0] as HclNode),
      key,
      value: value as Expression,
      filter: filter && this.inner(filter),
      grouped: childrenOf(node, "ellipsis").length > 0,
      at: this.at(node),
    };
  }

  loopHead(node: HclNode): { names: string[]; over: Expression } {
    return { names: childrenOf(node, "identifier").map((name) => name.text), over: this.inner(node) };
  }
}
