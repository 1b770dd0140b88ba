import { kept } from "../../core/once.ts";
import { Formula, isTermMap, residuals, type Term, type TermMap, typeOf } from "../hcl/term.ts";
import { descend, pathsOf, Subject, sharedForm } from "./hoist.ts";

/** Settings here have been through `print`. */
export interface EnvironmentPlan {
  readonly name: string;
  /** Its `state` and `aws`. */
  readonly settings: TermMap;
  /** Strings that may become its vars, where that lets a value be written once. */
  readonly candidates: ReadonlyMap<string, string>;
  readonly stacks: readonly StackPlan[];
}

export interface StackPlan {
  readonly name: string;
  readonly settings: TermMap;
  /** The variables of its module, if they are known. */
  readonly declared?: ReadonlySet<string>;
}

export interface Entry {
  readonly path: readonly string[];
  readonly value: Term;
  readonly tag?: "!replace" | "!unset";
}

/** What to write in each folder under `live/`, which is itself the empty string. */
export type Layers = Map<string, Entry[]>;

const ALL = 1;
const MOST = 0.6;
const HALF = 0.5;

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
  const namesakes = new Map<string, Stack[]>();
  for (const stack of stacks) kept(namesakes, stack.plan.name, () => []).push(stack);
  for (const [name, group] of namesakes) writer.writeStack(name, group);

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
      else if (this.isComplete(folder, below)) this.writeShared(folder, prefix, below, share);
    });
  }

  /** A default must suit several different stacks. One for an input reaches only the modules that declare it. */
  writeDefaults(stacks: readonly Stack[]): void {
    descend(stacks, 0, (folder, below) => {
      for (const path of pathsOf(below)) {
        const [key, input = ""] = JSON.parse(path) as string[];
        if (key === "depends_on" || key === "enabled") continue;
        const reached = key === "inputs" ? below.filter(({ plan }) => plan.declared?.has(input) ?? true) : below;
        if (new Set(reached.filter(({ wanted }) => wanted.has(path)).map(({ plan }) => plan.name)).size < 2) continue;
        // A module that only happens to have a variable of the same name must not get a default by surprise.
        const form = sharedForm(reached, path, key === "inputs" ? ALL : MOST);
        if (form !== undefined) this.write(folder, ["defaults"], reached, path, form);
      }
    });
  }

  /** A stack that some environments lack is a template, which the others extend. */
  writeStack(name: string, group: readonly Stack[]): void {
    const [first] = group as [Stack];
    const shared = first.folders.findIndex((folder, index) => group.some(({ folders }) => folders[index] !== folder));
    const top = shared < 0 ? first.folders : first.folders.slice(0, shared);
    const templated = !this.isComplete(top, group) && this.writeShared(top, ["templates", name], group, HALF);
    descend(group, top.length, (folder, below) => {
      const highest =
        folder.length === top.length ||
        this.#sizes.get(folder.slice(0, -1).join("/")) !== this.countUnder(folder.slice(0, -1), group);
      if (!highest || !this.isComplete(folder, below)) return;
      this.add(
        folder,
        templated ? { path: ["stacks", name, "extends"], value: name } : { path: ["stacks", name], value: {} },
      );
    });
    this.writeDown(group, ["stacks", name], HALF, top.length);
  }

  private countUnder(folder: readonly string[], subjects: readonly Subject[]): number {
    return subjects.filter(({ folders }) => folder.every((name, index) => folders[index] === name)).length;
  }

  private isComplete(folder: readonly string[], subjects: readonly Subject[]): boolean {
    return this.#sizes.get(folder.join("/")) === subjects.length;
  }

  /** Says whether anything was written. */
  private writeShared(
    folder: readonly string[],
    prefix: readonly string[],
    subjects: readonly Subject[],
    share: number,
  ): boolean {
    let written = false;
    for (const path of pathsOf(subjects).filter((item) => subjects.every(({ wanted }) => wanted.has(item)))) {
      const form = sharedForm(subjects, path, share);
      if (form === undefined) continue;
      this.write(folder, prefix, subjects, path, form);
      written = true;
    }
    return written;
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
    form: Term,
  ): void {
    // Two maps would merge, where one is meant to take the other's place.
    const merges = mayBeMap(form) && subjects.some(({ inherited }) => mayBeMap(inherited.get(path)));
    this.add(folder, { path: [...prefix, ...JSON.parse(path)], value: form, tag: merges ? "!replace" : undefined });
    for (const { inherited } of subjects) inherited.set(path, form);
  }

  private add(folder: readonly string[], entry: Entry): void {
    kept(this.layers, folder.join("/"), () => []).push(entry);
  }
}

function mayBeMap(form: Term | undefined): boolean {
  return isTermMap(form) || (form instanceof Formula && (typeOf(form) ?? "map") === "map");
}
