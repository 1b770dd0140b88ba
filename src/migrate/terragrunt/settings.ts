import type { Position } from "../../core/diagnostics.ts";
import type { Value, ValueMap } from "../../core/values.ts";
import { inTurn } from "../../hcl/index.ts";
import type { Cell } from "../../terragrunt/cell.ts";
import type { Config } from "../../terragrunt/config.ts";
import { type Edge, edgesOf } from "../../terragrunt/edges.ts";
import type { Layer, Section as LazySection } from "../../terragrunt/layer.ts";
import { traced } from "../symbolic/evaluate.ts";
import { Gap, orGap } from "../symbolic/term.ts";

export interface Located<T> {
  readonly value: T;
  readonly at: Position;
}

/** A block with its attributes evaluated. */
export interface Section extends Located<ValueMap> {
  readonly label: string;
}

const IN_TERRAFORM = ["extra_arguments", "before_hook", "after_hook", "error_hook"] as const;
const IN_ERRORS = ["retry", "ignore"] as const;

type BlockType = (typeof IN_TERRAFORM | typeof IN_ERRORS)[number] | "generate" | "remote_state" | "exclude";

/** A unit's merged configuration, evaluated as far as it can be before a run. */
export interface Settings {
  readonly config: Config;
  /** Those of the top level, and `source`. */
  readonly attributes: ReadonlyMap<string, Located<Value>>;
  /** For each file, the maps that make up its `inputs`, later over earlier. */
  readonly inputs: ReadonlyMap<Layer, readonly Located<Value>[]>;
  readonly edges: readonly Edge[] | Gap;
  /** The text of each local that was used, by its name. These name the vars of the new project. */
  readonly locals: ReadonlyMap<string, string>;
  /** Throws a `Gap` where the blocks of that type can't be told. */
  sections(type: BlockType): readonly Section[];
}

export async function readSettings(config: Config): Promise<Settings> {
  const { merged } = config;
  const { at } = config.own.file;
  const finders: (readonly [BlockType, () => Promise<readonly (LazySection | undefined)[]>])[] = [
    ...IN_TERRAFORM.map((type) => [type, async () => merged.inTerraform(type)] as const),
    ...IN_ERRORS.map((type) => [type, async () => merged.errors()?.blocks(type) ?? []] as const),
    ["generate", () => merged.generateBlocks()],
    ["remote_state", async () => [await merged.remoteState()]],
    ["exclude", async () => [merged.last("exclude")]],
  ];
  const blocks = new Map<BlockType, readonly Section[] | Gap>();
  for (const [type, find] of finders) {
    const read = async (): Promise<Section[]> =>
      inTurn(
        (await find()).filter((one) => one !== undefined),
        evaluated,
      );
    blocks.set(type, await orGap(at, read));
  }

  const attributes = new Map<string, Located<Value>>();
  const source = merged.terraform()?.fields.get("source");
  for (const [name, cell] of [...merged.layers.flatMap(({ top }) => [...top.fields]), ["source", source] as const]) {
    if (cell === undefined || ["inputs", "generate", "remote_state"].includes(name)) continue;
    const value = await valueIn(cell);
    if (value !== null && value !== "") attributes.set(name, { value, at: cell.at });
  }

  const inputs = new Map<Layer, Located<Value>[]>();
  for (const layer of merged.layers) {
    const pieces = await inTurn(config.inputs().piecesOf(layer), async ({ key, cell }) => {
      const value = await valueIn(cell);
      return { value: key === undefined ? value : Object.fromEntries([[key, value]]), at: cell.at };
    });
    inputs.set(layer, pieces);
  }

  const edges = await orGap(at, () => edgesOf(config));
  const sections = (type: BlockType): readonly Section[] => {
    const found = blocks.get(type) ?? [];
    if (found instanceof Gap) throw found;
    return found;
  };
  return { config, attributes, inputs, edges, locals: localsOf(config), sections };
}

async function valueIn(cell: Cell): Promise<Value> {
  return orGap(cell.at, async () => traced(await cell.value()));
}

async function evaluated({ label, at, fields }: LazySection): Promise<Section> {
  const entries = await inTurn([...fields], async ([name, cell]) => [name, await valueIn(cell)] as const);
  return { label, at, value: Object.fromEntries(entries) };
}

/** Where several files have a local of one name, the file that was read last names it, as an `env.hcl` is. */
function localsOf({ opened }: Config): Map<string, string> {
  const cells = [...opened.values()].flatMap(({ layers }) => layers.flatMap(({ locals }) => [...locals]));
  return new Map(cells.flatMap(([name, { result }]) => (typeof result === "string" ? [[name, result] as const] : [])));
}
