import { isUtf8 } from "node:buffer";
import { failure, suggest } from "../../core/diagnostics.ts";
import { sameValue } from "../../core/stored-value.ts";
import {
  hasUnknown,
  isList,
  isMap,
  mapEntries,
  mapLeaves,
  markSecret,
  partAt,
  reveal,
  Secret,
  textOf,
  Unknown,
  type Value,
  type ValueMap,
  type ValuePath,
} from "../../core/values.ts";
import type { DriverHost } from "../contract/index.ts";
import { valueAt } from "../value-at.ts";
import type { PlannedObject } from "./blockers.ts";
import type { Context } from "./context.ts";
import { UnknownKinds } from "./dry-run.ts";
import { type Kind, kindsDefinedBy } from "./kinds.ts";
import { maskObject, secretPlaces } from "./masking.ts";
import { addressOf, type Manifest, type Ref, typeOf } from "./objects.ts";
import { unready } from "./readiness.ts";
import type { ObjectSetting, Settings } from "./spec.ts";

/** Where an output comes from. */
export interface OutputSource {
  readonly name: string;
  readonly ref: Ref;
  readonly path: ValuePath;
  /** The secret places in that object. */
  readonly secrets: readonly string[];
}

/** The object that a setting names. A bare kind means the stack's own first, then the built-in one. */
export async function resolveObject(
  { cluster, job, tool }: Context,
  manifests: readonly Manifest[],
  { kind, name, namespace = cluster.connection.namespace }: ObjectSetting,
  setting: readonly string[],
): Promise<Ref> {
  const own = ownObject(manifests, { kind, name, namespace });
  if (own) return own.ref;

  const all = [...(await cluster.kinds()).all, ...manifests.flatMap(({ body }) => kindsDefinedBy(body))];
  const matches = all.filter((candidate) => isCalled(candidate, kind));
  const types = [...new Set(matches.map(typeOf))];
  const found = types.length === 1 ? matches[0] : matches.find(({ group }) => group === "");
  if (found) return { group: found.group, kind: found.kind, name, namespace: found.namespaced ? namespace : "" };
  const at = job.stack.positionOf([tool, ...setting]);
  if (types.length > 0) throw failure("ambiguous-kind", `${kind} could be ${types.join(" or ")}`, { at });
  const hint = suggest(kind, new Set(all.map((candidate) => candidate.kind)));
  throw new UnknownKinds(failure("unknown-kind", `the cluster has no kind ${kind}`, { at, hint }).diagnostics);
}

function isCalled(candidate: Pick<Kind, "kind" | "group">, kind: string): boolean {
  return [candidate.kind, typeOf(candidate)].some((text) => text.toLowerCase() === kind.toLowerCase());
}

function ownObject<T extends Manifest>(
  manifests: readonly T[],
  { kind, name, namespace }: ObjectSetting,
): T | undefined {
  return manifests.find(
    ({ ref }) => isCalled(ref, kind) && ref.name === name && [namespace, ""].includes(ref.namespace),
  );
}

function pathOf(field: string): ValuePath {
  const steps = field.matchAll(/\[(\d+)\]|\["([^"]+)"\]|[\w-]+/g);
  return [...steps].map(([plain, index, quoted]) => (index === undefined ? (quoted ?? plain) : Number(index)));
}

export function outputSourcesOf(context: Context, manifests: readonly Manifest[]): Promise<OutputSource[]> {
  const outputSources = Object.entries(context.settings.outputs ?? {}).map(async ([name, setting]) => {
    const ref = await resolveObject(context, manifests, setting, ["outputs", name, "kind"]);
    const manifest = manifests.find((candidate) => addressOf(candidate.ref) === addressOf(ref));
    return { name, ref, path: pathOf(setting.field), secrets: secretPlaces(manifest?.body ?? null) };
  });
  return Promise.all(outputSources);
}

