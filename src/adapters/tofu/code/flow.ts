import { cached } from "../../../core/once.ts";
import { blocksOf, type Configuration } from "./configuration.ts";
import { attribute, type Block, type Entry, type Expr, partsOf, stringOf, valuesAt, valuesOf } from "./syntax.ts";

/** One call of a module, with the calls above and below it. */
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

/** An expression to follow, in the arguments of a block. `steps` lead into the part of its value that matters. */
export interface Trace {
  readonly scope: Scope;
  readonly expr: Expr;
  readonly body?: readonly Entry[];
  readonly steps?: readonly string[];
}

/** Gives the expressions that a reference stands for. `body` is the block that the reference is in. */
type Rule = (scope: Scope, steps: readonly string[], body: readonly Entry[]) => readonly Trace[];

/** Some arguments of a block. With no names, all of them. */
export function tracesIn(scope: Scope, body: readonly Entry[], ...names: string[]): Trace[] {
  return (names.length > 0 ? valuesAt(body, ...names) : valuesOf(body)).map((expr) => ({ scope, body, expr }));
}

const REPETITION = ["count", "for_each"];

/** The root variables that can make some expressions unknown. In doubt it names too many. */
export function unknownOrigins(scope: Scope, exprs: readonly Expr[]): Set<string> {
  const awaited = ({ caller }: Scope): Trace[] =>
    caller ? [...tracesIn(caller.scope, caller.call.body, "depends_on"), ...awaited(caller.scope)] : [];
  const start = exprs.map((expr) => ({ scope, expr }));
  return trace(start, (from, [first = "", name = "", ...rest]) => {
    if (first === "local") return tracesIn(from, from.body(first, name));
    if (first === "var" && from.caller) return tracesIn(from.caller.scope, from.caller.call.body, name, ...REPETITION);
    if (first === "module") {
      const [call, child] = [from.body(first, name), from.children.get(name)];
      if (child === undefined) return tracesIn(from, call);
      const outputs = outputsNamed(child, rest).flatMap(({ body }) => tracesIn(child, body));
      return [...tracesIn(from, call, ...REPETITION), ...outputs];
    }
    if (first !== "data" && first !== "ephemeral") return tracesIn(from, from.body("resource", first, name));
    // A data source is also unknown if a module around it depends on something unknown.
    return [...tracesIn(from, from.body(first, name, rest[0])), ...awaited(from)];
  });
}

/** The root variables whose content ends up in an expression. A value that a provider computes has none. */
export function contentOrigins(scope: Scope, expr: Expr): Set<string> {
  const leads = (from: Scope, exprs: readonly Expr[], steps: readonly string[]): Trace[] =>
    exprs.map((found) => ({ scope: from, expr: found, steps }));

  const rule: Rule = (from, [first = "", name = "", ...rest]) => {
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
  };
  return trace([{ scope, expr }], rule, ["nonsensitive", "issensitive"]);
}

/** The output that follows `module.NAME` or `module.NAME[KEY]`. If there is none, it could be any. */
export function outputsNamed(child: Scope, steps: readonly string[]): Block[] {
  const outputs = blocksOf(child.code, "output");
  const named = steps.slice(0, 2).flatMap((step) => outputs.get(step) ?? []);
  return named.length > 0 ? named : [...outputs.values()];
}

/** Steps beyond this number are dropped, so that the search ends in code that refers to itself. */
const MOST_STEPS = 8;

/** Follows expressions back to the root module's variables. It doesn't look inside calls of the `opaque` functions. */
export function trace(start: readonly Trace[], rule: Rule, opaque: readonly string[] = []): Set<string> {
  const origins = new Set<string>();
  const seen = new Map<Scope, Map<Expr, Set<string>>>();
  const pending = [...start];
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    const { scope, expr, body = [], steps = [] } = next;
    const inScope = cached(seen, scope, () => new Map<Expr, Set<string>>());
    const visits = cached(inScope, expr, () => new Set<string>());
    if (visits.has(steps.join("."))) continue;
    visits.add(steps.join("."));
    if (expr.kind === "reference") {
      const [first, name] = expr.steps;
      if (first === "var" && name !== undefined && scope.caller === undefined) origins.add(name);
      else pending.push(...rule(scope, [...expr.steps, ...steps].slice(0, MOST_STEPS), body));
    } else if (expr.kind !== "call" || !opaque.includes(expr.name)) {
      for (const [part, rest] of select(expr, steps)) pending.push({ scope, body, expr: part, steps: rest });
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
