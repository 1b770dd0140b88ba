import type { StateAccess } from "../../adapters/contract/index.ts";
import type { Environment } from "../../config/model.ts";
import { type Diagnostic, gather, warning } from "../../core/diagnostics.ts";
import { environmentOf } from "../../core/ids.ts";
import { cached } from "../../core/once.ts";
import type { Orphan } from "../../core/results.ts";
import { Ledger } from "../../state/ledger.ts";
import { heldState, isLost, type Receipt } from "../../state/receipt.ts";
import type { Context } from "../model/context.ts";
import { stateAccess } from "../model/state-access.ts";
import { formerBackendsOf } from "./former-backends.ts";

/** State that is known only from its receipt. */
export interface RecordedState {
  readonly receipt: Receipt;
  readonly ledger: Ledger;
  readonly access: StateAccess;
  /** The state itself is missing or empty, though no destroy removed its resources. */
  readonly lost: boolean;
}

/** The state that a receipt points at. Undefined only if it is known to be empty, and rightly so. */
export async function recordedState(
  context: Context,
  ledger: Ledger,
  receipt: Receipt,
): Promise<RecordedState | undefined> {
  const { id, location, tool } = receipt;
  const access = stateAccess(context, { id, location, store: ledger.store });
  const contents = await context.tools
    .driver(tool)
    .then((driver) => driver.state.read(access))
    .catch(() => undefined);
  const recorded = { receipt, ledger, access, lost: false };
  // An apply that was cut off may have made things that no state holds.
  if (receipt.untracked !== undefined || receipt.creating?.length) return recorded;
  if (!contents) return receipt.outcome === "destroyed" && receipt.complete ? undefined : recorded;
  if (!contents.applied) return isLost(receipt, contents) ? { ...recorded, lost: true } : undefined;
  // An orphan has no key for encrypted state, which then counts as applied. Its receipt tells whether it was empty.
  return contents.version === receipt.state_version && !heldState(receipt) ? undefined : recorded;
}

/** The orphans of these environments, and of environments that have left the files. */
export async function findOrphans(context: Context, environments: readonly Environment[]): Promise<RecordedState[]> {
  const { project, backends } = context;
  const stores = await gather(environments.map((environment) => backends.store(environment)));
  const ledgers = new Map(stores.map((store) => [store.uri(project.name), new Ledger(store, project.name)]));
  const former = new Map(
    formerBackendsOf(context)
      .vanished()
      .map(({ ledger }) => [ledger.uri, ledger]),
  );
  const found = await gather([
    ...[...ledgers.values()].map((ledger) => orphansOf(context, ledger, environments)),
    // The account of an environment that is gone may be out of reach for good.
    ...[...former.values()].map((ledger) =>
      ledgers.has(ledger.uri) ? [] : orphansOf(context, ledger, environments).catch(() => []),
    ),
  ]);
  return [...new Map(found.flat().map((recorded) => [recorded.receipt.location.uri, recorded])).values()];
}

const ofEnvironments = new WeakMap<Environment, Promise<RecordedState[]>>();

/** The same for one environment, looked for once in a command. */
export function knownOrphans(context: Context, environment: Environment): Promise<RecordedState[]> {
  return cached(ofEnvironments, environment, () => findOrphans(context, [environment]));
}

/** The orphans in one ledger. */
export async function orphansOf(
  context: Context,
  ledger: Ledger,
  environments: readonly Environment[],
): Promise<RecordedState[]> {
  const { project } = context;
  const names = new Set(environments.map(({ name }) => name));
  const found: RecordedState[] = [];
  for (const id of await ledger.ids()) {
    const environment = environmentOf(id);
    if (!names.has(environment) && project.environments.has(environment)) continue;
    if (await project.stacks.get(id)?.enabled()) continue;
    const receipt = await ledger.receipt(id);
    const recorded = receipt && (await recordedState(context, ledger, receipt));
    if (recorded) found.push(recorded);
  }
  return found;
}

export function asOrphan({ receipt: { id, tool, source, location } }: RecordedState): Orphan {
  return { id, tool, source, location: location.uri };
}

export function orphanWarning({ id, location }: Orphan): Diagnostic {
  return warning("orphan", `${id} was removed, disabled or renamed, and its state lives on at ${location}`, {
    hint: `if it was renamed, run \`stackctl state move ${id} NEW_ID\`; else restore and destroy it, or run \`stackctl state forget ${id}\``,
  });
}
