import { inTurn } from "../../config/nodes.ts";
import { Failure } from "../../core/diagnostics.ts";
import { isPinned, isRemote, shownAddress } from "../../host/sources/index.ts";
import type { Stack } from "../model/stack.ts";
import { sourceMatches } from "../records/digests.ts";

/**
 * The stacks whose remote code may have changed with no change in the repository, each with the reason. Git does not
 * know where a tag or a branch of another repository stood at the merge base, so it is compared with the last apply.
 */
export async function movedStacks(stacks: readonly Stack[]): Promise<[id: string, reason: string][]> {
  const reasons = await inTurn(stacks, async (stack): Promise<[string, string][]> => {
    const reason = await howItMayHaveMoved(stack);
    return reason === undefined ? [] : [[stack.id, reason]];
  });
  return reasons.flat();
}

async function howItMayHaveMoved(stack: Stack): Promise<string | undefined> {
  const moving = await movingAddresses(stack).catch(asFailure);
  if (!(moving instanceof Failure) && moving.length === 0) return undefined;
  const receipt = await stack.state.receipt().catch(asFailure);
  if (receipt === undefined || (!(receipt instanceof Failure) && ["destroy", "forget"].includes(receipt.operation))) {
    return undefined;
  }
  if (moving instanceof Failure) return `its remote code may have moved: ${moving.message.split("\n")[0]}`;
  const addresses = moving.join(" or ");
  if (receipt instanceof Failure) return `${addresses} may have moved, and its last apply can't be read to tell`;
  return (await sourceMatches(stack, receipt.digests)) ? undefined : `${addresses} is not as at its last apply`;
}

async function movingAddresses(stack: Stack): Promise<string[]> {
  const { source } = await stack.config.outline();
  if (!isRemote(source)) return Object.keys(await stack.config.revisions());
  const fetched = await stack.config.folder().catch(asFailure);
  if (fetched instanceof Failure && isPinned(source)) return [];
  if (fetched instanceof Failure) throw fetched;
  return [
    ...(fetched.revision === undefined ? [] : [shownAddress(source)]),
    ...Object.keys(await stack.config.revisions()),
  ];
}

function asFailure(thrown: unknown): Failure {
  if (thrown instanceof Failure) return thrown;
  throw thrown;
}
