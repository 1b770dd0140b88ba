import type { ValueMap } from "../../../core/values.ts";
import { type Block, constantOf, type Syntax, valuesAt } from "./syntax.ts";

export type Flavour = "tofu" | "terraform";

export interface CodeFile extends Syntax {
  readonly name: string;
  readonly text: string;
}

/** One folder's code, as the tool would load it. */
export interface Configuration {
  /** With no symlink in it. */
  readonly dir: string;
  /** In the order of loading: overrides come last. */
  readonly files: readonly CodeFile[];
  /** By address (`variable.x`, `resource.TYPE.NAME`), with overrides merged in. */
  readonly named: ReadonlyMap<string, Block>;
  /** The modules that it calls, by the call's name, if we have their code. */
  readonly children: ReadonlyMap<string, Configuration>;
  /** For a call whose source is only partly known: each local module that it may turn out to be. */
  readonly candidates: ReadonlyMap<string, readonly Configuration[]>;
  /** Each call whose source and version are known, by its name. */
  readonly calls: ReadonlyMap<string, Call>;
  /** What it was read from. A root module and all that it calls have the same. */
  readonly origin: Source;
}

export interface Call {
  /** As the tool names it: `vpc.subnets`. */
  readonly key: string;
  /** It may hold a token. */
  readonly source: string;
  readonly version?: string;
}

export const CODE_FILE = /^[^.].*\.(tf|tofu)(\.json)?$/;

export interface Source {
  readonly dir: string;
  readonly generated: ValueMap;
  readonly flavour: Flavour;
  /** The stack's values. Without them, a call whose source is computed is not followed. */
  readonly given?: StackValues;
  /** The folders of the modules that `init` installed, by their keys (`vpc.subnets`). */
  readonly installed?: ReadonlyMap<string, string>;
  /** Gives the folder of a remote module. */
  readonly download?: (call: Call) => Promise<string | undefined>;
  /** Reads only those files of a download that may call a module. */
  readonly callsOnly?: boolean;
}

/** The variables, outputs or module calls, by name. */
export function blocksOf({ named }: Pick<Configuration, "named">, type: string): Map<string, Block> {
  const blocks = [...named.values()].filter((block) => block.type === type);
  return new Map(blocks.map((block) => [block.labels[0] ?? "", block]));
}

/** A module and all that it calls, or may call. */
export function modulesOf(configuration: Configuration): Configuration[] {
  const { children, candidates } = configuration;
  return [configuration, ...[...children.values(), ...[...candidates.values()].flat()].flatMap(modulesOf)];
}

/** Whether variables or locals decide which module is called. */
export function hasComputedSource(code: Configuration): boolean {
  return modulesOf(code)
    .flatMap((module) => [...blocksOf(module, "module").values()])
    .some(({ body }) => valuesAt(body, "source", "version").some((expr) => constantOf(expr) === undefined));
}

export function isLocalSource(source: string): boolean {
  return /^\.\.?[/\\]/.test(source);
}

export function isJson(name: string): boolean {
  return name.endsWith(".json");
}

/** What a stack gives to its module's variables. */
export interface StackValues {
  readonly inputs: ValueMap;
  /** Absolute, later over earlier. One that doesn't exist is passed over. */
  readonly varFiles: readonly string[];
  readonly workspace?: string;
}
