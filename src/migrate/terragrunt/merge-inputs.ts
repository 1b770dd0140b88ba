import { field, isMap, type Value } from "../../core/values.ts";
import { later } from "../symbolic/functions.ts";
import { expand } from "../symbolic/operators.ts";
import { Gap, Residual, Stuck, typeOf } from "../symbolic/term.ts";

/** The inputs of an included file, under those of its includer. */
export function mergeInputs(below: Value, above: Value, deep: boolean): Value {
  return deep ? mergeDeeply(below, above) : later("merge", below, above);
}

/** Maps merge and lists join. Anything else is replaced. */
function mergeDeeply(lower: Value, upper: Value): Value {
  const [below, above] = [expand(lower), expand(upper)];
  if (isMap(below) && isMap(above)) {
    const merged = Object.entries(above).map(([key, item]) => [key, mergeDeeply(field(below, key) ?? null, item)]);
    return { ...below, ...Object.fromEntries(merged) };
  }
  const mayBe = (type: string): boolean =>
    [below, above].every((term) => typeOf(term) === type || (term instanceof Residual && !typeOf(term)));
  if (!mayBe("list") && !mayBe("map")) return above;
  const gap = [above, below].find((term) => term instanceof Gap);
  if (gap) return gap;
  if (!mayBe("map")) return later("concat", below, above);
  const isScalar = (term: Value): boolean => ["string", "number", "bool"].includes(typeOf(term) ?? "");
  if ([below, above].some((term) => isMap(term) && Object.values(term).every(isScalar))) {
    return later("merge", below, above);
  }
  throw new Stuck("a deep merge of values whose shape only a run knows has no equivalent");
}
