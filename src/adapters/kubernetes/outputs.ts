import { isUtf8 } from "node:buffer";
import { failure, suggest } from "../../core/diagnostics.ts";
import { sameValue } from "../../core/stored-value.ts";
import {
  isList,
  isMap,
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
import type { ObjectSetting } from "./spec.ts";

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
  const named = (candidate: Pick<Kind, "kind" | "group">): boolean =>
    [candidate.kind, typeOf(candidate)].some((text) => text.toLowerCase() === kind.toLowerCase());
  const own = manifests.find(({ ref }) => named(ref) && ref.name === name && [namespace, ""].includes(ref.namespace));
  if (own) return own.ref;

  const all = [...(await cluster.kinds()).all, ...manifests.flatMap(({ body }) => kindsDefinedBy(body))];
  const matches = all.filter(named);
  const types = [...new Set(matches.map(typeOf))];
  const found = types.length === 1 ? matches[0] : matches.find(({ group }) => group === "");
  if (found) return { group: found.group, kind: found.kind, name, namespace: found.namespaced ? namespace : "" };
  const at = job.stack.positionOf([tool, ...setting]);
  if (types.length > 0) throw failure("ambiguous-kind", `${kind} could be ${types.join(" or ")}`, { at });
  const hint = suggest(kind, new Set(all.map((candidate) => candidate.kind)));
  throw new UnknownKinds(failure("unknown-kind", `the cluster has no kind ${kind}`, { at, hint }).diagnostics);
}

export function outputSourcesOf(context: Context, manifests: readonly Manifest[]): Promise<OutputSource[]> {
  const outputSources = Object.entries(context.settings.outputs ?? {}).map(async ([name, setting]) => {
    const ref = await resolveObject(context, manifests, setting, ["outputs", name, "kind"]);
    const steps = setting.field.matchAll(/\[(\d+)\]|\["([^"]+)"\]|[\w-]+/g);
    const path = [...steps].map(([plain, index, quoted]) => (index === undefined ? (quoted ?? plain) : Number(index)));
    const manifest = manifests.find((candidate) => addressOf(candidate.ref) === addressOf(ref));
    return { name, ref, path, secrets: secretPlaces(manifest?.body ?? null) };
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
    const read = (object?: Value): Value | undefined => readOutput(source, object, host);
    if (step === undefined) return read(others.get(addressOf(source.ref)));
    if (isSettled(step)) return read(step.live);
    if (source.path[0] === "status") return undefined;

    // The server adds defaults to maps and lists, and a dry run makes up ids and addresses that won't be the real ones.
    const written = valueAt(reveal(step.body), ...source.path);
    if (written !== undefined && written !== null && !isMap(written) && !isList(written)) {
      return read(step.predicted ?? step.body);
    }
    const isVolatile = source.path[0] === "metadata" && !["uid", "creationTimestamp"].includes(`${source.path[1]}`);
    const [now, next] = [read(step.live), read(step.predicted)];
    return !isVolatile && now !== undefined && next !== undefined && sameValue(now, next) ? now : undefined;
  };
  return Object.fromEntries(
    outputSources.map((source) => {
      const value = predict(source);
      return [source.name, value === undefined ? new Unknown([], typeOf(source.ref) === "Secret") : value];
    }),
  );
}
