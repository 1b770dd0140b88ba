import type { Diagnostic } from "./diagnostics.ts";
import { leaves, mapLeaves, Numeral, reveal, SECRET_TEXT, Secret, type Value } from "./values.ts";

/** Masking anything shorter would shred ordinary output, and give the secret away by where the holes are. */
const SHORTEST = 4;

/** Lines of a secret YAML document, such as a kubeconfig, that hold no value and stand in many other documents. */
const SCAFFOLDING = /^(?:- )?[\w-]+:$|^(?:apiVersion|kind): [\w./]+$/;

type Range = [start: number, end: number];

/** The second line of defence: removes known secrets from text that tools print. */
export class Masker {
  readonly #needles = new Set<string>();

  /** Learns the secret leaves of a value. */
  add(value: Value): void {
    for (const secret of leaves(value)) {
      if (!(secret instanceof Secret)) continue;
      for (const leaf of leaves(reveal(secret))) {
        const text = leaf instanceof Numeral ? leaf.text : leaf;
        if (typeof text !== "string" || text.length < SHORTEST || this.#needles.has(text)) continue;
        for (const form of printedForms(text)) if (form.length >= SHORTEST) this.#needles.add(form);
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

  /** Marks each string that holds a known secret, for values that a tool copied without their mark. */
  conceal(value: Value): Value {
    if (this.#needles.size === 0) return value;
    return mapLeaves(value, (leaf) =>
      typeof leaf === "string" && this.#find(leaf).length > 0 ? new Secret(leaf) : leaf,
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

/** Tools indent the lines of a long value, quote it, and encode it. */
function printedForms(text: string): string[] {
  const bytes = Buffer.from(text);
  const quoted = JSON.stringify(text).slice(1, -1);
  const percent = encodeURIComponent(bytes.toString());
  // Inside a longer base64 text a secret may start at any of three alignments.
  const aligned = [0, 1, 2]
    .map((skip) => bytes.subarray(skip, bytes.length - ((bytes.length - skip) % 3)).toString("base64"))
    .filter((form) => form.length >= 2 * SHORTEST);
  return [
    text,
    ...text
      .split("\n")
      .map((line) => line.trim())
      .filter((line) => !SCAFFOLDING.test(line)),
    quoted,
    quoted.replace(/[<>&]/g, (character) => `\\u00${character.charCodeAt(0).toString(16)}`),
    quoted.replace(/([$%])\{/g, "$1$1{"),
    percent,
    new URLSearchParams({ "": text }).toString().slice(1),
    bytes.toString("base64"),
    ...aligned,
  ];
}
