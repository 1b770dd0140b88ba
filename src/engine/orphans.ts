import type { StateAccess } from "../adapters/adapter.ts";
import type { Environment } from "../config/model.ts";
import { type Diagnostic, gather, warning } from "../core/diagnostics.ts";
import { environmentOf } from "../core/ids.ts";
import type { Orphan } from "../core/results.ts";
import { Ledger } from "../state/ledger.ts";
import type { Receipt } from "../state/receipt.ts";
import { stateAccess } from "./stack-state.ts";
import type { Workspace } from "./workspace.ts";

/** State that is known only from its receipt. */
export interface Remnant {
  readonly receipt: Receipt;
  readonly ledger: Ledger;
  readonly access: StateAccess;
}

/** The state that a receipt points at, if that still holds anything, or may. */
export async function remnantOf(workspace: Workspace, ledger: Ledger, receipt: Receipt): Promise<Remnant | undefined> {
  const { id, location, tool } = receipt;
  const access = stateAccess(workspace, { id, location, store: ledger.store });
  const snapshot = await workspace
    .driver(tool)
    .then((driver) => driver.readState(access))
    .catch(() => undefined);
  const gone = snapshot ? !snapshot.applied : receipt.outcome === "destroyed" && receipt.complete;
  return gone ? undefined : { receipt, ledger, access };
}

/** The orphans of these environments, and of environments that have left the files. */
export async function findOrphans(workspace: Workspace, environments: readonly Environment[]): Promise<Remnant[]> {
  const { project, backends } = workspace;
  const stores = await gather(environments.map((environment) => backends.store(environment)));
  const ledgers = new Map(stores.map((store) => [store.uri(project.name), new Ledger(store, project.name)]));
  const names = new Set(environments.map(({ name }) => name));

  async function inLedger(ledger: Ledger): Promise<Remnant[]> {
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

  const former = workspace.formerBackends.vanished().filter((one) => !ledgers.has(one.uri));
  const found = await gather([
    ...[...ledgers.values()].map(inLedger),
    // The account of an environment that is gone may be out of reach for good.
    ...former.map((ledger) => inLedger(ledger).catch(() => [])),
  ]);
  return [...new Map(found.flat().map((remnant) => [remnant.receipt.location.uri, remnant])).values()];
}

export function asOrphan({ receipt: { id, tool, source, location } }: Remnant): Orphan {
  return { id, tool, source, location: location.uri };
}

export function orphanWarning({ id, location }: Orphan): Diagnostic {
  return warning("orphan", `${id} was removed, disabled or renamed, and its state lives on at ${location}`, {
    hint: `if it was renamed, run \`stackctl state move ${id} NEW_ID\`; else restore and destroy it, or run \`stackctl state forget ${id}\``,
  });
}
