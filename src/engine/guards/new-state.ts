import { type Diagnostic, diagnosticsOf, error, Failure, failure, warning } from "../../core/diagnostics.ts";
import { environmentOf } from "../../core/ids.ts";
import { shownAddress } from "../../host/sources/index.ts";
import type { Ledger } from "../../state/ledger.ts";
import { type Remnant, remnantOf } from "../orphans.ts";
import type { Stack } from "../stack.ts";
import { allowsNew, type Permissions } from "./permissions.ts";

export interface Surroundings {
  readonly orphans: readonly Remnant[];
  /** Whether the stack's bucket is missing. */
  readonly noBucket: boolean;
}

/** Refuses to treat a stack as new where its resources may exist already. Returns what is only worth a warning. */
export async function guardNewState(
  stack: Stack,
  around: Surroundings,
  permissions: Permissions,
): Promise<Diagnostic[]> {
  const { id, environment, workspace, state, definition } = stack;
  const [snapshot, receipt, { location }] = await Promise.all([state.snapshot(), state.receipt(), state.access()]);
  if (snapshot.applied) await workspace.formerBackends.remember(environment);
  if (allowsNew(permissions, id)) return [];
  const refusal = (code: string, message: string, fix: string): Diagnostic =>
    error(code, message, { stack: id, at: definition.at, hint: `${fix}; to start afresh, pass --allow-new ${id}` });

  const moved = await stateLeftBehind(stack);
  if (moved) throw new Failure([refusal("state-moved", moved.message, moved.hint)]);
  if (snapshot.applied) return [];

  const [former] = around.noBucket ? await workspace.formerBackends.remembered(environment) : [];
  if (former) {
    const message = `the bucket of ${environment.name} does not exist, and its state was last seen in ${former.uri}`;
    throw new Failure([refusal("backend-changed", message, "correct state.bucket")]);
  }
  if ((await environment.state()).mustExist && !snapshot.exists && !receipt?.complete) {
    const message = `${id} has no state at ${location.uri}, and state.must_exist is set`;
    throw new Failure([refusal("state-missing", message, "check the bucket, the account and the state's key")]);
  }

  const twin = receipt?.complete ? undefined : await orphanedTwin(stack, around.orphans);
  if (!twin) return [];
  const { id: old, commit } = twin.receipt;
  const message = `${id} is new, and has the source of the orphan ${old}: it would make everything a second time`;
  const problem = refusal(
    "duplicate-of-orphan",
    message,
    `if it was renamed, run \`stackctl state move ${old} ${id}\``,
  );
  if (commit === undefined || !(await workspace.git.lacks(commit))) throw new Failure([problem]);
  return [
    warning(problem.code, `${id} is new, and has the source of ${old}, which another branch applied`, {
      hint: `this branch lacks commit ${commit.slice(0, 12)}; merge it if the two are one stack`,
    }),
  ];
}

/** What to tell of a stack that looks new only because its state has not followed its files. */
export async function stateLeftBehind(stack: Stack): Promise<{ message: string; hint: string } | undefined> {
  const previous = await previousState(stack);
  if (!previous) return undefined;
  const { location } = await stack.state.access();
  return {
    message: `the state of ${stack.id} is at ${previous.receipt.location.uri}, but its files now say ${location.uri}`,
    hint: `run \`stackctl state move ${stack.id}\` to bring it along`,
  };
}

/** The stack's own state, where that lives on in a place that the files no longer name. */
async function previousState(stack: Stack): Promise<Remnant | undefined> {
  const { id, environment, workspace, state } = stack;
  const [receipt, { location }] = await Promise.all([state.receipt(), state.access()]);
  if (receipt) {
    return receipt.location.uri === location.uri ? undefined : remnantOf(workspace, await state.ledger(), receipt);
  }
  if ((await state.snapshot()).applied) return undefined;
  for (const ledger of await workspace.formerBackends.candidates(environment)) {
    const left = await askFormer(ledger, stack, ledger.receipt(id));
    const remnant = left && (await remnantOf(workspace, ledger, left));
    if (remnant) return remnant;
  }
  // The search for orphans passes over a renamed environment that it can't read, which a new stack must not.
  for (const ledger of workspace.formerBackends.vanished()) await askFormer(ledger, stack, ledger.ids());
  return undefined;
}

/** A backend that gives no answer may still hold the stack. */
function askFormer<T>({ uri }: Ledger, { id }: Stack, answer: Promise<T>): Promise<T> {
  return answer.catch((thrown: unknown) => {
    const message = `${id} has no state, and ${uri}, where it may have some from before, can't be read`;
    throw failure("former-backend-unreadable", `${message}\n${diagnosticsOf(thrown)[0]?.message}`, {
      stack: id,
      hint: `try again with access to it; if it is gone for good, delete .stackctl/, or pass --allow-new ${id}`,
    });
  });
}

async function orphanedTwin(stack: Stack, orphans: readonly Remnant[]): Promise<Remnant | undefined> {
  const source = moduleName(shownAddress((await stack.outline()).source));
  const twins = orphans.filter(({ receipt }) => {
    const environment = environmentOf(receipt.id);
    const renamedWithEnvironment =
      !stack.workspace.project.environments.has(environment) && receipt.id === `${environment}/${stack.name}`;
    return moduleName(receipt.source) === source && (environment === stack.environment.name || renamedWithEnvironment);
  });
  const onThisBranch = await Promise.all(
    twins.map(async ({ receipt: { commit } }) => commit === undefined || !(await stack.workspace.git.lacks(commit))),
  );
  return twins[onThisBranch.indexOf(true)] ?? twins[0];
}

/** Another version of a module, or another spelling of its path, is the same source. */
function moduleName(source: string): string {
  return source.replace(/\?.*/, "").replace(/^\.\//, "").replace(/\/$/, "");
}