/** An output's value in an object, with its secrets marked. Undefined while the field isn't there. */
export function readOutput(source: OutputSource, object: Value | undefined, host: DriverHost): Value | undefined {
  const { name, ref, path, secrets } = source;
  if (object === undefined) return undefined;
  const value = partAt(maskObject(reveal(object), secrets), path);
  if (value === undefined) return undefined;
  if (typeOf(ref) === "Secret" && path[0] === "data") {
    return mapLeaves(value, (leaf) => {
      if (leaf instanceof Unknown) return markSecret(leaf);
      const bytes = Buffer.from(textOf(leaf) ?? "", "base64");
      if (isUtf8(bytes)) return markSecret(bytes.toString());
      throw failure("bad-output", `the output "${name}" reads binary data from ${addressOf(ref)}, and must be text`);
    });
  }
  // A controller may have copied a secret into a status, or into another object.
  return value instanceof Secret ? value : host.conceal(value);
}

/** `quiet` says that nothing is about to change, here or in a dependency. */
export async function planOutputs(
  { cluster, host }: Context,
  outputSources: readonly OutputSource[],
  steps: readonly PlannedObject[],
  quiet: boolean,
): Promise<ValueMap> {
  const stepOf = new Map(steps.map((step) => [addressOf(step.ref), step]));
  const kinds = await cluster.kinds();
  const isSettled = ({ action, live, ref }: PlannedObject): boolean =>
    (action === "none" || action === "claim") && !unready(live ?? null, kinds.find(ref)?.categories);
  const foreign = outputSources.map(({ ref }) => ref).filter((ref) => !stepOf.has(addressOf(ref)));
  const others = await cluster.get(quiet && steps.every(isSettled) ? foreign : []);

  const predict = (source: OutputSource): Value | undefined => {
    const step = stepOf.get(addressOf(source.ref));
    if (step === undefined) return readOutput(source, others.get(addressOf(source.ref)), host);
    return isSettled(step) ? readOutput(source, step.live, host) : afterChange(source, step, host);
  };
  return Object.fromEntries(outputSources.map((source) => [source.name, orUnknown(predict(source), source.ref)]));
}

/** The outputs of a stack that has no cluster yet. Only what its own manifests set is known. */
export function outputsWithoutCluster(
  host: DriverHost,
  settings: NonNullable<Settings["outputs"]>,
  steps: readonly PlannedObject[],
  namespace: string,
): ValueMap {
  return mapEntries(settings, (setting, name) => {
    const step = ownObject(steps, { ...setting, namespace: setting.namespace ?? namespace });
    if (step === undefined) return new Unknown([], isCalled({ kind: "Secret", group: "" }, setting.kind));
    const source = { name, ref: step.ref, path: pathOf(setting.field), secrets: secretPlaces(step.body) };
    return orUnknown(afterChange(source, step, host), step.ref);
  });
}

function orUnknown(value: Value | undefined, ref: Ref): Value {
  return value === undefined ? new Unknown([], typeOf(ref) === "Secret") : value;
}

/** An output's value once its object has changed, if a plan can tell. */
function afterChange(source: OutputSource, step: PlannedObject, host: DriverHost): Value | undefined {
  const read = (object?: Value): Value | undefined => readOutput(source, object, host);
  if (source.path[0] === "status") return undefined;

  // The server adds defaults to maps and lists, and a dry run makes up ids and addresses that won't be the real ones.
  const written = valueAt(reveal(step.body), ...source.path);
  if (written instanceof Unknown) return read(step.body);
  if (written !== undefined && written !== null && !isMap(written) && !isList(written)) {
    return read(step.predicted ?? step.body);
  }
  // The dry run lacked the unknown values, and the server may derive other fields from them.
  if (hasUnknown(step.body)) return undefined;
  const isVolatile = source.path[0] === "metadata" && !["uid", "creationTimestamp"].includes(`${source.path[1]}`);
  const [now, next] = [read(step.live), read(step.predicted)];
  return !isVolatile && now !== undefined && next !== undefined && sameValue(now, next) ? now : undefined;
}
