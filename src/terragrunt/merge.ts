import { failure } from "../core/diagnostics.ts";
import { once } from "../core/once.ts";
import { field, hasSecret, isList, isMap, markSecret, Secret, Unknown, type Value, waitsFor } from "../core/values.ts";
import { Cell } from "./cell.ts";
import { fieldOf, type Layer, type Section } from "./layer.ts";
import type { SCALARS, TERRAFORM } from "./schema.ts";

/** An included file that is merged under the unit. */
export interface Below {
  readonly layer: Layer;
  readonly deep: boolean;
}

type Combine<T> = (below: T, above: T, deep: boolean) => T;
/** How two values of one attribute become one. */
type Rules = Readonly<Record<string, (below: Value, above: Value) => Value>>;

const join = (first: Value, second: Value): Value => [first, second].flatMap((list) => (list === null ? [] : list));
const keepBelow = (below: Value): Value => below;

const DEEP_DEPENDENCY: Rules = {
  config_path: (below, above) => above || below,
  mock_outputs: (below, above) => (above === null ? below : mergeDeeply(below, above)),
  mock_outputs_allowed_terraform_commands: join,
};
const DEEP_ERRORS: Rules = {
  retryable_errors: (below, above) => [...new Set(join(below, above) as Value[])].sort(),
  ignorable_errors: (below, above) => [...new Set(join(below, above) as Value[])].sort(),
  signals: (below, above) => (isMap(below) && isMap(above) ? { ...below, ...above } : (above ?? below)),
};
const DEEP_COPY: Rules = {
  include_in_copy: (below, above) => join(above, below),
  exclude_from_copy: (below, above) => join(above, below),
};
const SHALLOW_COPY: Rules = { include_in_copy: keepBelow, exclude_from_copy: keepBelow };

/** A file with the files that it includes, by Terragrunt's rule for each block. Only what is asked for is evaluated. */
export class Merged {
  constructor(
    readonly own: Layer,
    /** In the order of the `include` blocks. */
    readonly included: readonly Below[],
    readonly autoinclude?: Layer,
  ) {}

  /** Lowest first. */
  get layers(): Layer[] {
    return [...this.included.map(({ layer }) => layer), this.own, ...(this.autoinclude ? [this.autoinclude] : [])];
  }

  /** Undefined where no file sets it. As in Terragrunt, an empty string sets nothing. */
  async scalar(name: keyof typeof SCALARS): Promise<Cell | undefined> {
    for (const layer of this.layers.reverse()) {
      const cell = layer.top.fields.get(name);
      if (cell && ![null, ""].includes((await cell.value()) as string)) return cell;
    }
    return undefined;
  }

