import { dirname, join, resolve } from "node:path";
import type { Position } from "../../core/diagnostics.ts";
import { cached, once } from "../../core/once.ts";
import { mapEntries } from "../../core/values.ts";
import { attempt, evaluate, needed, type Scope } from "../hcl/evaluate.ts";
import { access } from "../hcl/operators.ts";
import { type Block, type Body, blocksOf, type Expression } from "../hcl/syntax.ts";
import { Gap, map, Outputs, Stuck, type Term, type TermMap, text, truth } from "../hcl/term.ts";
import { callTerragrunt, type UnitContext } from "./functions.ts";
import { mergeInputs } from "./merge-inputs.ts";
import { literalsOf, readVariableFile } from "./variable-file.ts";

const MAX_READ_DEPTH = 32;

export interface Located<T> {
  readonly value: T;
  readonly at: Position;
}

/** A block with its attributes evaluated. */
export interface Section extends Located<TermMap> {
  readonly label: string;
}

export interface Include {
  readonly label: string;
  readonly strategy: string;
  readonly config: Config;
}

/** One Terragrunt file, evaluated on demand, as merged with the files that it includes. */
export class Config {
  /** What `get_terragrunt_dir()` gives: an included file is evaluated in its includer's folder. */
  readonly dir: string;
  readonly body: Body;
  readonly scope: Scope;
  readonly #locals = new Map<string, Term | undefined>();
  readonly #read = new Map<string, TermMap>();
  #including = false;

  constructor(
    readonly file: string,
    readonly unit: UnitContext,
    readonly includer?: Config,
    private readonly depth = 0,
  ) {
    this.dir = includer?.dir ?? dirname(file);
    this.body = unit.repository.parse(file);
    this.scope = {
      variable: (name, member) => this.variable(name, member),
      call: (name, args, at) => callTerragrunt(this, name, args, at),
      literal: literalsOf(unit.repository, file),
    };
  }

