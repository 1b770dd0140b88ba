import { Failure, failure, type Position } from "../core/diagnostics.ts";
import { hasUnknown, reveal, type Value, waitsFor } from "../core/values.ts";
import { type Eventually, force, type Lazy } from "../hcl/index.ts";

/** Something outside the configuration that an expression asked for: an output, a file, or a function's answer. */
export interface Fact {
  readonly about: Value;
  readonly value: Value;
  readonly output?: { readonly dir: string; readonly key?: string; readonly at: Position };
}

/** The cells that are being evaluated, outermost first. */
export type Trail = Cell[];

export interface Written {
  /** Such as `local.region` or `inputs.cidr`. */
  readonly name: string;
  readonly at: Position;
  /** Its expression. Empty for a value that is only merged from others. */
  readonly text: string;
}

/**
 * One value that is worked out on first use, and remembers what went into it. The cells of a trail are evaluated one
 * at a time, so a cell that is asked for while it is on the trail depends on itself.
 */
export class Cell {
  readonly reads = new Set<Cell | Fact>();
  #outcome?: { readonly result: Value | Lazy } | Failure;

  constructor(
    private readonly trail: Trail,
    readonly written: Written,
    private readonly compute: () => Eventually<Value | Lazy>,
  ) {}

  get at(): Position {
    return this.written.at;
  }

  /** Undefined until it has been evaluated, and where that failed. */
  get result(): Value | Lazy | undefined {
    return this.#outcome instanceof Failure ? undefined : this.#outcome?.result;
  }

  async get(): Promise<Value | Lazy> {
    const { trail } = this;
    if (this.#outcome === undefined && trail.includes(this)) {
      const loop = [...trail.slice(trail.indexOf(this)), this].map(({ written }) => written.name);
      throw failure("invalid-unit", `these values depend on each other: ${loop.join(" → ")}`, { at: this.at });
    }
    trail.at(-1)?.reads.add(this);
    if (this.#outcome === undefined) {
      trail.push(this);
      try {
        this.#outcome = { result: await this.compute() };
      } catch (thrown) {
        if (!(thrown instanceof Failure)) throw thrown;
        this.#outcome = placed(thrown, this.at);
      } finally {
        trail.pop();
      }
    }
    if (this.#outcome instanceof Failure) throw this.#outcome;
    return this.#outcome.result;
  }

  async value(): Promise<Value> {
    return force(await this.get(), this.at);
  }

  /** For a value that shapes the graph or locates state, and so can't wait for an apply. */
  async known(): Promise<Value> {
    const value = await this.value();
    if (!hasUnknown(value)) return reveal(value);
    const source = waitsFor(value).join(", ") || "a dependency's outputs";
    throw failure(
      "misplaced-output",
      `${this.written.name} is needed before any unit runs, so it can't come from ${source}`,
      {
        at: this.at,
        hint: "compute it from locals",
      },
    );
  }
}

/** Gives a position to the problems that have none. The class stays, because it decides what `try` catches. */
export function placed(thrown: Failure, at: Position): Failure {
  if (thrown.diagnostics.every((problem) => problem.at)) return thrown;
  const Same = thrown.constructor as typeof Failure;
  return new Same(thrown.diagnostics.map((problem) => ({ ...problem, at: problem.at ?? at })));
}
