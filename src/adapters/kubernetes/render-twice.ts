import { Failure } from "../../core/diagnostics.ts";
import { canonical } from "../../core/stored-value.ts";
import {
  field,
  formatPath,
  hasSecret,
  isList,
  isMap,
  mapEntries,
  mapLeaves,
  Numeral,
  reveal,
  Secret,
  textOf,
  Unknown,
  type Value,
  type ValuePath,
  waitsFor,
} from "../../core/values.ts";
import { addressOf, type Ref, refOf } from "./objects.ts";
import { CannotPreview } from "./unknowns.ts";

/** Gives the same value with a placeholder for each unknown leaf. */
export type StandIn = (value: Value) => Value;

type Render = (standIn: StandIn) => Promise<readonly Value[]>;
type Placeholder = (turn: number) => string | Numeral;

/** The two differ in their first letter and in length, so a part of them differs too. Both are valid names. */
const TEXTS = [(turn) => `a${turn}unknown`, (turn) => `z${turn}-placeholder`] satisfies Placeholder[];
/** These fit a port. */
const NUMBERS = [(turn) => Numeral.of(41001 + turn), (turn) => Numeral.of(52002 + turn)] satisfies Placeholder[];

/** The suffix that kustomize gives to the name of a generated ConfigMap or Secret. */
const CONTENT_HASH = /-[24-9bcdfghkmt]{10}$/;

interface Rendering {
  readonly objects: readonly Value[];
  readonly placed: readonly { readonly text: string; readonly unknown: Unknown }[];
}

/**
 * Gets objects from a program that can't take unknown values. It runs twice, with different placeholders, and each
 * field that differs is unknown. Throws `CannotPreview` if anything else differs. `render` must ask for its placeholders
 * in the same order each time. A failure is passed on, unless it quotes a placeholder or `isRefusal` says that one may
 * have caused it.
 */
export async function renderTwice(render: Render, isRefusal = (_failure: Failure): boolean => true): Promise<Value[]> {
  const unknowns = new Set<Unknown>();
  const texts: string[] = [];
  const renderWith = async (placeholder: Placeholder): Promise<Rendering> => {
    const placed: Rendering["placed"][number][] = [];
    const objects = await render((value) =>
      mapLeaves(value, (leaf) => {
        if (!(leaf instanceof Unknown)) return leaf;
        const made = placeholder(placed.length);
        const text = textOf(made) ?? "";
        placed.push({ text, unknown: leaf });
        texts.push(text);
        unknowns.add(leaf);
        return made;
      }),
    );
    return { objects, placed };
  };

  let refusal: string | undefined;
  // An unknown value has no type. Most are text, but a program may insist on a number.
  for (const [one, other] of [TEXTS, NUMBERS] as [Placeholder, Placeholder][]) {
    try {
      const first = await renderWith(one);
      return first.placed.length === 0 ? [...first.objects] : reconcile(first, await renderWith(other));
    } catch (thrown) {
      if (!(thrown instanceof Failure) || unknowns.size === 0) throw thrown;
      const message = thrown.diagnostics[0]?.message ?? "";
      if (!isRefusal(thrown) && !texts.some((text) => message.includes(text))) throw thrown;
      refusal ??= message;
    }
  }
  throw new CannotPreview(`it can't be rendered with placeholders for what is not known yet: ${refusal}`, [
    ...unknowns,
  ]);
}

function reconcile(first: Rendering, second: Rendering): Value[] {
  const all = first.placed.map(({ unknown }) => unknown);
  const standingIn = (value: Value): Rendering["placed"] => {
    const text = textOf(value) ?? "";
    const forms = `${text.toLowerCase()} ${Buffer.from(text, "base64").toString("latin1")}`;
    return first.placed.filter((placeholder) => forms.includes(placeholder.text));
  };
  const blamedFor = (value: Value): Unknown[] => {
    const found = standingIn(value).map(({ unknown }) => unknown);
    return found.length > 0 ? found : all;
  };

  const [refs = [], others = []] = [first, second].map(({ objects }) => objects.map(refOf));
  const addresses = new Set(others.map(addressOf));
  const moved = refs.find((ref) => !addresses.has(addressOf(ref)));
  if (moved)
    throw new CannotPreview(whyMoved(moved, standingIn(addressOf(moved)).length > 0), blamedFor(addressOf(moved)));
  if (refs.map(addressOf).join() !== others.map(addressOf).join()) {
    throw new CannotPreview("which objects it has depends on values that are not known yet", all);
  }

  const traced = new Set<Rendering["placed"][number]>();
  const merge = (one: Value, other: Value | undefined, ref: Ref, path: ValuePath): Value => {
    if (other !== undefined && canonical(one) === canonical(other)) return one;
    if (isList(one) && isList(other) && one.length === other.length) {
      return one.map((item, index) => merge(item, other[index], ref, [...path, index]));
    }
    const keysOf = (value: Value): string => JSON.stringify(Object.keys(value ?? {}).sort());
    if (isMap(one) && isMap(other) && keysOf(one) === keysOf(other)) {
      return mapEntries(one, (item, key) => merge(item, field(other, key), ref, [...path, key]));
    }
    if ([one, other ?? null].map(reveal).some((value) => isList(value) || isMap(value))) {
      const part = path.length > 0 ? `${formatPath(path)} of ${addressOf(ref)}` : addressOf(ref);
      throw new CannotPreview(`the entries of ${part} depend on values that are not known yet`, all);
    }
    for (const placeholder of standingIn(one)) traced.add(placeholder);
    const blamed = blamedFor(one);
    return new Unknown(waitsFor(blamed), one instanceof Secret || hasSecret(blamed));
  };
  const objects = first.objects.map((object, index) => merge(object, second.objects[index], refOf(object), []));

  // Such a value may have gone into a condition or a selector, which both placeholders answer alike.
  const lost = first.placed.filter((placeholder) => !traced.has(placeholder)).map(({ unknown }) => unknown);
  if (lost.length === 0) return objects;
  throw new CannotPreview("a value that is not known yet shows in no field, so what it decides can't be told", lost);
}

function whyMoved({ kind, name }: Ref, holdsPlaceholder: boolean): string {
  if (holdsPlaceholder) return "the name, namespace or kind of one of its objects is not known yet";
  return CONTENT_HASH.test(name)
    ? `the name of the generated ${kind} ${name.replace(CONTENT_HASH, "")} ends in a hash of values that are not known yet`
    : `the name of one ${kind}, or whether it exists, depends on values that are not known yet`;
}