  /** Throws a `Gap` if an include can't be read. */
  readonly includes = once((): readonly Include[] => {
    if (this.#including) throw new Stuck("the path of an include can't depend on an include", "error");
    const blocks = blocksOf(this.body, "include");
    if (this.includer && blocks[0]) throw new Gap("Terragrunt allows one level of includes", blocks[0].at, "error");
    this.#including = true;
    try {
      return blocks.map((block) => {
        const { label, value, at } = this.section(block);
        const config = attempt(at, () => {
          return new Config(resolve(this.dir, text(needed(value.path ?? null))), this.unit, this, this.depth);
        });
        if (config instanceof Gap) throw config;
        return { label, strategy: text(value.merge_strategy ?? "shallow"), config };
      });
    } finally {
      this.#including = false;
    }
  });

  /** The files whose settings count, later over earlier. */
  layers(): Config[] {
    return [...this.merging().map(({ config }) => config), this];
  }

  attribute(...path: string[]): Located<Term> | undefined {
    for (const layer of this.layers().toReversed()) {
      const expression = layer.bodiesAt(path.slice(0, -1))[0]?.attributes.get(path.at(-1) as string);
      if (expression) return { value: evaluate(expression, layer.scope), at: expression.at };
    }
    return undefined;
  }

  /** The blocks at a path such as `terraform`, `before_hook`. A later one takes the place of its namesake. */
  sections(...path: string[]): Section[] {
    const all = this.layers().flatMap((layer) => layer.ownSections(...path));
    return [...new Map(all.map((section) => [section.label, section])).values()];
  }

  ownSections(...path: string[]): Section[] {
    const type = path.at(-1) as string;
    return this.bodiesAt(path.slice(0, -1)).flatMap((body) => {
      const attribute = body.attributes.get(type);
      const blocks = blocksOf(body, type).map((block) => this.section(block));
      return attribute ? [...blocks, ...this.sectionsFromAttribute(type, attribute)] : blocks;
    });
  }

  /** A deep merge joins two `dependency` blocks of one name, where a shallow one replaces. */
  readonly dependencies = once((): readonly Section[] => {
    const merged = new Map(this.ownSections("dependency").map((section) => [section.label, section]));
    for (const { strategy, config } of this.merging().toReversed()) {
      for (const below of config.ownSections("dependency")) {
        const above = merged.get(below.label);
        if (!above) merged.set(below.label, below);
        else if (strategy === "deep") merged.set(below.label, { ...above, value: { ...below.value, ...above.value } });
      }
    }
    return [...merged.values()];
  });

  /** `spread` turns a file's `inputs` into a map where it can. */
  inputs(spread: (inputs: Term, at: Position) => Term = (inputs) => inputs): Term {
    const own = (config: Config): Term => {
      const expression = config.body.attributes.get("inputs");
      return expression ? spread(evaluate(expression, config.scope), expression.at) : {};
    };
    return this.merging().reduceRight(
      (above, { strategy, config }) => mergeInputs(own(config), above, strategy === "deep"),
      own(this),
    );
  }

  /** What `read_terragrunt_config` gives for another file. */
  read(file: string): TermMap {
    if (this.depth >= MAX_READ_DEPTH) throw new Stuck("these files read each other in a loop", "error");
    if (file.endsWith(".values.hcl")) return readVariableFile(this.unit.repository, file);
    return cached(this.#read, file, () => new Config(file, this.unit, undefined, this.depth + 1).exposed());
  }

  private merging(): Include[] {
    return this.includes().filter(({ strategy }) => strategy !== "no_merge");
  }

  private bodiesAt(path: readonly string[]): Body[] {
    return path.reduce<Body[]>((bodies, type) => bodies.flatMap((body) => blocksOf(body, type)), [this.body]);
  }

  private section(block: Block): Section {
    const entries = [...block.attributes].filter(([name]) => !name.startsWith("mock_outputs"));
    const value = Object.fromEntries(entries.map(([name, expression]) => [name, evaluate(expression, this.scope)]));
    return { label: block.labels[0] ?? "", value, at: block.at };
  }

  /** `remote_state` and `generate` may be assigned, usually from another file. */
  private sectionsFromAttribute(type: string, expression: Expression): Section[] {
    const { at } = expression;
    const value = map(needed(evaluate(expression, this.scope)));
    if (type !== "generate") return [{ label: "", value, at }];
    return Object.entries(value).map(([label, entry]) => ({ label, value: map(needed(entry)), at }));
  }

  /** The file as another sees it. Its parts are lazy: `inputs` may need what is itself waiting for `locals`. */
  private readonly exposed = once((): TermMap => {
    const labelled = (sections: readonly Section[], read: (section: Section) => Term): TermMap =>
      Object.fromEntries(sections.map((section) => [section.label, read(section)]));
    const parts: Record<string, () => Term> = {
      locals: () => this.allLocals(),
      inputs: () => this.inputs(),
      dependency: () => labelled(this.dependencies(), (section) => this.dependencyValue(section)),
      generate: () => labelled(this.sections("generate"), (section) => section.value),
      remote_state: () => this.sections("remote_state")[0]?.value ?? null,
      terraform: () => ({ source: this.attribute("terraform", "source")?.value ?? null }),
    };
    for (const name of this.body.attributes.keys()) parts[name] ??= () => this.attribute(name)?.value ?? null;
    return Object.defineProperties(
      {},
      mapEntries(parts, (read) => ({ enumerable: true, get: once(read) })),
    );
  });

  private variable(name: string, member?: string): Term {
    if (name === "local" && member !== undefined) return this.local(member);
    const whole = this.wholeVariable(name);
    return member === undefined ? whole : access(whole, member);
  }

  private wholeVariable(name: string): Term {
    const root = this.includer ?? this;
    switch (name) {
      case "local":
        return this.allLocals();
      case "include": {
        const [first, second] = this.includes();
        if (first?.label === "" && !second) return first.config.exposed();
        return Object.fromEntries(this.includes().map(({ label, config }) => [label, config.exposed()]));
      }
      case "dependency": {
        // An exposed file that isn't merged still has its own.
        const sections = [...(this.includer ? this.dependencies() : []), ...root.dependencies()];
        return Object.fromEntries(sections.map((section) => [section.label, this.dependencyValue(section)]));
      }
      case "feature":
        return Object.fromEntries(
          [...this.sections("feature"), ...root.sections("feature")].map(({ label, value, at }) => {
            this.unit.note(`the feature flag "${label}" is fixed at its default`, at);
            return [label, { value: value.default ?? null }];
          }),
        );
      case "values":
        return this.values();
      default:
        throw new Stuck(`there is no variable "${name}"`, "error");
    }
  }

  private values(): Term {
    const { repository } = this.unit;
    const dir = dirname(this.file);
    return repository.mounts.get(dir)?.values ?? readVariableFile(repository, join(dir, "terragrunt.values.hcl"));
  }

  private dependencyValue({ label, value, at }: Section): TermMap {
    const outputs = attempt(at, () => {
      if (!truth(needed(value.enabled ?? true)) || truth(needed(value.skip_outputs ?? false))) {
        throw new Stuck(`the outputs of "${label}" are only its mocks, and stackctl has no mocks`);
      }
      return new Outputs(unitFolder(this.dir, value.config_path ?? null), at);
    });
    return { ...value, outputs };
  }

  private allLocals(): TermMap {
    const names = blocksOf(this.body, "locals").flatMap((block) => [...block.attributes.keys()]);
    return Object.fromEntries(names.map((name) => [name, this.local(name)]));
  }

  private local(name: string): Term {
    const expression = blocksOf(this.body, "locals")
      .find((block) => block.attributes.has(name))
      ?.attributes.get(name);
    if (!expression) throw new Stuck(`there is no local "${name}"`, "error");
    if (!this.#locals.has(name)) {
      this.#locals.set(name, undefined);
      const value = evaluate(expression, this.scope);
      this.#locals.set(name, value);
      if (typeof value === "string" && !this.unit.locals.has(name)) this.unit.locals.set(name, value);
    }
    const value = this.#locals.get(name);
    if (value === undefined) throw new Stuck(`the local "${name}" refers to itself`, "error");
    return value;
  }
}

/** The folder that a dependency's path names, directly or through its file. */
export function unitFolder(from: string, path: Term): string {
  const target = resolve(from, text(needed(path)));
  return target.endsWith(".hcl") ? dirname(target) : target;
}
