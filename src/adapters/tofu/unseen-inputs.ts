import { cached } from "../../core/once.ts";
import type { ChangePath } from "../../core/results.ts";
import { blocksOf } from "./code/configuration.ts";
import type { Scope } from "./code/flow.ts";
import { type Block, descend, type Entry, type Expr, stringOf, valuesAt, valuesOf } from "./code/syntax.ts";

/** Some expressions, with the module and the block that they stand in. */
type Lead = readonly [scope: Scope, body: readonly Entry[], exprs: readonly Expr[]];

/** The root variables that can reach an argument that no plan shows, or one that a plan showed as unknown. */
export function unseenInputs(root: Scope, unknown: readonly ChangePath[]): string[] {
  const neverShown = root
    .all()
    .flatMap((scope) => blocksIn(scope).map((block): Lead => [scope, block.body, hiddenArguments(block)]));
  return origins([...neverShown, ...unknown.flatMap((place) => argumentsAt(root, place))]);
}

/** The root variables that can reach one value of a plan. */
export function inputsBehind(root: Scope, value: ChangePath): string[] {
  return origins(argumentsAt(root, value));
}

function blocksIn({ code }: Scope): Block[] {
  return code.files.flatMap(({ blocks }) => blocks);
}

function hiddenArguments({ type, body }: Block): Expr[] {
  if (type === "provider") return valuesOf(body);
  if (type === "module") return valuesAt(body, "providers");
  if (type !== "resource" && type !== "removed" && type !== "action") return [];
  const nested = [...descend(valuesOf(body))].flatMap((expr) => (expr.kind === "object" ? expr.entries : []));
  const writeOnly = [...body, ...nested].filter(({ key }) => stringOf(key)?.endsWith("_wo"));
  return [...valuesAt(body, "provisioner", "connection", "provider"), ...valuesOf(writeOnly)];
}

const INSTANCE_KEY = /\[(?:\d+|"(?:[^"\\]|\\.)*")\]/g;

function argumentsAt(root: Scope, { address, path }: ChangePath): Lead[] {
  const steps = address.replace(INSTANCE_KEY, "").replace(/ .*/s, "").split(".");
  let scope = root;
  while (steps[0] === "module") {
    const [, name = ""] = steps.splice(0, 2);
    const child = scope.children.get(name);
    if (child === undefined) return [[scope, scope.body("module", name), valuesOf(scope.body("module", name))]];
    scope = child;
  }
  const [first] = steps;
  const wanted = (first === "output" || first === "action" ? steps : ["resource", ...steps]).join(".");
  const argument = first === "output" ? ["value"] : first === "action" ? ["config"] : path.slice(0, 1).map(String);
  return blocksIn(scope)
    .filter(({ type, labels }) => [type, ...labels].join(".") === wanted)
    .map(({ body }) => [scope, body, argument.length > 0 ? valuesAt(body, ...argument) : valuesOf(body)]);
}

/** It stops at a managed resource, whose own arguments the plan shows. */
function origins(start: readonly Lead[]): string[] {
  const found = new Set<string>();
  const seen = new Map<Scope, Set<Expr>>();
  const pending = [...start];
  const follow = (scope: Scope, body: readonly Entry[], exprs = valuesOf(body)): void => {
    pending.push([scope, body, exprs]);
  };
  for (let lead = pending.pop(); lead !== undefined; lead = pending.pop()) {
    const [scope, body, exprs] = lead;
    const visited = cached(seen, scope, () => new Set<Expr>());
    for (const expr of descend(exprs)) {
      if (expr.kind !== "reference" || visited.has(expr)) continue;
      visited.add(expr);
      const [first, name = "", ...rest] = expr.steps;
      const { caller } = scope;
      const child = scope.children.get(name);
      if (first === "var" && caller) follow(caller.scope, caller.call.body, valuesAt(caller.call.body, name));
      else if (first === "var") found.add(name);
      else if (first === "each" && name !== "key") follow(scope, body, valuesAt(body, "for_each"));
      else if (first === "data" || first === "ephemeral") follow(scope, scope.body(first, name, rest[0]));
      else if (first === "module" && child) {
        const outputs = blocksOf(child.code, "output");
        const named = rest.slice(0, 2).flatMap((step) => outputs.get(step) ?? []);
        for (const output of named.length > 0 ? named : outputs.values()) follow(child, output.body);
      } else if (first === "local" || first === "module") follow(scope, scope.body(first, name));
    }
  }
  return [...found];
}
