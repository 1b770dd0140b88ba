import type { StateAccess } from "../adapters/adapter.ts";
import type { Environment } from "../config/model.ts";
import { environmentOf, nameOf } from "../core/ids.ts";
import { Ledger } from "../state/ledger.ts";
import type { Receipt } from "../state/receipt.ts";
import { unlessDenied } from "./ledger-search.ts";
import { stateAccess } from "./stack-state.ts";
import type { Workspace } from "./workspace.ts";

const ID = /^[\w-]+(\/[\w-]+)+$/;

/** A receipt, and where it was found. */
export interface Filed {
  readonly ledger: Ledger;
  readonly receipt: Receipt;
}

/**
 * What each ledger that may know an id answers, whether or not its stack is still in the files: its environment's
 * first, and then those that it had before. Where the environment is gone too, any ledger may.
 */
export async function askLedgers<T>(
  workspace: Workspace,
  id: string,
  ask: (ledger: Ledger) => Promise<T | undefined>,
): Promise<T[]> {
  const { project, backends, formerBackends } = workspace;
  if (!ID.test(id)) return [];
  const own = project.environments.get(environmentOf(id));
  const environments = own ? [own] : [...project.environments.values()];
  backends.workOn(environments);
  const stores = await Promise.all(environments.map((environment) => backends.store(environment)));
  const present = stores.map((store) => new Ledger(store, project.name));
  const all = own
    ? [...present, ...(await formerBackends.remembered(own)).map(({ ledger }) => ledger)]
    : [...formerBackends.vanished().map(({ ledger }) => ledger), ...present];
  const answers: T[] = [];
  for (const ledger of new Map(all.map((one) => [one.uri, one])).values()) {
    // Only its environment's own ledger must be within reach.
    const answer = await (own && ledger.uri === present[0]?.uri ? ask(ledger) : ask(ledger).catch(() => undefined));
    if (answer !== undefined) answers.push(answer);
  }
  return answers;
}

export async function receiptOfFormerStack(workspace: Workspace, id: string): Promise<Filed | undefined> {
  const [filed] = await askLedgers(workspace, id, async (ledger) => {
    const receipt = await ledger.receipt(id);
    return receipt && { ledger, receipt };
  });
  if (filed || !ID.test(id)) return filed;
  const { environments } = workspace.project;
  const own = environments.get(environmentOf(id));
  for (const environment of own ? [own] : environments.values()) {
    const found = await inFormerBackends(workspace, environment, id);
    if (found) return found;
  }
  return undefined;
}

/** Searches beyond what this checkout remembers. It remembers the find, so that `unlock` reaches it too. */
export async function inFormerBackends(
  { formerBackends }: Workspace,
  environment: Environment,
  id: string,
): Promise<Filed | undefined> {
  for (const { site, ledger } of await formerBackends.all(environment)) {
    if (site.environment !== environmentOf(id)) continue;
    const [receipt] = await unlessDenied(async () => [await ledger.receipt(id)]);
    if (!receipt) continue;
    formerBackends.note(site, nameOf(id), true);
    return { ledger, receipt };
  }
  return undefined;
}

/** Where an id's past is kept. Its history outlives its receipt, which goes when it is moved or forgotten. */
export async function ledgerWithPast(workspace: Workspace, id: string): Promise<Ledger | undefined> {
  const [found] = await askLedgers(workspace, id, async (ledger) =>
    (await ledger.receipt(id)) || !(await ledger.history(id).next()).done ? ledger : undefined,
  );
  return found;
}

/** The way to the state that a receipt points at. */
export function accessOf(
  workspace: Workspace,
  { ledger, receipt }: Filed,
  setting?: StateAccess["setting"],
): StateAccess {
  return stateAccess(workspace, { id: receipt.id, location: receipt.location, store: ledger.store }, setting);
}
