import { type Diagnostic, diagnosticsOf, error, Failure, gather } from "../../core/diagnostics.ts";
import type { Change } from "../../core/results.ts";
import { reveal } from "../../core/values.ts";
import type { Remnant } from "../orphans.ts";
import type { Selection } from "../select.ts";
import type { Stack } from "../stack.ts";
import type { Workspace } from "../workspace.ts";
import { stateAstray } from "./new-state.ts";
import { allowsDestroy, type Permissions } from "./permissions.ts";

/** The objection to a plan that deletes or replaces something in a protected stack. */
export function protection(stack: Stack, changes: readonly Change[], permissions: Permissions): Diagnostic[] {
  const lost = changes.filter(
    ({ address, action }) => (action === "delete" || action === "replace") && !address.startsWith("output."),
  );
  if (lost.length === 0 || allowsDestroy(permissions, stack.id)) return [];
  return [protectedStack(stack, `its plan would ${lost.map((one) => `${one.action} ${one.address}`).join(", ")}`)];
}

function protectedStack({ id, definition }: Stack, what: string): Diagnostic {
  return error("protected", `${id} is protected, and ${what}`, {
    stack: id,
    at: definition.positionOf(["protect"]),
    hint: `if that is meant, pass --allow-destroy ${id}`,
  });
}

/** What speaks against a destroy, found before any of it starts. */
export async function destroyObjections(
  workspace: Workspace,
  selection: Selection,
  orphans: readonly Remnant[],
  permissions: Permissions,
): Promise<Diagnostic[]> {
  const guarded = selection.stacks.filter(({ id }) => !allowsDestroy(permissions, id));
  const snapshots = await gather(guarded.map(({ state }) => state.snapshot()));
  const doomed = new Map(guarded.filter((_, index) => snapshots[index]?.applied).map((stack) => [stack.id, stack]));
  if (doomed.size === 0) return [];

  const objections: Diagnostic[] = [];
  const object = (dependencies: Iterable<string>, because: string): void => {
    for (const id of new Set(dependencies)) {
      if (!doomed.has(id)) continue;
      const hint = `destroy that first, or pass --allow-destroy ${id}`;
      objections.push(error("has-dependents", `${id} can't be destroyed: ${because}`, { stack: id, hint }));
    }
  };
  for (const stack of doomed.values()) {
    const protect = reveal((await stack.blind().setting("protect")) ?? false);
    if (protect === true) objections.push(protectedStack(stack, "this would destroy it"));
  }
  for (const { receipt } of orphans) object(receipt.dependencies, `the orphan ${receipt.id} depends on it`);

  for (const id of workspace.project.stacks.keys()) {
    if (selection.graph.has(id)) continue;
    const outsider = workspace.stack(id);
    let dependencies: Iterable<string> = doomed.keys();
    try {
      if (!(await outsider.definition.enabled())) continue;
      const written = (await outsider.dependencies()).map((dependency) => dependency.id);
      dependencies = written;
      // A reference that has left the files holds until the stack is applied again. Other environments are not
      // searched for those, so that destroying dev needs no credentials for prod.
      const receipt = selection.environments.includes(outsider.environment)
        ? await outsider.state.receipt()
        : undefined;
      const all = [...written, ...(receipt?.dependencies ?? [])];
      if (!all.some((dependency) => doomed.has(dependency))) continue;
      if ((await outsider.state.snapshot()).applied) object(all, `${id} is applied, and depends on it`);
      else if (await stateAstray(outsider)) object(all, `${id} depends on it, and its state is lost or elsewhere`);
    } catch (thrown) {
      if (!(thrown instanceof Failure)) throw thrown;
      object(
        dependencies,
        `${id} may be applied and depend on it, but can't be read\n${diagnosticsOf(thrown)[0]?.message}`,
      );
    }
  }
  return objections;
}