  readonly terraform = once((): Section | undefined =>
    this.#single("terraform", (below, above, deep) => {
      // A shallow merge keeps the copy rules of the included block alone, even where it has none.
      const fields = [...above.fields].filter(([name]) => deep || !Object.hasOwn(SHALLOW_COPY, name));
      const merged = this.#overlay(below, { ...above, fields: new Map(fields) }, DEEP_COPY);
      return { ...merged, blocks: (type) => byLabel(below.blocks(type), above.blocks(type), (_, upper) => upper) };
    }),
  );

  inTerraform(type: keyof (typeof TERRAFORM)["blocks"]): readonly Section[] {
    return this.terraform()?.blocks(type) ?? [];
  }

  readonly errors = once((): Section | undefined =>
    this.#single("errors", (below, above, deep) => {
      const both = (lower: Section, upper: Section): Section => this.#overlay(lower, upper, DEEP_ERRORS);
      return deep ? { ...above, blocks: (type) => byLabel(below.blocks(type), above.blocks(type), both) } : above;
    }),
  );

  /** A block that replaces that of an included file whole. */
  last(type: "exclude" | "engine"): Section | undefined {
    return this.#single(type, (_, above) => above);
  }

  async remoteState(): Promise<Section | undefined> {
    for (const layer of this.layers.reverse()) {
      const section = (await layer.sections("remote_state")).at(-1);
      if (section) return section;
    }
    return undefined;
  }

  readonly dependencyBlocks = once((): readonly Section[] =>
    this.#labelled("dependency", (below, above, deep) => (deep ? this.#overlay(below, above, DEEP_DEPENDENCY) : above)),
  );

  features(): readonly Section[] {
    return this.#labelled("feature", (below, above, deep) =>
      deep ? this.#overlay(below, above, { default: mergeDeeply }) : above,
    );
  }

  async generateBlocks(): Promise<readonly Section[]> {
    const own = new Map<Layer, readonly Section[]>();
    for (const layer of this.layers) own.set(layer, await layer.sections("generate"));
    return this.fold(
      (layer) => own.get(layer) ?? [],
      (lower, upper, deep) =>
        byLabel(lower, upper, (below, above) => {
          if (deep) return above;
          throw failure("invalid-unit", `two files have a generate block "${above.label}"`, {
            at: above.at,
            related: [{ note: "the included one", at: below.at }],
            hint: 'rename one, or give the include merge_strategy = "deep"',
          });
        }),
    );
  }

  /** The `paths` of every `dependencies` block. They add up under either strategy. */
  orderingPaths(): Cell[] {
    return this.layers.flatMap((layer) => layer.top.blocks("dependencies")[0]?.fields.get("paths") ?? []);
  }

  /** Terragrunt merges the autoinclude over the unit, the last include under that, and then each earlier one. */
  fold<T>(of: (layer: Layer) => T, combine: Combine<T>): T {
    const unit = this.autoinclude ? combine(of(this.own), of(this.autoinclude), false) : of(this.own);
    return this.included.reduceRight((above, { layer, deep }) => combine(of(layer), above, deep), unit);
  }

  #single(type: string, combine: Combine<Section>): Section | undefined {
    return this.fold(
      (layer): Section | undefined => layer.top.blocks(type)[0],
      (below, above, deep) => (below && above ? combine(below, above, deep) : (above ?? below)),
    );
  }

  #labelled(type: string, combine: Combine<Section>): readonly Section[] {
    return this.fold(
      (layer) => byLabel([], layer.top.blocks(type), (_, later) => later),
      (lower, upper, deep) => byLabel(lower, upper, (below, above) => combine(below, above, deep)),
    );
  }

  /** Attribute by attribute. Without a rule, the lower value is evaluated only if the upper one is null. */
  #overlay(below: Section, above: Section, rules: Rules): Section {
    const fields = new Map(below.fields);
    for (const [name, upper] of above.fields) {
      const rule = field(rules, name);
      const compute = async (): Promise<Value> =>
        rule ? rule(await fieldOf(below, name), await upper.value()) : ((await upper.value()) ?? fieldOf(below, name));
      const written = { ...upper.written, text: "" };
      fields.set(name, fields.has(name) ? new Cell(this.own.reading.trail, written, compute) : upper);
    }
    return { ...above, fields };
  }
}

/** A block takes the place of the lower one with its label. The others follow in their order. */
function byLabel(
  lower: readonly Section[],
  upper: readonly Section[],
  combine: (below: Section, above: Section) => Section,
): Section[] {
  const merged = [...lower];
  for (const section of upper) {
    const index = merged.findIndex(({ label }) => label === section.label);
    if (index === -1) merged.push(section);
    else merged[index] = combine(merged[index] as Section, section);
  }
  return merged;
}

/** Maps merge and lists join. Anything else is replaced. */
export function mergeDeeply(below: Value, above: Value): Value {
  const mayMerge = (value: Value): boolean =>
    value instanceof Secret ? mayMerge(value.reveal()) : value instanceof Unknown || isList(value) || isMap(value);
  if (!mayMerge(below) || !mayMerge(above)) return above;
  if (below instanceof Unknown || above instanceof Unknown) {
    return new Unknown(waitsFor([below, above]), hasSecret([below, above]));
  }
  if (below instanceof Secret) return markSecret(mergeDeeply(below.reveal(), above));
  if (above instanceof Secret) return markSecret(mergeDeeply(below, above.reveal()));
  if (isList(below) && isList(above)) return [...below, ...above];
  if (!isMap(below) || !isMap(above)) return above;
  const merged = Object.entries(above).map(([key, item]) => [key, mergeDeeply(field(below, key) ?? null, item)]);
  return { ...below, ...Object.fromEntries(merged) };
}
