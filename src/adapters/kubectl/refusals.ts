import { type Failure, failure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import type { Value } from "../../core/values.ts";
import { blockersOf, type Changing, type Refused } from "./blockers.ts";
import type { Context } from "./context.ts";
import type { Manifest } from "./manifests.ts";
import { addressOf, textAt } from "./objects.ts";
import type { Step } from "./steps.ts";

const POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";

/**
 * Finds what each refused object waits for, among the stack's other changes. Where that is nothing, and no dependency
 * is about to change either, the apply would be refused too.
 */
export async function withBlockers(
  { cluster, job }: Context,
  steps: readonly Step[],
  deleted: readonly Changing[],
): Promise<Step[]> {
  const changing: Changing[] = [
    ...steps.filter(({ action, blockers }) => !blockers && action !== "none" && action !== "claim"),
    ...deleted,
  ];
  const open = new Map<Step, Refused>();
  const policies = new Map<string, Promise<Value | undefined>>();
  for (const step of steps.filter(({ blockers }) => blockers)) {
    const { ref, body, refusal: message = "" } = step;
    const name = /ValidatingAdmissionPolicy '([^']+)'/.exec(message)?.[1];
    const policy = name && (await cached(policies, name, () => cluster.read(`${POLICIES}/${name}`)));
    open.set(step, { ref, body, message, parameterKind: textAt(policy, "spec", "paramKind", "kind") });
  }

  // An object that has a way through may in turn be what another waits for.
  const found = new Map<Step, Changing[]>();
  for (let before = -1; found.size > before; ) {
    before = found.size;
    for (const [step, refused] of open) {
      const blockers = blockersOf(refused, changing);
      if (blockers.length === 0) continue;
      found.set(step, blockers);
      open.delete(step);
      changing.push(step);
    }
  }
  const [hopeless] = open.keys();
  if (hopeless && job.pendingDependencies.length === 0) throw refusal(hopeless, hopeless.refusal ?? "", undefined);
  return steps.map((step) => ({ ...step, blockers: found.get(step) ?? step.blockers }));
}

export function refusal({ ref, at }: Manifest, message: string, missingNamespace: string | undefined): Failure {
  let hint: string | undefined;
  if (missingNamespace !== undefined) hint = "add the Namespace to this stack, or to one that it depends on";
  else if (/immutable|cannot change roleRef|updates to statefulset spec/.test(message)) {
    hint = "only Jobs are replaced: give the object a new name, or delete it with stackctl exec";
  } else if (message.includes("cannot patch")) hint = "a dry run changes nothing, but needs the right to patch";
  return failure("kubectl-failed", `the cluster refuses ${addressOf(ref)}\n${message}`, { at, hint });
}
