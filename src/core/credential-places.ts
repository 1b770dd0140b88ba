import { Credential, isPlaceholder } from "./credentials.ts";
import type { Masker } from "./masker.ts";
import { SHORTEST } from "./printed-forms.ts";
import { field, isList, isMap, Numeral, sortedEntries, type Value, type ValuePath } from "./values.ts";

/** Where a credential stands in a value. It holds nothing of the credential, so it may be stored. */
export interface CredentialPlace {
  /** A key that holds a credential is given as its position among the map's sorted keys. */
  readonly path: ValuePath;
  /** The credential is in the last key of the path, and not in that key's value. */
  readonly in_key?: boolean;
  /** How many characters of the text come before and after it. */
  readonly before: number;
  readonly after: number;
}

/** The places of the credentials that the masker knows. A value that is marked secret needs none. */
export function credentialPlaces(whole: Value, masker: Pick<Masker, "credentialsIn">): CredentialPlace[] {
  const places: CredentialPlace[] = [];
  const note = (text: string, where: Pick<CredentialPlace, "path" | "in_key">): boolean => {
    const ranges = masker.credentialsIn(text).filter((range) => !isPlaceholder(text.slice(...range)));
    for (const [start, end] of ranges) places.push({ ...where, before: start, after: text.length - end });
    return ranges.length > 0;
  };
  const visit = (value: Value, path: ValuePath): void => {
    const text = plainText(value);
    if (text !== undefined) note(text, { path });
    else if (isList(value)) for (const [index, item] of value.entries()) visit(item, [...path, index]);
    else if (isMap(value)) {
      for (const [index, [key, item]] of sortedEntries(value).entries()) {
        visit(item, [...path, note(key, { path: [...path, index], in_key: true }) ? index : key]);
      }
    }
  };
  visit(whole, []);
  return places;
}

/** The credentials that stand in those places. */
export function credentialsAt(whole: Value, places: readonly CredentialPlace[]): Credential[] {
  return places.flatMap((place) => {
    const text = textAt(whole, place) ?? "";
    const found = text.slice(place.before, Math.max(0, text.length - place.after));
    return found.length < SHORTEST ? [] : [new Credential(found), new Credential(withoutEscapes(found))];
  });
}

function textAt(whole: Value, { path, in_key }: CredentialPlace): string | undefined {
  let key: string | undefined;
  let value: Value | undefined = whole;
  for (const step of path) {
    if (isMap(value)) {
      key = typeof step === "number" ? sortedEntries(value)[step]?.[0] : step;
      value = key === undefined ? undefined : field(value, key);
    } else if (isList(value) && typeof step === "number") value = value[step];
    else return undefined;
  }
  return in_key ? key : plainText(value);
}

function plainText(value: Value | undefined): string | undefined {
  if (value instanceof Numeral) return value.text;
  return typeof value === "string" ? value : undefined;
}

/** A tool shows a text that holds JSON decoded, so a credential in it appears without its escapes. */
function withoutEscapes(text: string): string {
  try {
    return JSON.parse(`"${text}"`);
  } catch {
    return text;
  }
}
