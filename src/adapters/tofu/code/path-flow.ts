import { cached } from "../../../core/once.ts";
import type { Evaluator } from "./evaluate.ts";
import { guarded, leavesOf } from "./guesses.ts";
import { attribute, descend, type Expr, stringOf, valuesOf } from "./syntax.ts";

const START_OF_A_PATH = /^(\.\.?(\/|$)|\/.)/;

/** For each expression: true if it contains the start of a path, and otherwise the references in it. */
const PARTS = new WeakMap<Expr, true | (readonly string[])[]>();

/**
 * Tells which expressions of one call of a module can hold a path at all. Few can, and working out the values of all
 * the others would slow down every command on a large module.
 */
export class PathFlow {
  readonly #known = new Map<string, boolean>();
  readonly #called = new Map<string, PathFlow[]>();

  constructor(
    readonly values: Evaluator,
    private readonly caller?: { readonly flow: PathFlow; readonly name: string },
  ) {}

  called(name: string): PathFlow[] {
    const make = (): PathFlow[] => this.values.called(name).map((it) => new PathFlow(it, { flow: this, name }));
    return cached(this.#called, name, make);
  }

  mayHoldPath(expr: Expr | undefined): boolean {
    const parts = expr === undefined ? [] : cached(PARTS, expr, () => partsOf(expr));
    return parts === true || parts.some((steps) => this.#leadsToPath(steps));
  }

  #leadsToPath([first = "", name = "", ...rest]: readonly string[]): boolean {
    const address = first === "module" ? [first, name, ...rest.slice(0, 2)].join(".") : `${first}.${name}`;
    return guarded(this.#known, address, false, () => this.#follow(first, name, rest));
  }

  #follow(first: string, name: string, rest: readonly string[]): boolean {
    const { values, caller } = this;
    if (first === "local") return valuesOf(values.body(first, name)).some((expr) => this.mayHoldPath(expr));
    if (first === "module") {
      return this.called(name).some((child) =>
        rest.slice(0, 2).some((output) => child.mayHoldPath(attribute(child.values.body("output", output), "value"))),
      );
    }
    if (caller === undefined) return leavesOf(values.variable(name), "").some(([, text]) => START_OF_A_PATH.test(text));
    const call = caller.flow.values.body("module", caller.name);
    const given = attribute(call, name);
    return (
      caller.flow.mayHoldPath(given) ||
      (given !== undefined && caller.flow.mayHoldPath(attribute(call, "for_each"))) ||
      this.mayHoldPath(attribute(values.body("variable", name), "default"))
    );
  }
}

function partsOf(expr: Expr): true | (readonly string[])[] {
  const all = [...descend([expr])];
  const references = all.flatMap((part) => (part.kind === "reference" ? [part.steps] : []));
  const starts =
    references.some(([first]) => first === "path") ||
    all.some((part) => START_OF_A_PATH.test(stringOf(part) ?? "") || (part.kind === "call" && part.name === "abspath"));
  return starts || references.filter(([first = ""]) => ["var", "local", "module"].includes(first));
}
