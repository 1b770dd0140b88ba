import { type Position, suggest } from "../core/diagnostics.ts";
import { field, mapEntries, mapLeaves, markSecret, type Value, type ValueMap } from "../core/values.ts";
import { andThen, type Eventually, force, inTurn, invalid, Lazy } from "../hcl/index.ts";
import { Cell } from "./cell.ts";
import type { Inputs } from "./inputs.ts";
import { fieldOf, type Layer, type Section, valuesOf } from "./layer.ts";
import type { Merged } from "./merge.ts";
import { outputsOf } from "./outputs.ts";
import { SCALARS, type Shape, TERRAFORM, UNIT } from "./schema.ts";

/** An entry that gives undefined is not there. */
type Entries = Readonly<Record<string, () => Eventually<Value | Lazy | undefined>>>;

/** What Terragrunt shows for an attribute that is not set, where that is not null. */
const DEFAULTS: Readonly<Record<string, ValueMap>> = {
  generate: { hcl_fmt: null, if_disabled: "skip", comment_prefix: "# ", disable_signature: false, disable: false },
  remote_state: { disable_init: false, disable_dependency_optimization: false },
  exclude: { no_run: false, exclude_dependencies: false },
  ignore: { message: "", signals: {} },
  engine: { version: "", type: "" },
};

export function lazyEntries(owner: string, entries: Entries): Lazy {
  return new Lazy(
    (name) =>
      andThen(field(entries, name)?.(), (value) => {
        if (value !== undefined) return value;
        const others = Object.keys(entries).filter((other) => other !== name);
        throw invalid(`${owner} has no "${name}"`, { hint: field(entries, name) ? undefined : suggest(name, others) });
      }),
    async (at) => {
      const present = await inTurn(Object.entries(entries), async ([name, entry]) => {
        const value = await entry();
        return value === undefined ? [] : [[name, await force(value, at)] as const];
      });
      return Object.fromEntries(present.flat());
    },
  );
}

/** The variable `dependency`. `from` is the folder that relative paths start from. */
export function exposeDependencies({ reading }: Layer, blocks: readonly Section[], from: string): Lazy {
  const one = (block: Section): Lazy => {
    const { skip_outputs, ...fields } = fieldsOf(block, UNIT.blocks?.dependency as Shape);
    return lazyEntries(`dependency.${block.label}`, {
      ...fields,
      skip: () => fieldOf(block, "skip_outputs"),
      name: () => block.label,
      inputs: () => null,
      outputs: () => outputsOf(reading, block, from),
    });
  };
  return lazyEntries("dependency", Object.fromEntries(blocks.map((block) => [block.label, () => one(block)])));
}

