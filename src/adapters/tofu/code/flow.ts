import { cached } from "../../../core/once.ts";
import { blocksOf, type Configuration } from "./configuration.ts";
import { attribute, type Block, type Entry, type Expr, partsOf, stringOf, valuesAt, valuesOf } from "./syntax.ts";

/** One call of a module: what its names mean. */
export class Scope {
  readonly children: ReadonlyMap<string, Scope>;

  constructor(
    readonly code: Configuration,
    readonly caller?: { readonly scope: Scope; readonly call: Block },
  ) {
    const calls = blocksOf(code, "module");
    this.children = new Map(
      [...code.children].flatMap(([name, child]) => {
        const call = calls.get(name);
        return call === undefined ? [] : [[name, new Scope(child, { scope: this, call })]];
      }),
    );
  }

  /** This one, and all below it. */
  all(): Scope[] {
    return [this, ...[...this.children.values()].flatMap((child) => child.all())];
  }

  /** The arguments of what an address such as `local.x` names. */
  body(...address: (string | undefined)[]): readonly Entry[] {
    return this.code.named.get(address.join("."))?.body ?? [];
  }
}

/** An expression to follow, and the steps that are taken into its value. */
type Lead = readonly [scope: Scope, expr: Expr, steps?: readonly string[]];

/** Where a reference leads: on to more expressions, or to a variable of the root module. */
type Rule = (scope: Scope, steps: readonly string[]) => readonly Lead[];

const REPETITION = ["count", "for_each"];

/** The root variables that can make some expressions unknown. It errs towards too many. */
export function unknownOrigins(scope: Scope, exprs: readonly Expr[]): Set<string> {
  const whole = (from: Scope, found: readonly Expr[]): Lead[] => found.map((expr) => [from, expr]);
  const callers = (from: Scope, names: readonly string[]): Lead[] => {
    if (from.caller === undefined) return [];
    const { scope: above, call } = from.caller;
    return [...whole(above, valuesAt(call.body, ...names)), ...callers(above, names)];
  };

  return trace(whole(scope, exprs), false, (from, steps) => {
    const [first = "", name = "", ...rest] = steps;
    if (first === "local") return whole(from, valuesOf(from.body(first, name)));
    if (first === "var" && from.caller) {
      return whole(from.caller.scope, valuesAt(from.caller.call.body, name, ...REPETITION));
    }
    if (first === "module") {
      const call = from.body(first, name);
      const child = from.children.get(name);
      if (child === undefined) return whole(from, valuesOf(call));
      const outputs = outputsNamed(child, rest).flatMap(({ body }) => valuesOf(body));
      return [...whole(from, valuesAt(call, ...REPETITION)), ...whole(child, outputs)];
    }
    if (first !== "data" && first !== "ephemeral") return whole(from, valuesOf(from.body("resource", first, name)));
    // It is read late, and so is unknown, if a module around it waits for something.
    return [...whole(from, valuesOf(from.body(first, name, rest[0]))), ...callers(from, ["depends_on"])];
  });
}

/** The root variables whose content an expression carries. What a provider computes, such as an id, carries none. */
export function contentOrigins(scope: Scope, expr: Expr): Set<string> {
  const leads = (from: Scope, exprs: readonly Expr[], steps: readonly string[]): Lead[] =>
    exprs.map((found) => [from, found, steps]);

  return trace([[scope, expr]], true, (from, steps) => {
    const [first = "", name = "", ...rest] = steps;
    if (first === "local") return leads(from, valuesOf(from.body(first, name)), rest);
    if (first === "var" && from.caller) return leads(from.caller.scope, valuesAt(from.caller.call.body, name), rest);
    if (first === "module") {
      const child = from.children.get(name);
      if (child === undefined) return [];
      return outputsNamed(child, rest).flatMap(({ body, labels: [output = ""] }) =>
        leads(child, valuesAt(body, "value"), rest.includes(output) ? rest.slice(rest.indexOf(output) + 1) : []),
      );
    }
    const body = first === "data" ? from.body(first, name, rest.shift()) : from.body("resource", first, name);
    // The first step after the name may be the key of an instance.
    const attributes = rest.slice(0, attribute(body, "count") || attribute(body, "for_each") ? 2 : 1);
    if (first !== "terraform_data") return leads(from, valuesAt(body, ...attributes), rest.slice(attributes.length));
    // The tool copies `input` to `output` and loses the mark on the way.
    if (attributes.includes("id")) return [];
    const argument = attributes.includes("triggers_replace") ? "triggers_replace" : "input";
    return leads(from, valuesAt(body, argument), rest.slice(attributes.length));
  });
}

/** The output that follows `module.NAME` or `module.NAME[KEY]`. If there is none, it could be any. */
function outputsNamed(child: Scope, steps: readonly string[]): Block[] {
  const outputs = blocksOf(child.code, "output");
  const named = steps.slice(0, 2).flatMap((step) => outputs.get(step) ?? []);
  return named.length > 0 ? named : [...outputs.values()];
}

/** Deeper steps than this are dropped, which also ends the search in code that refers to itself. */
const MOST_STEPS = 8;

function trace(start: readonly Lead[], contentOnly: boolean, rule: Rule): Set<string> {
  const origins = new Set<string>();
  const seen = new Map<Scope, Map<Expr, Set<string>>>();
  const pending = [...start];
  for (let lead = pending.pop(); lead !== undefined; lead = pending.pop()) {
    const [scope, expr, steps = []] = lead;
    const visits = cached(
      cached(seen, scope, () => new Map()),
      expr,
      () => new Set<string>(),
    );
    if (visits.has(steps.join("."))) continue;
    visits.add(steps.join("."));

    if (expr.kind === "reference") {
      const [first, name] = expr.steps;
      if (first === "var" && name !== undefined && scope.caller === undefined) origins.add(name);
      else pending.push(...rule(scope, [...expr.steps, ...steps].slice(0, MOST_STEPS)));
    } else if (!(contentOnly && expr.kind === "call" && ["nonsensitive", "issensitive"].includes(expr.name))) {
      for (const [part, rest] of select(expr, steps)) pending.push([scope, part, rest]);
    }
  }
  return origins;
}

/** The parts of an expression that some steps into its value can reach. */
function select(expr: Expr, steps: readonly string[]): (readonly [Expr, readonly string[]])[] {
  const [step, ...rest] = steps;
  if (step !== undefined && step !== "*" && expr.kind === "object") {
    return expr.entries.filter(({ key }) => (stringOf(key) ?? step) === step).map(({ value }) => [value, rest]);
  }
  const passesThrough = expr.kind === "call" && ["merge", "try"].includes(expr.name);
  return partsOf(expr).map((part) => [part, passesThrough ? steps : []]);
}
