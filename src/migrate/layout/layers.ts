import { basename } from "node:path";
import { groupBy } from "../../core/group-by.ts";
import { cached } from "../../core/once.ts";
import { isMap, type Value, type ValueMap } from "../../core/values.ts";
import { Formula, fingerprint, residuals, typeOf } from "../symbolic/term.ts";
import { commonFolder, descend, pathsOf, Subject, sharedForm, sharedForms } from "./hoist.ts";
import { identifier, unique } from "./names.ts";

/** Settings here have been through `print`. */
export interface EnvironmentPlan {
  readonly name: string;
  /** Its `state`, and its clouds' settings. */
  readonly settings: ValueMap;
  /** Strings that may become its vars, where that lets a value be written once. */
  readonly candidates: ReadonlyMap<string, string>;
  readonly stacks: readonly StackPlan[];
}

export interface StackPlan {
  readonly name: string;
  readonly settings: ValueMap;
  /** The variables of its module, if they are known. */
  readonly declared?: ReadonlySet<string>;
}

export interface Entry {
  readonly path: readonly string[];
  readonly value: Value;
  readonly tag?: "!replace" | "!unset";
}

/** What to write in each folder under `live/`, which is itself the empty string. */
export type Layers = Map<string, Entry[]>;

const ALL = 1;
const MOST = 0.6;
const HALF = 0.5;
const LEAST_FOR_TEMPLATE = 3;

class Stack extends Subject {
  constructor(
    readonly plan: StackPlan,
    environment: Subject,
  ) {
    super(environment.folders, plan.settings, new Map([["stack.name", plan.name], ...environment.names]));
  }
}

/** Factors complete settings into layers that give exactly those settings back, with as little as possible written twice. */
export function factor(plans: readonly EnvironmentPlan[]): Layers {
  const environments = plans.map(({ name, settings, candidates }) => {
    const vars = [...candidates].map(([key, value]) => [`vars.${key}`, value] as const);
    return new Subject(
      name.split("/"),
      settings,
      new Map([["env.name", name], ["env.slug", name.replaceAll("/", "-")], ...vars]),
    );
  });
  const stacks = plans.flatMap((plan, index) =>
    plan.stacks.map((stack) => new Stack(stack, environments[index] as Subject)),
  );
  const writer = new LayerWriter(environments);

  writer.writeDown(environments, [], ALL);
  writer.writeDefaults(stacks);
  const namesakes = groupBy(stacks, ({ plan }) => plan.name);
  const templateNames = new Set(namesakes.keys());
  const sourcesOf = (group: readonly Stack[]): Value[] => group.map(({ plan }) => plan.settings.source ?? null);
  const families = groupBy([...namesakes.values()], (group) => [...new Set(sourcesOf(group).map(fingerprint))].join());
  for (const family of families.values()) {
    const base = family.length > 1 ? writer.writeFamily(family.flat(), templateNames) : undefined;
    for (const group of family) writer.writeStack(group, base);
  }

  const used = new Set(
    [...writer.layers.values()]
      .flat()
      .flatMap(({ value }) => [...residuals(value)].map((item) => item instanceof Formula && item.pieces[0])),
  );
  const withVars = plans.map(({ name, candidates }) => {
    const vars = [...candidates].filter(([key]) => used.has(`vars.${key}`));
    return new Subject(name.split("/"), vars.length > 0 ? { vars: Object.fromEntries(vars) } : {}, new Map());
  });
  writer.writeDown(withVars, [], ALL);
  return writer.layers;
}

class LayerWriter {
  readonly layers: Layers;
  /** How many environments stand in or below each folder. */
  readonly #sizes = new Map<string, number>();

