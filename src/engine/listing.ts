import type { ListedStack } from "../core/answers.ts";
import { mapEntries } from "../core/values.ts";
import { shownAddress } from "../host/sources/index.ts";
import type { Selection } from "./select.ts";

/** The selected stacks, in dependency order. */
export async function listStacks({ stacks, reasons }: Selection): Promise<ListedStack[]> {
  const listed: ListedStack[] = [];
  for (const stack of stacks) {
    const { id, name, environment } = stack;
    const { tool, source, labels } = await stack.outline();
    const dependencies = (await stack.dependencies()).map(({ id, outputs }) => ({ id, outputs }));
    const { masker } = stack.workspace;
    const shown = {
      source: masker.mask(shownAddress(source)),
      labels: mapEntries(labels, (text) => masker.mask(text)),
    };
    const facts = { tool, ...shown, dependencies, reason: reasons.get(id) };
    listed.push({ id, environment: environment.name, name, ...facts });
  }
  return listed;
}
