import { Credential, credentialsAmong } from "./credentials.ts";
import type { Diagnostic } from "./diagnostics.ts";
import { printedForms, SHORTEST } from "./printed-forms.ts";
import {
  field,
  hasUnknown,
  isList,
  isMap,
  leaves,
  mapEntries,
  mapLeaves,
  markSecret,
  Numeral,
  reveal,
  SECRET_TEXT,
  Secret,
  type Value,
} from "./values.ts";

/** A short credential or a plain word that is found in a key or a number, as in `postgres_host`, is there by chance. */
const isDistinct = (credential: string): boolean => credential.length >= (/^[a-z]+$/.test(credential) ? 12 : 8);

type Range = [start: number, end: number];

/** The second line of defence for secrets, and the only one for credentials: removes them from what is shown. */
export class Masker {
  readonly #needles = new Set<string>();
  /** The needles that come from secrets, as against credentials. */
  readonly #ofSecrets = new Set<string>();
  /** As they were given, those too that are too short to search for. */
  readonly #credentials = new Set<string>();
  /** Those that are also looked for in keys and numbers, where a module may put them as they carry no mark. */
  readonly #distinct: string[] = [];

  /** It starts with the credentials among the caller's variables, which every tool and hook inherits. */
  constructor(env: Readonly<Record<string, string | undefined>> = {}) {
    this.add(credentialsAmong(env));
  }

  /** Learns the secret leaves of a value. */
  add(value: Value): void {
    for (const secret of leaves(value)) {
      if (!(secret instanceof Secret)) continue;
      const known = secret instanceof Credential ? this.#credentials : this.#ofSecrets;
      for (const leaf of leaves(reveal(secret))) {
        const text = leaf instanceof Numeral ? leaf.text : leaf;
        if (typeof text !== "string" || text === "" || known.has(text)) continue;
        if (secret instanceof Credential) {
          known.add(text);
          if (isDistinct(text)) this.#distinct.push(text);
        }
        for (const form of text.length < SHORTEST ? [] : printedForms(text)) {
          this.#needles.add(form);
          if (!(secret instanceof Credential)) known.add(form);
        }
      }
    }
  }

  /** Learns what a credential takes the place of. A plan shows the old password beside the new one. */
  addReplaced(before: Value, after: Value): void {
    if (isMap(before) && isMap(after)) {
      for (const [key, item] of Object.entries(after)) this.addReplaced(field(before, key) ?? null, item);
    } else if (isList(before) && isList(after)) {
      for (const [index, item] of after.entries()) this.addReplaced(before[index] ?? null, item);
    } else if (typeof before === "string" && typeof after === "string" && before !== after) {
      for (const credential of [...this.#credentials]) {
        const former = credential.length < SHORTEST ? undefined : inPlaceOf(credential, after, before);
        if (former !== undefined && former.length >= SHORTEST) this.add(new Credential(former));
      }
    }
  }

  mask(text: string): string {
    return blankOut(text, this.#find(text));
  }

  diagnostic(diagnostic: Diagnostic): Diagnostic {
    const { message, hint } = diagnostic;
    return { ...diagnostic, message: this.mask(message), hint: hint && this.mask(hint) };
  }

  /** Marks all that holds a known secret or credential, for a value that is about to be shown or recorded. */
  conceal(value: Value): Value {
    if (this.#needles.size + this.#credentials.size === 0) return value;
    const distinct = (text: string): boolean => this.#distinct.some((credential) => text.includes(credential));
    if (typeof value === "string") {
      return this.#credentials.has(value) || this.#find(value).length > 0 ? new Secret(value) : value;
    }
    if (value instanceof Numeral) return distinct(value.text) ? new Secret(value) : value;
    if (isList(value)) return value.map((item) => this.conceal(item));
    if (!isMap(value)) return value;
    if (!Object.keys(value).some(distinct)) return mapEntries(value, (item) => this.conceal(item));
    if (!hasUnknown(value)) return markSecret(value);
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [this.mask(key), this.conceal(item)]));
  }

  /** Marks each string that holds a known secret, for a value that goes on to a tool. Credentials stay plain. */
  restoreMarks(value: Value): Value {
    if (this.#ofSecrets.size === 0) return value;
    const needles = [...this.#ofSecrets];
    return mapLeaves(value, (leaf) =>
      typeof leaf === "string" && needles.some((needle) => leaf.includes(needle)) ? new Secret(leaf) : leaf,
    );
  }

  /** Masks text that arrives in pieces, holding back an ending that the next piece could turn into a secret. */
  stream(): { push(piece: string): string; end(): string } {
    let held = "";
    return {
      push: (piece) => {
        const text = held + piece;
        const ranges = this.#find(text);
        const open = this.#openEnding(text);
        const cut = ranges.find(([start, end]) => start < open && open < end)?.[0] ?? open;
        held = text.slice(cut);
        return blankOut(
          text.slice(0, cut),
          ranges.filter(([start]) => start < cut),
        );
      },
      end: () => this.mask(held),
    };
  }

  /** Where secrets stand in a text: in order, with overlapping ones joined. */
  #find(text: string): Range[] {
    const found: Range[] = [];
    for (const needle of this.#needles) {
      for (let at = text.indexOf(needle); at !== -1; at = text.indexOf(needle, at + 1)) {
        found.push([at, at + needle.length]);
      }
    }
    const joined: Range[] = [];
    for (const range of found.sort((a, b) => a[0] - b[0])) {
      const last = joined.at(-1);
      if (last && range[0] < last[1]) last[1] = Math.max(last[1], range[1]);
      else joined.push(range);
    }
    return joined;
  }

  /** Where the longest ending starts that is the beginning of a secret. */
  #openEnding(text: string): number {
    let open = text.length;
    for (const needle of this.#needles) {
      const first = needle.charAt(0);
      let at = text.indexOf(first, text.length - needle.length + 1);
      while (at !== -1 && at < open && !needle.startsWith(text.slice(at))) at = text.indexOf(first, at + 1);
      if (at !== -1 && at < open) open = at;
    }
    return open;
  }
}

function blankOut(text: string, ranges: readonly Range[]): string {
  const kept = ranges.map(([start], index) => text.slice(ranges[index - 1]?.[1] ?? 0, start));
  return [...kept, text.slice(ranges.at(-1)?.[1] ?? 0)].join(SECRET_TEXT);
}

/** What stands in `before` where `after` has the credential. Where the text around it differs too, that is included. */
function inPlaceOf(credential: string, after: string, before: string): string | undefined {
  const at = after.indexOf(credential);
  if (at === -1 || before.includes(credential)) return undefined;
  let start = 0;
  while (start < at && before[start] === after[start]) start++;
  const rest = after.slice(at + credential.length);
  // The text that follows it may hold the credential again, so only the part up to there can be found in `before`.
  const [next = "", ...others] = rest.split(credential);
  if (others.length > 0 && next !== "" && before.includes(next, start)) {
    return before.slice(start, before.indexOf(next, start));
  }
  let kept = 0;
  while (kept < rest.length && before.at(-1 - kept) === rest.at(-1 - kept)) kept++;
  return before.slice(start, before.length - kept);
}
