import { asWarning, type Diagnostic, Failure, failure } from "../../core/diagnostics.ts";
import { unlessBroken } from "../former-projects.ts";
import { knownOrphans, type Remnant } from "../orphans.ts";
import type { Stack } from "../stack.ts";
import { untrackedResources } from "./killed-tool.ts";
import { type Orphans, pastApply } from "./past-applies.ts";
import { allowsNew, type Permissions } from "./permissions.ts";

export interface Surroundings {
  readonly orphans: readonly Remnant[];
}

/** Refuses to treat a stack as new where its resources may exist already. Returns what is only worth a warning. */
export async function refuseIfApplied(
  stack: Stack,
  orphans: Orphans,
  permissions: Permissions,
): Promise<Diagnostic | undefined> {
  if (allowsNew(permissions, stack.id)) return void (await letToolStartAfresh(stack));
  const found = await pastApply(stack, orphans);
  if (found?.severity === "error") throw new Failure([found]);
  await requireState(stack);
  return found;
}

/** The same for a stack that is about to run, which must not build on lost state or on a killed apply either. */
export async function guardNewState(
  stack: Stack,
  around: Surroundings,
  options: Permissions & { readonly mode?: "normal" | "destroy" },
): Promise<Diagnostic[]> {
  const { id, workspace } = stack;
  const found = await refuseIfApplied(stack, async () => around.orphans, options);

  // A destroy can do with the outputs that its receipt recorded.
  const dependency = options.mode === "destroy" ? undefined : await lostDependency(stack, options);
  if (dependency) throw new Failure([dependency]);

  // A plan is how people find out what to import, so only a run that changes things is refused.
  const untracked = options.acknowledge?.includes(id) ? undefined : await untrackedResources(stack);
  if (untracked && workspace.options.access === "write") throw new Failure([untracked]);
  return [found, untracked].flatMap((one) => (one ? asWarning(one) : []));
}

/** Why "it was never applied" or "it has no outputs" would be a wrong answer. For commands that run no tool. */
export async function stateAstray(stack: Stack): Promise<Diagnostic | undefined> {
  const found = await pastApply(stack, () => knownOrphans(stack.workspace, stack.environment));
  return found?.severity === "error" ? found : undefined;
}

/** The outputs of lost state would be planned as unknown, as if they had never been applied. */
export async function lostDependency(stack: Stack, permissions: Permissions = {}): Promise<Diagnostic | undefined> {
  const lost = (await stack.dependencies()).map(async ({ id, outputs, at }) => {
    if (outputs.length === 0 || allowsNew(permissions, id)) return undefined;
    const dependency = stack.workspace.stack(id);
    if ((await dependency.state.snapshot()).applied) return undefined;
    const found = await stateAstray(dependency);
    if (!found) return undefined;
    return { ...found, stack: stack.id, at, message: `${stack.id} reads the outputs of ${id}, and ${found.message}` };
  });
  // State that can't be read is reported by whatever needs its outputs.
  return (await Promise.all(lost.map((one) => one.catch(unlessBroken)))).find(Boolean);
}

/** A tool may keep a digest of the state that was lost, and refuse to work without that state. */
async function letToolStartAfresh(stack: Stack): Promise<void> {
  const { state, workspace } = stack;
  if (workspace.options.access !== "write" || (await state.snapshot()).applied) return;
  await (await stack.driver()).mend?.(await state.access());
}

async function requireState({ id, environment, state, definition }: Stack): Promise<void> {
  if (!(await environment.state()).mustExist) return;
  if ((await state.snapshot()).exists || (await state.receipt())?.complete) return;
  const { location } = await state.access();
  throw failure("state-missing", `${id} has no state at ${location.uri}, and state.must_exist is set`, {
    stack: id,
    at: definition.at,
    hint: `check the bucket, the account and the state's key; to start afresh, pass --allow-new ${id}`,
  });
}
