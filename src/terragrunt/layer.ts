import { dirname } from "node:path";
import { Failure, failure, type Position, suggest } from "../core/diagnostics.ts";
import { cached } from "../core/once.ts";
import { field, hasUnknown, isMap, type Value, type ValueMap } from "../core/values.ts";
import {
  andThen,
  type Block,
  type Body,
  blocksOf,
  type Eventually,
  type Expression,
  evaluateLazily,
  force,
  type HclFunction,
  inTurn,
  invalid,
  Lazy,
  type Scope,
} from "../hcl/index.ts";
import { Cell } from "./cell.ts";
import type { Reading } from "./reading.ts";
import type { ParsedFile } from "./repository.ts";
import { convert, type Kind, kindOf, nameProblems, type Shape } from "./schema.ts";

/** A block, with none of its attributes evaluated yet. */
export interface Section {
  readonly label: string;
  readonly at: Position;
  readonly fields: ReadonlyMap<string, Cell>;
  /** As it is written. Undefined where an attribute gives the block. */
  readonly body?: Body;
  blocks(type: string): readonly Section[];
}

/** What a file's expressions see of the configuration that it is part of. */
export interface Surroundings {
  variable(name: string, at: Position): Eventually<Value | Lazy | undefined>;
  function(name: string): HclFunction | undefined;
}

/** What a file takes from a stack file. Undefined leaves an expression or a variable to the file itself. */
export interface Borrowed {
  scopeOf(expression: Expression): Scope | undefined;
  variable?(name: string, at: Position): Eventually<Value | Lazy | undefined>;
}

/** One file, as one unit sees it. */
export class Layer {
  readonly scope: Scope;
  #top?: Section;
  #locals?: ReadonlyMap<string, Cell>;

  constructor(
    readonly reading: Reading,
    readonly file: ParsedFile,
    private readonly shape: Shape,
    surroundings: Surroundings,
    private readonly borrowed?: Borrowed,
  ) {
    reading.filesRead.add(file.path);
    const own: Scope["variable"] = (name, at) =>
      name === "local" ? lazyCells(this.locals, "local") : surroundings.variable(name, at);
    this.scope = {
      ...reading.options.scope,
      dir: dirname(file.path),
      files: reading.files,
      function: (name) => surroundings.function(name),
      variable: (name, at) => andThen(borrowed?.variable?.(name, at), (found) => found ?? own(name, at)),
    };
  }

  get top(): Section {
    this.#top ??= this.#section(this.file.body, this.shape, { name: "", label: "", at: this.file.at });
    return this.#top;
  }

  get locals(): ReadonlyMap<string, Cell> {
    this.#locals ??= new Map(
      Array.from(blocksOf(this.file.body, "locals")[0]?.attributes ?? [], ([name, { expression, at }]) => {
        const written = { name: `local.${name}`, at, text: this.textOf(expression) };
        return [name, new Cell(this.reading.trail, written, () => this.#evaluate(expression))];
      }),
    );
    return this.#locals;
  }

  textOf({ start, end }: Expression): string {
    return this.file.text.slice(start, end);
  }

  cell(name: string, at: Position, expression: Expression, kind: Kind = "any", required = false): Cell {
    return new Cell(this.reading.trail, { name, at, text: this.textOf(expression) }, async () => {
      const value = await force(await this.#evaluate(expression), at);
      if (value === null && required && kind !== "any" && kind !== "strings") throw invalid(`${name} can't be null`);
      return convert(value, kind);
    });
  }

  /** The blocks of a type, with those that an attribute of the same name gives, as `generate = {…}` does. */
  async sections(type: "generate" | "remote_state"): Promise<readonly Section[]> {
    const cell = this.top.fields.get(type);
    const value = cell && (await cell.value());
    if (cell === undefined || value === null) return this.top.blocks(type);
    const all = isMap(value) ? value : ((await cell.known()) as ValueMap);
    const entries: [string, Value][] = type === "generate" ? Object.entries(all) : [["", all]];
    return [...this.top.blocks(type), ...entries.map(([label, block]) => this.#given(type, label, block, cell))];
  }

  async #evaluate(expression: Expression): Promise<Value | Lazy> {
    const { onUnknown } = this.reading.options;
    const scope = this.borrowed?.scopeOf(expression) ?? this.scope;
    const result = await evaluateLazily(expression, scope);
    if (onUnknown && !(result instanceof Lazy) && hasUnknown(result)) await onUnknown(expression, scope);
    return result;
  }

  #given(type: string, label: string, block: Value, source: Cell): Section {
    const { at } = source;
    const shape = field(this.shape.blocks ?? {}, type) as Shape;
    const owner = [type, label].filter(Boolean).join(".");
    const values = convert(block, "map");
    if (!isMap(values))
      throw failure("invalid-unit", `${owner} must be a map that is known before any unit runs`, { at });
    const fields = new Map<string, Cell>();
    for (const [name, value] of Object.entries(values)) {
      // What `read_terragrunt_config` gives has every attribute, set or not, and this one besides.
      if (value === null || name === "hcl_fmt") continue;
      const compute = async (): Promise<Value> => {
        await source.get();
        return convert(value, kindOf(shape, name) ?? "any");
      };
      fields.set(name, new Cell(this.reading.trail, { name: `${owner}.${name}`, at, text: "" }, compute));
    }
    const required = Object.entries(shape.required ?? {}).filter(([name]) => name !== "config");
    const lenient = { required: Object.fromEntries(required), optional: { ...shape.required, ...shape.optional } };
    const problems = nameProblems(fields, lenient, owner, at);
    if (problems.length > 0) throw new Failure(problems);
    return { label, at, fields, blocks: () => [] };
  }

  #section(body: Body, shape: Shape, { name, label, at }: { name: string; label: string; at: Position }): Section {
    const within = (step: string): string => (name ? `${name}.${step}` : step);
    const fields = new Map<string, Cell>();
    for (const [key, attribute] of body.attributes) {
      // Only some blocks ignore names. What the top level may hold was checked when the file was parsed.
      if (name !== "" && kindOf(shape, key) === undefined) continue;
      const required = Object.hasOwn(shape.required ?? {}, key);
      fields.set(key, this.cell(within(key), attribute.at, attribute.expression, kindOf(shape, key), required));
    }
    const inner = (block: Block): Section =>
      this.#section(block, field(shape.blocks ?? {}, block.type) as Shape, {
        name: within(block.labels[0] ? `${block.type}.${block.labels[0]}` : block.type),
        label: block.labels[0] ?? "",
        at: block.at,
      });
    const made = new Map<string, readonly Section[]>();
    return { label, at, fields, body, blocks: (type) => cached(made, type, () => blocksOf(body, type).map(inner)) };
  }
}

/** Named cells as an object of which an expression evaluates only what it uses. */
export function lazyCells(cells: ReadonlyMap<string, Cell>, owner: string): Lazy {
  return new Lazy(
    (name) => {
      const cell = cells.get(name);
      if (cell) return cell.get();
      throw invalid(`${owner} has no "${name}"`, { hint: suggest(name, cells.keys()) });
    },
    () => valuesOf(cells),
  );
}

export async function valuesOf(cells: ReadonlyMap<string, Cell>): Promise<ValueMap> {
  return Object.fromEntries(await inTurn([...cells], async ([name, cell]) => [name, await cell.value()] as const));
}

/** Null where the block doesn't set it. */
export async function fieldOf(section: Section | undefined, name: string): Promise<Value> {
  return section?.fields.get(name)?.value() ?? null;
}

export async function knownField(section: Section | undefined, name: string): Promise<Value> {
  return section?.fields.get(name)?.known() ?? null;
}
