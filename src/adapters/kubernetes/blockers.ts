import { type Failure, failure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { leaves, reveal, textOf, type Value, type ValueMap } from "../../core/values.ts";
import { listAt, textAt, valueAt } from "../value-at.ts";
import type { Context } from "./context.ts";
import { CRD, isBuiltIn } from "./kinds.ts";
import { addressOf, type Manifest, type Ref, typeOf } from "./objects.ts";
import { isWebhookDown } from "./program.ts";

const ADMISSION = "admissionregistration.k8s.io";

/** An object that the apply will change. With no `body` it will be deleted, and with no `live` it is new. */
interface Changing {
  readonly ref: Ref;
  readonly body?: ValueMap;
  readonly live?: ValueMap;
}

/** An object whose dry run the server refused. */
interface Refused {
  readonly ref: Ref;
  readonly body: ValueMap;
  readonly message: string;
  /** The kind of the parameters that the admission policy which refused it reads, if it reads any. */
  readonly parameterKind?: string;
}

interface Rule {
  readonly refusal: { test(message: string): boolean };
  /** Whether a change to that object may end the refusal. */
  readonly lifts: (other: Changing, refused: Refused) => boolean;
}

/** The refusals that depend on other objects. Any other is the manifest's own fault. */
const RULES: readonly Rule[] = [
  {
    refusal: /(exceeded|failed) quota: /,
    lifts: (other, refused) =>
      other.ref.namespace === refused.ref.namespace &&
      (refused.message.includes("must specify") && is(other, "LimitRange")
        ? !!other.body
        : !!other.live &&
          (is(other, "ResourceQuota") ? isNamed(other, refused) : !!other.body && isAlike(other, refused))),
  },
  {
    refusal: /(maximum|minimum) \S+ usage per|limit to request ratio per|must be less than or equal to \S+ limit/,
    lifts: (other, refused) => is(other, "LimitRange") && other.ref.namespace === refused.ref.namespace,
  },
  { refusal: /violates PodSecurity/, lifts: isItsNamespace },
  {
    refusal: /provided (port|IP) is already allocated/,
    lifts: (other, { body, message }) => {
      const kept = allocations(other.body);
      const isWanted = (value: string): boolean => allocations(body).includes(value) && message.includes(value);
      return is(other, "Service") && allocations(other.live).some((value) => isWanted(value) && !kept.includes(value));
    },
  },
  {
    refusal: /already marked as default/,
    lifts: (other, refused) => isAlike(other, refused) && valueAt(other.live, "globalDefault") === true,
  },
  {
    refusal: /storageclass that provisions the pvc must support resize/,
    lifts: (other) => is(other, "StorageClass.storage.k8s.io") && valueAt(other.body, "allowVolumeExpansion") === true,
  },
  {
    refusal: /cannot (patch|create) resource|attempting to grant RBAC permissions/,
    lifts: ({ ref, body }, refused) =>
      !!body && ref.group === "rbac.authorization.k8s.io" && ["", refused.ref.namespace].includes(ref.namespace),
  },
  {
    refusal: /ValidatingAdmissionPolicy '.*denied request|policy '.*denied request/,
    lifts: (other, refused) =>
      (other.ref.group === ADMISSION && isNamed(other, refused)) ||
      (!!other.body && other.ref.kind === refused.parameterKind) ||
      isItsNamespace(other, refused),
  },
  {
    // A webhook may read anything. These are what policy engines and operators do read.
    refusal: /admission webhook .* denied the request/,
    lifts: (other, refused) => {
      const isCustom = !isBuiltIn(other.ref);
      if (declaresWebhook(other, refused) || isItsNamespace(other, refused)) return true;
      if (other.body && (isCustom || refersTo(refused.body, other.ref))) return true;
      return !!other.live && (isCustom || isAlike(other, refused)) && isNamed(other, refused);
    },
  },
  {
    refusal: { test: isWebhookDown },
    lifts: (other, refused) =>
      declaresWebhook(other, refused) ||
      (!!other.body && (is(other, CRD) || refused.message.includes(`.${other.ref.namespace}.svc`))),
  },
];

export function mayDependOnOthers(message: string): boolean {
  return RULES.some(({ refusal }) => refusal.test(message));
}

/** Those of the stack's other changes that the refused object may be waiting for. */
export function blockersOf(refused: Refused, changing: readonly Changing[]): Changing[] {
  const rules = RULES.filter(({ refusal }) => refusal.test(refused.message));
  return changing.filter((other) => rules.some(({ lifts }) => lifts(other, refused)));
}

function is({ ref }: Changing, type: string): boolean {
  return typeOf(ref) === type;
}

function isAlike(other: Changing, { ref }: Refused): boolean {
  return is(other, typeOf(ref));
}

function isNamed({ ref }: Changing, { message }: Refused): boolean {
  // Skip the start of the message. It names the refused object, and another object may have the same name.
  const reason = message.replace(/^.*?(is forbidden|is invalid|denied the request)/s, "");
  return reason.split(/[^\w.-]+|\.(?!\w)/).includes(ref.name);
}

function isItsNamespace(other: Changing, { ref }: Refused): boolean {
  return is(other, "Namespace") && !!other.body && other.ref.name === ref.namespace;
}

function declaresWebhook({ ref, live }: Changing, { message }: Refused): boolean {
  return (
    ref.group === ADMISSION && listAt(live, "webhooks").some((one) => message.includes(`"${textAt(one, "name")}"`))
  );
}

function refersTo(body: ValueMap, { name }: Ref): boolean {
  return leaves(reveal(valueAt(body, "spec") ?? null)).includes(name);
}

/** The node ports and addresses that a Service holds. */
function allocations(service: ValueMap | undefined): string[] {
  const ports = listAt(service, "spec", "ports").map((port) => valueAt(port, "nodePort"));
  const others = ["healthCheckNodePort", "clusterIP"].map((key) => valueAt(service, "spec", key));
  return [...ports, ...others, ...listAt(service, "spec", "clusterIPs")].flatMap((value) => textOf(value) || []);
}

/** What the apply will do with one manifest. */
export interface PlannedObject extends Manifest {
  /** `claim` changes no value, only which fields the stack holds. */
  readonly action: "create" | "update" | "replace" | "import" | "claim" | "none";
  readonly live?: ValueMap;
  /** The result of its dry run. It is absent if the server can't check it until other changes are made. */
  readonly predicted?: ValueMap;
  /** The server's refusal of its dry run, if the apply may still succeed. */
  readonly refusal?: string;
  /** Fields that conflict with the manifest. The apply removes them, though the stack never set them. */
  readonly removes?: readonly string[];
  /** Whether its cluster, namespace or kind is not there yet. What makes that may make this object too. */
  readonly unseen?: boolean;
  /** The other changes that must be made first. */
  readonly blockers?: readonly Changing[];
}

const POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";

/**
 * Finds which of the stack's other changes each refused object waits for. If there is none, and no dependency has
 * pending changes, the apply would be refused too, so the plan fails.
 */
export async function withBlockers(
  { cluster, job }: Context,
  steps: readonly PlannedObject[],
  deleted: readonly Changing[],
): Promise<PlannedObject[]> {
  const changing: Changing[] = [
    ...steps.filter(({ action, blockers }) => !blockers && action !== "none" && action !== "claim"),
    ...deleted,
  ];
  const open = new Map<PlannedObject, Refused>();
  const policies = new Map<string, Promise<Value | undefined>>();
  for (const step of steps.filter(({ blockers }) => blockers)) {
    const { ref, body, refusal: message = "" } = step;
    const name = /ValidatingAdmissionPolicy '([^']+)'/.exec(message)?.[1];
    const policy = name && (await cached(policies, name, () => cluster.read(`${POLICIES}/${name}`)));
    open.set(step, { ref, body, message, parameterKind: textAt(policy, "spec", "paramKind", "kind") });
  }

  // Repeat, because an object that can be unblocked may in turn unblock another.
  const found = new Map<PlannedObject, Changing[]>();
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
  if (hopeless && job.stack.pendingDependencies.length === 0)
    throw refusal(hopeless, hopeless.refusal ?? "", undefined);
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
