import type { StateAccess } from "../adapters/adapter.ts";
import type { Environment } from "../config/model.ts";
import { type Diagnostic, gather, warning } from "../core/diagnostics.ts";
import { environmentOf } from "../core/ids.ts";
import { cached } from "../core/once.ts";
import type { Orphan } from "../core/results.ts";
import { Ledger } from "../state/ledger.ts";
import { heldState, isLost, type Receipt } from "../state/receipt.ts";
import { stateAccess } from "./stack-state.ts";
import type { Workspace } from "./workspace.ts";

/** State that is known only from its receipt. */
export interface Remnant {
  readonly receipt: Receipt;
  readonly ledger: Ledger;
  readonly access: StateAccess;
  /** The state itself is missing or empty, though no destroy removed its resources. */
  readonly lost: boolean;
}

/** The state that a receipt points at, if that still holds anything, may, or should. */
export async function remnantOf(workspace: Workspace, ledger: Ledger, receipt: Receipt): Promise<Remnant | undefined> {
  const { id, location, tool } = receipt;
  const access = stateAccess(workspace, { id, location, store: ledger.store });
  const snapshot = await workspace
    .driver(tool)
    .then((driver) => driver.readState(access))
    .catch(() => undefined);
  const remnant = { receipt, ledger, access, lost: false };
  // An apply that was cut off may have made things that no state holds.
  if (receipt.untracked !== undefined || receipt.creating?.length) return remnant;
  if (!snapshot) return receipt.outcome === "destroyed" && receipt.complete ? undefined : remnant;
  if (!snapshot.applied) return isLost(receipt, snapshot) ? { ...remnant, lost: true } : undefined;
  // An orphan has no key for encrypted state, which then counts as applied. Its receipt tells whether it was empty.
  return snapshot.version === receipt.state_version && !heldState(receipt) ? undefined : remnant;
}

/** The orphans of these environments, and of environments that have left the files. */
export async function findOrphans(workspace: Workspace, environments: readonly Environment[]): Promise<Remnant[]> {
  const { project, backends } = workspace;
  const stores = await gather(environments.map((environment) => backends.store(environment)));
  const ledgers = new Map(stores.map((store) => [store.uri(project.name), new Ledger(store, project.name)]));
  const former = new Map(workspace.formerBackends.vanished().map(({ ledger }) => [ledger.uri, ledger]));
  const found = await gather([
    ...[...ledgers.values()].map((ledger) => orphansOf(workspace, ledger, environments)),
    // The account of an environment that is gone may be out of reach for good.
    ...[...former.values()].map((ledger) =>
      ledgers.has(ledger.uri) ? [] : orphansOf(workspace, ledger, environments).catch(() => []),
    ),
  ]);
  return [...new Map(found.flat().map((remnant) => [remnant.receipt.location.uri, remnant])).values()];
}

const ofEnvironments = new WeakMap<Environment, Promise<Remnant[]>>();

/** The same for one environment, looked for once in a command. */
export function knownOrphans(workspace: Workspace, environment: Environment): Promise<Remnant[]> {
  return cached(ofEnvironments, environment, () => findOrphans(workspace, [environment]));
}

/** The orphans in one ledger. */
export async function orphansOf(
  workspace: Workspace,
  ledger: Ledger,
  environments: readonly Environment[],
): Promise<Remnant[]> {
  const { project } = workspace;
  const names = new Set(environments.map(({ name }) => name));
  const found: Remnant[] = [];
  for (const id of await ledger.ids()) {
    const environment = environmentOf(id);
    if (!names.has(environment) && project.environments.has(environment)) continue;
    if (await project.stacks.get(id)?.enabled()) continue;
    const receipt = await ledger.receipt(id);
    const remnant = receipt && (await remnantOf(workspace, ledger, receipt));
    if (remnant) found.push(remnant);
  }
  return found;
}

export function asOrphan({ receipt: { id, tool, source, location } }: Remnant): Orphan {
  return { id, tool, source, location: location.uri };
}

export function orphanWarning({ id, location }: Orphan): Diagnostic {
  return warning("orphan", `${id} was removed, disabled or renamed, and its state lives on at ${location}`, {
    hint: `if it was renamed, run \`stackctl state move ${id} NEW_ID\`; else restore and destroy it, or run \`stackctl state forget ${id}\``,
  });
}
