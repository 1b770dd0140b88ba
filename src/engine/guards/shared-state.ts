import { type Diagnostic, error, Failure } from "../../core/diagnostics.ts";
import { type Stack, stackOf } from "../model/stack.ts";
import type { Facts } from "./facts.ts";

/** Two stacks with one state would each destroy what the other made. */
export async function sharedState({ context, stacks: selected }: Facts["project"]): Promise<Diagnostic[]> {
  // Default locations differ by id, so a clash needs a stack that names its own.
  // Locating a unit's state may run its commands, so only selected units are compared.
  const ids = new Set(selected.map(({ id }) => id));
  const all = [...context.project.stacks.values()].filter(({ id, isUnit }) => !isUnit || ids.has(id));
  const suspects = selected.some(({ definition }) => definition.relocated) ? all : all.filter((one) => one.relocated);
  if (suspects.length === 0) return [];

  const owners = new Map<string, Stack>();
  const problems: Diagnostic[] = [];
  const chosen = new Set(selected);
  for (const stack of new Set([...selected, ...suspects.map(({ id }) => stackOf(context, id))])) {
    const uri = await locationOf(stack).catch((thrown: unknown) => {
      // A mistake in a stack outside the run is reported when that stack runs.
      if (chosen.has(stack) || !(thrown instanceof Failure)) throw thrown;
    });
    if (uri === undefined) continue;
    const owner = owners.get(uri);
    if (!owner) owners.set(uri, stack);
    else if (chosen.has(owner)) problems.push(await clash(owner, stack, uri));
  }
  return problems;
}

async function locationOf(stack: Stack): Promise<string | undefined> {
  return (await stack.definition.enabled()) ? (await stack.state.access()).location.uri : undefined;
}

async function clash(first: Stack, second: Stack, uri: string): Promise<Diagnostic> {
  const place = async (stack: Stack): Promise<NonNullable<Diagnostic["at"]>> => {
    const [{ tool }, locator] = await Promise.all([stack.config.outline(), stack.config.locator()]);
    return stack.definition.positionOf([tool, ...Object.keys(locator).slice(0, 1)]);
  };
  return error("shared-state", `${first.id} and ${second.id} have the same state location, ${uri}`, {
    at: await place(first),
    related: [{ note: second.id, at: await place(second) }],
    hint: "give each its own, for example with ${stack.id}",
  });
}
