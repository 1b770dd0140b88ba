import type { Node, Parser } from "web-tree-sitter";
import { packageFile } from "./package.ts";

/** A node of tree-sitter's HCL grammar. Its indexes count UTF-16 units, as `String.slice` does. */
export type HclNode = Node;

let parser: Promise<Parser> | undefined;

async function loadParser(): Promise<Parser> {
  const { Language, Parser } = await import("web-tree-sitter");
  await Parser.init({ locateFile: () => packageFile("dist/wasm/web-tree-sitter.wasm") });
  return new Parser().setLanguage(await Language.load(packageFile("dist/wasm/tree-sitter-hcl.wasm")));
}

/** The root of a file's syntax tree. Bad syntax doesn't throw: ask `syntaxError`. */
export async function parseHcl(text: string): Promise<HclNode> {
  parser ??= loadParser();
  const tree = (await parser).parse(text);
  if (tree === null) throw new Error("the HCL parser gave no tree");
  return tree.rootNode;
}

/** Where the parser first lost its way, counting from 1. */
export function syntaxError(node: HclNode): { readonly line: number; readonly column: number } | undefined {
  if (!node.hasError) return undefined;
  const inner = node.children.find((child) => child.hasError);
  if (inner !== undefined) return syntaxError(inner);
  return { line: node.startPosition.row + 1, column: node.startPosition.column + 1 };
}
