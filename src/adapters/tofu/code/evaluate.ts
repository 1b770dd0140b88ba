import { relative } from "node:path";
import { cached } from "../../../core/once.ts";
import type { Configuration } from "./configuration.ts";
import { callFunction } from "./functions.ts";
import {
  ANCHOR,
  ANYTHING,
  concatenate,
  distinct,
  elementsAt,
  elementsAtAny,
  exactly,
  type Guess,
  type Guesses,
  guarded,
  guessOf,
  HOLE,
  isCollection,
  keysOf,
  listOf,
  ROOT,
  textsOf,
  withoutAnchors,
} from "./guesses.ts";
import {
  attribute,
  type Block,
  type Entry,
  type Expr,
  type Form,
  type Loop,
  partsOf,
  stringOf,
  valuesOf,
} from "./syntax.ts";

/** The values of a module's variables. `fallback` gives those of the variable's default. */
export type Variables = (name: string, fallback: () => Guesses) => Guesses;

/** The name under which `Variables` gives the workspace. No variable's name has a dot. */
export const WORKSPACE = "terraform.workspace";

/** The meaning of a name that a loop or a block introduces. */
type Binding =
  | { readonly is: "key" | "value" | "iterator"; readonly of: Expr }
  | { readonly is: "self"; readonly body: readonly Entry[] };

/** Works out the values that the expressions in one call of a module may have, as far as their text tells. */
export class Evaluator {
  readonly #known = new Map<Expr, Guesses>();
  readonly #called = new Map<Configuration, Evaluator>();

  constructor(
    readonly code: Configuration,
    private readonly rootDir: string,
    private readonly variables: Variables,
    readonly caller?: { readonly module: Evaluator; readonly call: Block },
  ) {}

  guesses(expr: Expr | undefined): Guesses {
    if (expr === undefined) return ANYTHING;
    if (expr.kind === "constant") return [guessOf(expr.value)];
    return guarded(this.#known, expr, ANYTHING, () => distinct(this.#compute(expr)));
  }

  texts(expr: Expr | undefined): string[] {
    return textsOf(this.guesses(expr));
  }

  variable(name: string): Guesses {
    return this.variables(name, () => this.guesses(attribute(this.body("variable", name), "default")));
  }

  /** The arguments of what an address such as `local.x` names. */
  body(...address: string[]): readonly Entry[] {
    return this.code.named.get(address.join("."))?.body ?? [];
  }

  /** The variables of the module that a block calls. */
  argumentsOf(call: Block): Variables {
    return (name, fallback) => {
      if (name === WORKSPACE) return this.variables(name, fallback);
      const given = attribute(call.body, name);
      return given
        ? this.guesses(given).flatMap((guess) => (guess === null ? [null, ...fallback()] : [guess]))
        : fallback();
    };
  }

  /** The modules that the call of this name runs, or may run. */
  called(name: string): Evaluator[] {
    const { children, candidates, named } = this.code;
    const call = named.get(`module.${name}`);
    const child = children.get(name);
    if (call === undefined) return [];
    return (child ? [child] : (candidates.get(name) ?? [])).map((code) =>
      cached(
        this.#called,
        code,
        () => new Evaluator(code, this.rootDir, this.argumentsOf(call), { module: this, call }),
      ),
    );
  }

  #compute(expr: Expr): Guesses {
    switch (expr.kind) {
      case "reference":
        return this.#follow(expr);
      case "template":
        if (expr.parts.length === 1) return this.guesses(expr.parts[0]);
        return concatenate(expr.parts.map((part) => this.texts(part)));
      case "tuple":
        return [listOf(expr.parts.map((part) => () => this.guesses(part)))];
      case "object": {
        const keyOf = (key: Expr): string => exactly(this.guesses(key)) ?? HOLE;
        return [{ entries: expr.entries.map(({ key, value }) => [keyOf(key), () => this.guesses(value)]) }];
      }
      case "choice": {
        const [condition, yes, no] = expr.parts;
        const decided = exactly(this.guesses(condition));
        return (decided === "true" ? [yes] : decided === "false" ? [no] : [yes, no]).flatMap((e) => this.guesses(e));
      }
      case "call":
        return callFunction(expr.name, () => expr.parts.map((part) => this.guesses(part)), this.rootDir);
      default:
        return expr.kind === "other" && expr.form ? this.#other(expr.form, expr.parts) : ANYTHING;
    }
  }

