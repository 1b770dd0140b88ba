import type { Plan } from "../../../adapters/contract/index.ts";
import { targetsOf } from "../../../clouds/identities.ts";
import type { PortableSetting } from "../../../config/model.ts";
import { groupBy } from "../../../core/group-by.ts";
import { placesOf, takeOut } from "../../../core/places.ts";
import { canonical, restoreValue, storeValue } from "../../../core/stored-value.ts";
import {
  formatPath,
  hasSecret,
  hasUnknown,
  isMap,
  mapEntries,
  mapLeaves,
  markSecret,
  partAt,
  reveal,
  Secret,
  Unknown,
  type Value,
  type ValueMap,
  type ValuePath,
} from "../../../core/values.ts";
import { sha256 } from "../../../host/hashing.ts";
import type { Bound } from "../../../state/approval.ts";
import type { Mode } from "../../model/resolve.ts";
import type { Stack } from "../../model/stack.ts";
import { digestTogether } from "./secrets.ts";

/** Outputs of other stacks, by stack id. */
export type Outputs = Readonly<Record<string, ValueMap>>;

/** What a stack's settings and inputs are made from, besides its files. */
export interface ApplyConditions {
  readonly mode: Mode;
  readonly outputs: Outputs;
  /** From `--input`. */
  readonly given?: ValueMap;
}

/**
 * What an approval records besides the planned changes: all else that affects the apply. A stack with no plan has no
 * `planned`.
 */
export async function bind(
  stack: Stack,
  salt: string,
  circumstances: ApplyConditions,
  planned?: { readonly inputs: ValueMap; readonly unseenArguments: readonly string[] },
): Promise<Bound> {
  const outputs = mapEntries(circumstances.outputs, (values) =>
    mapEntries(values, (value) => stack.context.masker.conceal(value)),
  );
  const all = await steering(stack, { ...circumstances, outputs: pinned(outputs, (value) => value) });
  const [settings, inputs, input_values, args] = await Promise.all([
    digestEach(all.settings, salt),
    digestEach(all.inputs, salt),
    planned && digestInputValues(stack, planned.inputs, salt),
    digestArguments(planned?.unseenArguments ?? [], salt),
  ]);
  return {
    root: stack.context.root,
    outputs_used: storeValue(outputs),
    settings,
    inputs,
    input_values,
    arguments: args,
  };
}

export function outputsUsed(bound: Bound): Outputs {
  const used = restoreValue(bound.outputs_used);
  return isMap(used) ? mapEntries(used, (values) => (isMap(values) ? values : {})) : {};
}

/** The settings and inputs that are not as they were approved. */
export interface Changed {
  /** Secret settings share a digest, so it is `uncertain` which of them changed. */
  readonly settings: readonly {
    readonly name: string;
    readonly path: readonly string[];
    readonly uncertain: boolean;
  }[];
  /** `*` stands for a layer that may set any. */
  readonly inputs: readonly string[];
}

export async function changedSince(
  stack: Stack,
  bound: Bound,
  salt: string,
  circumstances: ApplyConditions,
): Promise<Changed> {
  const outputs = pinned(outputsUsed(bound), (planned, path) => {
    const current = reveal(partAt(circumstances.outputs, path) ?? null);
    return canonical(inThisCheckout(stack, bound, planned)) === canonical(current) ? planned : current;
  });
  const all = await steering(stack, { ...circumstances, outputs });
  const [settings, inputs] = await Promise.all([
    changedAmong(bound.settings, all.settings, salt),
    changedAmong(bound.inputs, all.inputs, salt),
  ]);
  const secret = bound.settings.filter(({ digest }) => digest.startsWith("scrypt:")).map(({ name }) => name);
  const described = settings.map((name) => {
    return { name, path: all.settings.get(name)?.path ?? [], uncertain: secret.length > 1 && secret.includes(name) };
  });
  return { settings: described, inputs };
}

/** An output is bound by its value where the plan knew all of it. A secret one, such as a token, may be renewed. */
function pinned(planned: Outputs, valueFor: (planned: Value, path: ValuePath) => Value): Outputs {
  return mapEntries(planned, (values, id) => {
    const known = Object.entries(values).filter(([, value]) => !hasUnknown(value) && !hasSecret(value));
    return Object.fromEntries(known.map(([key, value]) => [key, valueFor(value, [id, key])]));
  });
}

type Named = ReadonlyMap<string, PortableSetting>;

