import { field } from "../../core/values.ts";
import { callFunction } from "../hcl/functions.ts";
import { expand } from "../hcl/operators.ts";
import { Gap, isTermMap, Residual, Stuck, type Term, typeOf } from "../hcl/term.ts";

/** The inputs of an included file, under those of its includer. */
export function mergeInputs(below: Term, above: Term, deep: boolean): Term {
  return deep ? mergeDeeply(below, above) : callFunction("merge", [below, above]);
}

/** Maps merge and lists join. Anything else is replaced. */
function mergeDeeply(lower: Term, upper: Term): Term {
  const [below, above] = [expand(lower), expand(upper)];
  if (isTermMap(below) && isTermMap(above)) {
    const merged = Object.entries(above).map(([key, item]) => [key, mergeDeeply(field(below, key) ?? null, item)]);
    return { ...below, ...Object.fromEntries(merged) };
  }
  const mayBe = (type: string): boolean =>
    [below, above].every((term) => typeOf(term) === type || (term instanceof Residual && !typeOf(term)));
  if (!mayBe("list") && !mayBe("map")) return above;
  const gap = [above, below].find((term) => term instanceof Gap);
  if (gap) return gap;
  if (!mayBe("map")) return callFunction("concat", [below, above]);
  const isScalar = (term: Term): boolean => ["string", "number", "bool"].includes(typeOf(term) ?? "");
  if ([below, above].some((term) => isTermMap(term) && Object.values(term).every(isScalar))) {
    return callFunction("merge", [below, above]);
  }
  throw new Stuck("a deep merge of values whose shape only a run knows has no equivalent");
}
