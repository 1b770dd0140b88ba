import { isList, isMap, mapEntries, type Value } from "../../core/values.ts";
import { concatenate, Formula, fingerprint, Template } from "../symbolic/term.ts";

/** A printed value, and the strings that expressions such as `env.name` give where it is used. Earlier ones are preferred. */
export interface Instance {
  readonly value: Value;
  readonly names: ReadonlyMap<string, string>;
}

/** How many instances get to start a search. More would rarely find a wider form, and each costs a pass over all. */
const SEEDS = 4;

/** Whether a form gives exactly this instance's value. */
export function covers(form: Value, { value, names }: Instance): boolean {
  return fingerprint(substitute(form, names)) === fingerprint(value);
}

function substitute(form: Value, names: Instance["names"]): Value {
  if (isList(form)) return form.map((item) => substitute(item, names));
  if (isMap(form)) return mapEntries(form, (item) => substitute(item, names));
  if (form instanceof Template) return concatenate(form.operands.map((part) => substitute(part, names)));
  return (form instanceof Formula ? names.get(form.pieces[0] ?? "") : undefined) ?? form;
}

/** The form that gives the values of the most instances, with names only where those values differ. */
export function widestForm(instances: readonly Instance[]): { form: Value; covered: number } {
  let best = { form: null as Value, covered: 0 };
  let unreached = instances;
  for (let round = 0; round < SEEDS && unreached[0] && best.covered < instances.length; round++) {
    const witnesses = [unreached[0]];
    let form = unreached[0].value;
    for (const instance of instances) {
      const wider = covers(form, instance) ? undefined : align([...witnesses, instance]);
      if (wider === undefined) continue;
      witnesses.push(instance);
      form = wider;
    }
    const covered = instances.filter((instance) => covers(form, instance)).length;
    if (covered > best.covered) best = { form, covered };
    unreached = unreached.filter((instance) => !covers(form, instance));
  }
  return best;
}

/** One form for all the instances, if there is one. */
function align(instances: readonly Instance[]): Value | undefined {
  const values = instances.map(({ value }) => value);
  const [first = null] = values;
  if (new Set(values.map(fingerprint)).size === 1) return first;
  if (values.every((value) => typeof value === "string" || value instanceof Template)) return alignText(instances);
  if (!values.every(isList) && !values.every(isMap)) return undefined;

  const keys = Object.keys(first as object);
  if (new Set(values.map((value) => fingerprint(Object.keys(value)))).size > 1) return undefined;
  const items = keys.map((key) =>
    align(instances.map(({ value, names }) => ({ value: Reflect.get(value as object, key), names }))),
  );
  if (!items.every((item) => item !== undefined)) return undefined;
  return isList(first) ? items : Object.fromEntries(keys.map((key, index) => [key, items[index] as Value]));
}

/** Whole words and single other characters, so that a name never stands for part of a word. */
function tokens(value: Value): Value[] {
  if (value instanceof Template) return value.operands.flatMap(tokens);
  return typeof value === "string" ? (value.match(/[\p{L}\p{N}]+|./gsu) ?? []) : [value];
}

/** Reads all the texts side by side. Wherever each goes on with its own value of one name, that name is written. */
function alignText(instances: readonly Instance[]): Value | undefined {
  const readers = instances.map(({ value, names }) => ({ text: tokens(value), at: 0, names }));
  const candidates = [...(instances[0]?.names.keys() ?? [])]
    .map((name) => ({ name, values: instances.map(({ names }) => names.get(name) ?? "") }))
    .filter(({ values }) => new Set(values).size > 1 && !values.includes(""))
    .sort((a, b) => b.values.join("").length - a.values.join("").length)
    .map(({ name, values }) => ({ name, runs: values.map(tokens) }));

  const parts: Value[] = [];
  while (readers.some(({ text, at }) => at < text.length)) {
    const match = candidates.find(({ runs }) =>
      readers.every(({ text, at }, index) => runs[index]?.every((token, offset) => text[at + offset] === token)),
    );
    const next = readers.map(({ text, at }) => text[at] ?? null);
    if (!match && new Set(next.map(fingerprint)).size > 1) return undefined;
    parts.push(match ? new Formula([match.name], [], { type: "string" }) : (next[0] as Value));
    readers.forEach((reader, index) => {
      reader.at += match?.runs[index]?.length ?? 1;
    });
  }
  return concatenate(parts);
}