async function steering(
  stack: Stack,
  { mode, outputs, given = {} }: ApplyConditions,
): Promise<{ settings: Named; inputs: Named }> {
  const targets = Object.entries(targetsOf((await stack.config.outline()).clouds));
  const declared = (await stack.config.declared()).inputs;
  const otherHooks = mode === "destroy" ? /_apply$/ : /_destroy$/;
  const all = [
    ...(await stack.definition.portable(outputs, (input) => stack.config.accepts(input))),
    // These say which account is changed, so they are bound even if they come from an output.
    ...targets.flatMap(([cloud, target]) =>
      Object.entries(target).map(([key, value = null]) => ({ path: [cloud, key], value })),
    ),
    ...Object.entries(given).map(([name, value]) => ({ path: ["inputs", name], value: markSecret(value) })),
  ];
  const settings = new Map<string, PortableSetting>();
  const inputs = new Map<string, PortableSetting>();
  for (const { path, value } of all) {
    const [section, key = ""] = path;
    if (value === null || (section === "hooks" && otherHooks.test(key))) continue;
    const sensitive = section === "inputs" && declared?.get(key)?.sensitive;
    const setting = { path, value: sensitive ? markSecret(value) : stack.context.masker.conceal(value) };
    if (section === "inputs") inputs.set(key, setting);
    else settings.set(formatPath(key === "*" ? path.slice(0, 1) : path), setting);
  }
  return { settings, inputs };
}

function fastDigest(value: Value, salt: string): string {
  return `sha256:${sha256(salt + canonical(value))}`;
}

async function secretDigest(values: readonly Value[], salt: string): Promise<string> {
  return `scrypt:${await digestTogether(values, salt)}`;
}

async function digestEach(named: Named, salt: string): Promise<Bound["settings"]> {
  const secrets = [...named.values()].map(({ value }) => value).filter(hasSecret);
  const shared = secrets.length > 0 ? await secretDigest(secrets, salt) : "";
  return [...named].map(([name, { value }]) => ({ name, digest: hasSecret(value) ? shared : fastDigest(value, salt) }));
}

/** The approval says how each was hashed, because two jobs need not know the same values to be secret. */
async function changedAmong(approved: Bound["settings"], named: Named, salt: string): Promise<string[]> {
  const current = ({ name }: { name: string }): Value => named.get(name)?.value ?? null;
  const changed = new Set(named.keys());
  for (const [digest, entries] of groupBy(approved, (entry) => entry.digest)) {
    const together = digest.startsWith("scrypt:") && digest === (await secretDigest(entries.map(current), salt));
    for (const entry of entries) {
      if (together || digest === fastDigest(current(entry), salt)) changed.delete(entry.name);
      else changed.add(entry.name);
    }
  }
  return [...changed];
}

/** An approved value, with the paths in it that were built on `project.dir` as they would be here. */
export function inThisCheckout({ context }: Stack, { root }: Pick<Bound, "root">, approved: Value): Value {
  return replaceText(approved, root, context.root);
}

function fromAnyRoot({ context }: Stack, inputs: Value): Value {
  return replaceText(reveal(inputs), context.root, ".");
}

function replaceText(value: Value, from: string, to: string): Value {
  return mapLeaves(value, (leaf) => (typeof leaf === "string" ? leaf.split(from).join(to) : leaf));
}

async function digestInputValues(stack: Stack, inputs: ValueMap, salt: string): Promise<Bound["input_values"]> {
  const concealed = stack.context.masker.conceal(inputs);
  const unknown = placesOf(concealed, (leaf) => leaf instanceof Unknown);
  const secret = placesOf(concealed, (leaf) => leaf instanceof Secret);
  const { rest, taken } = takeOut(takeOut(fromAnyRoot(stack, inputs), unknown).rest, secret);
  const secret_digest = taken.length > 0 ? await secretDigest(taken, salt) : undefined;
  return { unknown, secret, digest: fastDigest(rest, salt), secret_digest };
}

/**
 * Undefined if an input that is not secret has another value than it was planned with. Otherwise, the inputs that hold
 * secrets if any secret has another value, and none if not.
 */
export async function doubtfulInputs(
  stack: Stack,
  { input_values: approved }: Bound,
  salt: string,
  inputs: ValueMap,
): Promise<string[] | undefined> {
  if (approved === undefined) return undefined;
  const { rest, taken } = takeOut(takeOut(fromAnyRoot(stack, inputs), approved.unknown).rest, approved.secret);
  if (approved.digest !== fastDigest(rest, salt)) return undefined;
  if (taken.length === 0 || approved.secret_digest === (await secretDigest(taken, salt))) return [];
  const open = reveal(inputs);
  const withoutSecrets = takeOut(open, approved.secret).rest;
  const part = (value: Value, name: string): string => canonical(partAt(value, [name]) ?? null);
  return Object.keys(inputs).filter((name) => part(open, name) !== part(withoutSecrets, name));
}

/** Nothing marks an argument as secret, so all are treated as if they were. */
export async function digestArguments(args: readonly string[], salt: string): Promise<string | undefined> {
  return args.length > 0 ? secretDigest(args, salt) : undefined;
}

/** The arguments after `--` that steer an apply without showing in its plan. */
export function unseenArguments({ details }: Pick<Plan, "details">, args: readonly string[] = []): readonly string[] {
  return details?.unseenArguments ?? args;
}
