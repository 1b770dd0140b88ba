import type { Position } from "../../core/diagnostics.ts";

/** HCL as the evaluator wants it: escapes, heredoc margins and strip markers are already dealt with. */
export interface Body {
  readonly attributes: ReadonlyMap<string, Expression>;
  readonly blocks: readonly Block[];
}

export interface Block extends Body {
  readonly type: string;
  readonly labels: readonly string[];
  readonly at: Position;
}

export type Expression = Form & { readonly at: Position };

export type Form =
  | { readonly kind: "literal"; readonly value: null | boolean | string }
  | { readonly kind: "number"; readonly text: string }
  | { readonly kind: "template"; readonly parts: readonly Expression[] }
  /** A template's `for` directive: the texts of a loop, run together. */
  | { readonly kind: "join"; readonly loop: Expression }
  | { readonly kind: "list"; readonly items: readonly Expression[] }
  | { readonly kind: "map"; readonly entries: readonly (readonly [Expression, Expression])[] }
  | { readonly kind: "variable"; readonly name: string }
  | { readonly kind: "access"; readonly of: Expression; readonly key: Expression }
  | { readonly kind: "splat"; readonly of: Expression; readonly keys: readonly Expression[] }
  | { readonly kind: "call"; readonly name: string; readonly args: readonly Expression[]; readonly spread: boolean }
  | { readonly kind: "operation"; readonly operator: string; readonly operands: readonly Expression[] }
  | { readonly kind: "choice"; readonly test: Expression; readonly yes: Expression; readonly no: Expression }
  | Loop;

export interface Loop {
  readonly kind: "loop";
  /** The item's name, after the key's if there is one. */
  readonly names: readonly string[];
  readonly over: Expression;
  /** Set where the loop builds a map. */
  readonly key?: Expression;
  readonly value: Expression;
  readonly filter?: Expression;
  readonly grouped: boolean;
}

export function blocksOf(body: Body, type: string): Block[] {
  return body.blocks.filter((block) => block.type === type);
}