  constructor(environments: readonly Subject[]) {
    this.layers = new Map(environments.map(({ folders }) => [folders.join("/"), []]));
    descend(environments, 0, (folder, below) => this.#sizes.set(folder.join("/"), below.length));
  }

  /** Writes what subjects share as high up as it holds, and the rest in their own environments. */
  writeDown(subjects: readonly Subject[], prefix: readonly string[], share: number, depth = 0): void {
    descend(subjects, depth, (folder, below) => {
      const [only] = below;
      if (only?.folders.length === folder.length) this.writeRest(only, prefix);
      else if (this.isComplete(folder, below)) this.writeAll(folder, prefix, below, sharedForms(below, share));
    });
  }

  /**
   * A default must suit several different stacks, and never says what a stack is or whether it runs.
   * One for an input reaches only the modules that declare it.
   */
  writeDefaults(stacks: readonly Stack[]): void {
    descend(stacks, 0, (folder, below) => {
      for (const path of pathsOf(below)) {
        const [key, input = ""] = JSON.parse(path) as string[];
        if (key === "source" || key === "depends_on" || key === "enabled") continue;
        const reached = key === "inputs" ? below.filter(({ plan }) => plan.declared?.has(input) ?? true) : below;
        if (reached.length < below.length * HALF) continue;
        if (new Set(reached.filter(({ wanted }) => wanted.has(path)).map(({ plan }) => plan.name)).size < 2) continue;
        // A module that only happens to have a variable of the same name must not get a default by surprise.
        const form = sharedForm(reached, path, key === "inputs" ? ALL : MOST);
        if (form !== undefined) this.write(folder, ["defaults"], reached, path, form);
      }
    });
  }

  /** Different stacks of one module get a template, if they share enough. Gives its name. */
  writeFamily(family: readonly Stack[], taken: Set<string>): string | undefined {
    const shared = sharedForms(family, MOST);
    if (shared.size < LEAST_FOR_TEMPLATE) return undefined;
    const { source } = (family[0] as Stack).plan.settings;
    const name = unique(identifier(typeof source === "string" ? basename(source.replace(/\?.*/, "")) : "base"), taken);
    this.writeAll(commonFolder(family), ["templates", name], family, shared);
    return name;
  }

  /** Writes the stacks of one name. If some environments lack it, it is a template that the others extend. */
  writeStack(group: readonly Stack[], base: string | undefined): void {
    const { name } = (group[0] as Stack).plan;
    const top = commonFolder(group);
    const shared = this.isComplete(top, group) ? new Map() : sharedForms(group, HALF);
    if (shared.size > 0 && base) this.add(top, { path: ["templates", name, "extends"], value: base });
    this.writeAll(top, ["templates", name], group, shared);

    const template = shared.size > 0 ? name : base;
    const entry = template
      ? { path: ["stacks", name, "extends"], value: template }
      : { path: ["stacks", name], value: {} };
    const declared = new Set<Stack>();
    descend(group, top.length, (folder, below) => {
      if (!this.isComplete(folder, below) || below.some((stack) => declared.has(stack))) return;
      this.add(folder, entry);
      for (const stack of below) declared.add(stack);
    });
    this.writeDown(group, ["stacks", name], HALF, top.length);
  }

  private isComplete(folder: readonly string[], subjects: readonly Subject[]): boolean {
    return this.#sizes.get(folder.join("/")) === subjects.length;
  }

  private writeAll(
    folder: readonly string[],
    prefix: readonly string[],
    subjects: readonly Subject[],
    forms: ReadonlyMap<string, Value>,
  ): void {
    for (const [path, form] of forms) this.write(folder, prefix, subjects, path, form);
  }

  private writeRest(subject: Subject, prefix: readonly string[]): void {
    for (const [path, value] of subject.wanted) {
      if (!subject.isRight(path)) this.write(subject.folders, prefix, [subject], path, value);
    }
    for (const path of subject.inherited.keys()) {
      if (!subject.wanted.has(path))
        this.add(subject.folders, { path: [...prefix, ...JSON.parse(path)], value: null, tag: "!unset" });
    }
  }

  private write(
    folder: readonly string[],
    prefix: readonly string[],
    subjects: readonly Subject[],
    path: string,
    form: Value,
  ): void {
    // Two maps would merge, where one is meant to take the other's place.
    const merges = mayBeMap(form) && subjects.some(({ inherited }) => mayBeMap(inherited.get(path)));
    this.add(folder, { path: [...prefix, ...JSON.parse(path)], value: form, tag: merges ? "!replace" : undefined });
    for (const { inherited } of subjects) inherited.set(path, form);
  }

  private add(folder: readonly string[], entry: Entry): void {
    cached(this.layers, folder.join("/"), () => []).push(entry);
  }
}

function mayBeMap(form: Value | undefined): boolean {
  return isMap(form) || (form instanceof Formula && (typeOf(form) ?? "map") === "map");
}
