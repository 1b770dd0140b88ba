import { basename, dirname, join, resolve } from "node:path";
import type { CloudSettings } from "../core/backend.ts";
import { failure, type Position } from "../core/diagnostics.ts";
import { cached, once } from "../core/once.ts";
import { field, hasUnknown, textOf, type Value } from "../core/values.ts";
import { blocksOf, type Eventually, inTurn, invalid, type Lazy } from "../hcl/index.ts";
import { autoincludeFile, fromStackFile, refuseIncludeIn } from "./autoinclude.ts";
import { Cell } from "./cell.ts";
import { needStackDependencies } from "./experiments.ts";
import { expose, exposeDependencies, lazyEntries } from "./expose.ts";
import { exposeFeatures } from "./features.ts";
import { type Site, terragruntFunction } from "./functions.ts";
import { awsSettingsOf } from "./identity.ts";
import { Inputs } from "./inputs.ts";
import {
  type Borrowed,
  fieldOf,
  knownField,
  Layer,
  lazyCells,
  type Section,
  type Surroundings,
  valuesOf,
} from "./layer.ts";
import { Merged } from "./merge.ts";
import { Reading } from "./reading.ts";
import { AUTOINCLUDE_FILE, type ParsedFile, STACK_FILE, VALUES_FILE } from "./repository.ts";
import { ATTRIBUTES, COMPONENTS, oneOf, type Shape, STACK, UNIT } from "./schema.ts";
import { redirect, workingDir } from "./source.ts";

export interface Include {
  readonly label: string;
  readonly layer: Layer;
  readonly strategy: "shallow" | "deep" | "no_merge";
  readonly exposed: boolean;
}

/** A `unit` or `stack` block, in a stack file or in a file that it includes. */
export interface WrittenComponent {
  readonly type: string;
  readonly block: Section;
  readonly file: ParsedFile;
}

const SHAPES: Readonly<Record<string, Shape>> = { [STACK_FILE]: STACK, [VALUES_FILE]: ATTRIBUTES };

/** A file that is read in its own right, with the files that it includes: a unit, a stack file, or one that they read. */
export class Config {
  readonly dir: string;
  readonly own: Layer;
  includes: readonly Include[] = [];
  autoinclude?: Layer;
  merged: Merged;
  /** The merge without the autoinclude, which the other files can't see. */
  unaided: Merged;
  /** Only a stack file has these. */
  components: readonly WrittenComponent[] = [];
  /** It is made on first use, which comes after the includes are known. */
  readonly inputs = once(() => new Inputs(this.merged));
  readonly exposed = once(() => expose(this.merged, this.inputs, this.dir));
  readonly #exposedIncludes = new Map<Include, Lazy>();
  #findingRole = false;

  private constructor(
    readonly reading: Reading,
    path: string,
    /** Every configuration that the reading has opened. The unit's own comes first. */
    readonly opened: Map<string, Config>,
    /** The folder of the unit or the stack file on whose behalf it is read. */
    readonly origin: string,
  ) {
    this.dir = dirname(path);
    const shape = field(SHAPES, basename(path)) ?? UNIT;
    this.own = this.#layer(reading.repository.parse(path, shape), shape);
    this.merged = this.unaided = new Merged(this.own, []);
  }

  static async open(
    reading: Reading,
    path: string,
    reader?: { readonly origin: string; readonly opened?: Map<string, Config> },
  ): Promise<Config> {
    const opened = reader?.opened ?? new Map<string, Config>();
    const origin = reader && basename(path) !== STACK_FILE ? reader.origin : dirname(path);
    const key = `${origin}\0${path}`;
    const known = opened.get(key);
    if (known) return known;
    await reading.repository.ready(path);
    const config = new Config(reading, path, opened, origin);
    opened.set(key, config);
    try {
      if (basename(path) === STACK_FILE) await config.#findComponents();
      else if (basename(path) !== VALUES_FILE) await config.#merge();
    } catch (thrown) {
      opened.delete(key);
      throw thrown;
    }
    return config;
  }

  /** Its own file and all that it includes, merged or not. */
  get layers(): Layer[] {
    return [...this.includes.map(({ layer }) => layer), this.own, ...(this.autoinclude ? [this.autoinclude] : [])];
  }

  /** Terragrunt evaluates every local before anything else, and units rely on that for checks and for commands. */
  async evaluateLocals(): Promise<void> {
    for (const config of this.opened.values()) {
      for (const layer of config.layers) for (const cell of layer.locals.values()) await cell.get();
    }
  }

  /** The `source` after `--source` and `--source-map`. Undefined where the unit's own folder is the module. */
  readonly source = once((): Cell | undefined => {
    const cell = this.merged.terraform()?.fields.get("source");
    return (
      cell &&
      new Cell(this.reading.trail, { ...cell.written, text: "" }, async () => {
        const value = await cell.value();
        const text = textOf(value);
        const redirected = text && redirect(text, this.reading.repository.host.flags);
        return redirected === text ? value : (redirected as string);
      })
    );
  });

