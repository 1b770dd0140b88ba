import { readdirSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { kept } from "../../../core/once.ts";
import { textOf, type ValueMap } from "../../../core/values.ts";
import { statOf } from "../../../host/files.ts";
import { hclParser } from "../../../host/hcl.ts";
import { readNative } from "./native-syntax.ts";
import { attribute, type Block, type Syntax, stringOf } from "./syntax.ts";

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
  /** The modules that it calls, by the call's name, where their code is at hand. */
  readonly children: ReadonlyMap<string, Configuration>;
}

export const CODE_FILE = /^[^.].*\.(tf|tofu)(\.json)?$/;
const OVERRIDE_FILE = /(^|_)override\.(tf|tofu)(\.json)?$/;
const NAMED = new Set(["variable", "output", "module", "resource", "data", "ephemeral"]);

export interface Source {
  readonly dir: string;
  readonly generated: ValueMap;
  readonly flavour: Flavour;
  /** The folders of the modules that `init` installed, by their keys (`vpc.subnets`). */
  readonly installed?: ReadonlyMap<string, string>;
}

/** Reads modules. Each text is parsed once, however many stacks and folders have it. */
export class CodeReader {
  readonly #parsed = new Map<string, Promise<Syntax>>();

  async read({ dir, generated, flavour, installed }: Source): Promise<Configuration> {
    const root = realpathSync.native(dir);
    const overlay = new Map(Object.entries(generated).map(([name, text]) => [join(root, name), textOf(text) ?? ""]));
    const folders = new Map<string, Promise<CodeFile[]>>();

    const load = async (folder: string, key: string, callers: readonly string[]): Promise<Configuration> => {
      const files = await kept(folders, folder, () => this.#folder(folder, overlay, flavour));
      const named = merge(files);
      const children = new Map<string, Configuration>();
      for (const [name, call] of blocksOf({ named }, "module")) {
        const source = stringOf(attribute(call.body, "source")) ?? "";
        const path = isLocalSource(source) ? resolve(folder, source) : installed?.get(key + name);
        if (path === undefined) continue;
        const child = statOf(path) ? realpathSync.native(path) : path;
        if (![folder, ...callers].includes(child)) {
          children.set(name, await load(child, `${key}${name}.`, [folder, ...callers]));
        }
      }
      return { dir: folder, files, named, children };
    };
    return load(root, "", []);
  }

  async #folder(dir: string, overlay: ReadonlyMap<string, string>, flavour: Flavour): Promise<CodeFile[]> {
    const names = new Set([...overlay.keys()].filter((path) => dirname(path) === dir).map((path) => basename(path)));
    for (const entry of statOf(dir)?.isDirectory() ? readdirSync(dir, { withFileTypes: true }) : []) {
      if (!CODE_FILE.test(entry.name)) continue;
      if (entry.isFile() || statOf(join(dir, entry.name))?.isFile()) names.add(entry.name);
    }
    const loaded = (name: string): boolean => {
      if (/\.tofu(\.json)?$/.test(name)) return flavour === "tofu";
      return flavour === "terraform" || !names.has(name.replace(/\.tf(\.json)?$/, ".tofu$1"));
    };
    const ordered = [...names]
      .filter((name) => CODE_FILE.test(name) && loaded(name))
      .sort()
      .sort((a, b) => Number(OVERRIDE_FILE.test(a)) - Number(OVERRIDE_FILE.test(b)));
    return Promise.all(
      ordered.map(async (name) => {
        const text = overlay.get(join(dir, name)) ?? new TextDecoder().decode(readFileSync(join(dir, name)));
        return { name, text, ...(await this.#parse(text, isJson(name))) };
      }),
    );
  }

  #parse(text: string, json: boolean): Promise<Syntax> {
    return kept(this.#parsed, `${json}${text}`, async () => {
      const read = json ? (await import("./json-syntax.ts")).readJson : readNative;
      return read(text, await hclParser());
    });
  }
}

/** An argument or nested block in an override replaces all of that name. Each local value is a block of its own. */
function merge(files: readonly CodeFile[]): Map<string, Block> {
  const named = new Map<string, Block>();
  for (const block of files.flatMap(({ blocks }) => blocks)) {
    if (block.type === "locals") {
      for (const entry of block.body) named.set(`local.${stringOf(entry.key)}`, { ...block, body: [entry] });
    } else if (NAMED.has(block.type)) {
      const address = [block.type, ...block.labels].join(".");
      const replaced = new Set(block.body.map(({ key }) => stringOf(key)));
      const inherited = named.get(address)?.body.filter(({ key }) => !replaced.has(stringOf(key))) ?? [];
      named.set(address, { ...block, body: [...inherited, ...block.body] });
    }
  }
  return named;
}

/** The variables, outputs or module calls, by name. */
export function blocksOf({ named }: Pick<Configuration, "named">, type: string): Map<string, Block> {
  const blocks = [...named.values()].filter((block) => block.type === type);
  return new Map(blocks.map((block) => [block.labels[0] ?? "", block]));
}

/** A module and all that it calls. */
export function modulesOf(configuration: Configuration): Configuration[] {
  return [configuration, ...[...configuration.children.values()].flatMap(modulesOf)];
}

export function isLocalSource(source: string): boolean {
  return /^\.\.?[/\\]/.test(source);
}

export function isJson(name: string): boolean {
  return name.endsWith(".json");
}
