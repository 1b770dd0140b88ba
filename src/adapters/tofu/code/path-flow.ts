import { cached } from "../../../core/once.ts";
import type { Evaluator } from "./evaluate.ts";
import { guarded, leavesOf } from "./guesses.ts";
import { attribute, descend, type Expr, stringOf, valuesOf } from "./syntax.ts";

const START_OF_A_PATH = /^(\.\.?(\/|$)|\/.)/;

/** For each expression: true if it contains the start of a path, and otherwise the references in it. */
const PARTS = new WeakMap<Expr, true | (readonly string[])[]>();

/** For each module: whether each variable, local value or output that it refers to may hold a path. */
const REFERENCES = new WeakMap<Evaluator, Map<string, boolean>>();

/** Whether an expression can hold a path at all. Few can, and evaluating all the others is slow on a large module. */
export function mayHoldPath(module: Evaluator, expr: Expr | undefined): boolean {
  const parts = expr === undefined ? [] : cached(PARTS, expr, () => partsOf(expr));
  if (parts === true) return true;
  const known = cached(REFERENCES, module, () => new Map<string, boolean>());
  return parts.some((steps) => {
    const address = steps.slice(0, steps[0] === "module" ? 4 : 2);
    return guarded(known, address.join("."), false, () => leadsToPath(module, address));
  });
}

function leadsToPath(module: Evaluator, [first, name = "", ...rest]: readonly string[]): boolean {
  if (first === "local") return mayHoldPath(module, valuesOf(module.body(first, name))[0]);
  if (first === "module") {
    const hasPath = (child: Evaluator): boolean =>
      rest.some((output) => mayHoldPath(child, attribute(child.body("output", output), "value")));
    return module.called(name).some(hasPath);
  }
  const { caller } = module;
  if (caller === undefined) return leavesOf(module.variable(name), "").some(([, text]) => START_OF_A_PATH.test(text));
  const given = attribute(caller.call.body, name);
  const passed = given ? [given, attribute(caller.call.body, "for_each")] : [];
  const fallback = attribute(module.body("variable", name), "default");
  return passed.some((expr) => mayHoldPath(caller.module, expr)) || mayHoldPath(module, fallback);
}

function partsOf(expr: Expr): true | (readonly string[])[] {
  const all = [...descend([expr])];
  const references = all.flatMap((part) => (part.kind === "reference" ? [part.steps] : []));
  const starts =
    references.some(([first]) => first === "path") ||
    all.some((part) => START_OF_A_PATH.test(stringOf(part) ?? "") || (part.kind === "call" && part.name === "abspath"));
  return starts || references.filter(([first = ""]) => ["var", "local", "module"].includes(first));
}
