import type { OutputFilter } from "../../host/runner.ts";

const INDENTED_START = '{\n  "version": 4,\n  "terraform_version":';
/** Plain state on one line or on many, or encrypted state. */
const START = /\{(?:\n {2})?"version": ?4,(?:\n {2})?"terraform_version":|\{"serial":\d+,"lineage":"/;
const LONGEST_START = 64;
/** The first line that is neither indented nor the closing brace. This also ends a print that was cut off. */
const END = /\n(?=[^ }])/;
const IN_ITS_PLACE = "(stackctl has taken the state out of this output, because it holds secrets)";

/** A tool that can't write its state anywhere prints it. This filter takes it out of the output, and keeps it. */
export class StatePrint implements OutputFilter {
  #pieces: string[] = [];
  #inside = false;
  /** Text that can't be judged until more follows. */
  #pending = "";

  /** The last state that was printed. It may be cut off. */
  get state(): Buffer | undefined {
    return this.#pieces.length > 0 ? Buffer.from(this.#pieces.join("")) : undefined;
  }

  push(piece: string): string {
    let text = this.#pending + piece;
    let passed = "";
    for (let at = this.#border(text); at !== -1; at = this.#border(text)) {
      passed += this.#take(text.slice(0, at));
      text = text.slice(at);
      this.#inside = !this.#inside;
      if (!this.#inside) continue;
      this.#pieces = [];
      passed += IN_ITS_PLACE;
    }
    const settled = this.#settled(text);
    this.#pending = text.slice(settled);
    return passed + this.#take(text.slice(0, settled));
  }

  end(): string {
    const rest = this.#pending;
    this.#pending = "";
    return this.#take(rest);
  }

  #border(text: string): number {
    return text.search(this.#inside ? END : START);
  }

  /** The length of the text that is safe to pass on, because it can't be the start or the end of a state. */
  #settled(text: string): number {
    if (this.#inside) return text.endsWith("\n") ? text.length - 1 : text.length;
    const brace = text.lastIndexOf("{");
    const rest = text.slice(brace);
    const open = brace !== -1 && (INDENTED_START.startsWith(rest) || !rest.includes("\n"));
    return open && rest.length < LONGEST_START ? brace : text.length;
  }

  #take(text: string): string {
    if (!this.#inside) return text;
    this.#pieces.push(text);
    return "";
  }
}