/** A configuration as `read_terragrunt_config` and an exposed `include` give it, and as `terragrunt render` shows it. */
export function expose(merged: Merged, inputs: () => Inputs, from: string): Lazy {
  const { own } = merged;
  const owner = own.file.at.file;
  const block = (type: string, section: Section | undefined): Lazy | undefined => {
    const defaults = field(DEFAULTS, type) ?? {};
    const shape = field(UNIT.blocks ?? {}, type) as Shape;
    const fields =
      section &&
      mapEntries(fieldsOf(section, shape), (get, name) => async () => (await get()) ?? field(defaults, name) ?? null);
    return fields && lazyEntries(type, { ...mapEntries(defaults, (value) => () => value), ...fields });
  };
  const labelled = (type: string, sections: readonly Section[], each: (section: Section) => Lazy | undefined): Lazy =>
    lazyEntries(type, Object.fromEntries(sections.map((section) => [section.label, () => each(section)])));
  const named =
    (shape: Shape) =>
    (section: Section): Lazy =>
      lazyEntries(section.label, { ...fieldsOf(section, shape), name: () => section.label });

  const lazy = lazyEntries(owner, {
    ...mapEntries(SCALARS, (kind, name) => async () => {
      const cell = await merged.scalar(name as keyof typeof SCALARS);
      if (cell === undefined) return { string: "", number: null, bool: undefined }[kind];
      return name === "iam_web_identity_token" ? markSecret(await cell.value()) : cell.value();
    }),
    locals: () => (own.locals.size === 0 ? null : exposeLocals(own)),
    inputs: () => (inputs().isSet ? exposeInputs(inputs(), owner) : null),
    dependency: () => exposeDependencies(own, merged.dependencyBlocks(), from),
    dependencies: async () => {
      const lists = await inTurn(merged.orderingPaths(), (cell) => cell.value());
      return lists.length === 0 ? null : { paths: [...new Set(lists.flatMap((paths) => paths ?? []))] };
    },
    terraform: () => {
      const section = merged.terraform();
      if (section === undefined) return undefined;
      const fields = fieldsOf(section, TERRAFORM);
      const blocks = mapEntries<Shape, () => Lazy>(
        TERRAFORM.blocks,
        (shape, type) => () => labelled(type, section.blocks(type), named(shape)),
      );
      const ifSet = (name: string) => async () => (await fieldOf(section, name)) ?? undefined;
      const optional = { update_source_with_cas: ifSet("update_source_with_cas"), mutable: ifSet("mutable") };
      return lazyEntries("terraform", { ...fields, ...optional, ...blocks });
    },
    remote_state: async () => block("remote_state", await merged.remoteState()),
    generate: async () => labelled("generate", await merged.generateBlocks(), (section) => block("generate", section)),
    feature: () => labelled("feature", merged.features(), named(UNIT.blocks?.feature as Shape)),
    exclude: () => block("exclude", merged.last("exclude")),
    engine: () => block("engine", merged.last("engine")),
    errors: () => {
      const section = merged.errors();
      const list = (shape: Shape, type: string) => (): Eventually<Value | undefined> => {
        const rules = section?.blocks(type) ?? [];
        if (rules.length === 0) return type === "ignore" ? undefined : null;
        return inTurn(rules, async (rule) => {
          const values = (await named(shape)(rule).whole(rule.at)) as ValueMap;
          return mapEntries(values, (value, name) => value ?? field(field(DEFAULTS, type) ?? {}, name) ?? null);
        });
      };
      return section && lazyEntries("errors", mapEntries(UNIT.blocks?.errors?.blocks ?? {}, list));
    },
  });
  // Two files that read each other whole would otherwise never end.
  const whole = new Cell(own.reading.trail, { name: owner, at: own.file.at, text: "" }, () => lazy.whole(own.file.at));
  return new Lazy(lazy.attribute, () => whole.value());
}

function fieldsOf(section: Section, { required, optional }: Shape): Record<string, () => Promise<Value>> {
  return mapEntries({ ...required, ...optional }, (_, name) => () => fieldOf(section, name));
}

/** Terragrunt passes these through JSON, so a set comes out as a list. A copy of a value has the same effect. */
function asJson<T extends Value | Lazy>(value: T): T | Value {
  return value instanceof Lazy ? value : mapLeaves(value, (leaf) => leaf);
}

function exposeLocals({ locals, file }: Layer): Lazy {
  return new Lazy(
    async (name) => {
      const cell = locals.get(name);
      if (cell) return asJson(await cell.get());
      throw invalid(`${file.at.file} has no local "${name}"`, { hint: suggest(name, locals.keys()) });
    },
    async () => asJson(await valuesOf(locals)),
  );
}

function exposeInputs(inputs: Inputs, owner: string): Lazy {
  return new Lazy(
    async (name: string, at: Position) => {
      const cell = await inputs.cell(name);
      if (cell) return asJson(await cell.value());
      throw invalid(`${owner} has no input "${name}"`, { at, hint: suggest(name, (await inputs.names()).names) });
    },
    async () => asJson(await inputs.whole()),
  );
}
