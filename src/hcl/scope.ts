import type { Failure, Position } from "../core/diagnostics.ts";
import type { Value, ValueMap } from "../core/values.ts";
import type { Eventually } from "./eventually.ts";
import type { Expression } from "./syntax.ts";

/** What names mean where an expression stands. */
export interface Scope {
  /** Undefined means that there is no such variable. */
  variable(name: string, at: Position): Eventually<Value | Lazy | undefined>;
  /** The caller's own functions. They come before the built-in ones. */
  function?(name: string): HclFunction | undefined;
  /** Without it, `file` and its like are errors. */
  readonly files?: Files;
  /** The absolute folder from which `file`, `fileset`, `templatefile` and their like take a relative path. */
  readonly dir?: string;
  readonly symbolic?: Symbolic;
}

/**
 * For a caller that wants to know how an unknown value would be computed, as a migration does. It answers with its own
 * subclasses of `Unknown`. Calls of functions don't come here: the scope can replace those by name.
 */
export interface Symbolic {
  /** Stands in for an expression that failed. */
  failed(failure: Failure, at: Position): Value;
  /**
   * Stands in for an expression with an operand that is not known, or gives undefined to leave it to the evaluator. The
   * operands are the values of its `partsOf`, but only the collection of a loop or a splat: `within` evaluates the rest.
   * Where only a loop's rounds are not known, the lists of their tests, keys and values follow the collection.
   */
  defer(expression: Expression, operands: readonly Value[], within: Within): Eventually<Value | undefined>;
}

/** Evaluates an expression with some more variables. */
export type Within = (variables: ValueMap, expression: Expression) => Eventually<Value>;

/**
 * An object whose attributes are worked out when they are asked for, so that `local.a` need not evaluate `local.b`.
 * A variable, a function or another `Lazy` may give one. Any use but `.name` or `["name"]` takes `whole`.
 */
export class Lazy {
  constructor(
    /** Undefined means that there is no such attribute. */
    readonly attribute: (name: string, at: Position) => Eventually<Value | Lazy | undefined>,
    readonly whole: (at: Position) => Eventually<Value>,
  ) {}
}

/** It gets its arguments as they are, unknown and secret ones too. `define` makes one that is spared those. */
export type HclFunction = (args: readonly Value[], call: Call) => Eventually<Value | Lazy>;

export interface Call {
  readonly name: string;
  readonly at: Position;
  readonly scope: Scope;
  /** For functions that render templates. The evaluator imports the functions, so they can't import it. */
  evaluate(expression: Expression, scope: Scope): Eventually<Value>;
}

/** All the I/O of the built-in functions. Paths are absolute and normalised, and symbolic links are followed. */
export interface Files {
  /** What `abspath` starts from. In Terragrunt that is the folder of the process, and not that of the file. */
  readonly cwd: string;
  /** What `~` stands for. */
  readonly home: string;
  kind(path: string): Eventually<"file" | "folder" | undefined>;
  /** Undefined means that no file is there. */
  read(path: string): Eventually<Uint8Array | undefined>;
  /** The names in one folder. There are none where no folder is. */
  list(dir: string): Eventually<readonly string[]>;
  /** A path as messages and positions give it. */
  label(path: string): string;
}