  /** The folder in which Terragrunt would run it. */
  async workingDir(): Promise<Value> {
    const { flags } = this.reading.repository.host;
    const source = (await this.source()?.value()) ?? null;
    const downloads = flags.downloadDir ?? (await (await this.merged.scalar("download_dir"))?.value()) ?? null;
    if (hasUnknown(source)) return source;
    return hasUnknown(downloads) ? downloads : workingDir(textOf(source) || ".", this.dir, textOf(downloads));
  }

  /** Who a file's `get_aws_*` calls are made as. Any file but the unit's goes by its own `iam_role` alone. */
  async #awsSettings(path: string): Promise<CloudSettings> {
    const { repository, dir, options } = this.reading;
    const isSet = repository.host.flags.iam?.iam_role ?? this.layers.some(({ top }) => top.fields.has("iam_role"));
    if (this.#findingRole || !isSet) return {};
    // The role's ARN may be built from the caller's account, so it is found in a reading that assumes no role.
    const fresh = await Config.open(new Reading(repository, dir, options), this.own.file.path, { origin: this.origin });
    fresh.#findingRole = true;
    const other = fresh.layers.find((layer) => layer !== fresh.own && layer.file.path === path);
    return awsSettingsOf(other ? new Merged(other, []) : fresh.unaided);
  }

  async #merge(): Promise<void> {
    this.includes = await inTurn(this.own.top.blocks("include"), (block) => this.#include(block));
    const below = this.includes.flatMap(({ layer, strategy }) =>
      strategy === "no_merge" ? [] : { layer, deep: strategy === "deep" },
    );
    this.merged = this.unaided = new Merged(this.own, below);
    this.autoinclude = await this.#findAutoinclude();
    if (this.autoinclude === undefined) return;
    refuseIncludeIn(this.autoinclude);
    this.merged = new Merged(this.own, below, this.autoinclude);
  }

