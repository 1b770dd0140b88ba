/** The end of a text that arrives in pieces. They are joined only when asked for, as a long text is costly to copy. */
export class Tail {
  readonly #pieces: string[] = [];
  #held = 0;

  constructor(private readonly length: number) {}

  push(piece: string): void {
    this.#pieces.push(piece);
    this.#held += piece.length;
    while (this.#held - (this.#pieces[0]?.length ?? 0) >= this.length) this.#held -= this.#pieces.shift()?.length ?? 0;
  }

  text(): string {
    return this.#pieces.join("").slice(-this.length);
  }
}
