import type { ChangePath } from "../../core/results.ts";
import { outputsNamed, type Scope, type Trace, trace, tracesIn } from "./code/flow.ts";
import { type Block, descend, type Entry, type Expr, stringOf, valuesAt, valuesOf } from "./code/syntax.ts";

/** The root variables that can reach an argument that no plan shows, or one that a plan showed as unknown. */
export function unseenInputs(root: Scope, unknown: readonly ChangePath[]): string[] {
  const neverShown = root
    .all()
    .flatMap((scope) =>
      blocksIn(scope).flatMap(({ type, body }) => hiddenArguments(type, body).map((expr) => ({ scope, body, expr }))),
    );
  return origins([...neverShown, ...unknown.flatMap((place) => argumentsAt(root, place))]);
}

/** The root variables that can reach one value of a plan. */
export function inputsBehind(root: Scope, value: ChangePath): string[] {
  return origins(argumentsAt(root, value));
}

/** The trail ends at a managed resource, because the plan shows that resource's own arguments. */
function origins(start: readonly Trace[]): string[] {
  const found = trace(start, (scope, [first, name = "", ...rest], body) => {
    const { caller } = scope;
    const child = scope.children.get(name);
    if (first === "var" && caller) return tracesIn(caller.scope, caller.call.body, name);
    if (first === "each" && name !== "key") return tracesIn(scope, body, "for_each");
    if (first === "data" || first === "ephemeral") return tracesIn(scope, scope.body(first, name, rest[0]));
    if (first === "module" && child) return outputsNamed(child, rest).flatMap((output) => tracesIn(child, output.body));
    return first === "local" || first === "module" ? tracesIn(scope, scope.body(first, name)) : [];
  });
  return [...found];
}

function blocksIn({ code }: Scope): Block[] {
  return code.files.flatMap(({ blocks }) => blocks);
}

function hiddenArguments(type: string, body: readonly Entry[]): Expr[] {
  if (type === "provider") return valuesOf(body);
  if (type === "module") return valuesAt(body, "providers");
  if (type !== "resource" && type !== "removed" && type !== "action") return [];
  const nested = [...descend(valuesOf(body))].flatMap((expr) => (expr.kind === "object" ? expr.entries : []));
  const writeOnly = [...body, ...nested].filter(({ key }) => stringOf(key)?.endsWith("_wo"));
  return [...valuesAt(body, "provisioner", "connection", "provider"), ...valuesOf(writeOnly)];
}

const INSTANCE_KEY = /\[(?:\d+|"(?:[^"\\]|\\.)*")\]/g;

function argumentsAt(root: Scope, { address, path }: ChangePath): Trace[] {
  const steps = address.replace(INSTANCE_KEY, "").replace(/ .*/s, "").split(".");
  let scope = root;
  while (steps[0] === "module") {
    const [, name = ""] = steps.splice(0, 2);
    const child = scope.children.get(name);
    if (child === undefined) return tracesIn(scope, scope.body("module", name));
    scope = child;
  }
  const [first] = steps;
  const wanted = (first === "output" || first === "action" ? steps : ["resource", ...steps]).join(".");
  const argument = first === "output" ? ["value"] : first === "action" ? ["config"] : path.slice(0, 1).map(String);
  return blocksIn(scope)
    .filter(({ type, labels }) => [type, ...labels].join(".") === wanted)
    .flatMap(({ body }) => tracesIn(scope, body, ...argument));
}
