import { shownAddress } from "../host/sources/index.ts";
import type { Selection } from "./select.ts";

export interface ListedStack {
  readonly id: string;
  readonly environment: string;
  readonly name: string;
  readonly tool: string;
  readonly source: string;
  readonly labels: Readonly<Record<string, string>>;
  /** Its own, selected or not, each with the outputs that cross the edge. */
  readonly dependencies: readonly { readonly id: string; readonly outputs: readonly string[] }[];
  /** Why `--affected` or `--pending` chose it. */
  readonly reason?: string;
}

/** The selected stacks, in dependency order. */
export async function listStacks({ stacks, reasons }: Selection): Promise<ListedStack[]> {
  const listed: ListedStack[] = [];
  for (const stack of stacks) {
    const { id, name, environment } = stack;
    const { tool, source, labels } = await stack.outline();
    const dependencies = (await stack.dependencies()).map(({ id, outputs }) => ({ id, outputs }));
    const facts = { tool, source: shownAddress(source), labels, dependencies, reason: reasons.get(id) };
    listed.push({ id, environment: environment.name, name, ...facts });
  }
  return listed;
}
