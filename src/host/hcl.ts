import { setFlagsFromString } from "node:v8";
import type { Node } from "web-tree-sitter";
import { once } from "../core/once.ts";
import { packageFile } from "./package.ts";

/** A node of tree-sitter's HCL grammar. Its indexes count UTF-16 units, as `String.slice` does. */
export type HclNode = Node;

/**
 * How much of the parser V8 runs before it optimises it. With its own budget it does so for the smallest module, which
 * takes a quarter of a short command's CPU. The flag is set back, because V8 refuses cached code under other flags.
 */
const TIERING_BUDGET = { parser: 1_000_000_000, usual: process.version.startsWith("v20.") ? 1_800_000 : 13_000_000 };

/** Loads the parser on first use. It gives the root of a file's syntax tree, also for bad syntax: ask `syntaxError`. */
export const hclParser = once(async (): Promise<(text: string) => HclNode> => {
  const { Language, Parser } = await import("web-tree-sitter");
  // With nothing else in its event loop, Node would stall all I/O until V8 has finished optimising the parser.
  const awake = setInterval(() => {}, 1000);
  setFlagsFromString(`--wasm-tiering-budget=${TIERING_BUDGET.parser}`);
  const language = await Parser.init({ locateFile: () => packageFile("dist/wasm/web-tree-sitter.wasm") })
    .then(() => Language.load(packageFile("dist/wasm/tree-sitter-hcl.wasm")))
    .finally(() => {
      clearInterval(awake);
      setFlagsFromString(`--wasm-tiering-budget=${TIERING_BUDGET.usual}`);
    });
  const parser = new Parser().setLanguage(language);
  return (text) => {
    const tree = parser.parse(text);
    if (tree === null) throw new Error("the HCL parser gave no tree");
    return tree.rootNode;
  };
});

export async function parseHcl(text: string): Promise<HclNode> {
  return (await hclParser())(text);
}

export function childrenOf(node: HclNode, ...types: string[]): HclNode[] {
  return node.namedChildren.filter((child) => types.includes(child.type));
}

/** Where the parser first lost its way, counting from 1. */
export function syntaxError(node: HclNode): { readonly line: number; readonly column: number } | undefined {
  if (!node.hasError) return undefined;
  const inner = node.children.find((child) => child.hasError);
  if (inner !== undefined) return syntaxError(inner);
  return { line: node.startPosition.row + 1, column: node.startPosition.column + 1 };
}