  /** The block of the stack file goes over a file that is already in the folder. */
  async #findAutoinclude(): Promise<Layer | undefined> {
    const { repository } = this.reading;
    const path = join(this.dir, AUTOINCLUDE_FILE);
    if (path === this.own.file.path) return undefined;
    const generator = repository.mounts.get(this.dir)?.hasAutoinclude ? await this.#generatorOf(this.dir) : undefined;
    const [block] = generator?.block.body ? blocksOf(generator.block.body, "autoinclude") : [];
    if (generator && block) {
      const file = autoincludeFile(block, generator.file, this.dir);
      return this.#layer(file, UNIT, { borrowed: fromStackFile(block, generator.stack) });
    }
    if (repository.keptKind(path) !== "file") return undefined;
    needStackDependencies(repository.host, AUTOINCLUDE_FILE, repository.topOf(repository.real(path)));
    return this.#layer(repository.parse(path, UNIT), UNIT);
  }

  /** The blocks of an included file are evaluated as if they stood in the stack file. */
  async #findComponents(): Promise<void> {
    const { repository } = this.reading;
    const included = await inTurn(this.own.top.blocks("include"), async (block) => {
      needStackDependencies(repository.host, `an include in ${STACK_FILE}`, block.at);
      const file = repository.parse(await this.#pathToInclude(block), COMPONENTS);
      return this.#layer(file, COMPONENTS, { borrowed: { scopeOf: () => this.own.scope } });
    });
    this.components = ["unit", "stack"].flatMap((type) =>
      [this.own, ...included].flatMap(({ top, file }) => top.blocks(type).map((block) => ({ type, block, file }))),
    );
    const seen = new Set<string>();
    for (const { type, block } of this.components) {
      const name = `${type} "${block.label}"`;
      if (seen.has(name)) throw failure("invalid-unit", `this stack has a second ${name} block`, { at: block.at });
      seen.add(name);
    }
  }

  /** The block that generates a folder, and its stack file. */
  async #generatorOf(dir: string): Promise<(WrittenComponent & { readonly stack: Layer }) | undefined> {
    const mount = this.reading.repository.mounts.get(dir);
    if (mount === undefined) return undefined;
    const { own, components } = await Config.open(this.reading, mount.stackFile, this);
    const found = components.find(({ type, block }) => type === mount.type && block.label === mount.label);
    return found && { ...found, stack: own };
  }

  async #pathToInclude(block: Section): Promise<string> {
    const { repository } = this.reading;
    const path = resolve(this.dir, (await knownField(block, "path")) as string);
    await repository.ready(path);
    if (repository.keptKind(path) === "file") return path;
    throw failure("invalid-unit", `there is no file ${repository.label(path)} to include`, { at: block.at });
  }

  async #include(block: Section): Promise<Include> {
    const { repository } = this.reading;
    const { label, at } = block;
    const layer = this.#layer(repository.parse(await this.#pathToInclude(block), UNIT), UNIT, { isIncluded: true });
    const [nested] = layer.top.blocks("include");
    if (nested) {
      throw failure("invalid-unit", "a file that is included can't include another", {
        at: nested.at,
        related: [{ note: "it is included here", at }],
        hint: "include both files from the unit",
      });
    }
    const strategy = ((await knownField(block, "merge_strategy")) ?? "shallow") as string;
    return {
      label,
      layer,
      strategy: oneOf(strategy, ["shallow", "deep", "no_merge"], "merge_strategy", at),
      exposed: (await knownField(block, "expose")) === true,
    };
  }

  #layer(
    file: ParsedFile,
    shape: Shape,
    { isIncluded, borrowed }: { isIncluded?: true; borrowed?: Borrowed } = {},
  ): Layer {
    const { reading } = this;
    const { path } = file;
    const site: Site = {
      reading,
      dir: this.dir,
      origin: this.origin,
      includePath: async (label) => (isIncluded ? path : layer === this.own ? this.#includePath(label) : undefined),
      readConfig: (target) => this.#read(target),
      awsSettings: () => this.#awsSettings(path),
      workingDir: () => this.workingDir(),
    };
    const surroundings: Surroundings = {
      function: (name) => terragruntFunction(name, site),
      variable: (name, at) => this.#variable(layer, name, at),
    };
    const layer: Layer = new Layer(reading, file, shape, surroundings, borrowed);
    return layer;
  }

  #variable(layer: Layer, name: string, at: Position): Eventually<Value | Lazy | undefined> {
    switch (name) {
      case "values":
        return this.#values(dirname(layer.file.path)).then((values) => {
          if (values !== undefined) return values;
          const hint = `a unit gets them from a block in ${STACK_FILE}, or from ${VALUES_FILE} beside it`;
          throw invalid(`${layer.file.at.file} is given no values`, { at, hint });
        });
      case "feature":
        return this.#features(layer);
      case "include":
        return layer === this.own ? this.#exposeIncludes() : undefined;
      case "dependency": {
        // An included file sees the blocks of the unit, and its own where those are not merged.
        const merged = layer === this.autoinclude ? [] : this.unaided.dependencyBlocks();
        const apart = layer.top.blocks(name).filter((block) => !merged.some(({ label }) => label === block.label));
        return exposeDependencies(layer, [...merged, ...apart], this.dir);
      }
      default:
        return undefined;
    }
  }

  #includePath(label: string | undefined): string | undefined {
    const { includes } = this;
    const include = includes.length > 1 ? includes.find((one) => one.label === label) : includes[0];
    if (include || includes.length === 0) return include?.layer.file.path;
    const labels = includes.map((one) => `"${one.label}"`).join(", ");
    throw invalid(`this file has several includes, so the function needs the label of one: ${labels}`);
  }

  #exposeIncludes(): Lazy | undefined {
    const one = (include: Include): Lazy => {
      if (!include.exposed) throw invalid("this include is not exposed", { hint: "add expose = true to its block" });
      return cached(this.#exposedIncludes, include, () => {
        const alone = new Merged(include.layer, []);
        return expose(
          alone,
          once(() => new Inputs(alone)),
          this.dir,
        );
      });
    };
    const [first, second] = this.includes;
    if (first?.label === "" && second === undefined) return one(first);
    const exposed = this.includes.filter((include) => include.exposed);
    return (
      first && lazyEntries("include", Object.fromEntries(exposed.map((include) => [include.label, () => one(include)])))
    );
  }

  /** Terragrunt reads `exclude` and stack files before it passes the unit's flags on. */
  #features(layer: Layer): Lazy {
    const own = layer.top.blocks("feature");
    if (this.reading.trail.some(({ written }) => written.name.startsWith("exclude."))) {
      return exposeFeatures(layer, [...this.merged.features(), ...own], []);
    }
    const [unit = this] = this.opened.values();
    const isForUnit = this.origin === unit.origin && basename(this.own.file.path) !== STACK_FILE;
    return exposeFeatures(layer, own, isForUnit ? unit.unaided.features() : []);
  }

  /** The values of the files in a folder. */
  async #values(dir: string): Promise<Value | Lazy | undefined> {
    const { repository } = this.reading;
    const values = await fieldOf((await this.#generatorOf(dir))?.block, "values");
    if (values !== null) return values;
    const path = join(dir, VALUES_FILE);
    if (repository.keptKind(path) !== "file") return undefined;
    return lazyCells((await Config.open(this.reading, path, this)).own.top.fields, "values");
  }

  async #read(path: string): Promise<Value | Lazy> {
    if (basename(path) === VALUES_FILE) return (await this.#values(dirname(path))) ?? {};
    const config = await Config.open(this.reading, path, this);
    if (basename(path) !== STACK_FILE) return config.exposed();
    const { own } = config;
    const components = (type: string) => async (): Promise<Value> => {
      const ofType = config.components.filter((component) => component.type === type);
      const entries = await inTurn(ofType, async ({ block: { label, fields } }) => {
        const unset = { values: null, no_dot_terragrunt_stack: null, no_validation: null };
        return [label, { name: label, ...unset, ...(await valuesOf(fields)) }] as const;
      });
      return Object.fromEntries(entries);
    };
    const local = (): Lazy => lazyCells(own.locals, "local");
    return lazyEntries(own.file.at.file, { local, unit: components("unit"), stack: components("stack") });
  }
}
