import { leaves, reveal, textOf, type ValueMap } from "../../core/values.ts";
import { CRD, isBuiltIn } from "./kinds.ts";
import { listAt, type Ref, textAt, typeOf, valueAt } from "./objects.ts";
import { isWebhookDown } from "./transient.ts";

const ADMISSION = "admissionregistration.k8s.io";

/** An object that the apply will change. With no `body` it will be deleted, and with no `live` it is new. */
export interface Changing {
  readonly ref: Ref;
  readonly body?: ValueMap;
  readonly live?: ValueMap;
}

/** An object whose dry run the server refused. */
export interface Refused {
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
  // The server's part of the message names the refused object, whose name others may share.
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
