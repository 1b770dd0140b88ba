import { credentialsAmong } from "../../core/credentials.ts";
import { Masker } from "../../core/masker.ts";
import { leaves, mapLeaves, Numeral, reveal, Secret, textOf, type Value } from "../../core/values.ts";
import type { Env } from "../../host/runner.ts";

/** Shorter parts of a secret map or list, such as a count, would match too much that is not secret. */
const SHORTEST_PART = 4;
const URL_PASSWORD = /:\/\/[^/:@\s]*:([^/@\s]{4,})@/;

/** The texts of a stack's secret inputs, which a program may pass on with no mark. */
export class SecretTexts {
  readonly #maskers: ReadonlyMap<string, Masker>;

  constructor(texts: Iterable<string>) {
    this.#maskers = new Map([...texts].map((text) => [text, maskerOf(text)]));
  }

  get all(): string[] {
    return [...this.#maskers.keys()];
  }

  /** The secrets in a text, even quoted or encoded. A very short secret counts only if it is the whole text. */
  foundIn(text: string): string[] {
    return this.all.filter((secret) => secret === text || this.#maskers.get(secret)?.mask(text) !== text);
  }

  readonly reveals = (text: string): boolean => this.foundIn(text).length > 0;

  mask(text: string): string {
    return [...this.#maskers.values()].reduce((masked, masker) => masker.mask(masked), text);
  }
}

function maskerOf(text: string): Masker {
  const masker = new Masker();
  masker.add(new Secret(text));
  return masker;
}

/** The secret texts in a value. A program may take a connection string apart, so its password counts by itself. */
export function secretTextsIn(value: Value): string[] {
  return leaves(value).flatMap((leaf) => {
    if (!(leaf instanceof Secret)) return [];
    const content = reveal(leaf);
    if (typeof content === "string") return content === "" ? [] : [content, ...passwordIn(content)];
    return leaves(content)
      .flatMap((part) => (part instanceof Numeral ? part.text : typeof part === "string" ? part : []))
      .filter((part) => part.length >= SHORTEST_PART)
      .flatMap((part) => [part, ...passwordIn(part)]);
  });
}

/** Marks each text that holds the value of a variable such as DB_PASSWORD. */
export function withCredentialsMarked(inputs: ReadonlyMap<string, Value>, env: Env): Map<string, Value> {
  const credentials = credentialsAmong(env).flatMap((credential) => textOf(credential) ?? []);
  const mark = (leaf: Value): Value =>
    typeof leaf === "string" && credentials.some((credential) => leaf.includes(credential)) ? new Secret(leaf) : leaf;
  return new Map([...inputs].map(([key, value]) => [key, mapLeaves(value, mark)]));
}

function passwordIn(text: string): string[] {
  return URL_PASSWORD.exec(text)?.slice(1) ?? [];
}