  #other(form: Form, parts: readonly Expr[]): Guesses {
    if (form.is === "steps") return this.#step(this.guesses(parts[0]), form.keys);
    if (form.is === "directive") return form.branches.flatMap((branch) => this.texts(branch));
    if (form.is === "for") {
      const keys = form.key ? this.texts(form.key) : [HOLE];
      const value = (): Guesses => this.guesses(form.value);
      return [{ entries: keys.map((key) => [key, value]) }];
    }
    const [left = ANYTHING, right = ANYTHING] = parts.map((part) => this.guesses(part));
    const result = operate(form.operator, left, right);
    return result === undefined ? ANYTHING : [String(result)];
  }

  #step(start: Guesses, keys: readonly (string | Expr)[]): Guesses {
    return keys.reduce<Guesses>((guesses, key) => {
      const texts = typeof key === "string" ? [key === "*" ? HOLE : key] : this.texts(key);
      return elementsAtAny(guesses, texts);
    }, start);
  }

  #follow(reference: Expr & { readonly kind: "reference" }): Guesses {
    const [first = "", name = "", ...rest] = reference.steps;
    switch (first) {
      case "path":
        if (name === "cwd") return [ANCHOR + ROOT];
        return [ANCHOR + ((name === "module" && relative(this.rootDir, this.code.dir)) || ".")];
      case "terraform":
      case "tofu":
        return name === "workspace" ? this.variables(WORKSPACE, () => []) : ANYTHING;
      case "local":
        return this.#step(this.guesses(valuesOf(this.body(first, name))[0]), rest);
      case "var":
        return this.#step(this.variable(name), rest);
      case "module": {
        const [output = "", ...inside] = rest;
        const found = this.called(name).flatMap((child) =>
          child.guesses(attribute(child.body("output", output), "value")),
        );
        return found.length > 0 ? this.#step(found, inside) : ANYTHING;
      }
      case "data":
        return this.#argument(this.body(first, name, rest[0] ?? ""), rest.slice(1));
    }
    const resource = this.body("resource", first, name);
    if (resource.length > 0) return this.#argument(resource, rest);

    const steps = reference.steps.slice(1);
    const binding = this.code.files
      .map(({ blocks }) => cached(BINDINGS, blocks, () => bindingsOf(blocks)).get(reference))
      .find(Boolean);
    if (binding === undefined) return ANYTHING;
    if (binding.is === "self") return this.#argument(binding.body, steps);
    const part = binding.is === "iterator" ? steps.shift() : binding.is;
    const collection = this.guesses(binding.of);
    return this.#step(part === "key" ? keysOf(collection) : elementsAt(collection, HOLE), steps);
  }

  /** A resource's attribute is known if the code sets it as an argument. The first step may be an instance key. */
  #argument(body: readonly Entry[], steps: readonly string[]): Guesses {
    // `terraform_data` copies its `input` to its `output`.
    const found = steps.slice(0, 2).map((step) => attribute(body, step === "output" ? "input" : step));
    const at = found.findIndex(Boolean);
    return at === -1 ? ANYTHING : this.#step(this.guesses(found[at]), steps.slice(at + 1));
  }
}

function operate(operator: string, left: Guesses, right: Guesses): boolean | undefined {
  const certain = ([only, ...more]: Guesses): Guess | undefined => {
    if (only === undefined || more.length > 0 || isCollection(only)) return undefined;
    return only?.includes(HOLE) ? undefined : only && withoutAnchors(only);
  };
  const [a, b] = [certain(left), certain(right)];
  if (operator === "!") return a === undefined ? undefined : a === "false";
  if (operator === "&&" && (a === "false" || b === "false")) return false;
  if (operator === "||" && (a === "true" || b === "true")) return true;
  if (a === undefined || b === undefined) return undefined;
  return { "==": a === b, "!=": a !== b, "&&": true, "||": false }[operator];
}

const BINDINGS = new WeakMap<readonly Block[], Map<Expr, Binding>>();

/** What each reference to `each`, `self`, a loop's variable or a dynamic block's iterator stands for. */
function bindingsOf(blocks: readonly Block[]): Map<Expr, Binding> {
  const found = new Map<Expr, Binding>();
  type Names = ReadonlyMap<string, Binding>;

  const visitBody = (body: readonly Entry[], name: string, outer: Names): void => {
    const [of, iterator] = [attribute(body, "for_each"), attribute(body, "iterator")];
    const own = iterator?.kind === "reference" ? (iterator.steps[0] ?? name) : name;
    const names: Names = of ? new Map([...outer, [own, { is: "iterator", of }]]) : outer;
    for (const { key, value } of body) {
      visit(key, names);
      if (value.kind === "object") visitBody(value.entries, stringOf(key) ?? "", names);
      else visit(value, names);
    }
  };
  const visit = (expr: Expr, outer: Names): void => {
    const binding = expr.kind === "reference" && outer.get(expr.steps[0] ?? "");
    if (binding) found.set(expr, binding);
    const loop = expr.kind === "other" && expr.form && "loop" in expr.form ? expr.form.loop : undefined;
    const names: Names = loop ? new Map([...outer, ...variablesOf(loop)]) : outer;
    for (const part of partsOf(expr)) visit(part, names);
    // The loop's own variables don't reach its collection.
    if (loop) visit(loop.collection, outer);
  };
  for (const { body } of blocks) visitBody(body, "each", new Map([["self", { is: "self", body }]]));
  return found;
}

/** A loop's last variable is the element, and one before it is the key. */
function variablesOf({ names, collection }: Loop): [string, Binding][] {
  return names.map((name, at) => [name, { is: at === names.length - 1 ? "value" : "key", of: collection }]);
}
