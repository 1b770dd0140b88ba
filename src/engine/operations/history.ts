import pLimit from "p-limit";
import { gather } from "../../core/diagnostics.ts";
import { redact, type ValueMap } from "../../core/values.ts";
import type { Ledger } from "../../state/ledger.ts";
import type { Receipt } from "../../state/receipt.ts";
import type { Context } from "../model/context.ts";
import { releaseOf } from "../records/applied-release.ts";
import { ledgerWithPast } from "../records/former-stacks.ts";
import { READS_AT_ONCE } from "../records/pending.ts";
import type { Query } from "../select/query.ts";
import { select } from "../select/select.ts";

export type HistoryEntry = Omit<Receipt, "release" | "outputs_used" | "null_outputs" | "credentials" | "location"> & {
  readonly release: ValueMap;
};

/** What ran when, newest first. A selector may also be the id of a stack that has left the files. */
export async function history(context: Context, query: Query, most: number): Promise<HistoryEntry[]> {
  const gone = await formerStacks(context, query.selectors);
  const selectors = query.selectors.filter((selector) => !gone.has(selector));
  const { stacks } =
    gone.size > 0 && selectors.length === 0 ? { stacks: [] } : await select(context, { ...query, selectors });
  const ledgers = new Map(gone);
  for (const stack of stacks) ledgers.set(stack.id, await stack.state.ledger());

  const limit = pLimit(READS_AT_ONCE);
  const found = await gather([...ledgers].map(([id, ledger]) => limit(latest, ledger, id, most)));
  return found
    .flat()
    .sort((a, b) => b.started.localeCompare(a.started))
    .slice(0, most)
    .map((receipt) => {
      const { outputs_used, null_outputs, credentials, location, ...shown } = receipt;
      return { ...shown, release: redact(context.masker.conceal(releaseOf(receipt))) as ValueMap };
    });
}

async function formerStacks(context: Context, selectors: readonly string[]): Promise<Map<string, Ledger>> {
  const found = new Map<string, Ledger>();
  for (const id of selectors) {
    const isFolder = [...context.project.environments.keys()].some((name) => `${name}/`.startsWith(`${id}/`));
    if ((isFolder && !context.project.stacks.has(id)) || (await context.project.stacks.get(id)?.enabled())) continue;
    const ledger = await ledgerWithPast(context, id);
    if (ledger) found.set(id, ledger);
  }
  return found;
}

async function latest(ledger: Ledger, id: string, most: number): Promise<Receipt[]> {
  const current = await ledger.receipt(id);
  const receipts = current?.outcome === "started" ? [current] : [];
  for await (const receipt of ledger.history(id)) if (receipts.push(receipt) >= most) break;
  return receipts;
}
