import { field, isMap, Unknown, type Value, type ValueMap } from "../core/values.ts";
import { type Expression, inTurn } from "../hcl/index.ts";
import { Cell } from "./cell.ts";
import type { Layer } from "./layer.ts";
import { type Merged, mergeDeeply } from "./merge.ts";

/** A part of a file's `inputs`: one entry that is written out, or with no key an expression that gives a map. */
export interface Piece {
  readonly key?: string;
  readonly cell: Cell;
}

/** The merged inputs of a unit. Each is evaluated alone, as far as the way in which they are written allows. */
export class Inputs {
  readonly #pieces = new Map<Layer, readonly Piece[]>();
  readonly #cells = new Map<string, Cell>();

  constructor(private readonly merged: Merged) {
    for (const layer of merged.layers) {
      const attribute = layer.file.body.attributes.get("inputs");
      this.#pieces.set(layer, attribute ? piecesOf(layer, attribute.expression) : []);
    }
  }

  get isSet(): boolean {
    return this.merged.layers.some(({ file }) => file.body.attributes.has("inputs"));
  }

  /** Later ones go over earlier ones. */
  piecesOf(layer: Layer): readonly Piece[] {
    return this.#pieces.get(layer) ?? [];
  }

  /** The names that are known to be set, and the pieces that may set any because they are unknown as a whole. */
  async names(): Promise<{ readonly names: string[]; readonly open: Cell[] }> {
    const names = new Set<string>();
    const open: Cell[] = [];
    for (const { key, cell } of [...this.#pieces.values()].flat()) {
      const map = key === undefined ? await cell.value() : { [key]: null };
      if (map instanceof Unknown) open.push(cell);
      else for (const name of Object.keys(map ?? {})) names.add(name);
    }
    return { names: [...names], open };
  }

  /** The pieces that set an input, or may, lowest first. */
  async setting(name: string): Promise<{ readonly layer: Layer; readonly cell: Cell; value(): Promise<Value> }[]> {
    const found = [];
    for (const [layer, pieces] of this.#pieces) {
      for (const { key, cell } of pieces) {
        if (key === name) found.push({ layer, cell, value: () => cell.value() });
        if (key !== undefined) continue;
        // Looking for the name is no use of the map, so it is not noted as one.
        const map = cell.result ?? (await cell.value());
        const value = map instanceof Unknown ? map : isMap(map as Value) ? field(map as ValueMap, name) : undefined;
        if (value !== undefined) found.push({ layer, cell, value: () => cell.get().then(() => value) });
      }
    }
    return found;
  }

  /** Undefined where no file sets it. */
  async cell(name: string): Promise<Cell | undefined> {
    const made = this.#cells.get(name);
    if (made) return made;
    const setting = await this.setting(name);
    const top = this.merged.fold(
      (layer) => setting.findLast((piece) => piece.layer === layer),
      (below, above, deep) => {
        if (!below || !above || !deep) return above ?? below;
        return { ...above, value: async () => mergeDeeply(await below.value(), await above.value()) };
      },
    );
    if (top === undefined) return undefined;
    const cell = new Cell(
      this.merged.own.reading.trail,
      { name: `inputs.${name}`, at: top.cell.at, text: "" },
      top.value,
    );
    this.#cells.set(name, cell);
    return cell;
  }

  /** One unknown value where not even the names are known. */
  async whole(): Promise<Value> {
    const { names, open } = await this.names();
    if (open[0]) return open[0].value();
    return Object.fromEntries(
      await inTurn(names, async (name) => [name, (await (await this.cell(name))?.value()) ?? null]),
    );
  }
}

function piecesOf(layer: Layer, expression: Expression): Piece[] {
  if (expression.kind === "call" && expression.name === "merge" && !expression.spread) {
    return expression.args.flatMap((argument) => piecesOf(layer, argument));
  }
  const entries = expression.kind === "object" ? expression.entries : undefined;
  const written = entries?.flatMap(([key, value]) =>
    key.kind === "literal" && typeof key.value === "string"
      ? [{ key: key.value, cell: layer.cell(`inputs.${key.value}`, key.at, value) }]
      : [],
  );
  if (written && written.length === entries?.length) return written;
  return [{ cell: layer.cell("inputs", expression.at, expression, "map") }];
}
