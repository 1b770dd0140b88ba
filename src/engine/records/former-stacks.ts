import type { StateAccess } from "../../adapters/contract/index.ts";
import type { Environment } from "../../config/model.ts";
import { environmentOf, nameOf } from "../../core/ids.ts";
import { Ledger } from "../../state/ledger.ts";
import type { Receipt } from "../../state/receipt.ts";
import { unlessDenied } from "../../state/store.ts";
import { type Context, targeting } from "../model/context.ts";
import { stateAccess } from "../model/state-access.ts";
import { formerBackendsOf } from "./former-backends.ts";
import { stamp } from "./receipts.ts";

const ID = /^[\w-]+(\/[\w-]+)+$/;

/** A receipt, and where it was found. */
export interface FoundReceipt {
  readonly ledger: Ledger;
  readonly receipt: Receipt;
}

/**
 * Asks each ledger that may know an id, whether or not its stack is still in the files. Its environment's ledger comes
 * first, and then those that the environment had before. If the environment is gone too, all are asked.
 */
export async function askLedgers<T>(
  context: Context,
  id: string,
  ask: (ledger: Ledger) => Promise<T | undefined>,
): Promise<T[]> {
  const { project } = context;
  if (!ID.test(id)) return [];
  const own = project.environments.get(environmentOf(id));
  const environments = own ? [own] : [...project.environments.values()];
  const reaching = targeting(context, environments);
  const { backends } = reaching;
  const formerBackends = formerBackendsOf(reaching);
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

export async function receiptOfFormerStack(context: Context, id: string): Promise<FoundReceipt | undefined> {
  const [known] = await askLedgers(context, id, async (ledger) => {
    const receipt = await ledger.receipt(id);
    return receipt && { ledger, receipt };
  });
  if (known || !ID.test(id)) return known;
  const { environments } = context.project;
  const own = environments.get(environmentOf(id));
  const searched = own ? [own] : [...environments.values()];
  const reaching = targeting(context, searched);
  for (const environment of searched) {
    const found = await inFormerBackends(reaching, environment, id);
    if (found) return found;
  }
  return undefined;
}

/** Searches beyond what this checkout remembers. It remembers the find, so that `unlock` reaches it too. */
export async function inFormerBackends(
  context: Context,
  environment: Environment,
  id: string,
): Promise<FoundReceipt | undefined> {
  const formerBackends = formerBackendsOf(context);
  for (const { site, ledger } of await formerBackends.all(environment)) {
    if (site.environment !== environmentOf(id)) continue;
    const receipt = await ledger.receipt(id).catch(unlessDenied(undefined));
    if (!receipt) continue;
    formerBackends.note(site, nameOf(id), true);
    return { ledger, receipt };
  }
  return undefined;
}

/** Where an id's past is kept. Its history outlives its receipt, which goes when it is moved or forgotten. */
export async function ledgerWithPast(context: Context, id: string): Promise<Ledger | undefined> {
  const [found] = await askLedgers(context, id, async (ledger) =>
    (await ledger.receipt(id)) || !(await ledger.history(id).next()).done ? ledger : undefined,
  );
  return found;
}

/** The way to the state that a receipt points at. */
export function accessOf(
  context: Context,
  { ledger, receipt }: FoundReceipt,
  setting?: StateAccess["setting"],
): StateAccess {
  return stateAccess(context, { id: receipt.id, location: receipt.location, store: ledger.store }, setting);
}

/** Ends an id's receipts in a ledger. Its history stays, and says where it went. */
export async function retire(
  context: Context,
  { ledger, receipt }: FoundReceipt,
  operation: "move" | "forget",
): Promise<void> {
  const outcome = operation === "move" ? "moved" : "forgotten";
  await ledger.archive({ ...receipt, ...stamp(context), operation, outcome, complete: false });
  await ledger.drop(receipt.id);
  formerBackendsOf(context).noteRetired(ledger, receipt.id);
}
