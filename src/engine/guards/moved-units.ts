import { type Diagnostic, error, ignoreFailure, warning } from "../../core/diagnostics.ts";
import { environmentOf, nameOf } from "../../core/ids.ts";
import type { Receipt } from "../../state/receipt.ts";
import { backendOf } from "../../state/registry.ts";
import { unlessDenied } from "../../state/store.ts";
import { UnitLedger } from "../../state/unit-ledger.ts";
import type { Context } from "../model/context.ts";
import { type Stack, stackOf } from "../model/stack.ts";
import { stateAccess } from "../model/state-access.ts";
import { recordedSource } from "../records/digests.ts";
import { formerUnitsOf } from "../records/former-units.ts";
import { recordedState } from "../records/orphans.ts";
import type { StateFacts } from "./facts.ts";

// The state key of a Terragrunt unit is usually its path, so moving its folder leaves its state behind. So does
// editing the key or the bucket.

/** The lines that can change a unit's state key. */
const KEY_LINE = "key|prefix|path_relative";

/** A unit with no state, whose key has been edited since its last apply. */
export async function underFormerKey(stack: Stack): Promise<Diagnostic | undefined> {
  const { id, context, state, definition } = stack;
  const ledger = await state.ledger();
  const last = ledger instanceof UnitLedger ? await ledger.lastReceipt(id) : undefined;
  const { uri } = (await state.access()).location;
  if (!last?.commit || last.location.uri === uri || !(await recordedState(context, ledger, last))) return undefined;
  // With no such edit, the caller's environment chose another key, and one unit rightly has many states.
  const files = ((await definition.reading?.()) ?? []).map((file) => `:(literal)${file}`);
  const edited = await context.git.lines(
    "diff",
    "--name-only",
    `-G${KEY_LINE}`,
    "--end-of-options",
    last.commit,
    "--",
    ...files,
  );
  if (edited.length === 0) return undefined;
  return error("state-moved", `the state of ${id} is at ${last.location.uri}, but its files now say ${uri}`, {
    stack: id,
    at: definition.at,
    hint: `correct the key, or copy the state there; to start afresh, pass --allow-new ${id}`,
  });
}

/** A unit with no state, that had some in the backend that its files named before an edit. */
export async function inFormerBucket(stack: Stack): Promise<Diagnostic | undefined> {
  const { id, context, state, definition } = stack;
  // Even an empty state shows that a tool has been at work in today's backend.
  if ((await state.contents()).exists || (await state.receipt())?.complete) return undefined;
  const { uri } = (await state.access()).location;
  for await (const former of formerUnitsOf(context).beforeEdits(stack)) {
    const old = await appliedElsewhere(stack, former).catch(unlessDenied(undefined));
    if (old === undefined) continue;
    return error("state-moved", `the state of ${id} is at ${old}, but its files now say ${uri}`, {
      stack: id,
      at: definition.at,
      hint: `correct the backend, or copy the state there; to start afresh, pass --allow-new ${id}`,
    });
  }
  return undefined;
}

/** Where an earlier version of a unit has state, if no unit of today has that place. */
async function appliedElsewhere({ id, context, config }: Stack, former: Stack): Promise<string | undefined> {
  const [{ backend }, clouds] = await Promise.all([former.environment.state(), former.environment.clouds()]);
  if (backendOf(backend).inCheckout) return undefined;
  const { location } = await former.state.access();
  const claims = (unit: string): Promise<boolean | undefined> =>
    stackOf(context, unit)
      .state.access()
      .then((access) => access.location.uri === location.uri, ignoreFailure);
  if (await claims(id)) return undefined;
  const store = context.backends.open(backend, context.backends.identitiesOf(clouds, "read"));
  const { applied } = await (await config.driver()).state.read(stateAccess(context, { id, location, store }));
  if (!applied) return undefined;
  // A copied folder names the state of its original, until it is edited.
  const units = [...context.project.stacks.values()].filter(({ isUnit }) => isUnit);
  return (await Promise.all(units.map((unit) => claims(unit.id)))).some(Boolean) ? undefined : location.uri;
}

/** A unit with no state, that has the module of an orphan with its name or in its folder. */
export async function underFormerPath(stack: Stack, orphans: StateFacts["orphans"]): Promise<Diagnostic | undefined> {
  const { id, context, definition } = stack;
  const source = await recordedSource(stack);
  // A unit that is its own module has its own path as its source.
  const module = (text: string, owner: string): string => (text === owner ? "." : text.replace(/\?.*/, ""));
  let sign: Diagnostic | undefined;
  for (const { receipt } of await orphans()) {
    const old = receipt.id;
    const near = nameOf(old) === nameOf(id) || environmentOf(old) === environmentOf(id);
    if (!near || module(receipt.source, old) !== module(source, id)) continue;
    if (await isOfOtherBranch(context, receipt)) {
      sign ??= warning("duplicate-of-orphan", `${id} is new, and has the source of ${old}, which another branch has`);
      continue;
    }
    const message = `${id} is new, and has the source of the orphan ${old}: it would make everything a second time`;
    const hint = `if it was moved, run \`stackctl state move ${old} ${id}\`; to start afresh, pass --allow-new ${id}`;
    return error("duplicate-of-orphan", message, { stack: id, at: definition.at, hint });
  }
  return sign;
}

/** Whether another branch applied it, and this branch has never had its folder. */
async function isOfOtherBranch({ git }: Context, { id, commit, branch }: Receipt): Promise<boolean> {
  if (commit === undefined || !(await git.lacks(commit)) || branch === (await git.branch())) return false;
  return (await git.lines("rev-list", "--max-count=1", "HEAD", "--", `:(literal)${id}`)).length === 0;
}
