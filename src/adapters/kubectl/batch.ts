import { failed, type Objects } from "./cluster.ts";
import type { Context } from "./context.ts";
import { handoverFor } from "./handover.ts";
import { addressOf, textAt } from "./objects.ts";
import type { Step } from "./steps.ts";
import { isWebhookDown } from "./transient.ts";
import { graceMs, repeat } from "./wait.ts";

/** The server has yet to notice what was just made, or a controller has yet to make it. */
const NOT_SEEN_YET = /serviceaccount "default" not found|no PriorityClass with name|no matches for kind/;

/**
 * Applies objects together, and tries again after a refusal that may pass. The server takes a moment to act on a new
 * quota, policy or schema, and an operator's webhook takes longer to start.
 */
export async function applyBatch(context: Context, steps: readonly Step[]): Promise<Objects> {
  const { cluster, inventory, job } = context;
  const bodies = steps.map(({ body }) => body);
  const deadline = Date.now() + graceMs(context);
  const isForeseen = steps.some(({ refusal }) => refusal !== undefined);
  let objects: Objects = new Map();
  let told: string | undefined;
  await repeat(context, async (isLast) => {
    let outcome = await cluster.tryApply(bodies, inventory.manager);
    if (!outcome.ok && (await handOver(context, steps))) outcome = await cluster.tryApply(bodies, inventory.manager);
    if (outcome.ok) {
      objects = outcome.objects;
      return true;
    }
    const { message } = outcome;
    const mayPass = isWebhookDown(message) || (Date.now() < deadline && (isForeseen || NOT_SEEN_YET.test(message)));
    if (isLast || !mayPass) throw failed("apply", message);
    if (message !== told) job.runner.write(`trying again after: ${message}`, { live: true });
    told = message;
    return false;
  });
  return objects;
}

/** Makes the handovers that objects with no successful dry run need, and says whether there were any. */
async function handOver({ cluster, inventory: { manager } }: Context, steps: readonly Step[]): Promise<boolean> {
  const doubtful = steps.filter(({ live, predicted, action }) => live && !predicted && action !== "replace");
  const objects = await cluster.get(
    doubtful.map(({ ref, body }) => ({ ...ref, apiVersion: textAt(body, "apiVersion") })),
  );
  let any = false;
  for (const { ref, body } of doubtful) {
    const live = objects.get(addressOf(ref));
    const outcome = await cluster.dryRun([body], manager);
    const handover = live && !outcome.ok && handoverFor(outcome.message, body, live, manager);
    if (!handover) continue;
    await cluster.setManagedFields(live, handover.managedFields);
    any = true;
  }
  return any;
}
