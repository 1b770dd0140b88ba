import { readdirSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { cached } from "../../../core/once.ts";
import { textOf } from "../../../core/values.ts";
import { isFile, isFolder, statOf } from "../../../host/files.ts";
import {
  blocksOf,
  CODE_FILE,
  type CodeFile,
  type Configuration,
  type Flavour,
  isJson,
  isLocalSource,
  type Source,
} from "./configuration.ts";
import { Evaluator, type Variables } from "./evaluate.ts";
import { exactly, HOLE, withoutAnchors } from "./guesses.ts";
import { readJson } from "./json-syntax.ts";
import { readNative } from "./native-syntax.ts";
import { expand } from "./paths.ts";
import { attribute, type Block, type Syntax, stringOf } from "./syntax.ts";
import { VariableFiles } from "./variables.ts";

/** Reads modules. Each text is parsed once, however many stacks and folders have it. */
export class CodeReader {
  readonly variableFiles = new VariableFiles();
  readonly #parsed = new Map<string, Syntax>();

  async read(origin: Source): Promise<Configuration> {
    const { generated, flavour, given, installed, download, callsOnly } = origin;
    const root = realpathSync.native(origin.dir);
    const overlay = new Map(Object.entries(generated).map(([name, text]) => [join(root, name), textOf(text) ?? ""]));
    const folders = new Map<string, CodeFile[]>();

    const load = async (folder: string, place: CallPath, variables: Variables): Promise<Configuration> => {
      const wanted = callsOnly && place.downloaded ? MAY_CALL : undefined;
      const files = cached(folders, folder, () => this.#folder(folder, overlay, flavour, wanted));
      const [children, candidates, calls] = [new Map(), new Map(), new Map()];
      const code: Configuration = { dir: folder, files, named: merge(files), children, candidates, calls, origin };
      const values = new Evaluator(code, root, variables);
      const callers = [folder, ...place.callers];

      const followed = [...blocksOf(code, "module")].map(async ([name, block]) => {
        const key = place.prefix + name;
        const enter = async (path: string, downloaded = place.downloaded): Promise<Configuration[]> => {
          const child = statOf(path) ? realpathSync.native(path) : path;
          if (callers.includes(child)) return [];
          return [await load(child, { prefix: `${key}.`, callers, downloaded }, values.argumentsOf(block))];
        };
        const textsAt = (argument: string): string[] => {
          const expr = attribute(block.body, argument);
          if (expr === undefined) return [""];
          return given ? values.texts(expr).map(withoutAnchors) : [stringOf(expr) ?? HOLE];
        };
        const sources = textsAt("source");
        const [source, version] = [exactly(sources), exactly(textsAt("version"))];
        const call = source && version !== undefined ? { key, source, version: version || undefined } : undefined;
        if (source && isLocalSource(source)) return { name, call, found: await enter(resolve(folder, source)) };
        const fetched = installed?.get(key) ?? (call && (await download?.(call)));
        if (fetched !== undefined) return { name, call, found: await enter(fetched, true) };
        const possible = sources.filter(isLocalSource).flatMap((text) => modulesAt(resolve(folder, text)));
        return { name, call, found: [], possible: (await Promise.all(possible.map((path) => enter(path)))).flat() };
      });
      for (const { name, call, found, possible } of await Promise.all(followed)) {
        if (call) calls.set(name, call);
        if (found[0]) children.set(name, found[0]);
        if (possible?.length) candidates.set(name, possible);
      }
      return code;
    };
    const variables = this.variableFiles.valuesFor({ dir: root, generated }, given);
    return load(root, { prefix: "", callers: [], downloaded: false }, variables);
  }

  #folder(dir: string, overlay: ReadonlyMap<string, string>, flavour: Flavour, wanted: RegExp | undefined): CodeFile[] {
    const names = new Set([...overlay.keys()].filter((path) => dirname(path) === dir).map((path) => basename(path)));
    for (const entry of isFolder(dir) ? readdirSync(dir, { withFileTypes: true }) : []) {
      if (!CODE_FILE.test(entry.name)) continue;
      if (entry.isFile() || isFile(join(dir, entry.name))) names.add(entry.name);
    }
    const loaded = (name: string): boolean => {
      if (/\.tofu(\.json)?$/.test(name)) return flavour === "tofu";
      return flavour === "terraform" || !names.has(name.replace(/\.tf(\.json)?$/, ".tofu$1"));
    };
    const ordered = [...names]
      .filter((name) => CODE_FILE.test(name) && loaded(name))
      .sort()
      .sort((a, b) => Number(OVERRIDE_FILE.test(a)) - Number(OVERRIDE_FILE.test(b)));
    return ordered.map((name) => {
      const text = overlay.get(join(dir, name)) ?? new TextDecoder().decode(readFileSync(join(dir, name)));
      if (wanted?.test(text) === false) return { name, text, blocks: [] };
      return { name, text, ...this.#parse(text, isJson(name)) };
    });
  }

  #parse(text: string, json: boolean): Syntax {
    return cached(this.#parsed, `${json}${text}`, () => (json ? readJson(text) : readNative(text)));
  }
}

const OVERRIDE_FILE = /(^|_)override\.(tf|tofu)(\.json)?$/;

const NAMED = new Set(["variable", "output", "module", "resource", "data", "ephemeral"]);

const MAY_CALL = /^(?:\s|\/\*.*?\*\/)*module\s*["\w]|"module"\s*:/m;

/** Where a module is in the tree of calls. */
interface CallPath {
  /** The start of the keys of its own calls. */
  readonly prefix: string;
  readonly callers: readonly string[];
  readonly downloaded: boolean;
}

/** The folders with code that a partly known path may be. */
function modulesAt(path: string): string[] {
  return expand(path).filter((dir) => isFolder(dir) && readdirSync(dir).some((name) => CODE_FILE.test(name)));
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
