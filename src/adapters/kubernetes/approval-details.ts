import type { PlanDetails } from "../../core/results.ts";
import type { Job } from "../contract/index.ts";
import { textAt } from "../value-at.ts";
import type { PlannedObject } from "./blockers.ts";
import { inNamespace } from "./manifests.ts";
import { addressOf, typeOf } from "./objects.ts";

/** What holds an apply to a preview, and lets it through where the preview could not see the cluster. */
export function approvalDetails({ stack }: Job, steps: readonly PlannedObject[]): PlanDetails {
  const stepAt = new Map(steps.map((step) => [addressOf(step.ref), step]));
  return {
    unchanged: (address) => stepAt.get(address)?.body,
    // An unknown output is read from the cluster, so no input can hide in it.
    unseenInputs: async (unknown) =>
      unknown.some(({ address }) => !address.startsWith("output.")) ? Object.keys(stack.inputs) : [],
    mayAppear(address) {
      const step = stepAt.get(address);
      if (step?.action !== "create" || stack.pendingDependencies.length === 0) return false;
      return step.unseen === true || typeOf(step.ref) === "Namespace";
    },
    createdAt: (address) => Date.parse(textAt(stepAt.get(address)?.live, "metadata", "creationTimestamp")),
    asWritten(address) {
      const step = stepAt.get(address);
      if (step?.writtenNamespace === undefined) return undefined;
      const { ref, body } = inNamespace(step, step.writtenNamespace);
      return { address: addressOf(ref), after: body };
    },
  };
}
